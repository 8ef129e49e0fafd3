"""The surrogate against the truth: Figs. 2-6 and 24 of arXiv:2201.06586."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdfscan.analysis.results.training import ValidationSummary
from pdfscan.report.labels import observable, text
from pdfscan.report.set_names import short_names
from pdfscan.report.style import BLUE, COLOURS, GREY, ORANGE, RED, canvas, legend_above
from pdfscan.results import Table
from pdfscan.storage import Arrays
from pdfscan.surrogate.roles import CHECK, TEST, TRAIN

#: The most that one figure shows: points of each kind, panels of sets, observables or eigenvectors, and rows.
_POINTS, _WORST_SETS, _PANELS, _ROWS = 1500, 3, 6, 60


def _strips(names: Sequence[str], shown: Mapping[str, str], values: np.ndarray, label: str) -> Figure:
    """A row for each of ``names``, labelled as ``shown``, with a tick at each of its ``values`` (point, name)."""
    table = Table(
        ["name", "error"], [[name, value] for name, own in zip(names, values.T.tolist()) for value in own]
    )
    with canvas(size=(6.4, 0.6 + 0.2 * len(names)), table=table) as (figure, (axes,)):
        axes.axvline(0, color=GREY, linewidth=0.6)
        rows = np.tile(np.arange(len(names)), len(values))
        axes.plot(values.ravel(), rows, "|", color=BLUE)
        axes.set_yticks(range(len(names)), [shown[name] for name in names], fontsize=10)
        axes.tick_params(axis="y", length=0)
        axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    return figure


class ValidationPlots:
    """The figures of one validation, from the ``arrays`` of its comparison.

    Their ``true`` and ``predicted`` values are (point, column), with the total chi2, each data set's chi2 and each
    observable as the columns. ``observables`` are the labels of those that have one.
    """

    def __init__(self, summary: ValidationSummary, arrays: Arrays, observables: Mapping[str, str]) -> None:
        self._true, self._predicted, self._role = arrays["true"], arrays["predicted"], arrays["role"]
        self._names, self._chi2_columns = [name for name, _ in summary.errors], 1 + len(summary.datasets)
        self._shown = short_names(self._names) | {name: observable(one) for name, one in observables.items()}
        with np.errstate(all="ignore"):
            self._deviation = self._predicted / self._true - 1
        #: The label, the colour and the rows of each group of points.
        self._groups = [
            (text(name), colour, (self._role == TEST) & (arrays["origin"] == k))
            for (k, name), colour in zip(enumerate(summary.pdf_sets or ()), cycle(COLOURS))
        ] or [
            ("training", ORANGE, self._role == TRAIN),
            ("test", BLUE, self._role == TEST),
            ("eigenvector sets", "black", self._role == CHECK),
        ]
        self._checks = checks = np.flatnonzero(self._role == CHECK)
        self._true_rise, self._predicted_rise = (
            values[checks] - values[arrays["centre"][checks]] for values in (self._true, self._predicted)
        )

    def _scatter(self, axes: Axes, column: int) -> None:
        true, deviation = self._true[:, column], self._deviation[:, column]
        for label, colour, rows in self._groups:
            shown = np.flatnonzero(rows)[:_POINTS]
            axes.plot(
                true[shown], deviation[shown], ".", color=colour, markersize=2.5, label=label, rasterized=True
            )
        # The range follows the bulk of the points, since a single outlier would flatten all others.
        used = deviation[np.any([rows for _, _, rows in self._groups], 0) & np.isfinite(deviation)]
        if len(used) and (half := 2.5 * np.percentile(np.abs(used), 99)) > 0:
            axes.set_ylim(-half, half)
        name, is_chi2 = self._shown[self._names[column]], column < self._chi2_columns
        axes.set(
            xlabel=rf"true $\chi^2$: {name}" if is_chi2 else f"true {name}", ylabel="network / truth $-$ 1"
        )
        axes.locator_params(nbins=5)
        axes.ticklabel_format(axis="y", scilimits=(-2, 3))

    def _ratios(self, columns: Sequence[int]) -> Figure:
        rows = [
            [self._names[column], label, true, predicted]
            for column in columns
            for label, _, chosen in self._groups
            for true, predicted in zip(
                *(own[chosen, column][:_POINTS].tolist() for own in (self._true, self._predicted))
            )
        ]
        with canvas(
            len(columns), 2, (3.9, 2.6), table=Table(["name", "role", "true", "predicted"], rows)
        ) as (figure, panels):
            for axes, column in zip(panels, columns):
                self._scatter(axes, column)
            legend_above(figure, markerscale=3)
        return figure

    def chi2_ratios(self) -> Figure:
        """The relative error of chi2 at each point, in total and for the least accurate data sets."""
        errors = np.abs(self._predicted / np.where(self._true, self._true, 1) - 1)
        typical = np.percentile(errors[self._role == TEST, 1 : self._chi2_columns], 95, axis=0)
        worst = np.argsort(-typical)[:_WORST_SETS] + 1
        return self._ratios([0, *worst])

    def observable_ratios(self) -> Figure:
        return self._ratios(range(self._chi2_columns, len(self._names))[:_PANELS])

    def eigenvector_errors(self) -> Figure:
        """The absolute error of Delta chi2 at each check point, which is what moves the end of a scan."""
        errors = (self._predicted_rise - self._true_rise)[:, : self._chi2_columns]
        label = r"error of $\Delta\chi^2$ at the eigenvector sets"
        return _strips(self._names[: self._chi2_columns], self._shown, errors, label)

    def observable_errors(self) -> Figure:
        columns, label = slice(self._chi2_columns, self._chi2_columns + _ROWS), "network / truth $-$ 1"
        return _strips(
            self._names[columns],
            self._shown,
            self._deviation[self._checks, columns],
            f"{label} at the eigenvector sets",
        )

    def eigenvector_profiles(self) -> Figure:
        """Delta chi2 along some eigenvectors, with d = -1 and 1 at their ends.

        The check points are the centre, the plus and minus end of each direction, and then the points halfway.
        """
        size = len(self._checks) // 4
        directions = np.unique(np.linspace(0, size - 1, _PANELS).round().astype(int))
        d, fine = np.linspace(-1, 1, 5), np.linspace(-1, 1, 41)
        rises = {}
        for k in directions.tolist():
            plus, minus = 2 * k + 1, 2 * k + 2
            rows = [minus, 2 * size + minus, 0, 2 * size + plus, plus]
            rises[k] = self._true_rise[rows, 0].tolist(), self._predicted_rise[rows, 0].tolist()
        cells = [[k + 1, *row] for k, own in rises.items() for row in zip(d.tolist(), *own)]
        table = Table(["direction", "d", "true", "predicted"], cells)
        with canvas(len(rises), size=(3.0, 2.3), table=table) as (figure, panels):
            for axes, (k, (true, learned)) in zip(panels, rises.items()):
                axes.plot(fine, np.polyval(np.polyfit(d, learned, 4), fine), color=GREY, linewidth=0.8)
                axes.plot(d, true, "o", color=BLUE, fillstyle="none", markersize=8, label="truth")
                axes.plot(d, learned, "+", color=RED, label="network")
                axes.set(xlabel=f"$d$ along eigenvector {k + 1}", ylabel=r"$\Delta\chi^2$ of the data")
                axes.locator_params(nbins=4)
                # On a scale of its own, a direction that the data do not constrain would look like a failure.
                axes.sharey(panels[0])
            legend_above(figure)
        return figure
