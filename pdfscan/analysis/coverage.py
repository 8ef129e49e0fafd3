"""From Delta chi2 at the truth in many pseudo-experiments to the tolerance that an observable needs."""

from collections.abc import Mapping

import numpy as np

from pdfscan.analysis.results.sampling import Tested
from pdfscan.confidence import exact_level


def tested(label: str, truth: float, fitted: np.ndarray, delta_chi2: np.ndarray, confidence: float) -> Tested:
    """For an observable's ``fitted`` values and its profiles' ``delta_chi2`` at the ``truth``, both (experiment,).

    An interval holds the truth if its tolerance exceeds that Delta chi2, so the tolerance that is needed is the
    quantile at the ``confidence`` p. The share of n experiments below the true quantile is binomial, with the
    standard deviation sqrt(p (1 - p) / n), which gives the range. ``delta_chi2`` is infinite where no fit reached the
    truth, and the tolerance is NaN if too many are.
    """
    share = exact_level(confidence) / 100
    error = np.sqrt(share * (1 - share) / len(fitted))
    with np.errstate(invalid="ignore"):
        ends = np.quantile(delta_chi2, np.clip([share - error, share, share + error], 0, 1))
    low, needed, high = np.where(np.isfinite(ends), ends, np.nan).tolist()
    return Tested(
        label=label,
        truth=truth,
        coverage_at_one=float((delta_chi2 <= 1).mean()),
        needed_delta_chi2=needed,
        needed_range=[low, high],
        bias=float((fitted.mean() - truth) / fitted.std(ddof=1)),
        unreached=int(np.isinf(delta_chi2).sum()),
    )


def unreached_warnings(observables: Mapping[str, Tested], experiments: int) -> list[str]:
    """A warning for each observable whose truth the fits of some of so many ``experiments`` did not reach."""
    return [
        f"observables.{name}: in {one.unreached} of {experiments} pseudo-experiments no fit reached its truth, "
        f"{one.truth:.5g}, which the form may be unable to give; they count as intervals that miss it"
        for name, one in observables.items()
        if one.unreached
    ]
