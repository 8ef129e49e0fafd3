"""A data set: values, kinematics and a breakdown of the errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from pdfscan.errors import InputError

NUCLEON_MASS = 0.938
MAX_POINTS = 20_000


class Source(NamedTuple):
    """One column of a :class:`Measurement`'s errors."""

    label: str
    shared: str
    multiplicative: bool
    errors: np.ndarray
    fractions: np.ndarray | None = None


@dataclass(frozen=True)
class Measurement:
    """``errors`` (point, source) are absolute, and signed where they are correlated.

    A source's ``shared`` name is empty if it is uncorrelated. Otherwise it is fully correlated with
    every source of that name, in any set. ``covariance`` is added as it stands. ``rows`` are the
    positions of the points in the file that they came from, counted from 0.

    ``fractions`` (point, source) is error / value where the file states an error as relative, and NaN
    elsewhere. It is None if the file states none so.
    """

    values: np.ndarray
    errors: np.ndarray
    labels: np.ndarray
    shared: np.ndarray
    multiplicative: np.ndarray
    kinematics: dict[str, np.ndarray] = field(default_factory=dict)
    covariance: np.ndarray | None = None
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    file_rows: int = 0
    fractions: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not self.file_rows:
            if not 0 < len(self) <= MAX_POINTS:
                raise InputError(f"has {len(self)} data points; a set needs 1 to {MAX_POINTS}")
            object.__setattr__(self, "rows", np.arange(len(self)))
            object.__setattr__(self, "file_rows", len(self))

    def __len__(self) -> int:
        return len(self.values)

    def select(self, keep: np.ndarray) -> "Measurement":
        """The points where ``keep`` is true, in their order."""
        if not keep.any():
            raise InputError("no data point passes the cuts")
        return replace(
            self,
            values=self.values[keep],
            errors=self.errors[keep],
            kinematics={name: values[keep] for name, values in self.kinematics.items()},
            covariance=None if self.covariance is None else self.covariance[np.ix_(keep, keep)],
            rows=self.rows[keep],
            fractions=None if self.fractions is None else self.fractions[keep],
        )

    @property
    def sources(self) -> list[Source]:
        fractions = [None] * len(self.labels) if self.fractions is None else self.fractions.T
        return list(map(Source, self.labels, self.shared, self.multiplicative, self.errors.T, fractions))

    def with_sources(self, sources: Sequence[Source]) -> "Measurement":
        """The same points, with ``sources`` in place of their own."""
        new = from_sources(self.values, sources, self.kinematics)
        return replace(new, covariance=self.covariance, rows=self.rows, file_rows=self.file_rows)

    def errors_at(self, values: np.ndarray) -> np.ndarray:
        """The errors (point, source), with each multiplicative one rescaled to the central ``values``."""
        ratio = np.divide(values, self.values, out=np.ones(len(self)), where=self.values != 0)
        return self.errors * np.where(self.multiplicative, ratio[:, None], 1)

    def with_values(self, values: np.ndarray) -> "Measurement":
        """The same measurement at other central values, as pseudo-data need it.

        Multiplicative errors, and all that the file states as relative, scale with the value. Absolute
        errors and a covariance matrix stay.
        """
        errors = self.errors_at(values)
        if self.fractions is not None:
            errors = np.where(np.isnan(self.fractions), errors, self.fractions * values[:, None])
        return replace(self, values=values, errors=errors)

    def column(self, name: str) -> np.ndarray:
        """A kinematic variable, by its name in lower case."""
        if name not in self.kinematics:
            raise InputError(f"needs the kinematic column '{name}'; it has {sorted(self.kinematics)}")
        return self.kinematics[name]

    def matching(self, pattern: str) -> np.ndarray:
        """Which sources have a label that fits a shell pattern."""
        found = np.array([fnmatchcase(label.lower(), pattern.lower()) for label in self.labels], dtype=bool)
        if not found.any():
            raise InputError(f"no uncertainty is called '{pattern}'")
        return found

    def passes_dis_cuts(self, q_min: float, w_min: float) -> np.ndarray:
        """Q > q_min and W > w_min, with the nucleon mass in W^2."""
        x, q2 = self.column("x"), self.column("q2")
        if (bad := ~((x > 0) & (x < 1) & (q2 > 0))).any():
            raise InputError(f"data point {self.rows[bad][0]} (counted from 0) needs 0 < x < 1 and Q2 > 0")
        return (q2 > q_min**2) & (NUCLEON_MASS**2 + q2 * (1 - x) / x > w_min**2)


def from_sources(
    values: np.ndarray,
    sources: Sequence[Source | tuple[str, str, bool, np.ndarray]],
    kinematics: dict[str, np.ndarray],
) -> Measurement:
    """Build a set from its sources, each a :class:`Source` or a tuple of its first four fields."""
    given = [Source(*source) for source in sources]
    fractions = None
    if any(one.fractions is not None for one in given):
        absolute = np.full(len(values), np.nan)
        fractions = np.array([absolute if one.fractions is None else one.fractions for one in given]).T
    return Measurement(
        np.asarray(values, dtype=float),
        np.array([one.errors for one in given], dtype=float).reshape(len(given), len(values)).T,
        np.array([one.label for one in given], dtype=str),
        np.array([one.shared for one in given], dtype=str),
        np.array([one.multiplicative for one in given], dtype=bool),
        kinematics,
        fractions=fractions,
    )


def symmetrise(plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    """One error from the signed shifts for +1 and -1 sigma: their mean size, with the sign of ``plus - minus``.

    The central value is not moved.
    """
    return np.where(plus >= minus, 1, -1) * (np.abs(plus) + np.abs(minus)) / 2


def join(parts: Sequence[Measurement]) -> Measurement:
    """Several tables as one set, in order. Shared sources stay shared."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[tuple[str, str, bool], np.ndarray] = {}
    starts = np.cumsum([0, *map(len, parts)])
    for part, start in zip(parts, starts):
        for one in part.sources:
            column = columns.setdefault(one[:3], np.full((2, starts[-1]), [[0], [np.nan]]))
            column[0, start : start + len(part)] = one.errors
            column[1, start : start + len(part)] = np.nan if one.fractions is None else one.fractions
    names = [name for name in parts[0].kinematics if all(name in part.kinematics for part in parts)]
    kinematics = {name: np.concatenate([part.kinematics[name] for part in parts]) for name in names}
    values = np.concatenate([part.values for part in parts])
    return from_sources(values, [Source(*key, *column) for key, column in columns.items()], kinematics)
