"""A data set: values, kinematics and a breakdown of the errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np

from pdfscan.errors import InputError

NUCLEON_MASS = 0.938
MAX_POINTS = 20_000


@dataclass(frozen=True)
class Measurement:
    """``errors`` (point, source) are absolute, and signed where they are correlated.

    A source's ``shared`` name is empty if it is uncorrelated. Otherwise it is fully correlated with
    every source of that name, in any set. ``covariance`` is added as it stands. ``rows`` are the
    positions of the points in the file that they came from, counted from 0.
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
        )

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
    sources: Sequence[tuple[str, str, bool, np.ndarray]],
    kinematics: dict[str, np.ndarray],
) -> Measurement:
    """Build a set from (label, shared name, multiplicative, absolute errors) for each source."""
    return Measurement(
        np.asarray(values, dtype=float),
        np.array([source[3] for source in sources], dtype=float).reshape(len(sources), len(values)).T,
        np.array([source[0] for source in sources], dtype=str),
        np.array([source[1] for source in sources], dtype=str),
        np.array([source[2] for source in sources], dtype=bool),
        kinematics,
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
        for label, shared, multiplicative, errors in zip(
            part.labels, part.shared, part.multiplicative, part.errors.T
        ):
            column = columns.setdefault((label, shared, multiplicative), np.zeros(starts[-1]))
            column[start : start + len(part)] = errors
    names = [name for name in parts[0].kinematics if all(name in part.kinematics for part in parts)]
    kinematics = {name: np.concatenate([part.kinematics[name] for part in parts]) for name in names}
    values = np.concatenate([part.values for part in parts])
    return from_sources(values, [(*key, errors) for key, errors in columns.items()], kinematics)
