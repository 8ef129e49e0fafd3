"""Gaussian noise with the covariance of a measurement, for pseudo-data, replicas and pseudo-experiments."""

import zlib
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from pdfscan.data.measurement import Measurement
from pdfscan.dual import Dual, concatenate
from pdfscan.likelihood.total import DataTerm
from pdfscan.parametrisations.protocol import State


def normals(seed: Sequence[int], name: str, draws: int, count: int) -> np.ndarray:
    """Standard normal numbers (draw, count) that depend only on ``seed`` and ``name``.

    Data sets that share a source of error thus draw the same shift for it, whatever other sets the fit has.
    """
    return np.random.default_rng([*seed, zlib.crc32(name.encode())]).standard_normal((draws, count))


def noise(name: str, data: Measurement, seed: Sequence[int], draws: int) -> np.ndarray:
    """Independent draws (draw, point) with the covariance of the data set ``name``.

    The uncorrelated errors and any covariance matrix belong to this set alone, and are drawn together. Each
    correlated source then shifts all points by one random number, which is the same in every set that shares it.
    """
    variance, own = (
        (data.errors[:, data.shared == ""] ** 2).sum(1),
        normals(seed, f"set/{name}", draws, len(data)),
    )
    if data.covariance is None:
        own = own * np.sqrt(variance)
    else:
        sizes, directions = np.linalg.eigh(np.diag(variance) + data.covariance)
        own = own * np.sqrt(np.maximum(sizes, 0)) @ directions.T
    shifts = np.zeros((draws, len(data.shared)))
    for column in np.flatnonzero(data.shared != ""):
        shifts[:, column] = normals(seed, data.shared[column], draws, 1)[:, 0]
    return own + shifts @ data.errors.T


class NoisyResiduals:
    """The ``DataTerm`` ``data``, with one variant for each row of ``draws`` (variant, residual) added to its residuals.

    This is for replicas of a chi2 whose errors follow the predictions. Noise of a fixed size, on top of that which
    the data have already, would double chi2 and so pull the fit towards predictions with larger errors. Noise in
    units of those errors adds to chi2 only a constant and a term whose mean is zero. Each set's own chi2 stays that
    of the measured data.
    """

    def __init__(self, data: DataTerm, draws: Tensor) -> None:
        self._data, self._draws, self.points = data, draws, data.points

    def terms(self, state: State, variant: Tensor | None) -> tuple[list[Dual], Dual | None]:
        residuals, offset = self._data.terms(state, None)
        return [concatenate(residuals) + self._draws[variant]], offset

    def chi2(self, state: State, variant: Tensor | None) -> tuple[Tensor, Tensor]:
        (residuals,), offset = self.terms(state, variant)
        total = residuals.value.square().sum(1) + (0 if offset is None else offset.value[:, 0])
        return total, self._data.chi2(state, None)[1]
