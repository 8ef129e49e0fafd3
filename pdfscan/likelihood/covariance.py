"""The covariance of the data: C = diag(s^2) + B B^T, plus any matrices that the experiments publish.

s is the uncorrelated error of each point, and each column of B is one correlated source of error. Sources of the same
name are one column, also across data sets. A multiplicative error that is taken relative to the data would bias the
fit downwards, so the t0 prescription (arXiv:0912.2276) takes it relative to fixed predictions t0.

C is never inverted. Residuals r are *whitened* instead: multiplied by a matrix W with W^T W = C^-1, so that
chi2 = |W r|^2 is a plain sum of squares.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, pairwise

import numpy as np
import torch
from torch import Tensor

from pdfscan.data.matrices import SINGULAR, why_not_positive
from pdfscan.data.measurement import Measurement, listed
from pdfscan.dual import Dual, concatenate
from pdfscan.errors import InputError
from pdfscan.tensors import array, indices, tensor, zeros

#: With more than so many points for each correlated source, whitening goes through the sources alone. That takes
#: points x sources^2 operations, where factorising the whole matrix takes points^3.
_POINTS_PER_SOURCE = 3
#: The documented limit on the points that share one full matrix. It takes 0.4 GB, and a fit needs several that large.
MAX_JOINT_POINTS = 7000
#: The names of the few sources that may run through all data sets start with this. They are added after whitening
#: each group of sets on its own, since they would otherwise join all points into one full matrix.
COMMON = "scales/"
#: The Cholesky factor of at most so many points is kept for further use. It takes up to 18 MB.
_LARGEST_KEPT = 1500

#: Multiplies each row of some residuals (row, point) by a matrix W with W^T W = C^-1.
Whitening = Callable[[Dual], Dual]


def t0_errors(measurement: Measurement, t0: np.ndarray | None) -> np.ndarray:
    """The errors (point, source), with each multiplicative one rescaled by t0 / data. Without t0, as published."""
    return measurement.errors if t0 is None else measurement.errors_at(t0)


def shared_columns(measurements: Sequence[Measurement], errors: Sequence[np.ndarray]) -> np.ndarray:
    """The matrix B (point, source) of several sets, from the ``errors`` (point, source) of each.

    Uncorrelated errors are left out. A source that several sets name gets one column, which runs through all of them.
    """
    names = [one.shared.tolist() for one in measurements]
    place = {name: k for k, name in enumerate(dict.fromkeys(filter(None, chain(*names))))}
    columns = np.zeros((sum(map(len, measurements)), len(place)))
    blocks = np.split(columns, np.cumsum([len(one) for one in measurements[:-1]], dtype=int))
    for block, own_names, own in zip(blocks, names, errors):
        # Neighbouring sources mostly have neighbouring columns, and each such run is added in one go.
        places = np.array([place.get(name, -2) for name in own_names])
        for low, high in pairwise([*np.flatnonzero(np.diff(places, prepend=-2) != 1), len(places)]):
            if (first := places[low]) >= 0:
                block[:, first : first + high - low] += own[:, low:high]
    return columns


@dataclass(frozen=True)
class SourceWhitening:
    """W for C = diag(s^2) + B B^T, without forming C.

    In units of the uncorrelated errors, C = 1 + U S^2 U^T, where U S V^T is the singular value decomposition of the
    rescaled B. Its inverse square root is 1 - U (1 - 1 / sqrt(1 + S^2)) U^T. ``scale`` (point,) is 1 / s,
    ``directions`` (point, source) is U, and ``shrunk`` (source, point) is the rest of the last term.
    """

    scale: Tensor
    directions: Tensor
    shrunk: Tensor

    @staticmethod
    def of(variance: Tensor, sources: Tensor) -> "SourceWhitening":
        scale = variance.rsqrt()
        directions, sizes, _ = torch.linalg.svd(scale[:, None] * sources, full_matrices=False)
        return SourceWhitening(scale, directions, (directions * (1 - (1 + sizes**2).rsqrt())).T)

    def __call__(self, residuals: Dual) -> Dual:
        """W times each row of ``residuals`` (row, point)."""
        scaled = residuals * self.scale
        return scaled - scaled @ self.directions @ self.shrunk


@dataclass(frozen=True)
class _MatrixWhitening:
    """W = L^-1, with the Cholesky factor ``root`` of C = L L^T."""

    root: Tensor

    def __call__(self, residuals: Dual) -> Dual:
        def times(rows: Tensor) -> Tensor:
            return torch.linalg.solve_triangular(self.root, rows.flatten(0, -2).T, upper=False).T.reshape_as(
                rows
            )

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], None]:
            return [torch.linalg.solve_triangular(self.root.T, weight.T, upper=True).T], None

        if residuals.tangent is None:
            return Dual(times(residuals.value))
        return Dual(times(residuals.value), times(residuals.tangent), [residuals], backward)


class Covariance:
    """The covariance of any selection of ``measurements``, which methods name by their positions.

    ``t0`` (point,) runs through all sets in turn, and ``spans`` are the sets' slices of such an array. Without t0,
    the errors are taken as published.
    """

    def __init__(self, measurements: Mapping[str, Measurement], t0: np.ndarray | None) -> None:
        self.names, self.measurements = list(measurements), list(measurements.values())
        starts = np.cumsum([0, *map(len, self.measurements)])
        self.spans = [slice(int(low), int(high)) for low, high in pairwise(starts)]
        self._errors = [
            t0_errors(one, None if t0 is None else t0[span])
            for one, span in zip(self.measurements, self.spans)
        ]
        self._sources = [set(one.shared.tolist()) - {""} for one in self.measurements]
        self._t0 = t0

    @cached_property
    def _whitenings(self) -> dict[tuple[int, ...], Whitening]:
        """Those found so far. A fit, its expansion and that expansion's likelihood all need the same ones."""
        return {}

    @cached_property
    def apart(self) -> tuple["Covariance", Tensor]:
        """The covariance without the ``COMMON`` sources, and their columns (point, source) of B, which may be none."""
        common = [np.char.startswith(one.shared, COMMON) for one in self.measurements]
        if not any(own.any() for own in common):
            return self, zeros(sum(map(len, self.measurements)), 0)

        def only(masks: list[np.ndarray]) -> list[Measurement]:
            pairs = zip(self.measurements, masks)
            return [one.with_sources(list(compress(one.sources, mask))) for one, mask in pairs]

        rest = Covariance(dict(zip(self.names, only([~own for own in common]))), self._t0)
        errors = [own[:, mask] for own, mask in zip(self._errors, common)]
        return rest, tensor(shared_columns(only(common), errors))

    def groups(self, sets: Sequence[int]) -> list[tuple[int, ...]]:
        """Split ``sets`` into groups that share no source with each other, and whose chi2 therefore add up."""
        groups: list[list[int]] = []
        for k in sets:
            linked = [one for one in groups if any(self._sources[k] & self._sources[j] for j in one)]
            groups = [one for one in groups if one not in linked] + [sorted(chain([k], *linked))]
        return sorted(map(tuple, groups))

    def variance(self, index: int) -> np.ndarray:
        """The uncorrelated variance s^2 (point,) of one set."""
        return (self._errors[index][:, self.measurements[index].shared == ""] ** 2).sum(1)

    def correlated(self, sets: Sequence[int]) -> Tensor:
        """The correlated errors B (point, source) of ``sets``."""
        return tensor(shared_columns([self.measurements[k] for k in sets], [self._errors[k] for k in sets]))

    def whitening(self, sets: Sequence[int]) -> Whitening:
        """W for the joint covariance C of ``sets``. It is an error if C is not positive definite."""
        rest, common = self.apart
        if common.shape[1] and len(rest.groups(sets)) > 1:
            return self.whitening_by_groups(sets)
        if (key := tuple(sets)) in self._whitenings:
            return self._whitenings[key]
        variance = tensor(np.concatenate([self.variance(k) for k in sets]))
        if (
            all(self.measurements[k].covariance is None for k in sets)
            and _POINTS_PER_SOURCE * len(set().union(*(self._sources[k] for k in sets))) < len(variance)
            and variance.min() > 0
        ):
            return self._whitenings.setdefault(key, SourceWhitening.of(variance, self.correlated(sets)))
        found = _MatrixWhitening(self._root(sets, variance))
        return self._whitenings.setdefault(key, found) if len(variance) <= _LARGEST_KEPT else found

    def whitening_by_groups(self, sets: Sequence[int]) -> Whitening:
        """W for ``sets`` that need not share errors: each group on its own, and then the ``COMMON`` sources."""
        rest, common = self.apart
        of_set = np.repeat(sets, [len(self.measurements[k]) for k in sets])
        parts = [
            (indices(np.concatenate([np.flatnonzero(of_set == k) for k in group])), rest.whitening(group))
            for group in rest.groups(sets)
        ]

        order = torch.cat([points for points, _ in parts]).argsort()

        def apart(residuals: Dual) -> Dual:
            return concatenate([whitening(residuals[points]) for points, whitening in parts])[order]

        if not common.shape[1]:
            return apart
        sources = apart(Dual(torch.cat([common[self.spans[k]] for k in sets]).T)).value.T
        last = SourceWhitening.of(zeros(len(sources)) + 1, sources)
        return lambda residuals: last(apart(residuals))

    def whiten(self, sets: Sequence[int], columns: Tensor) -> Tensor:
        """W times ``columns`` (point, n), for the joint covariance of ``sets``."""
        return self.whitening(sets)(Dual(columns.T)).value.T

    def _root(self, sets: Sequence[int], variance: Tensor) -> Tensor:
        """The Cholesky factor L (point, point) of the covariance of ``sets``, with this uncorrelated ``variance``."""
        if len(variance) > MAX_JOINT_POINTS:
            raise InputError(
                f"{listed([self.names[k] for k in sets])}: {len(variance)} points need one full covariance matrix, "
                f"and the limit is {MAX_JOINT_POINTS}; none is needed if every point has an uncorrelated error, "
                f"no matrix is given, and there are more than {_POINTS_PER_SOURCE} points for each correlated error"
            )
        sources, start = self.correlated(sets), 0
        matrix = sources @ sources.T
        matrix.diagonal().add_(variance)
        for one in (self.measurements[k] for k in sets):
            own = slice(start, start := start + len(one))
            if one.covariance is not None:
                matrix[own, own] += tensor(one.covariance)
        root, failed = torch.linalg.cholesky_ex(matrix)
        # The diagonal of L is the error that each point has once the points before it are known. If that vanishes,
        # the point only repeats them, and C is singular.
        if failed or (root.diagonal() ** 2 < SINGULAR * matrix.diagonal()).any():
            raise self._not_positive(sets, array(matrix))
        return root

    def _not_positive(self, sets: Sequence[int], matrix: np.ndarray) -> InputError:
        """The error for ``sets`` with the covariance ``matrix``. If one set is at fault alone, its error is raised."""
        for k in sets if len(sets) > 1 else ():
            self.whitening([k])
        names = " and ".join(self.names[k] for k in sets)
        reason = why_not_positive(matrix, np.concatenate([self.measurements[k].rows for k in sets]))
        return InputError(f"the covariance of {names} is not positive definite: {reason}")

    def errors(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Two errors (point,) of one set: that without the correlated sources, and the total."""
        given = self.measurements[index].covariance
        own = self.variance(index) + (0 if given is None else given.diagonal())
        sources = shared_columns([self.measurements[index]], [self._errors[index]])
        return np.sqrt(own), np.sqrt(own + np.einsum("ps,ps->p", sources, sources))
