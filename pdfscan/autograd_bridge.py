"""Let any PyTorch function take part in a fit: autograd supplies the derivatives that a ``Dual`` carries.

pdfscan's own formulas have hand-written derivatives (``dual.py``), which are several times faster. A user's
function has none, so it is differentiated here, twice, in reverse mode. That mode needs nothing but ordinary
PyTorch code: branches, loops and in-place changes all work.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import RLock

import torch
from torch import Tensor

from pdfscan.dual import Dual, Outer
from pdfscan.errors import InputError
from pdfscan.tensors import tensor

#: Maps (row, n) to (row, m). Each row of the result must depend on the same row of the input alone.
RowFunction = Callable[[Tensor], Tensor]

#: The derivatives are tested against central differences over this step in the parameters. Their error is of the
#: order of its square, so a mismatch beyond the second share of the slope is a derivative that autograd did not see.
_STEP, _MISMATCH = 1e-5, 1e-4
#: Rounding leaves results for the same PDFs equal to this share, whatever else is in the batch.
ROUNDING = 1e-10
#: Parts of a batch are fitted in threads of their own, but a user's code may keep state, as in ``self.x = x``.
_ONE_AT_A_TIME = RLock()


@contextmanager
def autograd(enabled: bool = True) -> Iterator[None]:
    """Leave the inference mode in which pdfscan works. Tensors made in it cannot be differentiated through."""
    with torch.inference_mode(False), torch.set_grad_enabled(enabled):
        yield


def _pulled_back(outputs: Tensor, inputs: Tensor, weights: Tensor, again: bool = False) -> Tensor:
    """The gradient of sum(weights * outputs) in ``inputs``. With ``again`` it can itself be differentiated."""
    if not outputs.requires_grad:
        return torch.zeros_like(inputs)
    return torch.autograd.grad(outputs, inputs, weights, create_graph=again, materialize_grads=True)[0]


def through(written: RowFunction, inputs: Dual) -> Dual:
    """The function ``written`` of ``inputs``, with exact first and second derivatives.

    Each row is repeated once for every fit parameter, and each copy is moved along that parameter's tangent t.
    With the Jacobian J of the function and weights w on its outputs, one backward pass gives g = J^T w. A second
    one gives the tangent J t as the derivative of g.t in w, and the curvature as its derivative in the inputs.
    """

    def function(values: Tensor) -> Tensor:
        with _ONE_AT_A_TIME:
            return written(values)

    with autograd(False):
        value = function(inputs.value.clone())
    if inputs.tangent is None:
        return Dual(value)
    # Where only a gradient is wanted there are no tangents, but the way back still needs one copy of each row.
    rows, wanted, _ = inputs.tangent.shape
    size, slope = max(wanted, 1), inputs.tangent if wanted else torch.zeros_like(inputs.value)[:, None]

    def copies(values: Tensor) -> Tensor:
        return values.clone().repeat_interleave(size, 0)

    with autograd():
        at, tangents = copies(inputs.value).requires_grad_(), slope.flatten(0, 1).clone()
        outputs = function(at.clone())
        dummy = torch.zeros_like(outputs, requires_grad=True)
        tangent = _pulled_back(_pulled_back(outputs, at, dummy, again=True), dummy, tangents)

    def backward(weight: Tensor) -> tuple[Sequence[Tensor], Outer]:
        with autograd():
            gradient = _pulled_back(function(at.clone()), at, copies(weight), again=True)
            bent = _pulled_back(gradient, at, tangents).view(rows, size, -1)[:, :wanted]
        return [gradient.detach()[::size]], (bent, inputs.slope)

    return Dual(value, tangent.view(rows, size, -1)[:, :wanted], [inputs], backward)


def checked_result(result: object, subject: str) -> Tensor:
    """What a user's function returned, if that is a float64 tensor. Messages call the function ``subject``."""
    if not isinstance(result, Tensor):
        raise InputError(f"{subject} must return a torch tensor, not {type(result).__name__}")
    if result.dtype != torch.float64:
        raise InputError(f"{subject} must compute in torch.float64, not {result.dtype}")
    return result


def nearby(parameters: Tensor) -> Tensor:
    """``parameters`` (par,), and a point a small step to either side: (3, par)."""
    # Any direction will do for the test, as long as it moves all parameters by different amounts.
    direction = _STEP * tensor(range(1, len(parameters) + 1)).sin()
    return torch.stack([parameters, parameters + direction, parameters - direction])


def require_sound(function: Callable[[Dual], Dual], parameters: Tensor, subject: str, place: str) -> None:
    """Refuse a function of the parameters that mixes the rows of a batch, or hides a dependence from autograd.

    Either would give fits and scans that look fine and are wrong. The test is made around ``parameters`` (par,).
    Messages call the function ``subject``, and that point ``place``.
    """
    points = nearby(parameters)
    values = function(Dual(points)).value
    alone = torch.cat([function(Dual(row[None])).value for row in points])
    if not values.isfinite().all():
        raise InputError(f"{subject} is not finite at {place}")
    # A result near zero has no relative precision. It may differ by far less than would upset the test below.
    allowed = ROUNDING * alone.abs() + 1e-3 * _MISMATCH * values.diff(dim=0).abs().amax(0)
    if not ((values - alone).abs() <= allowed).all():
        raise InputError(
            f"{subject}'s result for one PDF depends on the others in the batch, or on chance; "
            "leave the first axis out of sums, means and maxima"
        )
    try:
        slope = function(Dual.variables(points[:1])).slope[0]
    except RuntimeError as error:
        raise InputError(f"PyTorch cannot differentiate {subject}: {error}") from error
    changes = slope * (points[1] - points[2])[:, None]
    scale = changes.norm(dim=0) + ROUNDING * values[0].abs()
    if not ((changes.sum(0) - (values[1] - values[2])).abs() <= _MISMATCH * scale).all():
        raise InputError(
            f"autograd's derivative of {subject} is not its true one; compute it with torch operations in "
            "float64 throughout, without .detach(), .item(), NumPy or torch.tensor(...) around its inputs"
        )
