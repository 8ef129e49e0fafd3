"""The comparison of two fits, a ``base`` and a ``new`` one: Figs. 17-21 and Eq. (13) of arXiv:2201.06586."""

from dataclasses import field
from itertools import product

from pdfscan.analysis.results.fit import DataSetFit
from pdfscan.analysis.results.scans import Scan
from pdfscan.analysis.results.surveys import Bands, Survey
from pdfscan.results import Array, Number, Result, Table, optional


class DataSetChange(Result):
    """How each fit describes a data set; None in the fit that lacks it."""

    base: DataSetFit | None
    new: DataSetFit | None


class ScanChange(Result):
    """One observable in both fits. The two numbers are None unless all four ends have a value."""

    base: Scan
    new: Scan
    #: 1 - (new width) / (base width).
    narrowing: float | None
    #: 2 (base - new) / (base + new) of the relative uncertainties.
    reduction_factor: float | None


class RatioMapChange(Survey):
    """Matrices (numerator, denominator), as in a ratio map. The relative uncertainty is that of the new fit."""

    relative_uncertainty: Array
    reduction_factor: Array

    def table(self) -> Table:
        places = list(enumerate(product(self.flavours, self.x)))
        rows = [
            [*top, *bottom, float(self.relative_uncertainty[i, j]), float(self.reduction_factor[i, j])]
            for (i, top), (j, bottom) in product(places, places)
            if i != j
        ]
        return Table(
            ["numerator", "x1", "denominator", "x2", "relative_uncertainty", "reduction_factor"], rows
        )


class Tension(Result):
    """How much worse the new fit describes a data set that both fits have."""

    dataset: str
    points: int
    #: The rise of the set's chi2, and that of its S, which allows for the number of points.
    delta_chi2: Number
    delta_s: Number


class Impact(Result):
    """What changed between the fits named ``base`` and ``new``. Its table has a row for each observable."""

    base: str
    new: str
    tolerances: list[str]
    #: The data sets of either fit whose values are pseudo-data.
    pseudodata: list[str]
    datasets: dict[str, DataSetChange]
    scans: dict[str, ScanChange]
    #: Pairs of the base's and the new fit's bands on the same points.
    bands: list[list[Bands]]
    approximations: list[str]
    warnings: list[str]
    #: For "base" and "new": the data sets whose weight in the scans is not 1.
    weights: dict[str, dict[str, float]] = field(default_factory=dict)
    #: The observables that are left out, each with the reason.
    not_compared: dict[str, str] = field(default_factory=dict)
    ratio_map: RatioMapChange | None = optional()
    #: The data sets that both fits have, from the one whose chi2 rises most: those that a new set fights come first.
    tensions: list[Tension] = field(default_factory=list)

    @property
    def added(self) -> list[str]:
        """The data sets that only the new fit has."""
        return [name for name, one in self.datasets.items() if one.base is None]

    def tensions_table(self) -> Table:
        keys = ["dataset", "points", "delta_chi2", "delta_s"]
        return Table(keys, [[one[key] for key in keys] for one in self.tensions])

    def table(self) -> Table:
        def ends(scan: Scan) -> list[float | None]:
            return [scan.central, scan.lower.value, scan.upper.value]

        rows = [
            [name, *ends(one.base), *ends(one.new), one.narrowing, one.reduction_factor]
            for name, one in self.scans.items()
        ]
        columns = [f"{run}_{key}" for run in ("base", "new") for key in ("central", "lower", "upper")]
        return Table(["observable", *columns, "narrowing", "reduction_factor"], rows)
