"""Sums, ratios, asymmetries and normalised spectra of the rows of FK tables, nested to any depth.

Each of these is a ``Quotient`` of two linear maps. A ``Combination`` is the tree of them that a configuration
describes, and its ``steps`` flatten it into the short chain of quotients that a fit evaluates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from pdfscan.data.measurement import MAX_MATRIX_POINTS
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.tensors import zeros
from pdfscan.theory.strips import Strip, StripMatrix


@dataclass(frozen=True)
class Quotient:
    """The map v -> (v @ numerator) / (v @ denominator), with matrices (input, output).

    An output whose column of ``denominator`` is zero is not divided; without a denominator none is.
    """

    numerator: StripMatrix
    denominator: StripMatrix | None = None

    @staticmethod
    def named(name: str, sizes: Sequence[int], widths: Tensor) -> "Quotient":
        """The operation ``name`` on operands that have ``sizes`` values each, and that follow each other in the input.

        A ``sum`` is a + b + ..., a ``ratio`` a / b, and an ``asymmetry`` (a - b) / (a + b), all bin by bin; a ratio's
        b may also be a single number. A ``normalised`` spectrum is v_i / sum_k widths_k v_k.
        """
        total, first = sum(sizes), sizes[0]
        stacked = partial(StripMatrix.identities, first)
        if name == "sum":
            return Quotient(stacked([1] * len(sizes)))
        if name == "normalised":
            if total > MAX_MATRIX_POINTS:  # Every value depends on all others.
                raise InputError(f"a normalised spectrum may have {MAX_MATRIX_POINTS} bins, not {total}")
            return Quotient(
                StripMatrix.identities(total), StripMatrix.of(widths[:, None].expand(total, total))
            )
        if name == "asymmetry":
            return Quotient(stacked([1, -1]), stacked([1, 1]))
        if total == 2 * first:
            return Quotient(stacked([1, 0]), stacked([0, 1]))
        single = Strip(np.array([first]), zeros(1, first) + 1)
        return Quotient(StripMatrix(total, stacked().strips), StripMatrix(total, [single]))

    @staticmethod
    def identity(size: int) -> "Quotient":
        return Quotient(StripMatrix.identities(size))

    @staticmethod
    def side_by_side(parts: Sequence["Quotient"]) -> "Quotient":
        """Each of ``parts`` acts on its own stretch of the input."""
        numerator = StripMatrix.block_diagonal([part.numerator for part in parts])
        if all(part.denominator is None for part in parts):
            return Quotient(numerator)
        return Quotient(numerator, StripMatrix.block_diagonal([part.divisor for part in parts]))

    @cached_property
    def divisor(self) -> StripMatrix:
        """The denominator as a matrix, which is zero if there is none."""
        return self.denominator or StripMatrix.zero(self.numerator.height, self.numerator.width)

    @cached_property
    def undivided(self) -> Tensor:
        """1 for the outputs without a denominator, and 0 for the others."""
        return zeros(self.numerator.width) + ~torch.cat([one.values.any(0) for one in self.divisor.strips])

    def select(self, outputs: list[int]) -> "Quotient":
        return self._changed(lambda own: own.select(np.array(outputs)))

    def after(self, matrix: StripMatrix) -> "Quotient":
        """This map applied to ``v @ matrix``."""
        return self._changed(lambda own: matrix @ own)

    def _changed(self, change: Callable[[StripMatrix], StripMatrix]) -> "Quotient":
        return Quotient(
            change(self.numerator), None if self.denominator is None else change(self.denominator)
        )

    def __call__(self, values: Dual) -> Dual:
        top = self.numerator.apply(values)
        return top if self.denominator is None else top / (self.denominator.apply(values) + self.undivided)


@dataclass(frozen=True)
class Combination:
    """A node in the tree of operations. The leaves stand for the rows of the FK tables, in their order.

    The values of the ``parts`` are put one after the other, and the ``quotient``, if there is one, turns them into the
    node's values. ``errors`` (source, value) are the relative shifts of the K-factors that multiply this node, for each
    independent source of error that they have.
    """

    errors: Tensor
    parts: Sequence["Combination"] = ()
    quotient: Quotient | None = None

    def __len__(self) -> int:
        return self.errors.shape[1]

    @property
    def rows(self) -> int:
        """The number of table rows below this node."""
        return sum(part.rows for part in self.parts) if self.parts else len(self)

    @property
    def subtracts(self) -> bool:
        """Whether a value can pass through zero, as an asymmetry does."""
        own = self.quotient is not None and any(
            (one.values < 0).any() for one in self.quotient.numerator.strips
        )
        return own or any(part.subtracts for part in self.parts)

    def scaled(self, factors: Tensor) -> "Combination":
        """The node's values times ``factors``."""
        if (factors == 1).all():
            return self
        quotient = self.quotient or Quotient.identity(len(self))
        return replace(self, quotient=replace(quotient, numerator=quotient.numerator.scaled(factors)))

    def steps(self) -> list[Quotient]:
        """The tree as a chain of maps from the table's rows to the values.

        A linear step is merged into the one after it, so only a division inside another operation makes the chain
        longer.
        """
        chains = [part.steps() for part in self.parts]
        steps = [
            Quotient.side_by_side(
                [
                    own[k] if k < len(own) else Quotient.identity(len(part))
                    for own, part in zip(chains, self.parts)
                ]
            )
            for k in range(max(map(len, chains), default=0))
        ]
        if self.quotient is None:
            return steps
        if steps and steps[-1].denominator is None:
            return [*steps[:-1], self.quotient.after(steps[-1].numerator)]
        return [*steps, self.quotient]

    def shifts(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The node's values (value,), and their shifts (source, value) from each error of the K-factors.

        ``rows`` are the values of the tables' rows. The errors are independent, and are propagated to first order:
        d(a / b) = (da - (a / b) db) / b.
        """
        values, shifts = rows, zeros(0, len(rows))
        if self.parts:
            inputs = rows.split([part.rows for part in self.parts])
            own_values, own_shifts = zip(*(part.shifts(own) for part, own in zip(self.parts, inputs)))
            values, shifts = torch.cat(own_values), torch.block_diag(*own_shifts)
        if (quotient := self.quotient) is not None:
            both = Dual(torch.cat([values[None], shifts]))
            above, below = quotient.numerator.apply(both).value, quotient.divisor.apply(both).value
            bottom = below[0] + quotient.undivided
            values = above[0] / bottom
            shifts = (above[1:] - values * below[1:]) / bottom
        return values, torch.cat([shifts, values * self.errors])
