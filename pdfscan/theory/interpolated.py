"""FK tables that depend on alpha_s and the quark masses, as polynomials sum_m T_m(t) W_m (``qcd/variation.py``).

Applied as they are, the tables W_m of four terms would cost four times one table. But the higher terms are small
corrections, for which a few directions of the PDFs are enough. So each term is compressed to an absolute accuracy
like the one that ``fk_tables.py`` keeps for a single table.

``table_of_members`` serves a published set whose members have their own alpha_s and masses. There the dependence goes
into a plain table, since each input is a member and so has one value of each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd.evolution import PdfBasis
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.tensors import eye, indices, tensor, zeros
from pdfscan.theory.fk_tables import COMPRESSION, Bilinear, FkTable, Linear, Piece

#: The errors of all terms add up, so each is kept more accurately than a single table.
_ACCURACY = 0.3 * COMPRESSION
#: A row's error is measured against its typical value, but against no less than this share of its norm, since its
#: terms may cancel.
_SMALLEST_VALUE = 1e-2


@dataclass(frozen=True)
class VariedLinear(Linear):
    """``weights`` are those of the constant term, and ``higher`` (term - 1, ..., row, input) those of the others."""

    higher: Tensor
    evolution: VariedEvolution

    def scaled(self, factors: Tensor) -> "VariedLinear":
        return replace(self, weights=self.weights * factors[:, None], higher=self.higher * factors[:, None])

    def select(self, rows: Tensor) -> "VariedLinear":
        return replace(self, weights=self.weights[..., rows, :], higher=self.higher[..., rows, :])


@dataclass(frozen=True)
class VariedBilinear(Bilinear):
    """Each (v @ left)_i is multiplied by the polynomial whose number is ``terms`` (i,)."""

    terms: Tensor
    evolution: VariedEvolution


def _needed(gram: Tensor) -> Tensor:
    """The directions (n, kept) without which the mean squared error, given by ``gram`` (n, n), would be too large."""
    squares, directions = torch.linalg.eigh(gram)
    keep = squares.clamp_min(0).cumsum(0) > _ACCURACY**2
    keep[-1] = True
    return directions[:, keep]


def _size(typical: Tensor, norm: Tensor) -> Tensor:
    return torch.maximum(typical.abs(), _SMALLEST_VALUE * norm).clamp_min(1e-300)


def higher_terms(pieces: Sequence[VariedLinear]) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The higher terms of all ``pieces``, in as few directions of the input v as they need together.

    Returns a projection P (input, i), the term (i,) that each of its columns belongs to, and for each piece a matrix
    R (..., row, i). The piece's higher terms are then sum_i R_ni T_term(i) (v @ P)_i.
    """
    mean, root = pieces[0].evolution.smooth
    smooth = [piece.higher @ root for piece in pieces]
    sizes = [_size(piece.weights @ mean, (piece.weights @ root).norm(dim=-1)) for piece in pieces]
    relative = torch.cat([(own / size[..., None]).flatten(1, -2) for own, size in zip(smooth, sizes)], 1)
    kept = [_needed(term.T @ term / len(term)) for term in relative]
    terms = indices([term for term, own in enumerate(kept, 1) for _ in range(own.shape[1])])
    readouts = [torch.cat([term @ own for term, own in zip(piece, kept)], -1) for piece in smooth]
    return torch.linalg.solve(root.T, torch.cat(kept, 1)), terms, readouts


def _bilinear(pieces: Sequence[Bilinear], evolution: VariedEvolution) -> VariedBilinear:
    """One piece from those at the nodes, each of which was compressed onto directions of its own.

    They are first brought onto common directions, where their cores can be added. The right side keeps those. On the
    left, each term then keeps only what it needs.
    """
    (mean, root), first = evolution.smooth, pieces[0]
    typical = torch.einsum("i,inj,j->n", mean @ first.left, first.core, mean @ first.right)
    size = _size(typical, first.core.norm(dim=(0, 2)))[:, None]

    def gram(core: Tensor) -> Tensor:
        unit = (core / size).flatten(1)
        return unit @ unit.T / len(size)

    def common(sides: list[Tensor], cores: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The common directions (input, kept) of one side, and the overlaps (kept, own) of each node's with them."""
        span, triangle = torch.linalg.qr(root.T @ torch.cat(sides, 1))
        kept = _needed(triangle @ torch.block_diag(*map(gram, cores)) @ triangle.T / len(cores))
        overlaps = (kept.T @ triangle).split([side.shape[1] for side in sides], 1)
        return torch.linalg.solve(root.T, span @ kept), list(overlaps)

    left, on_left = common([one.left for one in pieces], [one.core for one in pieces])
    right, on_right = common([one.right for one in pieces], [one.core.transpose(0, 2) for one in pieces])
    cores = [torch.tensordot(a, one.core, 1) @ b.T for a, one, b in zip(on_left, pieces, on_right)]
    coefficients = torch.tensordot(evolution.to_coefficients, torch.stack(cores), 1)
    kept = [_needed(gram(core)) for core in coefficients]
    return VariedBilinear(
        left @ torch.cat(kept, 1),
        torch.cat([torch.tensordot(own.T, core, 1) for own, core in zip(kept, coefficients)]),
        right,
        indices([term for term, own in enumerate(kept) for _ in range(own.shape[1])]),
        evolution,
    )


def _linear(pieces: Sequence[Linear], evolution: VariedEvolution) -> VariedLinear:
    coefficients = torch.tensordot(evolution.to_coefficients, torch.stack([one.weights for one in pieces]), 1)
    return VariedLinear(coefficients[0], coefficients[1:], evolution)


def table_over(basis: PdfBasis, make: Callable[[PdfBasis], FkTable]) -> FkTable:
    """The table that ``make`` folds with ``basis``. For a ``VariedEvolution`` it is made at every node."""
    if not isinstance(basis, VariedEvolution):
        return make(basis)
    tables = [make(node) for node in basis.nodes]
    pieces = [
        (_linear if isinstance(same[0], Linear) else _bilinear)(same, basis)
        for same in zip(*(table.pieces for table in tables))
    ]
    return FkTable(list(pieces), min(table.x_min for table in tables))


def _of_members(pieces: Sequence[Piece], weights: Tensor) -> Piece:
    """One piece from those at the nodes. ``weights`` (member, node) interpolate to each member's settings."""
    total = zeros()
    for piece, own in zip(pieces, weights.T):
        if isinstance(piece, Linear):
            total = total + piece.weights * own
        else:
            total = total + torch.tensordot(own[:, None] * piece.left, piece.core, 1) @ piece.right.T
    return (
        Linear(total)
        if isinstance(pieces[0], Linear)
        else Bilinear(eye(len(weights)), total, eye(len(weights)))
    )


def table_of_members(basis: SetBasis, make: Callable[[PdfBasis], FkTable]) -> FkTable:
    """The table that ``make`` folds with a published set, in which each member has its own alpha_s and masses.

    With a_i for those of member i, the entries are W_i(a_i) for one hadron, and W_ij(a_i) for two. So each member gets
    its own cross section. A sum of members with the weights w, which add up to 1, gets that at sum_i w_i a_i, to first
    order in the differences between members.
    """
    nodes, weights = basis.qcd_nodes
    tables = [make(node) for node in nodes]
    if len(tables) == 1:
        return tables[0]
    pieces = [_of_members(same, tensor(weights)) for same in zip(*(table.pieces for table in tables))]
    return FkTable(pieces, min(table.x_min for table in tables))
