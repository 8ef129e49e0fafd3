"""Split chi2 into the pulls of the points and the nuisance parameters of the correlated errors.

The covariance is C = A + B B^T. Each column of B is a correlated source of error, and A holds the uncorrelated
variances and any published covariance matrix. With the residuals r = data - theory,

    chi2 = r^T C^-1 r = min over lambda of [ (r - B lambda)^T A^-1 (r - B lambda) + lambda^T lambda ],

and the minimum lies at lambda = B^T C^-1 r. Sets that share a source are solved together, so it has one value.

The sign: data = theory + B lambda + noise. So a positive lambda says that the data lie too high where its error is
positive, and the *shifted data* are data - B lambda.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.data.matrices import SINGULAR
from pdfscan.likelihood.covariance import Covariance
from pdfscan.tensors import array, tensor, zeros

#: If the shifts can absorb more than this share of a set's degrees of freedom, the shifted data follow the theory
#: more than the measurement, and a plot of them would hide any misfit.
_MOST_ABSORBED = 0.5


@dataclass(frozen=True)
class Shifts:
    """One set's part of the solution. All arrays are (point,).

    ``shifts`` move the data, and ``errors`` are what remains of their errors then. ``from_others`` is true if each
    point's shift was fitted without that point. The squares of ``decorrelated`` add up to the first term of chi2.
    ``chi2`` is that of the set alone.
    """

    shifts: np.ndarray
    errors: np.ndarray
    decorrelated: np.ndarray
    from_others: bool
    chi2: float


@dataclass(frozen=True)
class Solution:
    """The ``Shifts`` of some sets, and for each source in the order of the columns of B its fitted lambda.

    ``errors`` are those of lambda if the theory is held fixed, and ``affects`` (set, source) says where B is not zero.
    """

    sets: list[Shifts]
    values: np.ndarray
    errors: np.ndarray
    affects: np.ndarray


def _decorrelated(covariance: Covariance, index: int, remaining: Tensor) -> Tensor | None:
    """Pulls p (point,) with p^T p = r^T A^-1 r, for the ``remaining`` residuals r of one set after its shifts.

    Without a matrix they are r / s, with the uncorrelated errors s. With one they are R^(-1/2) r / s, where R is the
    correlation matrix of A; the symmetric root keeps each pull close to its own point. Along a direction in which A has
    no variance the shifts leave no residual, so the pull is zero. The result is None if A has a negative variance.
    """
    variance, given = tensor(covariance.variance(index)), covariance.measurements[index].covariance
    diagonal = variance if given is None else variance + tensor(given).diagonal()
    scale = torch.where(diagonal > 0, diagonal.rsqrt(), 0)
    if given is None:
        return remaining * scale
    sizes, directions = torch.linalg.eigh((tensor(given) + variance.diag()) * scale * scale[:, None])
    if sizes[0] < -SINGULAR * len(sizes):
        return None
    roots = torch.where(sizes > SINGULAR * len(sizes), sizes.rsqrt(), 0)
    return directions @ (roots * (directions.T @ (remaining * scale)))


def _alone(covariance: Covariance, index: int, residuals: Tensor) -> tuple[float, bool]:
    """The chi2 of one set on its own, and whether its shifts could move its points onto any theory."""
    white = covariance.whiten([index], torch.cat([residuals[:, None], covariance.correlated([index])], 1))
    # The trace of B B^T C^-1, which is |W B|^2, counts the degrees of freedom that the shifts absorb.
    absorbs = white[:, 1:].square().sum() > _MOST_ABSORBED * len(residuals)
    return float(white[:, 0].square().sum()), bool(absorbs or covariance.errors(index)[0].min() == 0)


def solve(covariance: Covariance, sets: Sequence[int], residuals: Sequence[Tensor]) -> Solution:
    """Fit the nuisance parameters of a group of ``sets`` to their ``residuals``, each (point,).

    Some sets give all of C as correlated sources, which could then move every point onto any theory. For showing such
    a set, a point is shifted by what the *other* points predict for it. Its remaining residual is
    (C^-1 r)_i / (C^-1)_ii, with the error (C^-1)_ii^(-1/2), so that their ratio has unit variance for a right theory,
    and more for a wrong one. The nuisance parameters and the decorrelated pulls are always those of the formula above.

    If a rounded matrix A is positive only together with the sources, chi2 has no such form. The sources then count as
    a part of the matrix, and get no nuisance parameters.
    """
    sizes, joint = [len(own) for own in residuals], torch.cat(list(residuals))
    alone = [_alone(covariance, k, own) for k, own in zip(sets, residuals)]
    left_out = torch.as_tensor(np.flatnonzero(np.repeat([absorbs for _, absorbs in alone], sizes)))
    units, sources = zeros(len(joint), len(left_out)), covariance.correlated(sets)
    units[left_out, torch.arange(len(left_out))] = 1
    white, white_sources, root = covariance.whiten(
        sets, torch.cat([joint[:, None], sources, units], 1)
    ).split([1, sources.shape[1], len(left_out)], 1)
    values = white[:, 0] @ white_sources
    shifts, affects = sources @ values, torch.stack([own.any(0) for own in sources.split(sizes)])
    errors = tensor(np.concatenate([covariance.errors(k)[0] for k in sets]))
    found = [_decorrelated(covariance, k, own) for k, own in zip(sets, (joint - shifts).split(sizes))]
    if len(pulls := [own for own in found if own is not None]) < len(sets):
        pulls, shifts, affects = list(white[:, 0].split(sizes)), 0 * shifts, affects & False
        errors = tensor(np.concatenate([covariance.errors(k)[1] for k in sets]))
    precision = root.square().sum(0)
    shifts[left_out], errors[left_out] = joint[left_out] - white[:, 0] @ root / precision, precision.rsqrt()
    parts = zip(shifts.split(sizes), errors.split(sizes), pulls, alone)
    return Solution(
        [
            Shifts(array(moved), array(left), array(own), absorbs, chi2)
            for moved, left, own, (chi2, absorbs) in parts
        ],
        array(values),
        array((1 - white_sources.square().sum(0)).clamp_min(0).sqrt()),
        array(affects),
    )
