"""The results of analyses over many values at once: bands, the ratio map, sensitivities and correlations."""

from dataclasses import field
from itertools import product
from typing import Any

import numpy as np

from pdfscan.analysis.results.scans import HESSIAN_COLUMNS, INTERVAL_COLUMNS, REMARK_COLUMNS
from pdfscan.results import Array, Number, Result, Table, optional


class Curves(Result):
    """Some curves. Each of ``flavours`` is an expression in xf, at the values ``x`` and the scale ``q`` in GeV.

    Or each is a parton luminosity at the energy ``sqrt_s``, against the ``mass`` in GeV. The scale is then that mass,
    so ``q`` is None, and ``x`` is mass / sqrt_s.
    """

    q: float | None
    x: list[float]
    flavours: list[str]
    sqrt_s: float | None = optional()
    mass: list[float] | None = optional()

    @property
    def place_columns(self) -> list[str]:
        return ["mass", "sqrt_s"] if self.mass else ["x", "q"]

    @property
    def places(self) -> list[tuple[float, float | None]]:
        """The cells under ``place_columns`` for each point of a curve."""
        return [(at, self.sqrt_s or self.q) for at in self.mass or self.x]


class Survey(Curves):
    """Curves of a fit, at a tolerance that is given in words."""

    tolerance: str


class IntervalGrid(Survey):
    """A matrix of intervals by both methods."""

    #: (central, lower and upper; row; column), with NaN for an end that has no value.
    scan: Array
    hessian: Array
    #: These three are (lower and upper; row; column), and mean what they do for an ``Endpoint``.
    status: list[list[list[str]]]
    prior_dominated: list[list[list[bool]]] = field(default_factory=list)
    constrained_by: list[list[list[list[str] | None]]] = field(default_factory=list)

    def _interval_cells(self, i: int, j: int) -> list[Any]:
        """The cells under INTERVAL_COLUMNS and HESSIAN_COLUMNS."""
        values = [
            None if np.isnan(one) else float(one) for one in (*self.scan[:, i, j], *self.hessian[1:, i, j])
        ]
        return [*values[:3], *(side[i][j] for side in self.status), *values[3:]]

    def _remark_cells(self, i: int, j: int) -> list[Any]:
        """The cells under REMARK_COLUMNS. Release 0.1.0 stored none."""
        if not self.constrained_by:
            return [None] * len(REMARK_COLUMNS)
        stopping = ("; ".join(side[i][j] or ()) for side in self.constrained_by)
        return [*(side[i][j] for side in self.prior_dominated), *stopping]


class Bands(IntervalGrid):
    """The uncertainty bands of PDFs. Rows of its matrices are flavours, and columns are x."""

    #: The bands of other PDF sets, laid out as ``scan`` is.
    overlays: dict[str, Array]
    #: The confidence level of each set whose band had to be rescaled to ours.
    overlays_rescaled_from: dict[str, float] = field(default_factory=dict)
    #: The PDFs (flavour, x) at the ends of other observables' scans.
    ends: dict[str, Array]

    def table(self) -> Table:
        rows = [
            [flavour, *place, *self._interval_cells(i, j), self.tolerance, *self._remark_cells(i, j)]
            for (i, flavour), (j, place) in product(enumerate(self.flavours), enumerate(self.places))
        ]
        return Table(
            [
                "flavour",
                *self.place_columns,
                *INTERVAL_COLUMNS,
                *HESSIAN_COLUMNS,
                "tolerance",
                *REMARK_COLUMNS,
            ],
            rows,
        )


class RatioEnds(Result):
    """The two ends of one ratio, as far as the map needs them. The indices are those of the map's matrices."""

    numerator: int
    denominator: int
    reached: list[Number]
    status: list[str]
    prior_dominated: list[bool]
    constrained_by: list[list[str]]
    #: Whether the range of alpha_s or a mass has cut each end short.
    cut: list[bool]


class RatioMap(IntervalGrid):
    """All ratios f_i(x1) / f_j(x2). Rows are numerators and columns denominators, over flavours and then x."""

    ratios: int
    #: How many ends have each status.
    status_counts: dict[str, int]

    def table(self) -> Table:
        places = list(enumerate(product(self.flavours, self.x)))
        rows = [
            [*top, *bottom, *self._interval_cells(i, j), *self._remark_cells(i, j)]
            for (i, top), (j, bottom) in product(places, places)
            if i != j
        ]
        header = [
            "numerator",
            "x1",
            "denominator",
            "x2",
            *INTERVAL_COLUMNS,
            *HESSIAN_COLUMNS,
            *REMARK_COLUMNS,
        ]
        return Table(header, rows)


class Sensitivities(Survey):
    """The L2 sensitivity (flavour, x) of each data set: how its chi2 changes when xf rises by its Hessian error."""

    datasets: dict[str, Array]

    def table(self) -> Table:
        rows = [
            [name, flavour, *place, value]
            for name, values in self.datasets.items()
            for flavour, curve in zip(self.flavours, values.tolist())
            for place, value in zip(self.places, curve)
        ]
        return Table(["dataset", "flavour", *self.place_columns, "l2_sensitivity"], rows)


class Correlations(Result):
    """The correlation cosines between all values of the observables and data sets ``names``."""

    names: list[str]
    #: One for each row, and column, of ``cosines``.
    labels: list[str]
    cosines: Array

    def table(self) -> Table:
        return Table(
            ["", *self.labels], [[name, *row] for name, row in zip(self.labels, self.cosines.tolist())]
        )


class Spectrum(Result):
    """A binned observable, or a data set's theory, with its Hessian error at 68% CL."""

    name: str
    label: str
    #: (central, lower and upper; bin).
    theory: Array
    #: For a data set: its values (bin,), its (uncorrelated and total; bin) errors, and its kinematic columns.
    data: Array | None = optional()
    errors: Array | None = optional()
    kinematics: dict[str, Array] | None = optional()
    #: What the bins are bins of, and their centres, where the process has bins of its own.
    variable: str | None = optional()
    centres: Array | None = optional()

    def table(self) -> Table:
        rows = [[self.name, k, *row] for k, row in enumerate(self.theory.T.tolist())]
        return Table(["name", "bin", "central", *HESSIAN_COLUMNS], rows)
