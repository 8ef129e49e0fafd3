"""The Gaussian chi2 = (D - T)^T C^-1 (D - T) of data D and predictions T, with a fixed covariance C.

A predictor gives T = M^T f, with a constant matrix M and *features* f that depend on the parameters: the PDFs on the
x grid, and those predictions that are not linear in them. With the whitening W of ``covariance.py``,

    chi2 = |W M^T f - W D|^2,

so W M^T and W D are computed once, and a fit never sees the covariance. Two more savings leave chi2 unchanged.
Residuals that outnumber their features are replaced by fewer ones with the same sum of squares. And since a data set
uses only some of the features, the matrix is applied in strips that skip its zeros.

In a very large set whose every point is a feature of its own, as in a ratio, W M^T would be a full square. There M
and W are applied one after the other, at a cost that grows only as the number of points.

The sources that are common to all sets, the scale errors, are kept out of W, so that sets stay in small groups which
variants can share. Their nuisance parameters lambda are further features, with their errors as rows of M, and add
lambda^2 to chi2. They are solved for in closed form, which gives the same chi2 as the full covariance.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate
from pdfscan.likelihood.covariance import Covariance, SourceWhitening
from pdfscan.parametrisations.protocol import State
from pdfscan.tensors import eye, indices, tensor, zeros
from pdfscan.theory.predictor import Predictor
from pdfscan.theory.strips import BLOCK_COST, Strip, StripMatrix

#: W M^T is not formed if both its points and its features are more than this. Applying M and W in turn takes
#: about as long as a matrix of half this size would.
_LARGEST_PRODUCT = 1200
#: Data sets by their position, each with its weight.
_Weighted = tuple[tuple[int, float], ...]


def _of_rows(by_data: Tensor, variant: Tensor | None) -> Tensor:
    """What each row uses of ``by_data`` (data, n). That axis has one entry, unless each variant has its own data."""
    return by_data[0] if len(by_data) == 1 else by_data[variant]


@dataclass(frozen=True)
class _Folded:
    """Whitened residuals, with M W^T as a ``strip`` (feature, residual) and -W D as the ``offset`` (data, residual)."""

    strip: Strip
    offset: Tensor

    def __len__(self) -> int:
        return self.offset.shape[1]

    def __call__(self, features: Dual, variant: Tensor | None) -> Dual:
        return self.strip.apply(features) + _of_rows(self.offset, variant)

    @staticmethod
    def joined(parts: Sequence["_Folded"]) -> "_Folded":
        return _Folded(
            Strip.joined([one.strip for one in parts]), torch.cat([one.offset for one in parts], 1)
        )

    def compressed(self) -> "_Folded":
        """At most one more residual than features, with the same sum of squares whatever the features.

        With the decomposition A = Q R, where Q has orthonormal columns, |A f|^2 = |R f|^2. The last residual is the
        length of that part of the data which no features can reach.
        """
        if len(self) <= (size := len(self.strip.rows)) + 1:
            return self
        triangle = torch.linalg.qr(torch.cat([self.strip.values, self.offset]).T, mode="r").R.T
        kept = torch.cat([triangle[:, :size], triangle[:, size:].norm(dim=1, keepdim=True)], 1)
        return _Folded(Strip(self.strip.rows, kept[:size]), kept[size:])


@dataclass(frozen=True)
class _InTurn:
    """Whitened residuals W (M^T f - D), from the ``matrix`` M (feature, point) and the ``data`` D (data, point)."""

    matrix: StripMatrix
    data: Tensor
    whitening: SourceWhitening

    def __len__(self) -> int:
        return self.data.shape[1]

    def __call__(self, features: Dual, variant: Tensor | None) -> Dual:
        return self.whitening(self.matrix.apply(features) - _of_rows(self.data, variant))


def _whitened(
    matrix: StripMatrix,
    covariance: Covariance,
    members: _Weighted,
    values: Tensor,
    common: Tensor | None = None,
) -> _Folded | _InTurn:
    """The residuals of some sets with their joint covariance. ``matrix`` and ``values`` are M and D for all sets.

    The errors ``common`` (point, source) become further rows of M, which no weight rescales.
    """
    sets, sizes = [k for k, _ in members], [len(covariance.measurements[k]) for k, _ in members]
    roots = tensor(np.repeat([weight**0.5 for _, weight in members], sizes))
    strips = [strip.trimmed() for k in sets for strip in matrix.select(covariance.spans[k]).strips]
    own = StripMatrix(matrix.height, strips).scaled(roots)
    data = roots * torch.cat([values[:, covariance.spans[k]] for k in sets], 1)
    if common is not None and common.shape[1]:
        rows = matrix.height + np.arange(common.shape[1])
        errors = torch.cat([common[covariance.spans[k]] for k in sets]).split([one.width for one in strips])
        strips = [
            Strip(np.append(one.rows, rows), torch.cat([one.values, below.T]))
            for one, below in zip(own.strips, errors)
        ]
        own = StripMatrix(matrix.height + len(rows), strips)
    used = np.unique(np.concatenate([strip.rows for strip in strips]))
    whitening = covariance.whitening(sets)
    if min(len(used), len(roots)) > _LARGEST_PRODUCT and isinstance(whitening, SourceWhitening):
        return _InTurn(own, data, whitening)
    white = whitening(Dual(torch.cat([Strip.joined(own.strips, used).values, -data]))).value
    return _Folded(Strip(used, white[: len(used)]), white[len(used) :]).compressed()


def _cost(used: np.ndarray, residuals: int, merges: bool) -> int:
    """The time, in matrix entries, of some ``residuals`` over the ``used`` features; compressed if ``merges``."""
    return len(used) * (min(residuals, len(used) + 1) if merges else residuals) + BLOCK_COST


def _packed(blocks: dict[_Weighted, _Folded], merges: bool) -> list[list[_Weighted]]:
    """Group the blocks so that applying one matrix for each group is cheap.

    From the largest down, each block joins the group to whose cost it adds least, unless it is cheaper on its own.
    """
    groups: list[tuple[np.ndarray, int, list[_Weighted]]] = []
    for key, block in sorted(blocks.items(), key=lambda item: -len(item[1])):
        own, size = block.strip.rows, len(block)
        extra = [
            _cost(np.union1d(used, own), count + size, merges) - _cost(used, count, merges)
            for used, count, _ in groups
        ]
        if extra and min(extra) <= _cost(own, size, merges):
            used, count, members = groups.pop(int(np.argmin(extra)))
            groups.append((np.union1d(used, own), count + size, [*members, key]))
        else:
            groups.append((own, size, [key]))
    return [members for _, _, members in groups]


@dataclass(frozen=True)
class _Common:
    """The nuisance parameters of the common sources, which move each panel's residuals r by lambda J.

    ``slopes`` has J (source, residual) of each panel. ``inverse`` (variant, source, source) is that of 1 + J J^T, over
    the residuals that count, so the minimum of |r + lambda J|^2 + |lambda|^2 lies at lambda = -r J^T inverse.
    """

    slopes: list[Tensor]
    inverse: Tensor

    @staticmethod
    def of(
        panels: Sequence[tuple[_Folded | _InTurn, Tensor | None]], features: int, sources: int
    ) -> "_Common":
        probes = zeros(1 + sources, features + sources)
        probes[1:, features:] = eye(sources)
        moved = [panel(Dual(probes), indices([0] * len(probes))).value for panel, _ in panels]
        slopes = [own[1:] - own[0] for own in moved]
        counted = (
            own[None] if mask is None else own * mask[:, None] for own, (_, mask) in zip(slopes, panels)
        )
        return _Common(slopes, sum((own @ own.mT for own in counted), eye(sources)).inverse())

    def fitted(self, residuals: Sequence[Dual], variant: Tensor | None) -> Dual:
        """lambda (row, source) for the panels' ``residuals`` at lambda = 0."""
        pull = reduce(add, (own @ slope.T for own, slope in zip(residuals, self.slopes)))
        return pull @ -_of_rows(self.inverse, variant)


@dataclass(frozen=True)
class Whitened:
    """All that is computed once: the maps from the features to the whitened residuals.

    The squares of the ``panels`` add up to the total chi2. Where variants differ, each panel has a mask (variant,
    residual), which is 1 where a residual counts. The residuals in ``own`` give the chi2 of each set alone, and come
    with the set (residual,) that each belongs to.
    """

    panels: list[tuple[_Folded | _InTurn, Tensor | None]]
    own: list[tuple[_Folded | _InTurn, Tensor]]
    common: _Common | None

    @staticmethod
    def of(matrix: StripMatrix, covariance: Covariance, weights: np.ndarray, values: Tensor) -> "Whitened":
        """Each group of sets that share errors is whitened once, in each weighting that some variant gives it.

        Variants mostly differ in one set, so they share the residuals of all other groups. Compression mixes
        residuals, so groups are compressed together only if there are no variants to tell them apart.
        """
        uses: dict[_Weighted, list[int]] = {}
        rest, errors = covariance.apart
        for variant, row in enumerate(weights):
            for group in rest.groups(np.flatnonzero(row).tolist()):
                uses.setdefault(tuple((k, float(row[k])) for k in group), []).append(variant)
        alone: list[_Weighted] = [((k, 1.0),) for k in range(len(covariance.names))]
        own = {key: _whitened(matrix, covariance, key, values) for key in alone}
        ready = own if rest is covariance else {}
        maps = {
            key: ready[key] if key in ready else _whitened(matrix, rest, key, values, errors) for key in uses
        }
        single = len(weights) == 1

        def mask(keys: list[_Weighted]) -> Tensor | None:
            counts = np.transpose([np.isin(np.arange(len(weights)), uses[key]) for key in keys])
            return None if single else tensor(np.repeat(counts, [len(maps[key]) for key in keys], 1))

        def grouped(
            wanted: dict[_Weighted, _Folded | _InTurn], merges: bool
        ) -> Iterator[tuple[_Folded | _InTurn, list[_Weighted]]]:
            folded = {}
            for key, one in wanted.items():
                if isinstance(one, _Folded):
                    folded[key] = one
                else:
                    yield one, [key]
            for keys in _packed(folded, merges):
                joined = _Folded.joined([folded[key] for key in keys])
                yield joined.compressed() if merges else joined, keys

        def sets(keys: list[_Weighted]) -> Tensor:
            return indices(np.repeat([key[0][0] for key in keys], [len(own[key]) for key in keys]))

        panels = [(panel, mask(keys)) for panel, keys in grouped(maps, single)]
        common = None if rest is covariance else _Common.of(panels, matrix.height, errors.shape[1])
        return Whitened(panels, [(panel, sets(keys)) for panel, keys in grouped(own, False)], common)


class Gaussian:
    """The chi2 of the sets of ``covariance``, as a ``DataTerm``. Each row of ``weights`` (variant, set) is a variant.

    A weight w multiplies the residuals of its set by sqrt(w), and so the chi2 of an independent set by w. A weight
    of zero removes the set from the covariance, as if it had never been measured.

    With a single row of weights, the variants may instead differ in their data ``values`` (variant, point).
    """

    def __init__(
        self, predictor: Predictor, covariance: Covariance, weights: np.ndarray, values: Tensor | None = None
    ) -> None:
        if values is None:
            values = tensor(np.concatenate([one.values for one in covariance.measurements]))[None]
        self._predictor, self._covariance, self._weights = predictor, covariance, weights
        self._whitened = Whitened.of(predictor.matrix, covariance, weights, values)
        self.points = indices(predictor.sizes) * indices(weights > 0)

    def with_values(self, values: Tensor) -> "Gaussian":
        return Gaussian(self._predictor, self._covariance, self._weights, values)

    def _residuals(self, features: Dual, variant: Tensor | None) -> list[Dual]:
        panels, common = self._whitened.panels, self._whitened.common

        def counted(parts: Iterable[Dual]) -> list[Dual]:
            return [part if mask is None else part * mask[variant] for part, (_, mask) in zip(parts, panels)]

        if common is None:
            return counted(panel(features, variant) for panel, _ in panels)
        unshifted = concatenate([features, features[slice(1)] @ zeros(1, common.inverse.shape[-1])])
        parts = counted(panel(unshifted, variant) for panel, _ in panels)
        fitted = common.fitted(parts, variant)
        return [*counted(part + fitted @ slope for part, slope in zip(parts, common.slopes)), fitted]

    def residuals(self, features: Tensor) -> Tensor:
        """The whitened residuals (row, residual) for any ``features`` (row, feature), if there are no variants."""
        return concatenate(self._residuals(Dual(features), None)).value

    def terms(self, state: State, variant: Tensor | None) -> tuple[list[Dual], Dual | None]:
        return self._residuals(self._predictor.features(state, variant), variant), None

    def chi2(self, state: State, variant: Tensor | None) -> tuple[Tensor, Tensor]:
        features = self._predictor.features(state, variant)
        total = torch.cat([part.value for part in self._residuals(features, variant)], 1).square().sum(1)
        own = total.new_zeros(len(total), len(self._predictor.sizes))
        for residuals, sets in self._whitened.own:
            own.index_add_(1, sets, residuals(features, variant).value.square_())
        return total, own


class Unfolded:
    """The same chi2 for one row of ``weights`` (1, set), as a ``DataTerm`` that whitens the predictions each time.

    It is quicker to make than a ``Gaussian`` and slower to use, so it suits a covariance that serves for only a few
    Newton steps, as in a round of t0.
    """

    def __init__(self, predictor: Predictor, covariance: Covariance, weights: np.ndarray) -> None:
        self._predictor, self._covariance = predictor, covariance
        self._values = tensor(np.concatenate([one.values for one in covariance.measurements]))
        of_point = np.repeat(weights[0], predictor.sizes)
        self._present, self._roots = indices(np.flatnonzero(of_point)), tensor(np.sqrt(of_point))
        self._whitening = covariance.whitening_by_groups(np.flatnonzero(weights[0]).tolist())
        self.points = indices(predictor.sizes) * indices(weights > 0)

    def _whitened(self, differences: Dual) -> Dual:
        return self._whitening((differences * self._roots)[self._present])

    def terms(self, state: State, variant: Tensor | None) -> tuple[list[Dual], Dual | None]:
        return [self._whitened(self._predictor.predictions(state) - self._values)], None

    def chi2(self, state: State, variant: Tensor | None) -> tuple[Tensor, Tensor]:
        differences, covariance = self._predictor.predictions(state) - self._values, self._covariance
        own = [covariance.whitening([k])(differences[span]).value for k, span in enumerate(covariance.spans)]
        total = self._whitened(differences).value.square().sum(1)
        return total, torch.stack([one.square().sum(1) for one in own], 1)
