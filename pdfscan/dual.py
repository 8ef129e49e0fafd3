"""Values that carry their exact first and second derivatives in the fit parameters.

A Newton step needs the derivatives of every residual in every parameter a. These *tangents* go forward through the
calculation with the values, by the chain rule, as they do for dual numbers.

Second derivatives are needed only for one weighted sum of the results, sum_n w_n d2y_n/da2. For a step y = f(x),

    sum_n w_n d2y_n/da2 = sum_i (sum_n w_n df_n/dx_i) d2x_i/da2 + sum_nij w_n d2f_n/dx_i dx_j (dx_i/da) (dx_j/da)^T.

The first term is the same problem one step earlier, with new weights. The second needs only tangents, which are known.
So ``go_back`` goes back through the steps once, where general automatic differentiation would do so once for
each parameter.

A Dual without tangents only wraps its value. Every formula is thus written once, for use with derivatives or without.
Users' own torch functions come in through ``autograd_bridge.py``, and ``factored.py`` has Duals whose tangents are
too large to be worth writing out.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

#: Two tensors L and R, (row, par, m), that stand for the symmetric part of L R^T. Left as factors, each is added to
#: the Hessian by a single product.
Outer = tuple[Tensor, Tensor]
#: One step back. It maps the weights (row, n) of a Dual to the weights of its parents, and to the second term of
#: the equation above, which is None for a linear step.
Backward = Callable[[Tensor], tuple[Sequence[Tensor], Outer | None]]

#: Numbers the Duals as they are made, so that each has a higher number than its parents.
_serial = itertools.count()


def _weighted_outer(left: Tensor, weight: Tensor, right: Tensor) -> Outer:
    """sum_n weight_n left_n right_n^T, for two tangents.

    Shapes: left, right (row, par, n) or (row, par, 1); weight (row, n).
    """
    weighted = left * weight.unsqueeze(1)
    return weighted if weighted.shape == right.shape else weighted.sum_to_size(right.shape), right


def _times(values: Tensor, matrix: Tensor) -> Tensor:
    """``values`` (..., row, n) times one ``matrix`` (n, m), or each row times its own of (row, n, m)."""
    return values @ matrix if matrix.ndim == 2 else (values.unsqueeze(-2) @ matrix).squeeze(-2)


def _unchanged(weight: Tensor) -> tuple[Sequence[Tensor], None]:
    """The step back from a sum: each of its terms gets the whole weight."""
    return [weight, weight], None


class Dual:
    """n numbers for each row of a batch: a ``value`` (row, n) and, if wanted, a ``tangent`` (row, par, n).

    ``parents`` are the Duals that it was computed from, and ``backward`` is the step back to them. Arithmetic works
    as for tensors, with other Duals or with constants. Indexing selects among the n numbers, never among the rows.
    Duals that are combined must all have tangents, or all have none.
    """

    __slots__ = ("backward", "parents", "serial", "tangent", "value")

    def __init__(
        self,
        value: Tensor,
        tangent: Tensor | None = None,
        parents: Sequence[Dual] = (),
        backward: Backward | None = None,
    ) -> None:
        self.value, self.tangent, self.parents, self.backward = value, tangent, parents, backward
        self.serial = next(_serial)

    @staticmethod
    def variables(parameters: Tensor) -> Dual:
        """The parameters (row, par), to be differentiated: their tangent is the unit matrix."""
        rows, size = parameters.shape
        identity = torch.eye(size, dtype=parameters.dtype, device=parameters.device)
        return Dual(parameters, identity.expand(rows, size, size))

    @staticmethod
    def for_gradient(parameters: Tensor) -> Dual:
        """The parameters (row, par) with an empty tangent. That is enough for the gradient of ``go_back``."""
        return Dual(parameters, parameters[:, None][:, :0])

    @property
    def has_derivatives(self) -> bool:
        return self.tangent is not None

    @property
    def slope(self) -> Tensor:
        """The tangent of a Dual that is known to have one."""
        assert self.tangent is not None
        return self.tangent

    def factored(self) -> tuple[Tensor, Tensor | None]:
        """The tangent as a product of (row, par, k) and a constant matrix (k, n), or as itself and None."""
        return self.slope, None

    def curvature(self, weight: Tensor) -> Tensor:
        """sum_n weight_n d2(value_n)/da2. Shapes: weight (row, n) -> (row, par, par)."""
        return go_back([self], [weight])[1]

    def chain(self, value: Tensor, derivatives: Callable[[], tuple[Tensor, Tensor]]) -> Dual:
        """An elementwise function f of this Dual, given its ``value`` f(x).

        ``derivatives`` returns f'(x) and f''(x). It is called only if there are tangents.
        """
        if (tangent := self.tangent) is None:
            return Dual(value)
        first, second = derivatives()

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], Outer]:
            return [weight * first], _weighted_outer(tangent, weight * second, tangent)

        return Dual(value, tangent * first.unsqueeze(1), [self], backward)

    def exp(self) -> Dual:
        value = self.value.exp()
        return self.chain(value, lambda: (value, value))

    def log(self) -> Dual:
        return self.chain(self.value.log(), lambda: (1 / self.value, -(self.value**-2)))

    def tanh(self) -> Dual:
        value = self.value.tanh()
        return self.chain(value, lambda: (1 - value**2, 2 * value * (value**2 - 1)))

    def asinh(self) -> Dual:
        x = self.value
        return self.chain(x.asinh(), lambda: (first := (x * x + 1).rsqrt(), -x * first.pow(3)))

    def __pow__(self, power: float) -> Dual:
        x = self.value
        return self.chain(
            x**power, lambda: (power * x ** (power - 1), power * (power - 1) * x ** (power - 2))
        )

    def __add__(self, other: Dual | Tensor | float) -> Dual:
        parents = [self, other] if isinstance(other, Dual) else [self]
        value = self.value + (other.value if isinstance(other, Dual) else other)
        if self.tangent is None:
            return Dual(value)
        tangent = self.tangent + other.slope if isinstance(other, Dual) else self.tangent
        if tangent.shape[2] != value.shape[1]:
            tangent = tangent.expand(-1, -1, value.shape[1])
        return Dual(value, tangent, parents, _unchanged)

    def __mul__(self, other: Dual | Tensor | float) -> Dual:
        if not isinstance(other, Dual):
            if self.tangent is None:
                return Dual(self.value * other)
            factor = other.unsqueeze(1) if isinstance(other, Tensor) and other.ndim == 2 else other
            return Dual(self.value * other, self.tangent * factor, [self], lambda w: ([w * other], None))
        value = self.value * other.value
        if self.tangent is None:
            return Dual(value)

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], Outer]:
            # The two mixed second derivatives of a product are each other's transposes.
            share = _weighted_outer(self.slope, weight + weight, other.slope)
            return [weight * other.value, weight * self.value], share

        tangent = torch.addcmul(self.tangent * other.value[:, None], other.slope, self.value[:, None])
        return Dual(value, tangent, [self, other], backward)

    def __truediv__(self, other: Dual | Tensor | float) -> Dual:
        if not isinstance(other, Dual):
            return self * (other.reciprocal() if isinstance(other, Tensor) else 1 / other)
        value = self.value / other.value
        if self.tangent is None:
            return Dual(value)
        tangent = torch.addcmul(self.tangent, other.slope, value[:, None], value=-1) / other.value[:, None]

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], Outer]:
            down = -(up := weight / other.value)
            return [up, down * value], _weighted_outer(tangent, down + down, other.slope)

        return Dual(value, tangent, [self, other], backward)

    def __neg__(self) -> Dual:
        return self * -1.0

    def __sub__(self, other: Dual | Tensor | float) -> Dual:
        return self + -other

    def __rsub__(self, other: float) -> Dual:
        return -self + other

    def __rtruediv__(self, other: float) -> Dual:
        return self**-1.0 * other

    __radd__ = __add__
    __rmul__ = __mul__

    def __matmul__(self, matrix: Tensor) -> Dual:
        """A constant linear map: one ``matrix`` (n, m) for all rows, or (row, n, m) with one for each.

        Values (..., row, n) may have further axes in front, over which each row's matrix is repeated.
        """
        return self._mapped(matrix, None if self.tangent is None else self.tangent @ matrix)

    def _mapped(self, matrix: Tensor, tangent: Tensor | None) -> Dual:
        """``self @ matrix``, given the ``tangent`` of that product."""
        value = _times(self.value, matrix)
        if tangent is None:
            return Dual(value)
        return Dual(value, tangent, [self], lambda weight: ([_times(weight, matrix.mT)], None))

    def __getitem__(self, columns: slice | Tensor) -> Dual:
        """Entries by slice, by a common index (m,) or by one index for each row (row, m)."""
        if isinstance(columns, slice):
            if columns.indices(size := self.value.shape[1]) == (0, size, 1):
                return self
            value = self.value[:, columns]
        else:
            columns = columns.expand(len(self.value), -1)
            value = self.value.gather(1, columns)
        if self.tangent is None:
            return Dual(value)

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], None]:
            spread = torch.zeros_like(self.value)
            if isinstance(columns, slice):
                spread[:, columns] = weight
            else:
                spread.scatter_add_(1, columns, weight)
            return [spread], None

        if isinstance(columns, slice):
            return Dual(value, self.tangent[:, :, columns], [self], backward)
        tangent = self.tangent.gather(2, columns[:, None].expand(-1, self.tangent.shape[1], -1))
        return Dual(value, tangent, [self], backward)

    def projections(self, matrix: Tensor, sizes: list[int]) -> list[Dual]:
        """``self @ block`` for consecutive blocks of ``sizes`` columns of ``matrix``. One product serves them all."""
        whole = self @ matrix
        if whole.tangent is None:
            return [Dual(value) for value in whole.value.split(sizes, 1)]

        def transposed(block: Tensor) -> Backward:
            return lambda weight: ([weight @ block.T], None)

        parts = zip(whole.value.split(sizes, 1), whole.tangent.split(sizes, 2), matrix.split(sizes, 1))
        return [Dual(value, tangent, [self], transposed(block)) for value, tangent, block in parts]

    def sum(self) -> Dual:
        """The sum (row, 1) of each row."""
        return self @ self.value.new_ones(self.value.shape[1], 1)


def go_back(results: Sequence[Dual], weights: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The gradient (row, par) and the Hessian of the sum of all ``results``, each times its ``weights`` (row, n).

    The newest Dual is always taken next, so each has received the weights of all its uses before it is visited. The
    last is that of the parameters, and the weight that arrives there is the gradient.
    """
    rows, size, _ = results[0].slope.shape
    hessian, waiting = weights[0].new_zeros(rows, size, size), dict[int, tuple[Dual, Tensor]]()

    def hand_to(nodes: Sequence[Dual], parts: Sequence[Tensor]) -> None:
        for node, part in zip(nodes, parts):
            if part.shape != node.value.shape:
                part = part.sum_to_size(node.value.shape)
            waiting[node.serial] = (node, part + waiting[node.serial][1] if node.serial in waiting else part)

    hand_to(results, weights)
    while waiting:
        node, weight = waiting.pop(max(waiting))
        if node.backward is not None:
            parts, share = node.backward(weight)
            if share is not None and size:
                hessian.baddbmm_(share[0], share[1].mT)
            hand_to(node.parents, parts)
    return weight, (hessian + hessian.mT) / 2


def concatenate(parts: Sequence[Dual]) -> Dual:
    """The numbers of all ``parts`` side by side, (row, sum of n)."""
    if len(parts) == 1:
        return parts[0]
    value = torch.cat([part.value for part in parts], 1)
    if parts[0].tangent is None:
        return Dual(value)
    sizes = [part.value.shape[1] for part in parts]
    tangent = torch.cat([part.slope for part in parts], 2)
    return Dual(value, tangent, parts, lambda weight: (weight.split(sizes, 1), None))


def bilinear(left: Dual, core: Tensor, right: Dual) -> Dual:
    """sum_ij left_i core_inj right_j, as for a cross section with a PDF from each of two hadrons.

    Shapes: left (row, i); core (i, n, j); right (row, j) -> (row, n).
    """
    rows, (size_left, size, size_right) = len(left.value), core.shape
    by_right = (left.value @ core.view(size_left, size * size_right)).view(rows, size, size_right).mT
    value = torch.bmm(right.value.unsqueeze(1), by_right).squeeze(1)
    if left.tangent is None:
        return Dual(value)
    if left.tangent.shape[1]:
        by_left = (right.value @ core.view(size_left * size, size_right).T).view(rows, size_left, size)
        tangent = torch.baddbmm(left.tangent @ by_left, right.slope, by_right)
    else:
        tangent = value.new_empty(rows, 0, size)

    def backward(weight: Tensor) -> tuple[Sequence[Tensor], Outer | None]:
        summed = (weight @ core).transpose(0, 1)
        to_left = torch.bmm(right.value.unsqueeze(1), summed.mT).squeeze(1)
        to_right = torch.bmm(left.value.unsqueeze(1), summed).squeeze(1)
        share = (2 * torch.bmm(left.slope, summed), right.slope) if tangent.shape[1] else None
        return [to_left, to_right], share

    return Dual(value, tangent, [left, right], backward)


def quadratic(y: Dual, core: Tensor) -> Dual:
    """sum_ij y_i core_inj y_j, for a core that is symmetric in i and j. That takes half the work of ``bilinear``.

    The products have the precision of the core. If this is a small correction to something else, a core in single
    precision loses nothing that matters, and halves the time again.

    Shapes: y (row, i); core (i, n, i) -> (row, n).
    """
    rows, (inputs, size, _), precise = len(y.value), core.shape, y.value.dtype
    at = y.value.to(core.dtype)
    # Half the derivatives in y, (row, i, n).
    by_input = (at @ core.view(inputs, size * inputs)).view(rows, size, inputs).mT
    value = torch.bmm(at.unsqueeze(1), by_input).squeeze(1).to(precise)
    if y.tangent is None:
        return Dual(value)
    doubled = 2 * y.tangent.to(core.dtype)

    def backward(weight: Tensor) -> tuple[Sequence[Tensor], Outer | None]:
        weight = weight.to(core.dtype)
        to_y = torch.bmm(weight.unsqueeze(1), by_input.mT).squeeze(1).to(precise)
        if not doubled.shape[1]:
            return [2 * to_y], None
        return [2 * to_y], (torch.bmm(doubled, (weight @ core).transpose(0, 1)).to(precise), y.slope)

    return Dual(value, torch.bmm(doubled, by_input).to(precise), [y], backward)
