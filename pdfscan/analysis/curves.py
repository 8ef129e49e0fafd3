"""Curves to draw, for a fit or for any LHAPDF set: PDFs against x, or parton luminosities against the mass.

Each curve is an expression, such as "g", "dbar / ubar" or "gg / qqbar", whose names the settings have checked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdfscan.dual import Dual
from pdfscan.model import FitModel
from pdfscan.pdfsets.evolved import Mixture, SetBasis
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.qcd import flavours
from pdfscan.qcd.evolution import Qcd
from pdfscan.tensors import array, eye
from pdfscan.theory import expressions
from pdfscan.theory.expressions import Formula
from pdfscan.theory.observables import Observables, Rows
from pdfscan.theory.process import Hadrons, Points, Theory
from pdfscan.theory.processes.luminosity import Luminosity

#: A luminosity's table has an entry for each pair of members, so a large set is taken in parts.
_MEMBERS_AT_ONCE = 128


def _formulas(
    curves: Sequence[str], points: int, leaves: Callable[[str], Sequence[Formula]]
) -> list[Formula]:
    """A formula for each of ``curves`` and then each point. ``leaves`` gives those (point,) of one name."""
    parsed = [expressions.parse(text, lambda name, _: name.lower()) for text in curves]
    own = {
        name: leaves(str(name))
        for name in dict.fromkeys(leaf for one in parsed for leaf in expressions.leaves(one))
    }
    return [
        expressions.substitute(one, {name: formulas[k] for name, formulas in own.items()}.__getitem__, False)
        for one in parsed
        for k in range(points)
    ]


@dataclass(frozen=True)
class PdfValues:
    """Expressions in xf at the scale ``q``: each of ``flavours``, at each ``x``."""

    flavours: Sequence[str]
    x: Sequence[float]
    q: float

    @property
    def axes(self) -> dict[str, Any]:
        """The fields by which a result says what its curves are."""
        return {"q": self.q, "x": list(self.x), "flavours": list(self.flavours)}

    def formulas(self, model: FitModel) -> list[Formula]:
        return _formulas(
            self.flavours, len(self.x), lambda name: [model.density(name, self.q, x) for x in self.x]
        )

    def positive(self, model: FitModel) -> bool:
        """Whether the form keeps these values from crossing zero. It does so only at Q0, and not for differences."""
        differences = any(map(expressions.subtracts, _formulas(self.flavours, 1, lambda name: [name])))
        return model.form.positive and self.q == model.evolution.qcd.q0 and not differences

    def on_set(self, pdf_set: PdfSet, hadron: str) -> np.ndarray:
        """The values (member, flavour, x), from the set's own grid."""
        xf, partons = pdf_set.xf(np.array(self.x), np.array([self.q]))[:, :, 0], flavours.combinations(hadron)
        with np.errstate(all="ignore"):
            values = [
                expressions.substitute(one, lambda name: xf @ partons[str(name)], True)
                for one in _formulas(self.flavours, 1, lambda name: [name])
            ]
        return np.stack(values, 1)


@dataclass(frozen=True)
class LuminosityValues:
    """Expressions in the parton luminosities at the energy ``sqrt_s``: each of ``flavours``, at each ``mass``.

    ``build`` gives the formulas (mass,) of a luminosity in a fit, just as for an observable.
    """

    flavours: Sequence[str]
    mass: Sequence[float]
    sqrt_s: float
    qcd: Qcd
    build: Callable[[Luminosity], Sequence[Formula]] | None = None

    @property
    def x(self) -> list[float]:
        """The momentum fraction of both partons at central rapidity."""
        return [mass / self.sqrt_s for mass in self.mass]

    @property
    def axes(self) -> dict[str, Any]:
        return {
            "q": None,
            "x": self.x,
            "flavours": list(self.flavours),
            "sqrt_s": self.sqrt_s,
            "mass": list(self.mass),
        }

    def _formulas(self, build: Callable[[Luminosity], Sequence[Formula]]) -> list[Formula]:
        settings = {"mass": list(self.mass), "sqrt_s": self.sqrt_s}
        return _formulas(
            self.flavours,
            len(self.mass),
            lambda name: build(Luminosity.model_validate(settings | {"luminosity": name})),
        )

    def formulas(self, model: FitModel) -> list[Formula]:
        assert self.build is not None
        return self._formulas(self.build)

    def positive(self, model: FitModel) -> bool:
        return False

    def on_set(self, pdf_set: PdfSet, hadron: str) -> np.ndarray:
        """The values (member, flavour, mass), from the set's own grid."""
        pdf_set.check_x(min(self.x) ** 2)
        parts = [
            [replace(grid, xf=grid.xf[start : start + _MEMBERS_AT_ONCE]) for grid in group]
            for group in pdf_set.groups
            for start in range(0, len(group[0].xf), _MEMBERS_AT_ONCE)
        ]
        return np.concatenate([self._on_members(replace(pdf_set, groups=[one]), hadron) for one in parts])

    def _on_members(self, pdf_set: PdfSet, hadron: str) -> np.ndarray:
        basis, points = SetBasis(pdf_set, self.qcd, None), Points(np.ones(len(self.mass), dtype=bool))

        def rows(process: Luminosity) -> list[Formula]:
            # A luminosity depends neither on the order nor on the scheme.
            table = process.fk_table(points, Theory("nnlo", "massless", basis), Hadrons(hadron))
            return [Rows(table, ((k, 1.0),)) for k in range(len(table))]

        values = Observables(self._formulas(rows), basis, None)(Mixture(Dual(eye(len(pdf_set))))).value
        return array(values).reshape(len(pdf_set), len(self.flavours), -1)


CurveValues = PdfValues | LuminosityValues
