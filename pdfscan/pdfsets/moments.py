"""Integrals over x: the momentum fractions of a PDF set, and a check of the sum rules of fits."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.pdfsets.pdfset import PdfSet, cosines, gradients, uncertainty
from pdfscan.pdfsets.results import Estimate, MomentumFractions, SumRuleCheck
from pdfscan.qcd import flavours, xgrid
from pdfscan.tensors import array

#: Momentum fractions are quoted at this scale in GeV, or at the nearest one that the set reaches.
QUOTED_Q = 2.0
#: Step 3 of arXiv:2505.13594 checks the sum rules above this x, to these relative accuracies.
_CHECKED_X, _MOMENTUM_ACCURACY, _VALENCE_ACCURACY = 1e-3, 0.01, 0.1
#: Gauss-Legendre nodes in ln x for that check, which needs no more than three digits.
_CHECK_NODES = 100


def partons_of(hadron: str, names: tuple[str, ...]) -> np.ndarray:
    """The weights (flavour, name) of named partons. Any hadron but a pion has the proton's valence, uv + dv."""
    partons = flavours.combinations("pion" if hadron == "pion" else "proton")
    return np.transpose([partons[name] for name in names])


def momentum_fractions(
    pdf_set: PdfSet, hadron: str, x_min: float = 0.0, q: float | None = None
) -> MomentumFractions:
    """The integrals of xf over x > ``x_min`` for the valence quarks, the sea and the gluon, with errors at 68% CL."""
    q = q or float(np.clip(QUOTED_Q, *pdf_set.q_range))
    values = pdf_set.moments(q, 1, x_min) @ partons_of(hadron, ("valence", "sea", "gluon"))
    slopes = gradients(values, pdf_set.error_type) / pdf_set.sigmas
    means, stds = uncertainty(values, pdf_set.error_type)[0], np.linalg.norm(slopes, axis=0)
    valence, sea, gluon = (Estimate(mean=float(mean), std=float(std)) for mean, std in zip(means, stds))
    correlation = float(cosines(slopes, slopes)[1, 2])
    return MomentumFractions(valence=valence, sea=sea, gluon=gluon, sea_gluon_correlation=correlation, q=q)


def check_sum_rules(fits: Iterable[tuple[Parametrisation, Tensor]]) -> SumRuleCheck:
    """Check the momentum and valence sums at Q0 over x > 0.001 (step 3 of arXiv:2505.13594).

    ``fits`` are forms, each with parameters (row, par). They obey the sum rules exactly over all x, so this measures
    how much lies at smaller x, and is no reason to reject one.
    """
    nodes, widths = xgrid.gauss_legendre(_CHECK_NODES)
    x, dx_over_x, sums = _CHECKED_X**nodes, -np.log(_CHECKED_X) * widths, []
    for form, parameters in fits:
        xf = array(form.xf(parameters, x))
        valence = flavours.combinations(form.hadron)["valence"] / (3 if form.hadron == "proton" else 2)
        sums.append([xf.sum(1) @ (x * dx_over_x), valence @ xf @ dx_over_x])
    momentum, number = np.abs(np.concatenate(sums, 1) - 1)
    return SumRuleCheck(
        momentum_deviation_max=float(momentum.max()),
        valence_deviation_max=float(number.max()),
        beyond_the_letters_limits=int(((momentum > _MOMENTUM_ACCURACY) | (number > _VALENCE_ACCURACY)).sum()),
    )
