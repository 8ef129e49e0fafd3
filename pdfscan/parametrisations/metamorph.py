"""Metamorphs, the Fantomas parametrisation: xf = A x^B (1 - x)^C [1 + b(y(x))].

A x^B (1 - x)^C is the *carrier*. The *modulator* b is the polynomial in y that takes the values P at some
*control points* in x, written as a Bezier curve. At a fixed control point P is zero, so xf equals the carrier; at
a free one P is a parameter. See arXiv:2505.13594.

Parameters carry the shape's name:
``sea_b`` and ``sea_c`` for the carrier, and ``sea_p1``, ``sea_p2``, ... for the free control points.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdfscan.errors import InputError
from pdfscan.parametrisations import ct18
from pdfscan.parametrisations.bernstein import bernstein
from pdfscan.parametrisations.bernstein_form import BernsteinDeclaration, Shape
from pdfscan.parametrisations.parameters import Affine, Parameters
from pdfscan.parametrisations.sum_rules import SHAPES, Norm

#: Beyond this condition number, solving for the Bezier coefficients would lose more than 9 of the 16 digits.
_MAX_CONDITION = 1e9
_NORMS = ct18.NORMS | {"valence": Norm.NUMBER, "sea": Norm.MOMENTUM, "gluon": Norm.REST}
_AMOUNTS = ct18.AMOUNTS | {"sea": "sea_log_momentum"}


@dataclass(frozen=True)
class Metamorph:
    """One shape at its starting values. ``b`` and ``c`` are the carrier's powers B and C.

    ``points`` are the control points (x, P) in ascending x, with P None for a fixed one. Within ``x_range``,
    y(x) is close to x^stretch. Outside, it levels off, so that the carrier alone decides the limits x -> 0 and 1.
    ``momentum`` is the starting momentum fraction of a pion's sea, which no sum rule fixes.
    """

    b: float
    c: float
    stretch: float = 1.0
    points: tuple[tuple[float, float | None], ...] = ()
    x_range: tuple[float, float] = (0.001, 0.85)
    momentum: float = 0.2

    def y(self, x: np.ndarray) -> np.ndarray:
        low, high = self.x_range
        return (1 / (x**6 + low**6) + high**-6 - 1) ** (-self.stretch / 6)

    @property
    def free(self) -> list[float]:
        return [value for _, value in self.points if value is not None]

    def bezier(self) -> np.ndarray:
        """The matrix (coefficient, free point) from the values P to the Bezier coefficients."""
        if len(self.points) < 2:
            return np.zeros((1, len(self.free)))
        basis = bernstein(len(self.points) - 1, self.y(np.array([x for x, _ in self.points]))).T
        if np.linalg.cond(basis) > _MAX_CONDITION:
            raise InputError("its control points are too close together")
        return np.linalg.inv(basis)[:, [value is not None for _, value in self.points]]

    def modulator(self, x: np.ndarray) -> np.ndarray:
        """b(y(x)) at the starting values."""
        coefficients = self.bezier() @ np.array(self.free)
        return coefficients @ bernstein(len(coefficients) - 1, self.y(x))

    def raised(self, new: Sequence[float]) -> "Metamorph":
        """The same function with more free control points."""
        added = zip(new, self.modulator(np.array(new, dtype=float)).tolist())
        return replace(self, points=tuple(sorted([*self.points, *added], key=lambda point: point[0])))

    def normalised(self, a: float) -> "Metamorph":
        """The same shape, with the momentum that it has if the carrier's prefactor A is ``a``."""
        from scipy.integrate import quad

        def xf(x: float) -> float:
            return a * x**self.b * (1 - x) ** self.c * (1 + self.modulator(np.array([x]))[0])

        return replace(self, momentum=quad(xf, 0, 1, points=self.x_range, limit=200, full_output=True)[0])


def like_ct18(name: str, stretch: float, fixed: Sequence[float], free: Sequence[float]) -> Metamorph:
    """A proton shape that passes through CT18NNLO's at the free and the two outermost control points."""
    x = np.array(sorted([*fixed, *free]))
    declared = ct18.declare(ct18.DEGREES)
    form = declared.form(Parameters(declared.start, declared.fixed, declared.tied), positive=False)
    shapes = form.at_start().shapes(tuple(x)).value.view(len(SHAPES["proton"]), -1)
    b = ct18.members()[0][f"{name}_a1"]
    rest = shapes[list(SHAPES["proton"]).index(name)].cpu().numpy() / x**b
    c = float(np.log(rest[-1] / rest[0]) / np.log((1 - x[-1]) / (1 - x[0])))
    values = rest / rest[0] * ((1 - x[0]) / (1 - x)) ** c - 1
    return Metamorph(
        b, c, stretch, tuple((float(at), float(p) if at in free else None) for at, p in zip(x, values))
    )


def declare(
    hadron: str, metamorphs: Mapping[str, Metamorph], coefficient_limit: float | None
) -> BernsteinDeclaration:
    """A hadron's form. ``coefficient_limit`` bounds the size of every Bezier coefficient."""
    shapes, start, bounds = [], dict[str, float](), dict[str, Affine]()
    for name in SHAPES[hadron]:
        metamorph = metamorphs[name]
        names = [f"{name}_p{k + 1}" for k in range(len(metamorph.free))]
        start |= {f"{name}_b": metamorph.b, f"{name}_c": metamorph.c} | dict(zip(names, metamorph.free))
        rows = [dict(zip(names, row)) for row in metamorph.bezier()]
        if coefficient_limit and names:
            bounds |= {
                f"Bezier coefficient {k} of {name} {side} {-s * coefficient_limit:g}": Affine(
                    {key: s * w for key, w in row.items()}, coefficient_limit
                )
                for k, row in enumerate(rows)
                for s, side in ((1, "above"), (-1, "below"))
            }
        if name == "valence":  # This keeps u >= ubar and dbar >= d at x = 0.1, also with positivity off.
            at = bernstein(len(rows) - 1, metamorph.y(np.array([0.1])))[:, 0] @ metamorph.bezier()
            bounds["the valence positive at x = 0.1"] = Affine(dict(zip(names, at)), 1.0)
        if name == "sea":
            if metamorph.momentum <= 0:
                raise InputError("the sea's momentum must be positive")
            start[_AMOUNTS[name]] = float(np.log(metamorph.momentum))
        elif name in _AMOUNTS:
            start[_AMOUNTS[name]] = ct18.members()[0][_AMOUNTS[name]]
        powers = Affine({f"{name}_b": 1.0}), Affine({f"{name}_c": 1.0})
        amount = Affine({_AMOUNTS[name]: 1.0} if name in _AMOUNTS else {})
        # The Bernstein polynomials add up to 1, so the 1 of 1 + b(y) is added to every coefficient.
        shapes.append(
            Shape(name, metamorph.y, *powers, [Affine(row, 1.0) for row in rows], _NORMS[name], amount)
        )
    tied = {"dbar_b": "ubar_b", "s_b": "ubar_b"} if hadron == "proton" else {}
    return BernsteinDeclaration(hadron, shapes, start, {}, tied, 1 / 20, bounds)
