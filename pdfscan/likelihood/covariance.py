"""The covariance of the data, with the t0 treatment of multiplicative errors."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pdfscan.data.matrices import SINGULAR, why_not_positive
from pdfscan.data.measurement import Measurement
from pdfscan.errors import InputError
from pdfscan.tensors import array, tensor, zeros


def t0_errors(measurement: Measurement, t0: np.ndarray | None) -> np.ndarray:
    """The errors (point, source), with each multiplicative one rescaled by prediction / data."""
    return measurement.errors if t0 is None else measurement.errors_at(t0)


def shared_columns(measurements: Sequence[Measurement], errors: Sequence[np.ndarray]) -> np.ndarray:
    """``errors`` of the correlated sources as one matrix (point of any set, source)."""
    place = {
        name: k for k, name in enumerate(dict.fromkeys(n for one in measurements for n in one.shared if n))
    }
    blocks = []
    for measurement, own in zip(measurements, errors):
        blocks.append(np.zeros((len(measurement), len(place))))
        for name, column in zip(measurement.shared, own.T):
            if name:
                blocks[-1][:, place[name]] += column
    return np.concatenate(blocks)


class Covariance:
    """Sets are addressed by their position in ``measurements``. ``t0`` (point,) runs over all of them."""

    def __init__(self, measurements: Mapping[str, Measurement], t0: np.ndarray | None) -> None:
        self.names, self.measurements = list(measurements), list(measurements.values())
        starts = np.cumsum([0, *map(len, self.measurements)])
        self.spans = [slice(int(low), int(high)) for low, high in pairwise(starts)]
        self._errors = [
            t0_errors(one, None if t0 is None else t0[span])
            for one, span in zip(self.measurements, self.spans)
        ]
        sources = [set(one.shared) - {""} for one in self.measurements]
        self._linked = np.array([[bool(first & second) for second in sources] for first in sources])

    def groups(self, sets: Sequence[int]) -> list[tuple[int, ...]]:
        """Split ``sets`` into groups that share no source with each other."""
        count, labels = connected_components(self._linked[np.ix_(sets, sets)], directed=False)
        return [tuple(k for k, label in zip(sets, labels) if label == group) for group in range(count)]

    def variance(self, index: int) -> np.ndarray:
        """The uncorrelated variance of a set's points."""
        return (self._errors[index][:, self.measurements[index].shared == ""] ** 2).sum(1)

    def correlated(self, sets: Sequence[int]) -> Tensor:
        """The correlated errors (point, source) of ``sets``."""
        return tensor(shared_columns([self.measurements[k] for k in sets], [self._errors[k] for k in sets]))

    def whiten(self, sets: Sequence[int], columns: Tensor) -> Tensor:
        """W ``columns`` (point, n), where W^T W is the inverse of the covariance of ``sets``."""
        variance, sources = tensor(np.concatenate([self.variance(k) for k in sets])), self.correlated(sets)
        given = [self.measurements[k].covariance for k in sets]
        if (
            all(matrix is None for matrix in given)
            and 3 * sources.shape[1] < len(variance)
            and variance.min() > 0
        ):
            scale = variance.rsqrt()[:, None]
            directions, sizes, _ = torch.linalg.svd(scale * sources, full_matrices=False)
            columns = scale * columns
            return columns - directions @ ((1 - (1 + sizes**2).rsqrt())[:, None] * (directions.T @ columns))
        sizes = [len(self.measurements[k]) for k in sets]
        matrix = torch.block_diag(
            *(zeros(n, n) if own is None else tensor(own) for n, own in zip(sizes, given))
        )
        matrix.addmm_(sources, sources.T).diagonal().add_(variance)
        root, failed = torch.linalg.cholesky_ex(matrix)
        # The root's diagonal holds each point's error, given the points before it. With none, it repeats them.
        if failed or (root.diagonal() ** 2 < SINGULAR * matrix.diagonal()).any():
            raise self._not_positive(sets, array(matrix))
        return torch.linalg.solve_triangular(root, columns, upper=False)

    def _not_positive(self, sets: Sequence[int], matrix: np.ndarray) -> InputError:
        """Blames a single set if that is at fault alone. ``matrix`` is the covariance of all ``sets``."""
        for k in sets if len(sets) > 1 else ():
            self.whiten([k], zeros(len(self.measurements[k]), 1))
        names = " and ".join(self.names[k] for k in sets)
        reason = why_not_positive(matrix, np.concatenate([self.measurements[k].rows for k in sets]))
        return InputError(f"the covariance of {names} is not positive definite: {reason}")

    def errors(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The error of each point that no shift can absorb, and its total error."""
        given = self.measurements[index].covariance
        own = self.variance(index) + (0 if given is None else given.diagonal())
        return np.sqrt(own), np.sqrt(own + self.correlated([index]).square().sum(1).cpu().numpy())
