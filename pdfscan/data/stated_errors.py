"""Errors as tables print them: absolute or in per cent, symmetric or not, and rounded."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from pdfscan.data.measurement import Source, fits
from pdfscan.data.tables import number


class Cell(NamedTuple):
    """A printed error. If it is ``relative``, ``size`` is a fraction of the value."""

    size: float = 0.0
    relative: bool = False

    def __neg__(self) -> "Cell":
        return Cell(-self.size, self.relative)


class Stated(NamedTuple):
    """A source, and ``slack`` (point,): how far rounding may have moved its square."""

    source: Source
    slack: np.ndarray


class Declared(NamedTuple):
    """What the user says of a table's errors, by pattern of labels: which are totals, and which in per cent."""

    total: Mapping[str, bool] = {}
    percent: Mapping[str, bool] = {}


def said(answers: Mapping[str, bool], label: str) -> bool | None:
    """The answer under the last pattern that a label fits."""
    return next((answer for key, answer in reversed(list(answers.items())) if fits(label, key)), None)


def cell(text: str, place: str, percent: bool = False) -> Cell:
    """``percent`` says that the whole column is in per cent, with or without the sign."""
    relative = percent or text.endswith("%")
    size = number(text.removesuffix("%").strip().removeprefix("\N{PLUS-MINUS SIGN}"), place)
    return Cell(size / 100 if relative else size, relative)


def symmetrise(plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    """One error from the shifts for +1 and -1 sigma: their mean size. The central value is not moved.

    Signed shifts give it the sign of ``plus - minus``. Two columns without any negative number are
    sizes, not shifts, and give a positive error: which of the two is larger says nothing of its direction.
    """
    sizes = (plus >= 0).all() and (minus >= 0).all() and (plus * minus).any()
    return np.where(sizes | (plus >= minus), 1, -1) * (np.abs(plus) + np.abs(minus)) / 2


def _rounding(size: float) -> float:
    """Half a unit of the last digit. Trailing zeros are lost by now, so at least two digits are assumed."""
    if not size:
        return 0.0
    digits = len(Decimal(f"{size:.12g}").normalize().as_tuple().digits)
    return 0.5 * 10 ** (math.floor(math.log10(abs(size))) + 1 - max(digits, 2))


def stated(
    label: str, shared: str, multiplicative: bool, pairs: Sequence[tuple[Cell, Cell]], values: np.ndarray
) -> Stated:
    """The source whose (plus, minus) cells are ``pairs``. A symmetric error is a cell and its negative."""
    sizes = np.array([[one.size for one in pair] for pair in pairs]).T
    relative = np.array([[one.relative for one in pair] for pair in pairs]).T
    units = np.where(relative, np.nan_to_num(values), ~np.isnan(values))
    # A per cent error of a negative value is a shift of the opposite sign, whichever side is larger.
    sign = np.where(relative.any(0) & (values < 0), -1, 1)
    plus, minus = sizes * np.abs(units)
    errors = sign * symmetrise(plus, minus)
    wholly = relative.any(0) & (relative | (sizes == 0)).all(0)
    fractions = np.where(wholly, symmetrise(*sizes), np.nan) if wholly.any() else None
    rounding = (np.vectorize(_rounding, otypes=[float])(sizes) * np.abs(units)).max(0)
    # Sums in quadrature are made for each side, which differs from the sum of the means by the asymmetry.
    slack = (2 * np.abs(errors) + rounding) * rounding + np.square(np.abs(plus) - np.abs(minus)) / 4
    return Stated(Source(label, shared, multiplicative, errors, fractions), slack)
