"""Turn a PDF set into Monte Carlo replicas, so that sets of different kinds can be pooled.

A replica of a Hessian set is f = f_0 + d, where d follows from one standard normal number r_k for each
eigenvector (Eqs. 2 and 3 of arXiv:2505.13594). With f_k+ and f_k- at one standard deviation,

    d = sum_k [ r_k (f_k+ - f_k-) / 2 + h(r_k) (f_k+ + f_k- - 2 f_0) / 2 ].

The choice of ``sampling`` sets h, and so how the asymmetry of the two ends enters:

    symmetric      h = 0      not at all
    asymmetric     h = r^2    the parabola through both ends and the centre
    watt-thorne    h = |r|    the straight line from the centre to the end on the side of r

The log-normal choices apply the first two to ln f, which keeps the replicas positive. In every case a replica,
or its logarithm, is a weighted sum of the members. A combination needs only the replicas' mean and covariance,
their ``Spread``, so they are drawn in batches and never all kept.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from pdfscan.confidence import exact_sigmas
from pdfscan.errors import InputError
from pdfscan.tensors import tensor, zeros

#: Where a PDF vanishes, interpolation leaves values of xf slightly below zero. Down to this they count as zero.
_NEGATIVE = -1e-7
#: Replicas are drawn in batches of at least this many, which is enough to balance those of a set with 1,000 directions.
_BATCH = 2000
#: Their values are computed in blocks of this many numbers, 32 MB, to bound the memory.
_VALUES_AT_ONCE = 4_000_000
#: A combination of members with less than this share of the largest variance is rounding, and does not vary.
_LEAST_VARIANCE = 1e-13


def balanced_normals(generator: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Standard normal numbers (count, size), adjusted to have a mean of exactly 0 and a covariance of exactly 1.

    That removes most of the Monte Carlo noise from the pooled mean and widths. The mean vanishes because the
    rows come in opposite pairs. The covariance is fixed by setting all singular values equal, which is possible
    only with at least ``size`` pairs.
    """
    half = generator.standard_normal((count // 2, size))
    if len(half) >= size > 0:
        left, _, right = np.linalg.svd(half, full_matrices=False)
        half = left @ right * np.sqrt(count / 2)
    return np.concatenate([half, -half, np.zeros((count % 2, size))])


def directions(error_type: str, members: int) -> int:
    """How many independent normal numbers one replica of a set with so many ``members`` takes."""
    return (members - 1) // 2 if error_type == "hessian" else members - 1


def member_weights(error_type: str, confidence: float, normals: np.ndarray, sampling: str) -> np.ndarray:
    """The weights (replica, member) that give the replicas for the standard ``normals`` (replica, direction).

    The normals are divided by the number of standard deviations at the set's ``confidence``, so that the spread
    of the replicas is one standard deviation. Each row sums to 1. For a set that consists of replicas itself,
    the result is a Gaussian around its central member with the covariance of those replicas.
    """
    r = normals / exact_sigmas(confidence)
    if error_type == "replicas":
        shifts = (r - r.mean(1, keepdims=True)) / np.sqrt(max(r.shape[1] - 1, 1))
    elif error_type == "symmhessian":
        shifts = r
    else:
        even = {"symmetric": 0 * r, "asymmetric": r**2, "watt-thorne": np.abs(r)}[sampling]
        shifts = np.stack([even + r, even - r], 2).reshape(len(r), -1) / 2
    return np.concatenate([1 - shifts.sum(1, keepdims=True), shifts], 1)


@dataclass(frozen=True)
class Spread:
    """The ``mean`` (point,) and the covariance of some PDFs. A *point* is one combination of x, Q and flavour.

    ``deviations`` yields blocks (row, point) of vectors d, such that the covariance is the sum of all d d^T.
    """

    mean: Tensor
    deviations: Callable[[], Iterable[Tensor]]

    @staticmethod
    def of(values: Tensor, weights: Tensor | None = None) -> "Spread":
        """That of the rows of ``values`` (row, point), which have equal or the given ``weights`` (row,)."""
        shares = torch.ones_like(values[:, 0]) if weights is None else weights
        shares = shares / shares.sum()
        mean = shares @ values
        return Spread(mean, lambda: [(values - mean).mul_(shares.sqrt()[:, None])])

    @staticmethod
    def of_sample(values: Tensor, centre: Tensor) -> "Spread":
        """The covariance of N random draws ``values`` (row, point), with its usual 1 / (N - 1), around ``centre``."""
        return Spread(centre, lambda: [(values - values.mean(0)).div_(max(len(values) - 1, 1) ** 0.5)])

    def __add__(self, other: "Spread") -> "Spread":
        """That of the sum of two independent draws, one from each."""
        return Spread(self.mean + other.mean, lambda: chain(self.deviations(), other.deviations()))

    def variance(self) -> Tensor:
        """The diagonal (point,) of the covariance."""
        return sum((block.square().sum(0) for block in self.deviations()), torch.zeros_like(self.mean))


def target_spread(shifts: Tensor, recentre: bool) -> Spread:
    """What the uncertainty of a fixed target adds to a fit's replicas (Eq. 4 of arXiv:2505.13594).

    ``shifts`` (refit, point) are the fits with other replicas of that target, less the central fit. Their mean moves
    the result, unless it is to ``recentre``.
    """
    return Spread.of_sample(shifts, torch.zeros_like(shifts[0])) if recentre else Spread.of(shifts)


@dataclass(frozen=True)
class Sampler:
    """Draws so many ``replicas`` of a Hessian set by the rule ``sampling``.

    With ``shift``, they are moved so that their mean is the central member.
    """

    replicas: int
    sampling: str
    shift: bool

    def spread(
        self, name: str, members: Tensor, error_type: str, confidence: float, seed: Sequence[int]
    ) -> Spread:
        """That of the replicas of the set ``name``, with the values ``members`` (member, point).

        A Monte Carlo set brings its own replicas. The same ``seed`` gives the same replicas at any points.
        """
        if len(members) == 1:
            return Spread.of(members)
        if error_type == "replicas":
            return Spread.of_sample(members[1:], members[0].clone() if self.shift else members[1:].mean(0))
        rule = {"log-normal": "symmetric", "log-normal-asymmetric": "asymmetric"}.get(self.sampling)

        def weights() -> Iterator[Tensor]:
            """Batches (replica, error member) of the weights of each member's difference from the central one."""
            generator, batches = np.random.default_rng(seed), max(1, self.replicas // _BATCH)
            for k in range(batches):
                count = (self.replicas + k) // batches
                normals = balanced_normals(generator, count, directions(error_type, len(members)))
                yield tensor(member_weights(error_type, confidence, normals, rule or self.sampling)[:, 1:])

        if rule is None:
            return self._linear(members, weights())
        if (members < _NEGATIVE).any():
            raise InputError(f"log-normal sampling needs positive PDFs, but {name} has negative values")
        return self._log_normal(members, weights)

    def _linear(self, members: Tensor, weights: Iterable[Tensor]) -> Spread:
        """The replicas are linear in their weights, so the weights' small covariance matrix gives theirs."""
        mean, second = zeros(len(members) - 1), zeros(len(members) - 1, len(members) - 1)
        for batch in weights:
            mean += batch.sum(0) / self.replicas
            second += batch.T @ batch / self.replicas
        variances, axes = torch.linalg.eigh(second - mean[:, None] * mean)
        varies = variances > _LEAST_VARIANCE * variances[-1]
        root, shifts = (axes[:, varies] * variances[varies].sqrt()).T, members[1:] - members[0]
        return Spread(
            members[0].clone() if self.shift else members[0] + mean @ shifts, lambda: [root @ shifts]
        )

    def _log_normal(self, members: Tensor, weights: Callable[[], Iterable[Tensor]]) -> Spread:
        """Each replica is the central member times a factor, which has to be computed at every point."""
        # Where some member is zero there is no logarithm, so all replicas get the central value.
        central = members[0].clamp_min(0)
        logarithms = torch.where(members.amin(0) > 0, members[1:] / central, 1.0).log()

        def factors() -> Iterator[Tensor]:
            for batch in weights():
                for block in batch.split(max(1, _VALUES_AT_ONCE // len(central))):
                    yield (block @ logarithms).exp_()

        average = sum(block.sum(0) / self.replicas for block in factors())
        unit = central / average if self.shift else central
        return Spread(
            unit * average, lambda: (one.sub_(average).mul_(unit / self.replicas**0.5) for one in factors())
        )
