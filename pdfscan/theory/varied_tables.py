"""FK tables at other scales than a process's own, with the logarithms derived from its lower orders.

A process gives its blocks at its own scales, order by order. A block with the power p of a = alpha_s / (2 pi) stands
for a(mu_R0)^p w f(mu_F0) f(mu_F0). ``qcd/expansion.py`` writes a(mu_R0) and f(mu_F0) as series in the coupling and the
PDFs at the new scales. Inserting them, and dropping all powers of a(mu_R) above the calculation's highest, gives the
calculation at the new scales. Since the exact cross section does not depend on the scales, these are the same
logarithms that a direct calculation has. With F_i for the terms of the PDFs' series, a block becomes

    (a(mu_R) / a(mu_R0))^p  sum_ij  c_(i+j)  w  F_i F_j,

where the c_n collect the series of the coupling, and i + j runs up to the number of orders above the block.

An NNLO K-factor on an NLO calculation says how large the NNLO term is at the central scales: (K - 1) sigma_NLO. So
that term is added, with two more powers of a than the LO has, and the series run to NNLO. How it depends on the PDFs
is not known; it is taken to do so as the NLO's own blocks, and the difference is of the order N3LO.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, groupby

import numpy as np
import torch
from torch import Tensor

from pdfscan.errors import InputError
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd import xgrid
from pdfscan.qcd.bases import Backwards
from pdfscan.qcd.evolution import SAME_SCALE, PdfBasis
from pdfscan.qcd.expansion import Expansion
from pdfscan.tensors import indices, tensor, zeros
from pdfscan.theory.blocks import Block, check_x
from pdfscan.theory.fk_tables import FkTable, Linear, Piece, compressed, reach, without_zeros
from pdfscan.theory.process import Hadrons, Points
from pdfscan.theory.scales import Variation

#: The series of the evolution reach two orders, from LO to NNLO.
_DEEPEST = 2
#: The PDFs of recent scales are kept, up to this many inputs in all. That is at most about 200 MB.
_KEPT_INPUTS = 10_000
_NO_ORDERS = (
    "its blocks do not say which power of alpha_s they hold, so its scales cannot be varied; give each block "
    "its 'power', or keep its scales fixed with 'vary_scales: false'"
)


class _Hadron:
    """One hadron's terms F_i, for each of the distinct ``factors`` on mu_F.

    ``operator`` is as ``PdfBasis.operator``, and only its first ``inputs`` are used. No scale goes below ``lowest``.
    """

    def __init__(
        self,
        operator: Callable[[float, np.ndarray], Tensor],
        inputs: int,
        expansion: Expansion,
        factors: np.ndarray,
        lowest: float,
    ) -> None:
        self._operator, self._inputs, self._expansion = operator, inputs, expansion
        self._factors, self._lowest = factors, lowest
        kept = lru_cache(maxsize=max(2, _KEPT_INPUTS // (inputs * len(factors))))
        self._on_nodes, self.terms = kept(self._series), kept(self._at)

    def _xf(self, q: float, x: np.ndarray) -> list[tuple[float, Tensor]]:
        scales = np.maximum(q * self._factors, self._lowest).tolist()
        return [(mu, self._operator(mu, x)[..., : self._inputs]) for mu in scales]

    def _series(self, q: float, depth: int) -> Tensor:
        return torch.stack([self._expansion.pdfs(xf, q, mu, depth) for mu, xf in self._xf(q, xgrid.NODES)])

    def _at(self, q: float, fractions: bytes, depth: int) -> Tensor:
        """F_i (factor, i, flavour x point, input) at the momentum ``fractions``, for i up to ``depth``."""
        x = np.frombuffer(fractions)
        if depth and np.array_equal(x, xgrid.NODES):
            return self._on_nodes(q, depth).flatten(2, 3)
        # The leading term is read at x itself, since a published set has finer knots than our grid.
        terms = torch.stack([self._expansion.leading(xf, q, mu) for mu, xf in self._xf(q, x)])[:, None]
        if depth:
            terms = torch.cat([terms, tensor(xgrid.weights(x)) @ self._on_nodes(q, depth)[:, 1:]], 1)
        return terms.flatten(2, 3)


class _Folding:
    """Contracts blocks with the PDFs at the varied scales. ``fold_varied`` explains the arguments."""

    def __init__(self, basis: PdfBasis, variation: Variation, hadrons: Hadrons, frozen: bool) -> None:
        self._expansion, self._mu_r = Expansion(basis.qcd), np.array([one.mu_r for one in variation.factors])
        self._mu_f, which = np.unique([one.mu_f for one in variation.factors], return_inverse=True)
        self._which, self._frozen, self._target = indices(which), frozen, hadrons.target
        pdfs = Backwards(basis)
        self._lowest = pdfs.lowest if variation.backwards and not frozen else basis.qcd.q_min
        self._basis, self._pdfs, self._couplings = basis, pdfs, lru_cache(maxsize=1000)(self._series)
        # For several pairs of scales, all inputs of the basis are the same PDF.
        self.inputs = 1 if len(which) > 1 else basis.operator(basis.qcd.q_min, xgrid.NODES[:1]).shape[-1]
        self._hadrons = [_Hadron(pdfs.operator, self.inputs, self._expansion, self._mu_f, self._lowest)] * 2
        if self._target is not None:
            fixed = SetBasis(self._target, basis.qcd, None).operator
            self._hadrons[1] = _Hadron(fixed, len(self._target), self._expansion, self._mu_f, 0.0)
        self.x_min = 1.0

    def _series(self, q: float, mu_r: float) -> np.ndarray:
        """For each pair of scales: a(mu_R), its ratio to a(mu_R0), b_1 and b_2 of a(mu_R0), and b_1 of a(mu_F0)."""
        varied = np.maximum(mu_r * self._mu_r, self._lowest)
        coupling, own = self._pdfs.alpha_s(varied), self._basis.alpha_s(np.array([mu_r]))
        series = {
            mu: (*self._expansion.coupling(mu_r, mu), self._expansion.coupling(q, mu)[0]) for mu in {*varied}
        }
        return np.vstack(
            [coupling / (2 * np.pi), coupling / own, np.transpose([series[mu] for mu in varied])]
        )

    def _coefficients(self, block: Block, power: int, above: int, k_factor: float | None) -> np.ndarray:
        """The factors (pair of scales, i, j) of w F_i F_j, for a block that has ``above`` orders above its own."""
        terms = np.zeros((len(self._mu_r), 2 * above + 1))
        terms[:, 0] = 1
        if power or above:
            a, ratio, b1, b2, of_pdfs = self._couplings(block.q, block.mu_r or block.q)
            first, second = power * b1, power * b2 + power * (power - 1) / 2 * b1**2
            series = [
                1 + a * first * (above > 0) + a**2 * second * (above > 1),
                a + a**2 * (first + of_pdfs) * (above > 1),
                a**2,
            ]
            terms[:, : above + 1] = np.transpose(ratio**power * series[: above + 1])
            if k_factor is not None:
                # The table is multiplied by the K-factor later.
                terms[:, 0] += (k_factor - 1) * ratio ** (power + above)
                terms /= k_factor
        return terms[:, np.add.outer(*[np.arange(above + 1)] * 2)]

    def _out_of_reach(self, block: Block, uses_coupling: bool) -> bool:
        lowered = [block.q * self._mu_f.min(), *[(block.mu_r or block.q) * self._mu_r.min()] * uses_coupling]
        return not self._frozen and min(lowered) < self._lowest * (1 - SAME_SCALE)

    def row(self, blocks: list[Block], highest: int | None, k_factor: float | None) -> Tensor | None:
        """The sum (pair of scales, input, second hadron's input) of one row's blocks; None if a scale is too low."""
        powers = [block.power for block in blocks if block.power is not None]
        if len(powers) < len(blocks):
            raise InputError(_NO_ORDERS)
        top = (max(powers) if highest is None else highest) + (k_factor is not None)
        if top - min(powers) > _DEEPEST:
            raise InputError("goes beyond NNLO, so its scales cannot be varied; set 'vary_scales: false'")
        if any(self._out_of_reach(block, top > 0) for block in blocks):
            return None
        depth = top - min(powers) if (self._mu_f != 1).any() else 0
        total = zeros()
        for block, power in zip(blocks, powers):
            orders = min(top - power, depth) + 1
            coefficients = self._coefficients(block, power, top - power, k_factor)[:, :orders, :orders]
            total = total + self._contracted(block, tensor(coefficients), depth)
        return total

    def _contracted(self, block: Block, coefficients: Tensor, depth: int) -> Tensor:
        lowest = [reach(block, side) for side in range(len(block.x))]
        if self._target is not None:
            self._target.check_x(lowest.pop())
        self.x_min = check_x(min(self.x_min, *lowest))
        left, *right = (
            hadron.terms(block.q, x.tobytes(), depth)[:, : coefficients.shape[1]]
            for hadron, x in zip(self._hadrons, block.x)
        )
        if not right:
            terms = (tensor(block.weights.ravel()) @ left)[self._which]
            return torch.einsum("pi,pia->pa", coefficients[:, 0], terms)[..., None]
        weights, used = without_zeros(block)
        half = torch.einsum("pij,pjnb->pinb", coefficients, (weights @ right[0][:, :, used[1]])[self._which])
        return left[:, :, used[0]][self._which].flatten(1, 2).mT @ half.flatten(1, 2)


def fold_varied(
    blocks: Iterable[Block],
    points: Points,
    basis: PdfBasis,
    variation: Variation,
    hadrons: Hadrons,
    highest: int | None = None,
    frozen: bool = False,
) -> FkTable:
    """The FK table of ``blocks``, which come in ascending order of rows, at the scales of ``variation``.

    ``highest`` is the calculation's highest power of alpha_s; by default it is the highest in each row. A row that
    needs a scale below the range of the PDFs is NaN, so that the caller can name the points. If ``frozen``, such a
    scale stays at the lowest one of ``basis`` instead.
    """
    folding, too_low = _Folding(basis, variation, hadrons, frozen), np.zeros(len(points), dtype=bool)
    rows, several = len(points), len(variation.factors) > 1
    first = next(stream := iter(blocks))

    def sums() -> Iterator[tuple[int, Tensor]]:
        for row, group in groupby(chain([first], stream), lambda block: block.row):
            k_factor = None if points.nnlo_factors is None else float(points.nnlo_factors[row])
            if (total := folding.row(list(group), highest, k_factor)) is None:
                too_low[row] = True
            else:
                yield row, total

    pieces: list[Piece]
    if len(first.x) == 2 and hadrons.target is None and not several:
        pieces = compressed(((row, total[0]) for row, total in sums()), rows, basis)
    else:
        # The inputs are the copies of one PDF, or those of the basis. A target's members are variants of the table.
        inputs = len(variation.factors) * folding.inputs
        weights = zeros(len(hadrons.target or [0]), rows, inputs)
        for row, total in sums():
            weights[:, row] = total.flatten(0, 1).T
        pieces = [Linear(weights[0] if len(weights) == 1 else weights)]
    return FkTable(pieces, folding.x_min).scaled(np.where(too_low, np.nan, 1.0))
