"""From PDFs to the predictions of all data sets, in as few matrix products as possible.

There are three steps.

1. The PDFs give a *hidden* vector. In the exact theory it holds xf on the x grid and the rows of the bilinear FK
   tables. In the surrogate it is the output of the network.
2. A constant matrix, the *readout*, turns it into the *components*: the rows of all FK tables.
3. Each data set's ``Operation`` turns its components into predictions, for example as a ratio.

Only the first step and the readout's entries differ between the exact theory and the surrogate, so both use this code.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual, bilinear, concatenate
from pdfscan.parametrisations.protocol import State
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import PdfBasis
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.tensors import zeros
from pdfscan.theory.fk_tables import Bilinear, FkTable, Linear
from pdfscan.theory.interpolated import VariedBilinear, VariedLinear, higher_terms
from pdfscan.theory.operations import Combination, Quotient
from pdfscan.theory.strips import Strip, StripMatrix


@dataclass(frozen=True)
class Components:
    """The rows of the FK tables, as ``hidden(state) @ readout``.

    ``readout`` is (hidden, component), or (variant, hidden, component) if the variants of a fit have different tables.
    """

    hidden: Callable[[State], Dual]
    readout: StripMatrix

    def __call__(self, state: State) -> Dual:
        return self.readout.apply(self.hidden(state))

    def cross_terms(self, moves: Tensor, i: Tensor, j: Tensor) -> Tensor | None:
        """h(v + m_i + m_j) - h(v + m_i) - h(v + m_j) + h(v), (pair, hidden), for ``moves`` m (move, node) of xf.

        For linear and bilinear tables this does not depend on v, and all pairs ``i``, ``j`` (pair,) together cost
        about as much as the moves themselves. It is None for any other hidden vector h.
        """
        if not isinstance(hidden := self.hidden, _ExactHidden) or hidden.evolution:
            return None
        sides = (moves @ hidden.projection).split(hidden.ranks, 1) if hidden.ranks else ()
        parts = [zeros(len(i), moves.shape[1] * hidden.has_linear)]
        for left, core, right in zip(sides[::2], hidden.cores, sides[1::2]):
            products = right @ torch.tensordot(left, core, 1).mT
            parts.append(products[i, j].add_(products[j, i]))
        return torch.cat(parts, 1)


@dataclass(frozen=True)
class _ExactHidden:
    """The hidden vector of the exact theory.

    ``projection`` holds side by side, with ``ranks`` columns each, the left and right sides of the bilinear ``cores``
    and then any side for the higher terms of the linear pieces. If the tables vary with alpha_s or the masses of
    ``evolution``, ``terms`` gives for some sides the polynomial that multiplies each of their columns.
    """

    has_linear: bool
    projection: Tensor
    ranks: list[int]
    cores: list[Tensor]
    evolution: VariedEvolution | None
    terms: dict[int, Tensor]

    def __call__(self, state: State) -> Dual:
        sides = state.grid.projections(self.projection, self.ranks) if self.ranks else []
        if self.evolution:
            polynomials = self.evolution.polynomials(state.parameter(self.evolution.names))
            for k, own in self.terms.items():
                sides[k] = sides[k] * polynomials[own]
        rows = [bilinear(left, core, right) for left, core, right in zip(sides[::2], self.cores, sides[1::2])]
        return concatenate([state.grid, *sides[2 * len(rows) :], *rows] if self.has_linear else rows)


def table_mixing(basis: PdfBasis, mixing: Tensor) -> Tensor | None:
    """What ``exact_components`` needs of a form's ``mixing`` (flavour, shape), for tables folded with ``basis``."""
    return None if isinstance(basis, SetBasis) else mixing[basis.qcd.inputs]


def exact_components(table: FkTable, mixing: Tensor | None) -> Components:
    """The rows of ``table``, computed exactly.

    The hidden vector holds the form's independent shapes on the x grid, then what the linear pieces need for their
    dependence on alpha_s and the masses, if those vary, and then the rows of the bilinear pieces. The readout applies
    the linear pieces to the first two, and copies the last. ``mixing`` (input flavour, shape) makes the flavours from
    the shapes; it is None if the state holds the table's input itself.
    """

    def on_shapes(weights: Tensor) -> Tensor:
        return weights if mixing is None else (mixing.T @ weights.unflatten(-1, (-1, xgrid.SIZE))).flatten(-2)

    linear = [on_shapes(piece.weights) for piece in table.pieces if isinstance(piece, Linear)]
    products = [piece for piece in table.pieces if isinstance(piece, Bilinear)]
    sides = [side for piece in products for side in (piece.left, piece.right)]
    varied = [piece for piece in table.pieces if isinstance(piece, VariedLinear | VariedBilinear)]
    terms = {2 * k: piece.terms for k, piece in enumerate(products) if isinstance(piece, VariedBilinear)}
    if varied_linear := [piece for piece in varied if isinstance(piece, VariedLinear)]:
        side, terms[len(sides)], readouts = higher_terms(varied_linear)
        linear, sides = [torch.cat(both, -1) for both in zip(linear, readouts, strict=True)], [*sides, side]
    hidden = _ExactHidden(
        bool(linear),
        torch.cat([on_shapes(side.T).T for side in sides], 1) if sides else zeros(0, 0),
        [side.shape[1] for side in sides],
        [piece.core for piece in products],
        varied[0].evolution if varied else None,
        terms,
    )
    size = linear[0].shape[-1] if linear else 0
    strips, row, waiting = [], size, iter(linear)
    for piece in table.pieces:
        if isinstance(piece, Linear):
            strips.append(Strip(np.arange(size), next(waiting).mT))
        else:
            strips += StripMatrix.identities(len(piece)).lowered(row)
            row += len(piece)
    return Components(hidden, StripMatrix(row, strips))


@dataclass(frozen=True)
class Operation:
    """How a data set's table rows, ``components`` in number, become its predictions: through ``steps``, in turn.

    ``factors`` holds two arrays (point,), linear and quadratic, for each theory parameter c that acts on the set. The
    predictions are then multiplied by 1 + linear c + quadratic c^2.
    """

    components: int
    steps: Sequence[Quotient] = ()
    factors: Mapping[str, tuple[Tensor, Tensor]] = field(default_factory=dict)

    @property
    def points(self) -> int:
        return self.steps[-1].numerator.width if self.steps else self.components

    @property
    def is_identity(self) -> bool:
        return not self.steps and not self.factors

    @property
    def is_linear(self) -> bool:
        return not self.factors and all(step.denominator is None for step in self.steps)


@dataclass(frozen=True)
class FoldedTheory:
    """The theory of a data set or of a binned observable, with the evolution folded in.

    The rows of the FK ``table`` are its components, and ``combination`` says how they make up the predictions, as
    for a ratio. ``operation`` is the same in the form that fits use. ``widths`` (point,) turn the predictions into
    integrals over their bins.
    """

    table: FkTable
    operation: Operation
    widths: np.ndarray
    combination: Combination


class Predictor:
    """The predictions of several data sets, in the form ``features @ matrix`` with a constant matrix.

    The features are the hidden vector, followed by the *derived* predictions: those that are not linear in it, such as
    ratios. A likelihood can multiply ``matrix`` into its covariance once, and then never forms the linear predictions.
    If the tables differ between variants, no matrix is common to all, and every prediction counts as derived.
    """

    def __init__(self, components: Components, operations: Sequence[Operation]) -> None:
        self.components, self.operations = components, operations
        self.sizes = [operation.points for operation in operations]
        self._varies, hidden = components.readout.varies, components.readout.height
        # Each set's first step is folded into the readout. Only nested quotients have later ones.
        spans = pairwise([0, *accumulate(one.components for one in operations)])
        readouts = [components.readout.select(slice(*span)) for span in spans]
        first = [
            one.steps[0].after(own) if one.steps else Quotient(own) for one, own in zip(operations, readouts)
        ]
        derived = [self._varies or not one.is_linear for one in operations]
        chosen = [k for k, flag in enumerate(derived) if flag]
        self._top = self._bottom = None
        if chosen:
            self._top = StripMatrix(
                hidden, [strip.trimmed() for k in chosen for strip in first[k].numerator.strips]
            )
        if any(step.denominator is not None for step in first):
            self._bottom = StripMatrix(
                hidden, [strip.trimmed() for k in chosen for strip in first[k].divisor.strips]
            )
            self._no_bottom = torch.cat(
                [
                    operations[k].steps[0].undivided if operations[k].steps else zeros(self.sizes[k]) + 1
                    for k in chosen
                ]
            )
        starts = [0, *accumulate(first[k].numerator.width for k in chosen)]
        self._later = [(slice(*span), operations[k].steps[1:]) for k, span in zip(chosen, pairwise(starts))]
        self._factors = {
            name: [
                torch.cat(
                    [operations[k].factors.get(name, (zeros(self.sizes[k]),) * 2)[order] for k in chosen]
                )
                for order in (0, 1)
            ]
            for name in dict.fromkeys(name for operation in operations for name in operation.factors)
        }
        strips: list[Strip] = []
        row = 0 if self._varies else hidden
        for step, size, flag in zip(first, self.sizes, derived):
            strips += StripMatrix.identities(size).lowered(row) if flag else step.numerator.strips
            row += size * flag
        self.matrix = StripMatrix(row, strips)

    def features(self, state: State, variant: Tensor | None = None) -> Dual:
        """The features (row, feature). If the tables differ between variants, ``variant`` (row,) picks each row's."""
        return self.features_from(self.components.hidden(state), state, variant)

    def features_from(self, hidden: Dual, state: State, variant: Tensor | None = None) -> Dual:
        """The same, if the ``hidden`` vector of ``state`` is known already."""
        if self._top is None:
            return hidden
        derived = self._top.apply(hidden, variant)
        if self._bottom is not None:
            derived = derived / (self._bottom.apply(hidden, variant) + self._no_bottom)
        if any(steps for _, steps in self._later):
            derived = concatenate(
                [reduce(lambda values, step: step(values), steps, derived[own]) for own, steps in self._later]
            )
        for name, (linear, quadratic) in self._factors.items():
            c = state.parameter([name])
            derived = derived * (c @ linear[None] + (c * c) @ quadratic[None] + 1)
        return derived if self._varies else concatenate([hidden, derived])

    def predictions(self, state: State, variant: Tensor | None = None) -> Dual:
        """The predictions (row, point) of all data sets in turn."""
        features = self.features(state, variant)
        return features if self._varies else self.matrix.apply(features)


def exact_predictor(theories: Sequence[FoldedTheory], mixing: Tensor | None) -> Predictor:
    """The predictions of some data sets from their FK tables. ``mixing`` is as for ``exact_components``."""
    table = FkTable.concatenate([theory.table for theory in theories])
    return Predictor(exact_components(table, mixing), [theory.operation for theory in theories])
