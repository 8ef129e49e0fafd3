"""``Measurement``: the values, kinematics and errors of a data set, whatever format they came from.

The errors are kept as *sources*. A source is one cause of error, such as statistics or the luminosity, and has
a size at every point. With s_ik the size of an uncorrelated source k at point i, and b_ik the signed shift from
a correlated one, the covariance of the points is

    C_ij = delta_ij sum_k s_ik^2 + sum_k b_ik b_jk + M_ij,

where M is a matrix that the experiment may have published as such. Keeping the sources apart lets a fit rescale
the multiplicative ones, and correlate a source between data sets.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from pdfscan.data.kinematics import variable_name
from pdfscan.errors import InputError

#: In GeV, for the cut on the hadronic mass W.
NUCLEON_MASS = 0.938
#: The documented limits on the size of one set, and of one whose errors are held as a full matrix. Reading such a
#: matrix from text takes about 150 bytes for each entry.
MAX_POINTS, MAX_MATRIX_POINTS = 20_000, 3000
#: The ``shared`` name of a source whose file does not say whether it is correlated. A fit refuses such a source
#: until the settings give it a type.
UNTYPED = "?"
#: The values of ``scaling``, each with the power of theory / data by which such an error is rescaled. For
#: comparison, a multiplicative error has the power 1.
POWERS = {"constant": 0.0, "poisson": 0.5}


class Source(NamedTuple):
    """One source of error. ``errors`` and ``fractions`` are (point,); :class:`Measurement` explains the fields."""

    label: str
    shared: str
    multiplicative: bool
    errors: np.ndarray
    fractions: np.ndarray | None = None
    scaling: str = ""


def fits(label: str, pattern: str) -> bool:
    """Whether ``label`` equals ``pattern`` or fits it as a shell pattern, such as ``JES_*``, ignoring letter case.

    Equality is tried as well because a label may itself contain brackets, as ``stat [%]`` does.
    """
    return label.lower() == pattern.lower() or fnmatchcase(label.lower(), pattern.lower())


def _block(matrix: np.ndarray | None, keep: np.ndarray) -> np.ndarray | None:
    """The rows and columns ``keep`` of a matrix that may be absent."""
    return None if matrix is None else matrix[np.ix_(keep, keep)]


@dataclass(frozen=True)
class Measurement:
    """The points of one data set, with their errors source by source."""

    values: np.ndarray
    """(point,). A row that the file leaves without a measurement is NaN, until the cuts remove it."""
    errors: np.ndarray
    """(point, source), in the unit of the values. The signs matter for correlated sources."""
    labels: np.ndarray
    """(source,): the name of each source in its file, by which the settings refer to it."""
    shared: np.ndarray
    """(source,): empty for an uncorrelated source. Otherwise the source is fully correlated between points, and
    with every source of the same ``shared`` name in any set. ``SET/label`` keeps it within its own set."""
    multiplicative: np.ndarray
    """(source,): whether the error is proportional to the true value, and so is rescaled with the theory."""
    kinematics: dict[str, np.ndarray] = field(default_factory=dict)
    """Columns (point,) by name in lower case, such as ``x`` and ``q2``."""
    covariance: np.ndarray | None = None
    """(point, point): a matrix that is added to the covariance of the sources."""
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    """(point,): the row of each point before any cuts, counted from 0."""
    file_rows: int = 0
    """The number of rows before any cuts. It and ``rows`` are filled in when a set is first made."""
    fractions: np.ndarray | None = None
    """(point, source): error / value where the file states the error as relative, and NaN elsewhere; None if it
    states none so. Pseudo-data use it to scale those errors to their own values."""
    scaling: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=str))
    """(source,): a key of ``POWERS`` if the file says how the error follows the theory, as xFitter's files can;
    otherwise empty."""
    relative_covariance: np.ndarray | None = None
    """(point, point): the part of ``covariance`` that was built from relative errors and their correlations,
    divided by the values of the two points. Pseudo-data rescale that part."""
    notes: tuple[str, ...] = ()
    """How the file was understood, for ``pdfscan data`` to show."""
    warnings: tuple[str, ...] = ()
    """What is likely to be wrong with the file. These are also shown with a fit."""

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
        """The mask (point,) of the rows that have a value."""
        return ~np.isnan(self.values)

    def noting(self, notes: Sequence[str] = (), warnings: Sequence[str] = ()) -> "Measurement":
        """The same measurement with further notes and warnings. Repeated ones are kept once."""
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
        """The errors as a list of sources, for code that adds, removes or joins them."""
        fractions = [None] * len(self.labels) if self.fractions is None else self.fractions.T
        columns = self.labels, self.shared, self.multiplicative, self.errors.T, fractions, self.scaling
        return list(map(Source, *columns))

    def with_sources(self, sources: Sequence[Source]) -> "Measurement":
        """The same points, with ``sources`` in place of their own."""
        new = from_sources(self.values, sources, {})
        by_source = ("errors", "labels", "shared", "multiplicative", "fractions", "scaling")
        return replace(self, **{name: getattr(new, name) for name in by_source})

    def scaled_errors(self, factors: np.ndarray) -> "Measurement":
        """The same measurement with its errors multiplied by ``factors``, (source,) or (point, source)."""
        fractions = None if self.fractions is None else self.fractions * factors
        return replace(self, errors=self.errors * factors, fractions=fractions)

    def errors_at(self, values: np.ndarray) -> np.ndarray:
        """The errors (point, source) that the experiment would have quoted for the central ``values`` (point,).

        A multiplicative error is rescaled by new value / measured value, and a Poisson one by the square root
        of that. With predictions as ``values``, this is the t0 prescription (arXiv:0912.2276). At a point whose
        measured value is zero, the errors stay as they are.
        """
        ratio = np.divide(values, self.values, out=np.ones(len(self)), where=self.values != 0)[:, None]
        errors, poisson = self.errors.astype(float), (self.scaling == "poisson") & ~self.multiplicative
        errors[:, self.multiplicative] *= ratio
        errors[:, poisson] *= np.abs(ratio) ** POWERS["poisson"]
        return errors

    def with_values(self, values: np.ndarray) -> "Measurement":
        """The same experiment with other central ``values`` (point,), for pseudo-data.

        Besides the errors that :meth:`errors_at` rescales, all that the file states as relative follow the new
        values. Absolute errors and published covariances stay.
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
        """The sum in quadrature (point,) of all errors: the square root of the covariance's diagonal."""
        given = 0 if self.covariance is None else self.covariance.diagonal()
        return np.sqrt(np.square(self.errors).sum(1) + given)

    def full_covariance(self) -> np.ndarray:
        """The covariance C (point, point) of all errors, at their published sizes."""
        check_matrix_size(len(self))
        correlated = self.errors[:, self.shared != ""]
        matrix = correlated @ correlated.T + np.diag(np.square(self.errors[:, self.shared == ""]).sum(1))
        return matrix if self.covariance is None else matrix + self.covariance

    def column(self, name: str) -> np.ndarray:
        """The kinematic variable ``name`` (point,). Any usual spelling serves, such as ``Q**2`` for ``q2``."""
        for spelling in (name.lower(), variable_name(name)):
            if spelling in self.kinematics:
                return self.kinematics[spelling]
        raise InputError(f"needs the kinematic column '{name}'; it has {sorted(self.kinematics)}")

    def matching(self, pattern: str) -> np.ndarray:
        """The mask (source,) of the sources whose labels fit ``pattern``. It is an error if none does."""
        found = np.array([fits(label, pattern) for label in self.labels], dtype=bool)
        if not found.any():
            raise InputError(f"no uncertainty is called '{pattern}'; there are {listed(self.labels)}")
        return found

    def passes_dis_cuts(self, q_min: float, w_min: float) -> np.ndarray:
        """The mask (point,) of Q > ``q_min`` and W > ``w_min``, with W^2 = M^2 + Q^2 (1 - x) / x."""
        x, q2 = self.column("x"), self.column("q2")
        physical = (x > 0) & (x < 1) & (q2 > 0)
        if (bad := ~physical & self.measured).any():
            raise InputError(f"data point {self.rows[bad][0]} (counted from 0) needs 0 < x < 1 and Q2 > 0")
        return physical & (q2 > q_min**2) & (q2 * (1 - x) > (w_min**2 - NUCLEON_MASS**2) * x)


def listed(names: Sequence[object] | np.ndarray, most: int = 12) -> str:
    """``names`` quoted for a message, each once. Beyond the first ``most``, they are only counted."""
    quoted = [f"'{name}'" for name in dict.fromkeys(names)]
    return (", ".join(quoted[:most]) or "none") + f" and {len(quoted) - most} more" * (len(quoted) > most)


def check_size(points: int) -> None:
    """Refuse a set that is empty or too large. Readers call this before they allocate anything big."""
    if not 0 < points <= MAX_POINTS:
        raise InputError(f"has {points} data points; a set needs 1 to {MAX_POINTS}")


def check_matrix_size(points: int) -> None:
    """Refuse a set that is too large for a matrix (point, point), before that is allocated."""
    if points > MAX_MATRIX_POINTS:
        raise InputError(
            f"a full matrix for {points} points is beyond the limit of {MAX_MATRIX_POINTS}; "
            "split the set, or give its correlations as columns of correlated errors"
        )


def from_sources(
    values: np.ndarray,
    sources: Sequence[Source | tuple[str, str, bool, np.ndarray]],
    kinematics: dict[str, np.ndarray],
) -> Measurement:
    """A measurement from its ``values`` (point,), its sources of error and its kinematic columns.

    A source may be given as the plain tuple (label, shared, multiplicative, errors).
    """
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
    """Several tables as one data set, with their points in order.

    Sources with the same label and type become one source that runs through all tables, and is zero in a table
    that lacks it. If a table uses a label several times, its n-th such source goes with the n-th of the other
    tables. Only kinematic columns that every table has are kept. The tables must not have covariance matrices
    yet; those are applied to the joined set.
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
