"""Data against theory, point by point. ``likelihood/shifts.py`` derives the quantities and defines their signs."""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from typing import Any

import numpy as np

from pdfscan.results import Array, Number, Result, Table, optional


def _cells(values: np.ndarray | None, count: int) -> list[Any]:
    """A column of a table, with None for each number that does not exist."""
    return (
        [None] * count if values is None else np.where(np.isfinite(values), values, np.array(None)).tolist()
    )


class SetPulls(Result):
    """The points of one data set. All arrays are (point,), and all errors are without the set's ``weight``."""

    pseudodata: bool
    weight: float
    #: With the set's own block of the covariance, and without its weight.
    chi2: Number
    #: The row of each point before the cuts.
    rows: list[int]
    kinematics: dict[str, Array]
    data: Array
    theory: Array
    systematic_shift: Array
    #: The error that remains after the shift, and the whole error.
    uncorrelated_error: Array
    total_error: Array
    #: Over all sets, their squares and those of the nuisance parameters add up to chi2.
    decorrelated_pull: Array
    #: "all points", or "other points" if the shifts could otherwise absorb any misfit.
    shift_fitted_to: str
    #: The ends of the PDF uncertainty of ``theory``.
    theory_lower: Array | None = optional()
    theory_upper: Array | None = optional()
    #: What the values are, if that is known with its unit.
    quantity: str | None = optional()
    #: If the set joins several processes: the name and the number of points of each, in their order.
    parts: list[tuple[str, int]] = field(default_factory=list)

    @property
    def shifted_data(self) -> np.ndarray:
        return np.asarray(self.data - self.systematic_shift)

    @property
    def pull(self) -> np.ndarray:
        """How far each shifted point lies above the theory, in units of the error that chi2 gives it."""
        return np.asarray((self.shifted_data - self.theory) / self.uncorrelated_error * self.weight**0.5)

    def take(self, points: np.ndarray) -> "SetPulls":
        """The points with these indices."""
        arrays = {key: one[points] for key, one in vars(self).items() if isinstance(one, np.ndarray)}
        kinematics = {key: one[points] for key, one in self.kinematics.items()}
        return replace(self, **arrays, rows=[self.rows[k] for k in points], kinematics=kinematics, parts=[])  # type: ignore[arg-type]

    def split(self) -> list[tuple[str, "SetPulls"]]:
        """Each of the ``parts`` with its name, or else the whole set without one."""
        indices = np.split(np.arange(len(self.rows)), np.cumsum([count for _, count in self.parts]))
        return [(name, self.take(own)) for (name, _), own in zip(self.parts, indices)] or [("", self)]


class NuisanceParameters(Result):
    """The fitted shift of each correlated source of error, in units of that error."""

    source: list[str]
    #: The data sets that each source affects.
    affects: list[list[str]]
    value: Array
    #: The error of ``value`` for fixed PDFs. It is 1 for a source that the data say nothing about.
    error: Array

    def take(self, chosen: Iterable[int]) -> "NuisanceParameters":
        rows = list(chosen)
        return NuisanceParameters(
            source=[self.source[k] for k in rows],
            affects=[self.affects[k] for k in rows],
            value=self.value[rows],
            error=self.error[rows],
        )

    def of(self, dataset: str) -> "NuisanceParameters":
        """Those that affect one data set."""
        return self.take(k for k, names in enumerate(self.affects) if dataset in names)

    def table(self) -> Table:
        numbers = (_cells(column, 0) for column in (self.value, self.error))
        return Table(
            ["source", "affects", "value", "error"],
            list(zip(self.source, map("; ".join, self.affects), *numbers)),
        )


_FIRST_COLUMNS = ("data", "theory", "systematic_shift", "uncorrelated_error", "total_error")
_LATER_COLUMNS = ("shifted_data", "pull", "decorrelated_pull")


def points_table(datasets: Mapping[str, SetPulls]) -> Table:
    """A row for each point. The kinematic variables come last, and are empty in the sets that lack them."""
    has_band = any(one.theory_lower is not None for one in datasets.values())
    later = [*_LATER_COLUMNS, *["theory_lower", "theory_upper"] * has_band]
    header = ["dataset", "pseudodata", "row", *_FIRST_COLUMNS, "shift_fitted_to", "weight", *later]
    variables = list(dict.fromkeys(key for one in datasets.values() for key in one.kinematics))
    rows: list[Any] = []
    for name, one in datasets.items():
        count = len(one.rows)
        rows += zip(
            [name] * count,
            [one.pseudodata] * count,
            one.rows,
            *(_cells(getattr(one, key), count) for key in _FIRST_COLUMNS),
            [one.shift_fitted_to] * count,
            [one.weight] * count,
            *(_cells(getattr(one, key), count) for key in later),
            *(_cells(one.kinematics.get(key), count) for key in variables),
        )
    # A user's kinematic column may have the name of one of ours.
    return Table([*header, *(f"kinematics:{key}" if key in header else key for key in variables)], rows)


class Pulls(Result):
    """Every data point against a theory, and the nuisance parameters. Its table has a row for each point."""

    datasets: dict[str, SetPulls]
    nuisance: NuisanceParameters
    #: The confidence level in per cent of the theory's band, if there is one.
    confidence: float | None = optional()

    @property
    def chi2(self) -> float:
        """That of the data with their joint covariance and their weights, without xFitter's logarithm."""
        points = sum(np.square(one.decorrelated_pull).sum() for one in self.datasets.values())
        return float(points + np.square(self.nuisance.value).sum())

    def with_band(self, lower: np.ndarray, upper: np.ndarray, confidence: float) -> "Pulls":
        """The same with the ends (point,) of the theory's uncertainty, which run through all sets in turn."""
        ends = np.split(
            np.array([lower, upper]), np.cumsum([len(one.rows) for one in self.datasets.values()]), 1
        )
        datasets = {
            name: replace(one, theory_lower=low, theory_upper=high)
            for (name, one), (low, high) in zip(self.datasets.items(), ends)
        }
        return replace(self, datasets=datasets, confidence=confidence)

    def table(self) -> Table:
        return points_table(self.datasets)
