"""Tabulate PDF sets for their figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdfscan.analysis.curves import CurveValues, PdfValues
from pdfscan.analysis.results.curves import SetCurves
from pdfscan.confidence import sigmas
from pdfscan.pdfsets.pdfset import PdfSet, uncertainty
from pdfscan.qcd import flavours, xgrid

#: The ranges of x that are shown. A proton's stops at 0.7, above which its sea is too small to divide by.
_PION_X, _PROTON_X = (1e-3, 0.9), (1e-5, 0.7)
_X_POINTS = 90
#: A set's band counts as rescaled if its confidence level differs from the wanted one by more than this share in width.
_SAME_CONFIDENCE = 0.01


def _x_points(sets: Sequence[PdfSet], hadron: str) -> np.ndarray:
    low, high = _PION_X if hadron == "pion" else _PROTON_X
    low, high = max(low, *(one.x_min for one in sets)), min(high, *(one.x_max for one in sets))
    return np.maximum(xgrid.spaced(low, high, _X_POINTS), low)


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


def set_curves(sets: Sequence[PdfSet], hadron: str, q: float, further: Sequence[str] = ()) -> SetCurves:
    """The usual curves of ``sets``, which share their confidence level, and any ``further`` flavours."""
    values = usual_values(sets, hadron, q)
    values = replace(values, flavours=(*values.flavours, *further))
    return compared({one.name: one for one in sets}, values, hadron, sets[0].confidence)
