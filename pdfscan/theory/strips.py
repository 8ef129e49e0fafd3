"""Constant matrices that are mostly zero, such as those between the PDFs and the predictions of a global fit.

Each data set depends on a small part of all that is computed, and a ratio of two spectra pairs each bin with one
other. Written out in full, such maps would grow with the square of the number of data points. So they are kept as
*strips*: runs of neighbouring columns, each with only the rows in which it is not zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from torch import Tensor

from pdfscan.dual import Dual, concatenate
from pdfscan.tensors import array, eye, indices, tensor, zeros

#: The overhead of one more matrix product, as the number of matrix entries that take the same time.
BLOCK_COST = 8000
#: A diagonal is cut into strips of this width. The zeros of each then cost about as much as ``BLOCK_COST``.
_DIAGONAL_WIDTH = 96
#: Rows that fill this share of their range are read as that whole range, which needs no copy of the input.
_NEARLY_CONSECUTIVE = 0.8


@dataclass(frozen=True)
class Strip:
    """Some columns of a matrix: their ``values`` (..., row, column) in the ascending ``rows``, and zero elsewhere.

    A leading axis of ``values`` runs over the variants of a fit.
    """

    rows: np.ndarray
    values: Tensor

    @property
    def width(self) -> int:
        return self.values.shape[-1]

    def trimmed(self) -> "Strip":
        """Without the rows that are zero throughout."""
        used = array(self.values.movedim(-2, 0).flatten(1).any(1))
        if used.all():
            return self
        return Strip(self.rows[used], self.values[..., indices(np.flatnonzero(used)), :])

    @staticmethod
    def joined(strips: Sequence["Strip"], rows: np.ndarray | None = None) -> "Strip":
        """``strips`` side by side as one, on the given ``rows`` or on all that any of them has."""
        rows = np.unique(np.concatenate([one.rows for one in strips])) if rows is None else rows
        if len(strips) == 1 and len(rows) == len(strips[0].rows):
            return strips[0]
        variants = max(one.values.shape[:-2] for one in strips)
        values = zeros(*variants, len(rows), sum(one.width for one in strips))
        for one, place in zip(strips, values.split([one.width for one in strips], -1)):
            place[..., indices(np.searchsorted(rows, one.rows)), :] = one.values
        return Strip(rows, values)

    @cached_property
    def _product(self) -> tuple[slice | Tensor, Tensor]:
        """The entries to take from the input, and the matrix to multiply them by."""
        low, high = (int(self.rows[0]), int(self.rows[-1]) + 1) if len(self.rows) else (0, 0)
        if len(self.rows) < _NEARLY_CONSECUTIVE * (high - low):
            return indices(self.rows), self.values
        return slice(low, high), Strip.joined([self], np.arange(low, high)).values

    def apply(self, values: Dual, variant: Tensor | None = None) -> Dual:
        """``values`` (row, input) times these columns. If they have variants, ``variant`` (row,) picks each row's."""
        used, matrix = self._product
        return values[used] @ (matrix if matrix.ndim == 2 else matrix[variant])


@dataclass(frozen=True)
class StripMatrix:
    """A matrix with ``height`` rows, whose columns are those of its ``strips`` in turn."""

    height: int
    strips: Sequence[Strip]

    @staticmethod
    def of(dense: Tensor) -> "StripMatrix":
        """An ordinary matrix (..., row, column)."""
        return StripMatrix(dense.shape[-2], [Strip(np.arange(dense.shape[-2]), dense)])

    @staticmethod
    def zero(height: int, width: int) -> "StripMatrix":
        return StripMatrix(height, [Strip(np.arange(0), zeros(0, width))])

    @staticmethod
    def identities(size: int, factors: Sequence[float] = (1.0,)) -> "StripMatrix":
        """Unit matrices of this ``size``, one below the other, each times one of the ``factors``.

        It maps the vectors a, b, ..., which follow each other in its input, to factor_0 a + factor_1 b + ...
        """
        used, strips = np.flatnonzero(factors), []
        for columns in np.split(np.arange(size), range(_DIAGONAL_WIDTH, size, _DIAGONAL_WIDTH)):
            values = tensor(np.array(factors)[used])[:, None, None] * eye(len(columns))
            strips.append(Strip((size * used[:, None] + columns).ravel(), values.flatten(0, 1)))
        return StripMatrix(size * len(factors), strips)

    @staticmethod
    def block_diagonal(parts: Sequence["StripMatrix"]) -> "StripMatrix":
        """Each of ``parts`` acts on its own stretch of the input."""
        starts = np.cumsum([0, *(part.height for part in parts)])
        strips = [strip for part, start in zip(parts, starts) for strip in part.lowered(start)]
        return StripMatrix(int(starts[-1]), strips)

    def lowered(self, rows: int) -> list[Strip]:
        """The strips as they stand in a larger matrix, which has so many ``rows`` above this one."""
        return [Strip(one.rows + rows, one.values) for one in self.strips]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(one.width for one in self.strips)])

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    @property
    def varies(self) -> bool:
        """Whether the variants of a fit have different matrices."""
        return any(one.values.ndim == 3 for one in self.strips)

    def dense(self) -> Tensor:
        """The whole matrix (..., row, column), with its zeros."""
        return Strip.joined(self.strips, np.arange(self.height)).values

    def select(self, columns: np.ndarray | slice) -> "StripMatrix":
        """Some of the columns. Those of a slice share their memory with this matrix."""
        chosen = np.arange(*columns.indices(self.width)) if isinstance(columns, slice) else columns
        if not len(chosen):
            return StripMatrix.zero(self.height, 0)
        owners, strips = np.searchsorted(self._starts, chosen, "right") - 1, []
        for low, high in pairwise([0, *(np.flatnonzero(np.diff(owners)) + 1), len(chosen)]):
            strip, own = self.strips[owners[low]], chosen[low:high] - self._starts[owners[low]]
            place = slice(int(own[0]), int(own[-1]) + 1) if (np.diff(own) == 1).all() else indices(own)
            strips.append(Strip(strip.rows, strip.values[..., place]))
        return StripMatrix(self.height, strips)

    def scaled(self, factors: Tensor) -> "StripMatrix":
        """Each column times its entry of ``factors`` (column,)."""
        parts = zip(self.strips, factors.split([one.width for one in self.strips]))
        return StripMatrix(self.height, [Strip(one.rows, one.values * own) for one, own in parts])

    def __matmul__(self, other: "StripMatrix") -> "StripMatrix":
        strips = []
        for right in other.strips:
            left = Strip.joined(self.select(right.rows).strips)
            strips.append(Strip(left.rows, left.values @ right.values))
        return StripMatrix(self.height, strips)

    @cached_property
    def _merged(self) -> list[Strip]:
        """The strips, with neighbours joined where the extra zeros cost less than another product would."""
        groups: list[tuple[np.ndarray, int, list[Strip]]] = []
        for one in self.strips:
            if groups:
                rows, width, members = groups[-1]
                both = np.union1d(rows, one.rows)
                if (
                    len(both) * (width + one.width)
                    <= len(rows) * width + len(one.rows) * one.width + BLOCK_COST
                ):
                    groups[-1] = both, width + one.width, [*members, one]
                    continue
            groups.append((one.rows, one.width, [one]))
        return [Strip.joined(members, rows) for rows, _, members in groups]

    def apply(self, values: Dual, variant: Tensor | None = None) -> Dual:
        """``values`` (row, height) times this matrix. ``variant`` is as for ``Strip.apply``."""
        return concatenate([strip.apply(values, variant) for strip in self._merged])
