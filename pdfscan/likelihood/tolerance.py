"""What ends an interval: a fixed rise of chi2, that rise with the Tier-2 penalty, or a limit for each set."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import chdtri
from torch import Tensor

from pdfscan.ensembles.pdfset import sigmas
from pdfscan.likelihood.total import PRIORS, SETS, TOTAL
from pdfscan.tensors import array, tensor

#: Smaller sets get no penalty and no limit of their own.
MIN_POINTS = 5


def gaussian_variable(chi2: Tensor, points: Tensor) -> Tensor:
    """S(chi2, N), the number of standard deviations with the same tail probability (Lewis's approximation)."""
    logarithm = (chi2 / points).clamp(1e-30, 300).log()
    return (18 * points) ** 1.5 / (18 * points + 1) * (6 / (6 - logarithm) - (9 * points - 1) / (9 * points))


@dataclass(frozen=True)
class Tolerance:
    """``kind`` is tier2, fixed or dynamic. ``shrunk`` is 1 unless the confidence level was rescaled.

    Methods take ``best`` and ``change``, which are rows of ``Likelihood.breakdown`` at the minimum and
    differences from it, and the ``points`` of each set.
    """

    kind: str
    delta_chi2: float
    confidence: float
    shrunk: float = 1.0

    def at(self, confidence: float | None) -> "Tolerance":
        """The tolerance that shrinks a Gaussian interval to another confidence level."""
        if confidence is None:
            return self
        ratio = sigmas(confidence) / sigmas(self.confidence)
        return replace(
            self, delta_chi2=self.delta_chi2 * ratio**2, confidence=confidence, shrunk=self.shrunk * ratio
        )

    def __str__(self) -> str:
        rule = {"tier2": "Delta chi2 + P", "fixed": "Delta chi2"}.get(self.kind)
        if rule is None:
            return f"dynamic tolerance for each data set, {self.confidence:.3g}% CL"
        return f"{rule} = {self.delta_chi2:.4g}, {self.confidence:.3g}% CL"

    def penalty(self, best: Tensor, change: Tensor, points: Tensor) -> Tensor:
        """P = sum of S^16, with each set's chi2 rescaled so that it is at most N at the minimum."""
        if self.kind != "tier2":
            return torch.zeros_like(change[..., TOTAL])
        count = points.clamp_min(1).to(change.dtype)
        effective = (best[..., SETS] + change[..., SETS]) * count / best[..., SETS].clamp_min(count)
        excess = gaussian_variable(effective, count).clamp_min(0) * (points >= MIN_POINTS) / self.shrunk
        return self.shrunk**2 * excess.square().square().square().square().sum(-1)

    def measure(self, best: Tensor, change: Tensor, points: Tensor) -> Tensor:
        """What reaches ``delta_chi2`` at the end of an interval."""
        if self.kind != "dynamic":
            return change[..., TOTAL] + self.penalty(best, change, points)
        # Each set may rise by the ratio of its chi2 quantile to its median; the priors count as one more set.
        count = np.maximum(array(points), 1)
        allowed = best[..., SETS].abs() * tensor(
            chdtri(count, 1 - self.confidence / 100) / chdtri(count, 0.5) - 1
        )
        used = torch.where(points >= MIN_POINTS, change[..., SETS] / allowed, 0.0).amax(-1)
        return torch.maximum(self.delta_chi2 * used, change[..., PRIORS])
