"""Duals whose tangent is kept as a product, and is written out only if something asks for all of it.

A tangent has an entry for every parameter and every number, and so is by far the largest thing in a Newton step.
Often the next step needs only its product with a matrix, or a few of its columns. Those are cheaper to get from the
factors. To all other code these are ordinary Duals.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from pdfscan.dual import Backward, Dual

#: Picking columns of a matrix for each row pays if it leaves at most one in so many of them.
_FEW_COLUMNS = 8


class _Deferred(Dual):
    """A Dual whose ``tangent`` is made by ``_written_out`` when it is first read."""

    __slots__ = ()

    def __init__(self, value: Tensor, parents: Sequence[Dual], backward: Backward) -> None:
        super().__init__(value, None, parents, backward)
        del self.tangent

    def __getattr__(self, name: str) -> Tensor:
        if name != "tangent":
            raise AttributeError(name)
        self.tangent = self._written_out()
        return self.tangent

    def _written_out(self) -> Tensor:
        raise NotImplementedError

    @property
    def has_derivatives(self) -> bool:
        return True


class Blockwise(_Deferred):
    """Blocks of numbers that each depend on only a few variables, as every shape of a form does on its own.

    The tangent is ``inner`` (row, par, block, variable), the derivatives of those variables, times ``partial``
    (block, variable, row, n), the derivatives in them. A matrix is applied to ``partial`` alone, if that is
    smaller than the tangent.
    """

    __slots__ = ("_inner", "_partial")

    def __init__(
        self, value: Tensor, inner: Tensor, partial: Tensor, parents: Sequence[Dual], backward: Backward
    ) -> None:
        super().__init__(value, parents, backward)
        self._inner, self._partial = inner, partial

    def _written_out(self) -> Tensor:
        by_block = self._inner.transpose(1, 2) @ self._partial.permute(2, 0, 1, 3)
        return by_block.transpose(1, 2).flatten(2)

    def __matmul__(self, matrix: Tensor) -> Dual:
        blocks, variables, rows, size = self._partial.shape
        if self._inner.shape[1] <= variables:
            return super().__matmul__(matrix)
        if matrix.ndim == 2:
            partial = torch.bmm(self._partial.flatten(1, 2), matrix.reshape(blocks, size, -1))
            partial = partial.view(blocks * variables, rows, -1).transpose(0, 1)
        else:
            partial = (self._partial.permute(2, 0, 1, 3) @ matrix.unflatten(1, (blocks, size))).flatten(1, 2)
        return self._mapped(matrix, torch.bmm(self._inner.flatten(2), partial))


class _Mapped(_Deferred):
    """``source @ matrix + offset``, for ``mapped``."""

    __slots__ = ("_matrix", "_offset", "_source")

    def __init__(self, source: Dual, matrix: Tensor, offset: Tensor) -> None:
        value = torch.addmm(offset, source.value, matrix)
        super().__init__(value, [source], lambda weight: ([weight @ matrix.T], None))
        self._source, self._matrix, self._offset = source, matrix, offset

    def _written_out(self) -> Tensor:
        return (self._source @ self._matrix).slope

    def factored(self) -> tuple[Tensor, Tensor | None]:
        return self._source.slope, self._matrix

    def __mul__(self, other: Dual | Tensor | float) -> Dual:
        if isinstance(other, float):
            return _Mapped(self._source, self._matrix * other, self._offset * other)
        return super().__mul__(other)

    def __getitem__(self, columns: slice | Tensor) -> Dual:
        if isinstance(columns, slice) or columns.shape[-1] * _FEW_COLUMNS > self._matrix.shape[1]:
            return super().__getitem__(columns)
        columns = columns.expand(len(self.value), -1)
        return self._source @ self._matrix.T[columns].mT + self._offset[columns]


def mapped(source: Dual, matrix: Tensor, offset: Tensor) -> Dual:
    """``source @ matrix + offset``, for a result that has many more numbers than will need their derivatives.

    So it is with the hundreds of bounds of a form, of which a fit touches a few, and with a batch of observables, of
    which each row scans its own.

    Shapes: source (row, k); matrix (k, n); offset (n,) -> (row, n).
    """
    return (
        _Mapped(source, matrix, offset)
        if source.has_derivatives
        else Dual(offset.addmm(source.value, matrix))
    )
