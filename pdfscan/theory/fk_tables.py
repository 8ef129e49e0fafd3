"""FK tables: partonic cross sections folded with the evolution, so that they act directly on xf at Q0.

Write v for the ``input`` vector, which is xf at Q0 for each flavour and node. With one fitted hadron, as in DIS or on a
fixed target, the prediction of row n is linear, sum_i W_ni v_i. With the fitted hadron on both sides it is bilinear,
sum_ij W_nij v_i v_j. That array would be large and slow, but PDFs are smooth and use few directions of v. So it is
stored as a small core between two projections onto those directions (a Tucker decomposition).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby, pairwise

import numpy as np
import torch
from torch import Tensor

from pdfscan.errors import InputError
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.qcd.evolution import PdfBasis
from pdfscan.storage import Arrays
from pdfscan.tensors import array, indices, tensor, zeros
from pdfscan.theory.blocks import Block, below_large_x, check_x
from pdfscan.theory.process import Hadrons

#: The root-mean-square error that compression may add, relative to a bin's value,
#: over the smooth PDFs of ``PdfBasis.typical``.
COMPRESSION = 2e-6
#: Rows are compressed in groups of this size, which bounds the memory that their uncompressed arrays take.
_ROWS_PER_CORE = 200
#: A row's error is measured against its typical value, but against no less than this share of its array's norm.
#: Otherwise a row whose terms cancel would demand far more accuracy than the others.
_SMALLEST_VALUE = 1e-2
#: Only the lower triangle of a symmetric product is needed. In this many bands of rows, it costs 5/8 of the whole.
_GRAM_BANDS = 4
_NO_WEIGHTS = "has no weights in the bins and orders that are asked for"


@dataclass(frozen=True)
class Linear:
    """Rows that are linear in the PDFs: ``weights`` (row, input).

    For the nuclear refits the shape is (variant, row, input), where each variant of the fit uses another member of the
    fixed target's PDF set.
    """

    weights: Tensor

    def __len__(self) -> int:
        return self.weights.shape[-2]

    def scaled(self, factors: Tensor) -> "Linear":
        return Linear(self.weights * factors[:, None])

    def select(self, rows: Tensor) -> "Linear":
        return Linear(self.weights[..., rows, :])


@dataclass(frozen=True)
class Bilinear:
    """Rows that are bilinear in the PDFs: row n is sum_ij (v @ left)_i core_inj (v @ right)_j.

    Shapes: left (input, i); core (i, row, j); right (input, j).
    """

    left: Tensor
    core: Tensor
    right: Tensor

    def __len__(self) -> int:
        return self.core.shape[1]

    def scaled(self, factors: Tensor) -> "Bilinear":
        return replace(self, core=self.core * factors[:, None])

    def select(self, rows: Tensor) -> "Bilinear":
        return replace(self, core=self.core[:, rows].contiguous())


Piece = Linear | Bilinear


@dataclass(frozen=True, eq=False)
class FkTable:
    """A table made of ``pieces`` whose rows follow each other. ``x_min`` is the smallest x at which it needs PDFs."""

    pieces: list[Piece]
    x_min: float

    def __len__(self) -> int:
        return sum(map(len, self.pieces))

    def scaled(self, factors: np.ndarray) -> "FkTable":
        """The table with each row multiplied by its entry of ``factors`` (row,)."""
        parts = tensor(factors).split([len(piece) for piece in self.pieces])
        return FkTable([piece.scaled(part) for piece, part in zip(self.pieces, parts)], self.x_min)

    def select(self, keep: np.ndarray) -> "FkTable":
        """The rows where ``keep`` is true."""
        parts = np.split(keep, np.cumsum([len(piece) for piece in self.pieces])[:-1])
        pieces = [
            piece.select(indices(np.flatnonzero(part)))
            for piece, part in zip(self.pieces, parts)
            if part.any()
        ]
        return FkTable(pieces, self.x_min)

    @property
    def missing(self) -> np.ndarray:
        """The mask (row,) of the rows that are NaN, since they need a scale below the range of the PDFs."""
        sums = [
            piece.core.sum((0, 2))
            if isinstance(piece, Bilinear)
            else piece.weights.movedim(-2, 0).flatten(1).sum(1)
            for piece in self.pieces
        ]
        return np.isnan(array(torch.cat(sums)))

    @staticmethod
    def concatenate(tables: Sequence["FkTable"]) -> "FkTable":
        return FkTable(
            [piece for table in tables for piece in table.pieces], min(table.x_min for table in tables)
        )

    def to_arrays(self) -> Arrays:
        fields = {
            f"{k}/{name}": array(value)
            for k, piece in enumerate(self.pieces)
            for name, value in vars(piece).items()
        }
        return fields | {"x_min": np.array(self.x_min), "pieces": np.array(len(self.pieces))}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "FkTable":
        pieces = [
            Linear(tensor(arrays[f"{k}/weights"]))
            if f"{k}/weights" in arrays
            else Bilinear(*(tensor(arrays[f"{k}/{name}"]) for name in ("left", "core", "right")))
            for k in range(int(arrays["pieces"]))
        ]
        return FkTable(pieces, float(arrays["x_min"]))


def for_hadrons(blocks: Iterable[Block], hadrons: Hadrons) -> Iterator[Block]:
    """``blocks`` as they act on the PDFs of ``hadrons``. They are refused if they do not suit those, or are none."""
    stream = iter(blocks)
    if (first := next(stream, None)) is None:
        raise InputError(_NO_WEIGHTS)
    stream, target = chain([first], stream), hadrons.target
    # A pion's valence falls only linearly towards x = 1, which the x grid follows much further.
    if hadrons.fitted == "proton":
        stream = below_large_x(stream, 2 if target is None else 1)
    if len(first.x) == 1 and target is not None:
        raise InputError("has one hadron, so it takes no 'target'")
    if hadrons.antiparticle:
        stream = (replace(block, weights=block.weights[::-1].copy()) for block in stream)
    return stream


def fold(blocks: Iterable[Block], rows: int, basis: PdfBasis, hadrons: Hadrons) -> FkTable:
    """The FK table of ``rows`` predictions, from the blocks of ``for_hadrons`` in ascending order of rows.

    It is bilinear if both hadrons are the fitted one. With one hadron, or with a fixed target, it is linear.
    """
    first = next(stream := iter(blocks))
    if len(first.x) == 2 and hadrons.target is None:
        return _fold_bilinear(chain([first], stream), rows, basis)
    return _fold_linear(chain([first], stream), rows, basis, hadrons.target)


def without_zeros(block: Block) -> tuple[Tensor, list[Tensor]]:
    """A block's weights as a matrix without its empty rows and columns, and the indices of those that are left.

    Each index runs over (flavour, x) of one of the block's two hadrons.
    """
    weights = block.weights.reshape(len(block.weights) * len(block.x[0]), -1)
    used = [np.flatnonzero(weights.any(1)), np.flatnonzero(weights.any(0))]
    return tensor(weights[np.ix_(*used)]), [indices(own) for own in used]


def reach(block: Block, side: int) -> float:
    """The smallest x at which the hadron ``side`` (0 or 1) has a weight that is not zero."""
    others = tuple(axis for axis in range(block.weights.ndim) if axis != 2 * side + 1)
    return float(block.x[side][block.weights.any(others)].min(initial=1.0))


def _fold_linear(blocks: Iterable[Block], rows: int, basis: PdfBasis, target: PdfSet | None) -> FkTable:
    """Contract the first hadron's axes with the evolution, and any second hadron's with each member of ``target``."""
    total, x_min = None, 1.0
    for block in blocks:
        x_min = check_x(min(x_min, reach(block, 0)))
        weights = tensor(block.weights).flatten(0, 1)
        if target is None:
            weights = weights[None]
        else:
            needed = block.weights.any((0, 1, 2))
            xf = target.xf(block.x[1][needed], np.array([block.q]))[:, :, 0]
            other = tensor(xf.transpose(0, 2, 1)).flatten(1)
            weights = other @ weights[:, :, indices(np.flatnonzero(needed))].flatten(1).T
        share = weights @ basis.operator(block.q, block.x[0]).flatten(0, 1)
        total = zeros(len(share), rows, share.shape[1]) if total is None else total
        total[:, block.row] += share
    assert total is not None
    return FkTable([Linear(total[0] if len(total) == 1 else total)], x_min)


def _fold_bilinear(blocks: Iterable[Block], rows: int, basis: PdfBasis) -> FkTable:
    """Contract both hadrons' axes with the evolution, sum each row's blocks, and compress groups of rows."""

    @lru_cache(maxsize=32)
    def operator(q: float, x: bytes) -> Tensor:
        return basis.operator(q, np.frombuffer(x)).flatten(0, 1)

    lowest = [1.0]

    def dense_rows() -> Iterator[tuple[int, Tensor]]:
        for row, shares in groupby(blocks, lambda block: block.row):
            dense = zeros()
            for block in shares:
                lowest.append(check_x(min(reach(block, 0), reach(block, 1))))
                weights, used = without_zeros(block)
                left, right = (operator(block.q, x.tobytes())[keep] for x, keep in zip(block.x, used))
                dense = dense + torch.linalg.multi_dot([left.T, weights, right])
            yield row, dense

    pieces = compressed(dense_rows(), rows, basis)
    if min(lowest) == 1.0:
        raise InputError(_NO_WEIGHTS)
    return FkTable(pieces, min(lowest))


def compressed(stream: Iterator[tuple[int, Tensor]], rows: int, basis: PdfBasis) -> list[Piece]:
    """The pieces of a table of ``rows``, from a ``stream`` of those that are not empty, each as (input, input)."""
    mean, root = basis.typical()
    pieces: list[Piece] = []
    row, dense = next(stream, (rows, mean))
    for start in range(0, rows, _ROWS_PER_CORE):
        stack = zeros(min(_ROWS_PER_CORE, rows - start), len(mean), len(mean))
        while row < start + len(stack):
            stack[row - start] = dense
            row, dense = next(stream, (rows, mean))
        pieces.append(_compress(stack, mean, root))
    return pieces


def _compress(stack: Tensor, mean: Tensor, root: Tensor) -> Bilinear:
    """Compress ``stack`` (row, input, input), which is overwritten, by a higher-order singular value decomposition.

    ``mean`` and ``root`` come from ``PdfBasis.typical``. In the coordinates z with v = root @ z, smooth PDFs have unit
    variance in every direction, so a singular value is the error made by dropping its direction. Each row is divided by
    its typical value, to make those errors relative. On each side, the weakest directions are dropped for as long as
    their squares add up to less than ``COMPRESSION`` squared.
    """
    inputs, size = len(mean), int(root[0].nonzero().max()) + 1
    blocks = torch.stack([root[k : k + size, k : k + size].T for k in range(0, inputs, size)])
    bands = list(pairwise(np.linspace(0, inputs, _GRAM_BANDS + 1).astype(int)))
    grams = zeros(2, inputs, inputs)
    for dense in stack:
        typical = (mean @ dense @ mean).abs()
        half = (blocks @ dense.T.reshape(-1, size, inputs)).view(inputs, inputs)
        dense.copy_((blocks @ half.T.reshape(-1, size, inputs)).view(inputs, inputs))
        unit = dense / torch.maximum(typical, _SMALLEST_VALUE * dense.norm()).clamp_min(1e-300)
        for gram, side in zip(grams, (unit, unit.T)):
            for first, last in bands:
                gram[first:last, :last].addmm_(side[first:last], side[:last].T)
    squares, directions = torch.linalg.eigh(grams / len(stack), UPLO="L")
    keep = squares.clamp_min(0).cumsum(1) > COMPRESSION**2
    keep[:, -1] = True
    left, right = directions[0][:, keep[0]], directions[1][:, keep[1]]
    core = (left.T @ stack @ right).transpose(0, 1).contiguous()
    return Bilinear(torch.linalg.solve(root.T, left), core, torch.linalg.solve(root.T, right))
