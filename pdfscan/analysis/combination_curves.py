"""Tabulate a combination for its figures, which follow Figs. 1-3 of arXiv:2505.13594.

``outputs`` are the combined sets, of which the last is the final result. ``others`` are sets to compare them with.
That is done like for like: at the same scale, at 68% CL, and with integrals over no wider a range of x.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdfscan.analysis.results.curves import SeaAndGluon, SetCurves
from pdfscan.analysis.set_curves import compared, usual_values
from pdfscan.pdfsets.moments import momentum_fractions
from pdfscan.pdfsets.pdfset import PdfSet, cosines, gradients

#: The scales in GeV at which combinations are shown, or the nearest that they reach. The pion's is that of Fig. 1.
_PION_Q, _PROTON_Q = 1.6, 2.0


def combination_curves(
    outputs: Sequence[PdfSet], inputs: Sequence[PdfSet], others: Sequence[PdfSet], hadron: str
) -> SetCurves:
    """The bands of ``others`` and ``outputs``, and the central values of the ``inputs``."""
    sets = [*others[::-1], *outputs]
    low, high = max(one.q_range[0] for one in sets), min(one.q_range[1] for one in sets)
    values = usual_values(sets, hadron, float(np.clip(_PION_Q if hadron == "pion" else _PROTON_Q, low, high)))
    bands = compared({one.name: one for one in sets}, values, hadron, outputs[-1].confidence)
    return replace(bands, inputs=[values.on_set(one, hadron)[0] for one in inputs])


def sea_and_gluon(
    outputs: Sequence[PdfSet], inputs: Sequence[PdfSet], others: Sequence[PdfSet], hadron: str
) -> SeaAndGluon:
    """All sets' momentum fractions, and the correlation of sea and gluon in the final result."""
    final, fractions = outputs[-1], {one.name: momentum_fractions(one, hadron) for one in outputs}
    q = fractions[final.name].q
    values = replace(usual_values([final], hadron, q), flavours=("sea", "gluon"))
    slopes = gradients(values.on_set(final, hadron), final.error_type)
    return SeaAndGluon(
        inputs=[momentum_fractions(one, hadron) for one in inputs],
        outputs=fractions,
        compared={one.name: momentum_fractions(one, hadron, final.x_min, q) for one in others} or None,
        x=np.array(values.x),
        cosines=cosines(slopes[:, 1], slopes[:, 0]),
    )
