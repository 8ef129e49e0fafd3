"""A strange asymmetry and fitted charm, as further shapes of any form of the proton.

Both are linear in their parameters. With free powers of x and 1 - x, as the other shapes have, those powers would
mean nothing where the shape is near zero, which is just where the data put these two.

**The asymmetry.** The form's own shape ``s`` becomes the mean of s and sbar:

    s = (1 + A) s_mean,    sbar = (1 - A) s_mean,    A(x) = sum_j c_j B_j(y),    j = 2, ..., 5,

with the Bernstein polynomials of degree 5 in the y(x) of CT18's sea. The parameters are c_3, c_4 and c_5, and c_2 is
solved for so that the integral of s - sbar over x is zero. Without B_0 and B_1, A vanishes like x at small x, so
that integral exists whenever the strange momentum does. s and sbar are both positive if |A| < 1.

**Charm.** c = cbar is a sum of five pieces, from one like the sea to one like a valence quark:

    x (c + cbar) = sum_j (p_j / 100) N_j (1 - x)^4 B_j(sqrt(x)),    j = 0, ..., 4.

N_j gives each piece a unit momentum, so the parameter p_j is its share of the proton's momentum in per cent. The
form's momentum sum rule leaves that much out. ``qcd/evolution.py`` says at which scale this charm starts to evolve.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate
from pdfscan.errors import InputError
from pdfscan.parametrisations.bernstein import bernstein
from pdfscan.parametrisations.bernstein_form import BernsteinDeclaration, BernsteinForm, BernsteinPoint
from pdfscan.parametrisations.bounds import BOUND_MARGIN, subdivision
from pdfscan.parametrisations.ct18 import sea_stretch
from pdfscan.parametrisations.own_form import OwnDeclaration, OwnForm, OwnPoint
from pdfscan.parametrisations.parameters import CANNOT_KEEP, Affine, Parameters
from pdfscan.parametrisations.point import FormPoint
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.parametrisations.sum_rules import SHAPES, SumRules
from pdfscan.qcd import flavours, xgrid
from pdfscan.tensors import tensor

_GRID = tuple(xgrid.NODES.tolist())
_STRANGE = list(SHAPES["proton"]).index("s")
#: The degree of A, and the first j in its sum.
_ASYMMETRY_DEGREE, _FIRST = 5, 2
#: The degree of charm's polynomial, and its power of 1 - x. The last piece is then x^2 (1 - x)^4, with its peak at
#: x = 1/3, and the first is flat at small x like the light sea.
_CHARM_DEGREE, _CHARM_POWER = 4, 4


class Asymmetry:
    """The shape x (s - sbar) / 2. Its *coefficients* (row, 4) are c_2 to c_5."""

    start = {f"s_asymmetry_{j}": 0.0 for j in range(_FIRST + 1, _ASYMMETRY_DEGREE + 1)}  # noqa: RUF012
    partons, surrogate_input = flavours.vector(s=1, sbar=-1), "sbar"

    def __init__(self, parameters: Parameters, rules: SumRules) -> None:
        self._matrix, self._offset = parameters.affine_map([Affine({name: 1.0}) for name in self.start])
        x = np.exp(rules.log_x)
        weights = np.zeros((len(SHAPES["proton"]), len(x), 1 + len(self.start)))
        weights[_STRANGE] = (self._basis(x) * rules.dx_over_x).T
        self._nodes, self._weights = tuple(x.tolist()), tensor(weights).flatten(0, 1)
        # A is zero at x = 0 whatever its parameters, so the checks there are left out.
        checks = subdivision(_ASYMMETRY_DEGREE, 0.0, 1.0)[_FIRST:, _FIRST:]
        self._checks = tensor(np.hstack([checks, -checks]))
        self.bound_names = [f"{name} positive" for name in ("s", "sbar") for _ in checks.T]

    @staticmethod
    def _basis(x: np.ndarray) -> np.ndarray:
        # 1 - (1 - sqrt(x))^4 rounds to zero below x = 1e-32. The integrand has long been negligible there.
        return bernstein(_ASYMMETRY_DEGREE, sea_stretch(x))[_FIRST:]

    def coefficients(self, base: BernsteinPoint | OwnPoint) -> Dual:
        """c_2 = -sum_j c_j n_j / n_2, where n_j is the integral of s_mean B_j over x."""
        given, numbers = (
            base.parameters @ self._matrix + self._offset,
            base.shapes(self._nodes) @ self._weights,
        )
        return concatenate([-(given * numbers[1:]).sum() / numbers[:1], given])

    def shape(self, coefficients: Dual, base: Dual, x: np.ndarray) -> Dual:
        """Shapes: the form's own ``base`` (row, shape * x) -> (row, x)."""
        return base[_STRANGE * len(x) : (_STRANGE + 1) * len(x)] * (coefficients @ tensor(self._basis(x)))

    def slack(self, coefficients: Dual) -> Dual:
        return coefficients @ self._checks + (1 - BOUND_MARGIN)


class Charm:
    """The shape xc = x cbar. Its *coefficients* (row, 5) are the p_j."""

    #: The start is a little inside the bounds.
    start = {f"c_percent_{j}": 0.02 for j in range(_CHARM_DEGREE + 1)}  # noqa: RUF012
    partons, surrogate_input = flavours.vector(c=1, cbar=1), "c"

    def __init__(self, parameters: Parameters, rules: SumRules, positive: bool) -> None:
        self._matrix, self._offset = parameters.affine_map([Affine({name: 1.0}) for name in self.start])
        x = np.exp(rules.log_x)
        self._norms = 1 / (100 * self.partons.sum() * self._basis(x) @ (x * rules.dx_over_x))
        self.bound_names = [f"{name} positive" for name in self.start]
        constant = ~self._matrix.any(0)
        if positive and (broken := constant & (self._offset < 0)).any():
            raise InputError(CANNOT_KEEP.format(self.bound_names[int(broken.nonzero()[0])]))
        # A piece may be fixed at zero, so the bound of a fixed one is moved away.
        self._lowest = constant * -1.0 + BOUND_MARGIN

    @staticmethod
    def _basis(x: np.ndarray) -> np.ndarray:
        return (1 - x) ** _CHARM_POWER * bernstein(_CHARM_DEGREE, np.sqrt(x))

    def coefficients(self, parameters: Dual) -> Dual:
        return parameters @ self._matrix + self._offset

    def shape(self, coefficients: Dual, _base: Dual, x: np.ndarray) -> Dual:
        return coefficients @ tensor(self._norms[:, None] * self._basis(x))

    def slack(self, coefficients: Dual) -> Dual:
        return coefficients - self._lowest


@dataclass(frozen=True)
class ExtendedDeclaration:
    """The ``Declaration`` of the proton's form ``base`` with a strange ``asymmetry``, fitted ``charm``, or both."""

    base: BernsteinDeclaration | OwnDeclaration
    asymmetry: bool
    charm: bool

    def __post_init__(self) -> None:
        if clash := [name for name in self.added if name in self.base.start]:
            raise InputError(f"the form's parameter '{clash[0]}' has the name of one that pdfscan adds")

    @property
    def added(self) -> dict[str, float]:
        """The parameters of the further shapes, with their starting values."""
        return (Asymmetry.start if self.asymmetry else {}) | (Charm.start if self.charm else {})

    @property
    def start(self) -> Mapping[str, float]:
        return {**self.base.start, **self.added}

    @property
    def fixed(self) -> Mapping[str, float]:
        return self.base.fixed

    @property
    def tied(self) -> Mapping[str, str]:
        return self.base.tied

    @property
    def bounds(self) -> Mapping[str, Affine]:
        return self.base.bounds

    def form(self, parameters: Parameters, positive: bool) -> "ExtendedForm":
        return ExtendedForm(self.base.form(parameters, positive), self.asymmetry, self.charm)


class ExtendedForm(Parametrisation):
    """The shapes of ``base``, followed by those of the ``extras``."""

    def __init__(self, base: BernsteinForm | OwnForm, asymmetry: bool, charm: bool) -> None:
        self._base = base
        self.parameters, self.hadron, self.positive = base.parameters, base.hadron, base.positive
        self._asymmetry = Asymmetry(base.parameters, base.rules) if asymmetry else None
        self._charm = Charm(base.parameters, base.rules, base.positive) if charm else None
        self.extras = extras = [one for one in (self._asymmetry, self._charm) if one]
        self.mixing = torch.column_stack([base.mixing, *(tensor(one.partons) for one in extras)])
        self.surrogate_inputs = [*base.surrogate_inputs, *(one.surrogate_input for one in extras)]
        added = [name for one in extras for name in one.bound_names]
        self.bound_names = [*base.bound_names, *added * self.positive]
        if not self.at(Dual(self.parameters.start[None])).finite():
            raise InputError("strange_asymmetry: needs a strange quark, and this form starts without one")

    def at(self, parameters: Dual) -> "ExtendedPoint":
        charm = self._charm.coefficients(parameters) if self._charm else None
        base = self._base.at(parameters, None if charm is None else charm.sum() / 100)
        asymmetry = self._asymmetry.coefficients(base) if self._asymmetry else None
        return ExtendedPoint(self, parameters, base, [one for one in (asymmetry, charm) if one is not None])

    def slack(self, point: "ExtendedPoint") -> Dual:
        added = [one.slack(own) for one, own in zip(self.extras, point.coefficients) if self.positive]
        return concatenate([point.base.slack(), *added])

    def integrable(self, point: "ExtendedPoint") -> Tensor:
        return point.base.integrable() & point.finite()

    def require_unchanged(self) -> None:
        self._base.require_unchanged()

    def require_accurate(self, best: Tensor) -> None:
        self._base.require_accurate(best)


@dataclass(frozen=True)
class ExtendedPoint(FormPoint[ExtendedForm]):
    """The ``Point`` of an extended form: that of its ``base``, and the ``coefficients`` of each further shape."""

    base: BernsteinPoint | OwnPoint
    coefficients: list[Dual]

    def finite(self) -> Tensor:
        """Whether (row,) all coefficients exist. c_2 does not if there is no strange quark."""
        return torch.cat([own.value for own in self.coefficients], 1).isfinite().all(1)

    def _extended(self, base: Dual, x: tuple[float, ...]) -> Dual:
        added = [one.shape(own, base, np.array(x)) for one, own in zip(self.form.extras, self.coefficients)]
        return concatenate([base, *added])

    @cached_property
    def grid(self) -> Dual:
        return self._extended(self.base.grid, _GRID)

    def shapes(self, x: tuple[float, ...]) -> Dual:
        return self._extended(self.base.shapes(x), x)
