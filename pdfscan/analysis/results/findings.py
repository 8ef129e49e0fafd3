"""The results of several analyses together, as ``lm-scan`` collects them from its units of work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field

from pdfscan.analysis.results.preferences import Preferences
from pdfscan.analysis.results.scans import (
    HESSIAN_COLUMNS,
    INTERVAL_COLUMNS,
    REMARK_COLUMNS,
    Contour,
    LowerMinimum,
    Removal,
    Scan,
)
from pdfscan.analysis.results.surveys import Bands, Correlations, RatioEnds, RatioMap, Sensitivities, Spectrum
from pdfscan.results import Result, Table


def _stacked(results: Sequence[Result]) -> Table:
    """The tables of results of one kind, one below the other."""
    tables = [result.table() for result in results]
    return Table(tables[0].header if tables else [], [row for table in tables for row in table.rows])


def _by_observable(results: Mapping[str, Result]) -> Table:
    """The same, with a first column that names each row's observable."""
    tables = {name: result.table() for name, result in results.items()}
    header = next((table.header for table in tables.values()), [])
    return Table(
        ["observable", *header], [[name, *row] for name, table in tables.items() for row in table.rows]
    )


def intervals_table(scans: Mapping[str, Scan]) -> Table:
    """A row for each scan."""
    rows = [
        [
            name,
            *one.interval_cells(),
            one.hessian.lower,
            one.hessian.upper,
            one.tolerance,
            *one.remark_cells(),
        ]
        for name, one in scans.items()
    ]
    return Table(["observable", *INTERVAL_COLUMNS, *HESSIAN_COLUMNS, "tolerance", *REMARK_COLUMNS], rows)


def _endpoints_table(scans: Mapping[str, Scan]) -> Table:
    ends = [(name, side, end) for name, one in scans.items() for side, end in one.ends.items()]
    rows = [
        [name, side, end.status, end.reached, *(end.parameters or {}).values()] for name, side, end in ends
    ]
    parameters = ends[0][2].parameters if ends else None
    return Table(["observable", "side", "status", "reached", *(parameters or ())], rows)


class Findings(Result):
    """Any number of results of each kind."""

    scans: dict[str, Scan] = field(default_factory=dict)
    removal: dict[str, Removal] = field(default_factory=dict)
    contours: list[Contour] = field(default_factory=list)
    bands: list[Bands] = field(default_factory=list)
    #: The ratios that have been scanned so far. Once all are, they make up ``ratio_map``.
    ratio_ends: list[RatioEnds] = field(default_factory=list)
    ratio_map: RatioMap | None = None
    sensitivities: list[Sensitivities] = field(default_factory=list)
    correlations: list[Correlations] = field(default_factory=list)
    #: Groups of spectra that are drawn together.
    spectra: list[list[Spectrum]] = field(default_factory=list)
    preferences: list[Preferences] = field(default_factory=list)
    lower_minimum: LowerMinimum | None = None
    #: Those of alpha_s, mc and mb whose range has cut any end short.
    cut_by_range: list[str] = field(default_factory=list)

    @staticmethod
    def joined(parts: Sequence["Findings"]) -> "Findings":
        minima = [part.lower_minimum for part in parts if part.lower_minimum]
        lists = ("contours", "bands", "ratio_ends", "sensitivities", "correlations", "spectra", "preferences")
        return Findings(
            scans={name: one for part in parts for name, one in part.scans.items()},
            removal={name: one for part in parts for name, one in part.removal.items()},
            cut_by_range=sorted({name for part in parts for name in part.cut_by_range}),
            lower_minimum=min(minima, key=lambda one: one.delta_chi2, default=None),
            **{key: [one for part in parts for one in getattr(part, key)] for key in lists},  # type: ignore[arg-type]
        )

    def table(self) -> Table:
        return intervals_table(self.scans)

    def tables(self) -> Iterator[tuple[str, Table]]:
        """Every table, under the name of its CSV file. Those of analyses that were not made have no rows."""
        yield "scans", self.table()
        yield "endpoints", _endpoints_table(self.scans)
        yield "profiles", _by_observable(self.scans)
        yield "removal", _by_observable(self.removal)
        yield "contours", _stacked(self.contours)
        yield "bands", _stacked([one for one in self.bands if not one.mass])
        yield "luminosity_bands", _stacked([one for one in self.bands if one.mass])
        yield "ratio_map", _stacked([self.ratio_map] if self.ratio_map else [])
        yield "sensitivities", _stacked([one for one in self.sensitivities if not one.mass])
        yield "luminosity_sensitivities", _stacked([one for one in self.sensitivities if one.mass])
        yield from ((f"correlations_{k}", one.table()) for k, one in enumerate(self.correlations, 1))
        yield "preferences", _stacked(self.preferences)
        yield "spectra", _stacked([one for group in self.spectra for one in group])
