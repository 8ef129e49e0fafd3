"""A data set: values, kinematics and a breakdown of the errors. Every reader produces one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from pdfscan.data.kinematics import variable_name
from pdfscan.errors import InputError

NUCLEON_MASS = 0.938
MAX_POINTS = 20_000
#: The ``shared`` name of a source whose file does not say whether it is correlated. The user must.
UNTYPED = "?"
#: The powers of theory / data with which a file may say that an error scales, beside multiplicative ones.
POWERS = {"constant": 0.0, "poisson": 0.5}


class Source(NamedTuple):
    """One column of a :class:`Measurement`'s errors, which describes the fields."""

    label: str
    shared: str
    multiplicative: bool
    errors: np.ndarray
    fractions: np.ndarray | None = None
    scaling: str = ""


def fits(label: str, pattern: str) -> bool:
    """Whether a label is ``pattern``, or fits it as a shell pattern, in any letter case."""
    return label.lower() == pattern.lower() or fnmatchcase(label.lower(), pattern.lower())


def _block(matrix: np.ndarray | None, keep: np.ndarray) -> np.ndarray | None:
    return None if matrix is None else matrix[np.ix_(keep, keep)]


@dataclass(frozen=True)
class Measurement:
    """``errors`` (point, source) are absolute, and signed where they are correlated.

    A source's ``shared`` name is empty if it is uncorrelated. Otherwise it is fully correlated with
    every source of that name, in any set. ``covariance`` is added as it stands. ``rows`` are the
    positions of the points in the file that they came from, counted from 0. A row that the file
    leaves without a measurement has the value NaN, until the cuts remove it.

    ``fractions`` (point, source) is error / value where the file states an error as relative, and NaN
    elsewhere. It is None if the file states none so. ``scaling`` (source,) is a key of ``POWERS`` where
    the file fixes how an error follows the theory, as xFitter's can, and otherwise empty.

    ``relative_covariance`` is the part of ``covariance`` that comes from the correlations of relative
    errors, divided by the two points' values.

    ``notes`` say how the file was understood, and ``warnings`` what is likely to be wrong with it.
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
    scaling: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=str))
    relative_covariance: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.file_rows:
            check_size(len(self))
            object.__setattr__(self, "rows", np.arange(len(self)))
            object.__setattr__(self, "file_rows", len(self))
        if not len(self.scaling):
            object.__setattr__(self, "scaling", np.full(len(self.labels), ""))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def measured(self) -> np.ndarray:
        """Which rows have a value."""
        return ~np.isnan(self.values)

    def noting(self, notes: Sequence[str] = (), warnings: Sequence[str] = ()) -> "Measurement":
        return replace(
            self,
            notes=tuple(dict.fromkeys([*self.notes, *notes])),
            warnings=tuple(dict.fromkeys([*self.warnings, *warnings])),
        )

    def select(self, keep: np.ndarray) -> "Measurement":
        """The points where ``keep`` is true, in their order."""
        if not keep.any():
            raise InputError("no data point passes the cuts")
        return replace(
            self,
            values=self.values[keep],
            errors=self.errors[keep],
            kinematics={name: values[keep] for name, values in self.kinematics.items()},
            covariance=_block(self.covariance, keep),
            relative_covariance=_block(self.relative_covariance, keep),
            rows=self.rows[keep],
            fractions=None if self.fractions is None else self.fractions[keep],
        )

    @property
    def sources(self) -> list[Source]:
        fractions = [None] * len(self.labels) if self.fractions is None else self.fractions.T
        columns = self.labels, self.shared, self.multiplicative, self.errors.T, fractions, self.scaling
        return list(map(Source, *columns))

    def with_sources(self, sources: Sequence[Source]) -> "Measurement":
        """The same points, with ``sources`` in place of their own."""
        new = from_sources(self.values, sources, {})
        by_source = ("errors", "labels", "shared", "multiplicative", "fractions", "scaling")
        return replace(self, **{name: getattr(new, name) for name in by_source})

    def scaled_errors(self, factors: np.ndarray) -> "Measurement":
        """The errors times ``factors``, which are by source or by (point, source)."""
        fractions = None if self.fractions is None else self.fractions * factors
        return replace(self, errors=self.errors * factors, fractions=fractions)

    def errors_at(self, values: np.ndarray) -> np.ndarray:
        """The errors (point, source) at the central ``values``: the t0 prescription.

        A multiplicative error is rescaled by new value / old value, and a Poisson one by its square root.
        """
        ratio = np.divide(values, self.values, out=np.ones(len(self)), where=self.values != 0)[:, None]
        others = np.where(self.scaling == "poisson", np.abs(ratio) ** POWERS["poisson"], 1)
        return self.errors * np.where(self.multiplicative, ratio, others)

    def with_values(self, values: np.ndarray) -> "Measurement":
        """The same measurement at other central values, as pseudo-data need it.

        Multiplicative errors, and all that the file states as relative, scale with the value. Absolute
        errors and published covariances stay.
        """
        errors = self.errors_at(values)
        if self.fractions is not None:
            errors = np.where(np.isnan(self.fractions), errors, self.fractions * values[:, None])
        covariance = self.covariance
        if covariance is not None and self.relative_covariance is not None:
            change = np.outer(values, values) - np.outer(self.values, self.values)
            covariance = covariance + self.relative_covariance * change
        return replace(self, values=values, errors=errors, covariance=covariance)

    def total_errors(self) -> np.ndarray:
        """The square root of the diagonal of :meth:`full_covariance`."""
        given = 0 if self.covariance is None else self.covariance.diagonal()
        return np.sqrt(np.square(self.errors).sum(1) + given)

    def full_covariance(self) -> np.ndarray:
        """The covariance (point, point) of all errors, as published."""
        correlated = self.errors[:, self.shared != ""]
        matrix = correlated @ correlated.T + np.diag(np.square(self.errors[:, self.shared == ""]).sum(1))
        return matrix if self.covariance is None else matrix + self.covariance

    def column(self, name: str) -> np.ndarray:
        """A kinematic variable, by any usual spelling of its name."""
        for spelling in (name.lower(), variable_name(name)):
            if spelling in self.kinematics:
                return self.kinematics[spelling]
        raise InputError(f"needs the kinematic column '{name}'; it has {sorted(self.kinematics)}")

    def matching(self, pattern: str) -> np.ndarray:
        """Which sources have a label that fits a shell pattern."""
        found = np.array([fits(label, pattern) for label in self.labels], dtype=bool)
        if not found.any():
            raise InputError(f"no uncertainty is called '{pattern}'; there are {listed(self.labels)}")
        return found

    def passes_dis_cuts(self, q_min: float, w_min: float) -> np.ndarray:
        """Q > q_min and W > w_min, with the nucleon mass in W^2."""
        x, q2 = self.column("x"), self.column("q2")
        physical = (x > 0) & (x < 1) & (q2 > 0)
        if (bad := ~physical & self.measured).any():
            raise InputError(f"data point {self.rows[bad][0]} (counted from 0) needs 0 < x < 1 and Q2 > 0")
        return physical & (q2 > q_min**2) & (q2 * (1 - x) > (w_min**2 - NUCLEON_MASS**2) * x)


def listed(names: Sequence[object] | np.ndarray, most: int = 12) -> str:
    """Names for a message, each once."""
    quoted = [f"'{name}'" for name in dict.fromkeys(names)]
    return (", ".join(quoted[:most]) or "none") + f" and {len(quoted) - most} more" * (len(quoted) > most)


def check_size(points: int) -> None:
    if not 0 < points <= MAX_POINTS:
        raise InputError(f"has {points} data points; a set needs 1 to {MAX_POINTS}")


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
        scaling=np.array([one.scaling for one in given], dtype=str),
    )


def join(parts: Sequence[Measurement]) -> Measurement:
    """Several tables as one set, in order.

    Sources of the same label and type become one, so shared sources stay shared. Where a table repeats
    a label, its n-th source of that label goes with the n-th of the other tables.
    """
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)])
    check_size(starts[-1])
    joined: dict[object, Source] = {}
    for part, start in zip(parts, starts):
        seen = Counter[object]()
        for one in part.sources:
            seen[kind := (one.label, one.shared, one.multiplicative, one.scaling)] += 1
            empty = one._replace(errors=np.zeros(starts[-1]), fractions=np.full(starts[-1], np.nan))
            whole = joined.setdefault((kind, seen[kind]), empty)
            whole.errors[start : start + len(part)] = one.errors
            if one.fractions is not None and whole.fractions is not None:
                whole.fractions[start : start + len(part)] = one.fractions
    names = dict.fromkeys(name for part in parts for name in part.kinematics)
    common = [name for name in names if all(name in part.kinematics for part in parts)]
    kinematics = {name: np.concatenate([part.kinematics[name] for part in parts]) for name in common}
    data = from_sources(np.concatenate([part.values for part in parts]), list(joined.values()), kinematics)
    for part in parts:
        data = data.noting(part.notes, part.warnings)
    lost = [name for name in names if name not in common]
    return data.noting([f"not every table has the kinematic columns {listed(lost)}"] if lost else [])
