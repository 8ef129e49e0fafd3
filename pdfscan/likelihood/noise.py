"""Gaussian noise with the covariance of a measurement, for pseudo-data, replicas and pseudo-experiments."""

import zlib
from collections.abc import Sequence

import numpy as np

from pdfscan.data.measurement import Measurement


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
