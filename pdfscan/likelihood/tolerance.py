"""The tolerance: how far chi2 may rise before an interval ends.

The data sets of a global fit agree less well than their errors say, so Delta chi2 = 1 would give intervals that are
too narrow. Each kind of tolerance defines a *measure*, and an interval ends where that reaches ``delta_chi2``:

- ``fixed``: Delta chi2 itself.
- ``tier2``: Delta chi2 + P, as in Section 4 of arXiv:2201.06586. The penalty P is negligible while every data set is
  described acceptably, and rises steeply once one is not. A small set can thus stop a scan.
- ``dynamic``: the largest share that any data set has used of its own allowed rise, times ``delta_chi2``.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.confidence import rescaled, sigmas
from pdfscan.errors import InputError
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.tensors import array, tensor

#: Smaller sets get no penalty and no limit of their own, so that no single point or two can end an interval.
MIN_POINTS = 5
#: The range of chi2 / N in the formula for S. The lower limit keeps the logarithm finite. The formula has a pole at
#: e^6 = 403 and is negative beyond it, where a very bad fit would get no penalty at all.
_LEAST_RATIO, _MOST_RATIO = 1e-30, 300
#: The confidence level, in percent, at which CTEQ-TEA define the penalty.
_PENALTY_CONFIDENCE = 90
#: Delta chi2 may be this share of the least that its confidence level needs, which allows for rounding: 2.7 at 90%.
_ROUNDING = 0.99


def gaussian_variable(chi2: Tensor, points: Tensor) -> Tensor:
    """S(chi2, N): the number of standard deviations that has the same tail probability as chi2 for N points.

    It puts sets of all sizes on one scale. We use Lewis's approximation, as the CTEQ-TEA fitting program does:

        S = (18 N)^(3/2) / (18 N + 1) * (6 / (6 - ln(chi2 / N)) - (9 N - 1) / (9 N)).
    """
    logarithm = (chi2 / points).clamp(_LEAST_RATIO, _MOST_RATIO).log()
    return (18 * points) ** 1.5 / (18 * points + 1) * (6 / (6 - logarithm) - (9 * points - 1) / (9 * points))


@dataclass(frozen=True)
class Tolerance:
    """A ``kind`` of tolerance, the level ``delta_chi2`` of its measure, and its ``confidence`` level in percent.

    Methods take the chi2 ``best`` at the minimum, the ``change`` Delta chi2 from there, and the number of ``points``
    (..., set) of each data set. Their leading axes are broadcast against each other.
    """

    kind: str
    delta_chi2: float
    confidence: float

    def __post_init__(self) -> None:
        if self.kind == "dynamic" and self.confidence <= 50:
            raise InputError(
                f"a dynamic tolerance needs a confidence above 50%, not {self.confidence:g}%: "
                "it lets each set's chi2 rise from its median to that quantile"
            )

    def at(self, confidence: float | None) -> "Tolerance":
        """The same kind of tolerance at another confidence level, or this one for None.

        ``delta_chi2`` scales with the square of the Gaussian quantile, so 100 at 90% is about 37 at 68%.
        """
        if confidence is None:
            return self
        return Tolerance(self.kind, rescaled(self.delta_chi2, self.confidence, confidence), confidence)

    def __str__(self) -> str:
        rule = {"tier2": "Delta chi2 + P", "fixed": "Delta chi2"}.get(
            self.kind, "dynamic tolerance for each data set, priors' Delta chi2"
        )
        return f"{rule} = {self.delta_chi2:.4g}, {self.confidence:.3g}% CL"

    @property
    def warnings(self) -> list[str]:
        """A warning if ``delta_chi2`` is too small for its ``confidence``, and otherwise none.

        Even perfect Gaussian data need Delta chi2 = z^2 for a confidence level of z standard deviations.
        """
        needed = sigmas(self.confidence) ** 2
        return [
            f"Delta chi2 = {self.delta_chi2:.4g} cannot be {self.confidence:.3g}% CL, which needs at least "
            f"{needed:.3g}; set tolerance.confidence to what it stands for (68 for Delta chi2 = 1)"
        ] * (self.delta_chi2 < _ROUNDING * needed)

    def _penalties(self, best: Chi2, change: Chi2, points: Tensor) -> Tensor:
        """Each set's share (..., set) of P, which is k^2 max(0, S / k)^16.

        If a set has chi2 > N at the minimum, its chi2 is first rescaled to be N there, so that a set which is never
        fitted well does not end every interval at once. k is the Gaussian quantile of the confidence level over that
        of 90%. It is 1 where CTEQ-TEA define P, and elsewhere makes P scale as ``delta_chi2`` does.
        """
        if self.kind != "tier2":
            return torch.zeros_like(change.datasets)
        count, k = (
            points.clamp_min(1).to(change.total.dtype),
            sigmas(self.confidence) / sigmas(_PENALTY_CONFIDENCE),
        )
        effective = (best.datasets + change.datasets) * count / best.datasets.clamp_min(count)
        excess = gaussian_variable(effective, count).clamp_min(0) * (points >= MIN_POINTS) / k
        return k**2 * excess.square().square().square().square()

    def penalty(self, best: Chi2, change: Chi2, points: Tensor) -> Tensor:
        """The Tier-2 penalty P, or zero for the other kinds."""
        return self._penalties(best, change, points).sum(-1)

    def _allowances_used(self, best: Chi2, change: Chi2, points: Tensor) -> Tensor:
        """The share (..., set) of its allowed rise that each set has used, under a dynamic tolerance.

        A set's chi2 may grow by the factor between the median of the chi2 distribution for its number of points
        and the quantile at the confidence level.
        """
        from scipy.special import chdtri

        count = np.maximum(array(points), 1)
        allowed = best.datasets.abs() * tensor(
            chdtri(count, 1 - self.confidence / 100) / chdtri(count, 0.5) - 1
        )
        return torch.where(points >= MIN_POINTS, change.datasets / allowed, 0.0)

    def shares(self, best: Chi2, change: Chi2, points: Tensor, weights: Tensor) -> Tensor:
        """How much each set (..., set) adds to ``measure``, if its chi2 enters the total with ``weights``."""
        if self.kind == "dynamic":
            return self.delta_chi2 * self._allowances_used(best, change, points)
        return weights * change.datasets + self._penalties(best, change, points)

    def measure(self, best: Chi2, change: Chi2, points: Tensor) -> Tensor:
        """What reaches ``delta_chi2`` at the end of an interval.

        Under a dynamic tolerance the priors count as one more set, which may rise by ``delta_chi2``.
        """
        if self.kind != "dynamic":
            return change.total + self.penalty(best, change, points)
        used = self._allowances_used(best, change, points).amax(-1)
        return torch.maximum(self.delta_chi2 * used, change.priors)
