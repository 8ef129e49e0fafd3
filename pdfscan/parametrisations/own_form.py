"""A parametrisation that a user writes as a PyTorch function, and what makes a full form of it.

The user gives xf of each shape. Autograd supplies its derivatives, and the sum rules its normalisation. The bounds
come from ``sampled_bounds.py``, since nothing is known of the function but its values.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isfinite
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from pdfscan.autograd_bridge import ROUNDING, autograd, checked_result, require_sound, through
from pdfscan.dual import Dual, concatenate
from pdfscan.errors import InputError
from pdfscan.parametrisations import sampled_bounds, sum_rules
from pdfscan.parametrisations.bounds import BOUND_MARGIN, MOMENTUM_LEFT
from pdfscan.parametrisations.parameters import Affine, Parameters
from pdfscan.parametrisations.point import FormPoint
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.parametrisations.sum_rules import SHAPES, VALENCE, Norm, SumRules
from pdfscan.qcd import xgrid
from pdfscan.tensors import indices, tensor, zeros
from pdfscan.user_code import errors_of

_GLUON = {"proton": "g", "pion": "gluon"}
#: The steps of the quadrature that are tried. The first serves if halving it changes no integral by more than the
#: share ``_SETTLED``, which leaves room for the shapes to change in the fit. Failing that the last one serves,
#: provided that it is right to ``_ACCEPTABLE``, the accuracy of compressed FK tables.
_STEPS, _SETTLED, _ACCEPTABLE = (1 / 8, 1 / 16, 1 / 32), 1e-9, 1e-5
#: A term whose coefficient starts at zero would escape every test. So the tests move each parameter by this share
#: of its value, and one that is zero by this much.
_OFF_START = 0.03
_NEAR_START = "near the starting values"


class Form(ABC):
    """The base class for your own parametrisation of the PDFs at Q0. Define ``start`` and ``shapes``.

    >>> class Simple(pdfscan.Form):
    ...     start = {"a": 0.7, "u": 3.0, "d": 4.0, "sea": 0.1}
    ...
    ...     def shapes(self, p, x):
    ...         sea = p["sea"] * x**-0.15 * (1 - x) ** 7
    ...         uv, dv = (x ** p["a"] * (1 - x) ** p[quark] for quark in "ud")
    ...         return {"uv": uv, "dv": dv, "g": (1 - x) ** 5, "ubar": sea, "dbar": sea, "s": sea / 2}
    >>> own = pdfscan.fit({
    ...     "datasets": {"NMC_NC_NOTFIXED_P_EM-SIGMARED": {"variant": "legacy"}},
    ...     "parametrisation": {"form": Simple},
    ... })
    >>> list(own.parameters)
    ['a', 'u', 'd', 'sea']

    In YAML, write ``parametrisation: {form: my_form.py:Simple}``. An edit of that file makes a run stale, but an
    edit of a module that it imports, or of a file that it reads, goes unnoticed.

    pdfscan normalises the valence shapes to their numbers of quarks, and the gluon by the momentum sum rule. The
    other shapes keep the normalisation that you give them. Bounds keep the sum rules finite and, unless
    ``positivity`` is false, every shape positive. The settings ``start``, ``fixed``, ``tied``, ``limits`` and
    ``priors`` work as for any form. The default priors have the width 3, so choose parameters that vary by about 1,
    and use the logarithm of one that may vary by orders of magnitude.
    """

    #: The starting value of every parameter, by name.
    start: Mapping[str, float]
    #: The shapes that the momentum sum rule multiplies by one common factor. By default the gluon alone.
    rescaled: Sequence[str] = ()

    @abstractmethod
    def shapes(self, p: Mapping[str, Tensor], x: Tensor) -> Mapping[str, Tensor]:
        """x f(x, Q0) of every shape, by name, computed with torch operations.

        A proton has "uv", "dv", "g", "ubar", "dbar" and "s", which is also sbar. With ``hadron: pion`` the shapes
        are "valence", "sea" and "gluon", where the first two are sums over all their quarks and antiquarks.

        Many PDFs are evaluated at once: each ``p[name]`` has the shape (batch, 1) and ``x`` has the shape (n,), so
        a formula for one PDF at one x gives (batch, n) by itself. The sum rules need x from 1e-151 to nearly 1.
        """


@dataclass(frozen=True)
class OwnDeclaration:
    """The ``Declaration`` of a user's form, ``written``, for a ``hadron``."""

    written: Form
    hadron: str
    start: Mapping[str, float]
    norms: Mapping[str, Norm]
    fixed: Mapping[str, float] = field(default_factory=dict)
    tied: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, Affine] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return type(self.written).__name__

    def form(self, parameters: Parameters, positive: bool) -> "OwnForm":
        return OwnForm(self, parameters, positive)

    def xf(self, values: Dual, x: Sequence[float] | np.ndarray) -> Dual:
        """The shapes as the user wrote them. Shapes: values (row, name of ``start``) -> (row, shape * x)."""

        def function(values: Tensor) -> Tensor:
            named = {name: values[:, k : k + 1].clone() for k, name in enumerate(self.start)}
            with errors_of(type(self.written)):
                shapes = self.written.shapes(named, tensor(np.array(x)))
            return self._joined(shapes, len(values), len(x))

        return through(function, values)

    def _joined(self, shapes: object, rows: int, size: int) -> Tensor:
        names = SHAPES[self.hadron]
        if not isinstance(shapes, Mapping) or set(shapes) != set(names):
            found = ", ".join(map(str, shapes)) if isinstance(shapes, Mapping) else type(shapes).__name__
            raise InputError(
                f"{self.name}.shapes must return a dict of {', '.join(names)} for 'hadron: {self.hadron}', not {found}"
            )
        parts = [checked_result(shapes[name], f"{self.name}.shapes, for {name},") for name in names]
        for name, part in zip(names, parts):
            if part.shape not in ((rows, size), (1, size), (size,)):
                raise InputError(
                    f"{self.name}.shapes must give {name} for each PDF of the batch at each x: "
                    f"the shape {(rows, size)}, not {tuple(part.shape)}"
                )
        return torch.cat([part.expand(rows, size) for part in parts], 1)


def declare(kind: type[Form], hadron: str) -> OwnDeclaration:
    """Make the user's form, and check its attributes."""
    with autograd(), errors_of(kind):
        written = kind()
        start, rescaled = getattr(written, "start", None), written.rescaled or [_GLUON[hadron]]
    if not isinstance(start, Mapping) or not start:
        raise InputError(f"{kind.__name__}.start must be a dict with the starting value of each parameter")
    for name, value in start.items():
        if not (isinstance(name, str) and isinstance(value, Real) and isfinite(value)):
            raise InputError(f"{kind.__name__}.start must hold names and numbers, not {name!r}: {value!r}")
    rescaled = [rescaled] if isinstance(rescaled, str) else rescaled
    others = [name for name in SHAPES[hadron] if name not in VALENCE]
    if unknown := [name for name in rescaled if name not in others]:
        raise InputError(f"{kind.__name__}.rescaled may name {', '.join(others)}, not {unknown[0]!r}")
    norms = dict.fromkeys(SHAPES[hadron], Norm.NUMBER)
    norms |= {name: Norm.REST if name in rescaled else Norm.AS_GIVEN for name in others}
    return OwnDeclaration(written, hadron, {name: float(value) for name, value in start.items()}, norms)


def _require_pointwise(declaration: OwnDeclaration, values: Tensor) -> None:
    """Refuse shapes whose value at one x depends on the other x asked for, as it does after a sum over x."""
    whole = declaration.xf(Dual(values[None]), xgrid.NODES).value.view(-1, xgrid.SIZE)
    part = declaration.xf(Dual(values[None]), xgrid.NODES[1::3]).value.view(len(whole), -1)
    # Near a zero, rounding errors are those of the neighbouring values.
    if not ((whole[:, 1::3] - part).abs() <= ROUNDING * (part.abs() + whole[:, ::3].abs())).all():
        raise InputError(
            f"{declaration.name}'s value at one x depends on the other x that it is given; "
            "do not sum or integrate over x, since pdfscan applies the sum rules"
        )


def _quadrature_error(
    declaration: OwnDeclaration, values: Tensor, step: float, where: str = _NEAR_START
) -> tuple[float, str]:
    """The largest relative change of a sum rule at ``values`` (name,) when ``step`` is halved, and its shape."""

    def integrals(step: float) -> Tensor:
        rules = SumRules(declaration.hadron, declaration.norms, step)
        xf = declaration.xf(Dual(values[None]), np.exp(rules.log_x))
        _require_finite(declaration, xf, np.exp(rules.log_x), where)
        return rules.integrals(xf).value[0]

    coarse, fine = integrals(step), integrals(step / 2)
    errors = ((coarse - fine) / fine).nan_to_num(0).abs()
    return float(errors.max()), [*declaration.norms, *declaration.norms][int(errors.argmax())]


def _converged_step(declaration: OwnDeclaration, values: Tensor) -> float:
    """The largest step that integrates the shapes at ``values`` (name,) accurately."""
    for step in _STEPS:
        error, shape = _quadrature_error(declaration, values, step)
        if error < _SETTLED:
            break
    if error > _ACCEPTABLE:
        raise InputError(
            f"the sum rule of {declaration.name}'s {shape} can only be computed to {error:.0e}; "
            "the shapes must be smooth in x, without steps, kinks or narrow peaks"
        )
    return step


def _require_finite(declaration: OwnDeclaration, xf: Dual, x: np.ndarray, where: str = _NEAR_START) -> None:
    if len(bad := (~xf.value.view(-1, len(x)).isfinite()).nonzero()):
        shape, node = bad[-1].tolist()
        raise InputError(
            f"{declaration.name}'s {list(declaration.norms)[shape]} is not finite at x = {x[node]:.3g} {where}"
        )


class OwnForm(Parametrisation):
    """A user's shapes as functions of ``parameters``. They are tested near the starting values, before any fit."""

    def __init__(self, declaration: OwnDeclaration, parameters: Parameters, positive: bool) -> None:
        self.parameters, self.hadron, self.positive = parameters, declaration.hadron, positive
        self.mixing = tensor(sum_rules.mixing(self.hadron))
        self._declaration, count = declaration, len(declaration.norms)
        self._matrix, self._offset = parameters.affine_map(
            [Affine({name: 1.0}) for name in declaration.start]
        )

        start = Dual(parameters.start[None])
        _require_finite(declaration, sampled := self.unnormalised(start, sampled_bounds.X), sampled_bounds.X)
        self._bounds = sampled_bounds.SampledBounds(list(declaration.norms), sampled, positive)
        self.bound_names = [*self._bounds.names, *parameters.limit_names, *[MOMENTUM_LEFT] * positive]
        moved = torch.where(parameters.start == 0, _OFF_START, parameters.start * (1 + _OFF_START))
        require_sound(
            lambda free: self.unnormalised(free, xgrid.NODES), moved, declaration.name, "the starting values"
        )
        _require_pointwise(declaration, values := moved @ self._matrix + self._offset)
        self._step = _converged_step(declaration, values)
        self.rules = SumRules(declaration.hadron, declaration.norms, self._step)
        self._moved = Dual(moved[None])
        self._as_it_was = self.unnormalised(self._moved, xgrid.NODES).value

        # Each call of the user's function is slow, so one call serves the grid, the bounds and the sum rules.
        self._x = np.concatenate([sampled_bounds.X, np.exp(self.rules.log_x)])
        columns = indices(np.arange(count * len(self._x))).view(count, -1)
        self._sampled = columns[:, : len(sampled_bounds.X)].flatten()
        self._grid = columns[:, : xgrid.SIZE].flatten()
        self._quadrature = columns[:, len(sampled_bounds.X) :].flatten()
        self._log_amounts = zeros(len(parameters.names), count)
        if not self.at(start).norms.value.isfinite().all():
            raise InputError(f"a shape of {declaration.name} that a sum rule normalises is zero at the start")

    def unnormalised(self, parameters: Dual, x: Sequence[float] | np.ndarray) -> Dual:
        """Shapes: the free parameters (row, par) -> (row, shape * x)."""
        return self._declaration.xf(parameters @ self._matrix + self._offset, x)

    def require_unchanged(self) -> None:
        """In a notebook, a later cell may change a variable that ``shapes`` reads, and so void the best fit."""
        now = self.unnormalised(self._moved, xgrid.NODES).value
        if not torch.allclose(now, self._as_it_was, rtol=ROUNDING, atol=0):
            raise InputError(
                f"{self._declaration.name}.shapes gives other values than in this fit, so something that it reads "
                "has changed; restore that, or fit again"
            )

    def require_accurate(self, best: Tensor) -> None:
        """The quadrature was chosen at the start, but a fit can sharpen a peak or run into a ``clamp``."""
        error, shape = _quadrature_error(
            self._declaration, best @ self._matrix + self._offset, self._step, "at the best fit"
        )
        if error > _ACCEPTABLE:
            values = ", ".join(f"{name}: {value:.4g}" for name, value in self.parameters.named(best).items())
            raise InputError(
                f"parametrisation: at the best fit, the sum rule of {self._declaration.name}'s {shape} is only right "
                f"to {error:.0e}; keep the shape smooth with 'limits', or get a finer integration with "
                f"'start: {{{values}}}'"
            )

    def at(self, parameters: Dual, reserved: Dual | None = None) -> "OwnPoint":
        """``reserved`` (row, 1) is any momentum that partons outside these shapes carry."""
        xf = self.unnormalised(parameters, self._x)
        amounts = (parameters @ self._log_amounts).exp()
        norms, left = self.rules.normalise(xf[self._quadrature], amounts, reserved)
        return OwnPoint(self, parameters, xf, norms, left)

    def grid(self, point: "OwnPoint") -> Dual:
        return point.normalised(point.xf[self._grid])

    def slack(self, point: "OwnPoint") -> Dual:
        parts = [self._bounds.slack(point.xf[self._sampled])]
        parts += [self.parameters.slack(point.parameters)] if self.parameters.limit_names else []
        return concatenate([*parts, point.left - BOUND_MARGIN] if self.positive else parts)

    def integrable(self, point: "OwnPoint") -> Tensor:
        return self._bounds.integrable(point.xf[self._sampled]) & point.norms.value.isfinite().all(1)


@dataclass(frozen=True)
class OwnPoint(FormPoint[OwnForm]):
    """The ``Point`` of a user's form. ``xf`` is not yet normalised, and is given at all x that every fit needs."""

    xf: Dual
    #: The factor (row, shape) on each shape, and the momentum (row, 1) that is left for the rescaled ones.
    norms: Dual
    left: Dual

    def normalised(self, xf: Dual) -> Dual:
        """Shapes: (row, shape * x) -> the same."""
        count = self.norms.value.shape[1]
        return xf * self.norms[torch.arange(count).repeat_interleave(xf.value.shape[1] // count)]

    @cached_property
    def grid(self) -> Dual:
        return self.form.grid(self)

    def shapes(self, x: tuple[float, ...]) -> Dual:
        return self.normalised(self.form.unnormalised(self.parameters, x))
