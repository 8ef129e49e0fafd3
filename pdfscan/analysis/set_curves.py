"""Tabulate PDF sets for their figures, which follow Figs. 1-3 of arXiv:2505.13594."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdfscan.analysis.curves import CurveValues, PdfValues
from pdfscan.analysis.results.curves import SeaAndGluon, SetCurves
from pdfscan.confidence import sigmas
from pdfscan.pdfsets.moments import momentum_fractions, partons_of
from pdfscan.pdfsets.pdfset import PdfSet, cosines, gradients, uncertainty
from pdfscan.qcd import flavours, xgrid

#: The ranges of x that are shown. A proton's stops at 0.7, above which its sea is too small to divide by.
_PION_X, _PROTON_X = (1e-3, 0.9), (1e-5, 0.7)
_X_POINTS = 90
#: The scales in GeV at which combinations are shown. The pion's is that of Fig. 1.
_PION_Q, _PROTON_Q = 1.6, 2.0
#: A set's band counts as rescaled if its confidence level differs from the wanted one by more than this share in width.
_SAME_CONFIDENCE = 0.01


def _x_points(sets: Sequence[PdfSet], hadron: str) -> np.ndarray:
    low, high = _PION_X if hadron == "pion" else _PROTON_X
    low, high = max(low, *(one.x_min for one in sets)), min(high, *(one.x_max for one in sets))
    return np.maximum(xgrid.spaced(low, high, _X_POINTS), low)


def _values(pdf_set: PdfSet, names: tuple[str, ...], hadron: str, x: np.ndarray, q: float) -> np.ndarray:
    """xf (member, name, x)."""
    return (pdf_set.xf(x, np.array([q]))[:, :, 0] @ partons_of(hadron, names)).mT


def usual_values(sets: Sequence[PdfSet], hadron: str, q: float) -> PdfValues:
    """The flavours and the x that figures show of a hadron, as far as all ``sets`` reach."""
    names = ("valence", "sea", "gluon") if hadron == "pion" else flavours.SIX
    return PdfValues(names, _x_points(sets, hadron).tolist(), q)


def compared(sets: Mapping[str, PdfSet], values: CurveValues, hadron: str, confidence: float) -> SetCurves:
    """The error bands of ``sets``, by their labels. Those at another ``confidence`` are rescaled as Gaussian errors."""
    bands, rescaled = {}, {}
    for label, one in sets.items():
        central, down, up = uncertainty(values.on_set(one, hadron), one.error_type)
        factor = 1.0 if one.confidence == confidence else sigmas(confidence) / one.sigmas
        bands[label] = np.array([central, central - factor * down, central + factor * up])
        if abs(factor - 1) > _SAME_CONFIDENCE and len(one) > 1:
            rescaled[label] = one.confidence
    return SetCurves(
        **values.axes, confidence=confidence, bands=bands, inputs=[], rescaled_from=rescaled or None
    )


def set_curves(sets: Sequence[PdfSet], hadron: str, q: float, inputs: Sequence[PdfSet] = ()) -> SetCurves:
    """The usual curves of ``sets``, which share their confidence level, and the central values of ``inputs``."""
    values = usual_values([*sets, *inputs], hadron, q)
    bands = compared({one.name: one for one in sets}, values, hadron, sets[0].confidence)
    return replace(bands, inputs=[values.on_set(one, hadron)[0] for one in inputs])


def combination_curves(outputs: Sequence[PdfSet], inputs: Sequence[PdfSet], hadron: str) -> SetCurves:
    """The same for combined sets, at the customary scale or the nearest that they reach."""
    q = float(np.clip(_PION_Q if hadron == "pion" else _PROTON_Q, *outputs[-1].q_range))
    return set_curves(outputs, hadron, q, inputs)


def sea_and_gluon(outputs: Sequence[PdfSet], inputs: Sequence[PdfSet], hadron: str) -> SeaAndGluon:
    """All sets' momentum fractions, and the correlation of sea and gluon in the last of ``outputs``."""
    final, fractions = outputs[-1], {one.name: momentum_fractions(one, hadron) for one in outputs}
    x = _x_points([final], hadron)
    slopes = gradients(_values(final, ("sea", "gluon"), hadron, x, fractions[final.name].q), final.error_type)
    return SeaAndGluon(
        inputs=[momentum_fractions(one, hadron) for one in inputs],
        outputs=fractions,
        x=x,
        cosines=cosines(slopes[:, 1], slopes[:, 0]),
    )
