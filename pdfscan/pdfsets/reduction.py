"""Pool the replicas of several PDF sets, and reduce them to a Hessian set with a few symmetric directions.

This is a principal-component analysis. The replicas' deviations from their mean are taken at chosen points in
x, Q and flavour, and each is divided by the standard deviation at that point, so that all points count alike.
The leading singular vectors of that matrix are the combinations of replicas that carry most of the variance.
Applied at every point, each gives one error member.

The META method instead refits all replicas with a common functional form. Here every member is a linear
combination of replicas with weights that sum to one, so it obeys the sum rules and the evolution equations if
they all do.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from pdfscan.pdfsets.replicas import Spread
from pdfscan.tensors import tensor, zeros

#: A point has no uncertainty if its standard deviation is below this share of its mean plus this absolute value. Sets
#: are written with nine digits, so that much is rounding, which the division by the deviation would blow up.
_RELATIVE_NOISE, _ABSOLUTE_NOISE = 1e-9, 1e-14
#: A direction with less than this share of the variance is rounding: the pool has fewer than were asked for.
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Reduction:
    """The reduced set's ``members`` (1 + direction, point), the first of which is the mean of the pool.

    ``pooled_std`` and ``kept_std`` (point,) are the standard deviations before and after the reduction.
    ``variance_kept`` is the share of the scaled variance at the chosen points that the directions carry.
    """

    members: Tensor
    pooled_std: Tensor
    kept_std: Tensor
    variance_kept: float


class _Pool:
    """Goes once through the ``inputs``, whose weights are ``shares``, and holds only one of them at a time."""

    def __init__(self, inputs: Iterable[Spread], shares: Sequence[float]) -> None:
        self._inputs, self._shares = inputs, tensor(list(shares)) / sum(shares)
        #: The pool's mean (point,), which is known once all ``deviations`` have been taken.
        self.mean = zeros(0)

    def deviations(self) -> Iterator[Tensor]:
        """Those of the pool, whose covariance is the mean of the inputs' plus the covariance of their means."""
        means = []
        for one, share in zip(self._inputs, self._shares):
            means.append(one.mean)
            yield from (block * share.sqrt() for block in one.deviations())
        between = Spread.of(torch.stack(means), self._shares)
        self.mean = between.mean
        yield from between.deviations()


def _principal_components(pool: _Pool, points: int, directions: int) -> tuple[Tensor, float]:
    """The map (point, direction) from a deviation to its weight in each direction, and their share of the variance."""
    covariance = zeros(points, points)
    for block in pool.deviations():
        covariance.addmm_(block.T, block)
    std = covariance.diagonal().sqrt()
    scale = torch.where(std > _RELATIVE_NOISE * pool.mean.abs() + _ABSOLUTE_NOISE, 1 / std, 0.0)
    squares, patterns = (part.flip(-1) for part in torch.linalg.eigh(covariance * scale * scale[:, None]))
    count = int((squares[:directions] > _LEAST_VARIANCE * squares.sum()).sum())
    # The sign of an eigenvector is arbitrary. Its sum is made non-negative, so that no library's choice shows.
    patterns = patterns[:, :count] * patterns[:, :count].sum(0).sign().add(0.5).sign()
    kept = float(squares[:count].sum() / squares.sum()) if count else 1.0
    return scale[:, None] * patterns / squares[:count].sqrt(), kept


def reduce(
    at_fitted: Iterable[Spread],
    everywhere: Iterable[Spread],
    shares: Sequence[float],
    fitted: Tensor,
    directions: int,
) -> Reduction:
    """Reduce the pooled inputs to at most ``directions`` error members. Input i has the weight ``shares[i]``.

    The inputs come twice: first at the points at which the directions are chosen to keep the variance, and then at
    all points, among which the former have the indices ``fitted``.
    """
    projection, kept = _principal_components(_Pool(at_fitted, shares), len(fitted), directions)
    pool = _Pool(everywhere, shares)
    blocks = pool.deviations()
    first = next(blocks)
    members, variance = zeros(1 + projection.shape[1], first.shape[1]), zeros(first.shape[1])
    for block in chain([first], blocks):
        members[1:].addmm_((block[:, fitted] @ projection).T, block)
        variance += block.square_().sum(0)
    kept_std = members.norm(dim=0)
    return Reduction(members.add_(pool.mean), variance.sqrt(), kept_std, kept)
