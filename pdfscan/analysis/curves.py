"""Curves to draw: expressions in the PDFs against x, for a fit or for any LHAPDF set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdfscan.model import FitModel
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.qcd import flavours
from pdfscan.theory import expressions
from pdfscan.theory.expressions import Formula


@dataclass(frozen=True)
class PdfValues:
    """Expressions in xf, such as "g" or "dbar / ubar", at the scale ``q``: each of ``flavours``, at each ``x``."""

    flavours: Sequence[str]
    x: Sequence[float]
    q: float

    @property
    def axes(self) -> dict[str, Any]:
        """The fields by which a result says what its curves are."""
        return {"q": self.q, "x": list(self.x), "flavours": list(self.flavours)}

    def formulas(self, model: FitModel) -> list[Formula]:
        return [
            expressions.parse(text, lambda name, _, x=x: model.density(name, self.q, x))  # type: ignore[misc]
            for text in self.flavours
            for x in self.x
        ]

    def positive(self, model: FitModel) -> bool:
        """Whether the form keeps these values from crossing zero. It does so only at Q0, and not for differences."""
        differences = any(
            expressions.subtracts(expressions.parse(text, lambda name, _: name)) for text in self.flavours
        )
        return model.form.positive and self.q == model.evolution.qcd.q0 and not differences

    def on_set(self, pdf_set: PdfSet, hadron: str) -> np.ndarray:
        """The values (member, flavour, x), from the set's own grid."""
        xf, partons = pdf_set.xf(np.array(self.x), np.array([self.q]))[:, :, 0], flavours.combinations(hadron)
        formulas = [expressions.parse(text, lambda name, _: name.lower()) for text in self.flavours]
        with np.errstate(all="ignore"):
            values = [
                expressions.substitute(one, lambda name: xf @ partons[str(name)], True) for one in formulas
            ]
        return np.stack(values, 1)
