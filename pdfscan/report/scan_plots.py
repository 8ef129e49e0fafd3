"""Scans, removal studies and contours: Figs. 7 and 10-14 of arXiv:2201.06586."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.interpolate import PchipInterpolator

from pdfscan.analysis.results.scans import HESSIAN_COLUMNS, Contour, Removal, Scan
from pdfscan.report import labels
from pdfscan.report.set_names import short_names
from pdfscan.report.style import (
    BLUE,
    COLOURS,
    DARK_GREY,
    GREY,
    LIGHT_GREY,
    RED,
    canvas,
    legend_above,
    line,
    numbers,
)
from pdfscan.results import Table

#: The Tier-2 penalty is a sum of such powers. Its root is close to a straight line, so that is what is interpolated.
_PENALTY_POWER = 16


class ProfileCurves:
    """Smooth lines through the points of a scan's profile, at the values ``x`` of its observable."""

    def __init__(self, scan: Scan) -> None:
        self._profile, self._values = scan.profile, scan.profile.observable_values
        self._ends = [end for end in scan.ends.values() if end.status == "ok"]
        self.x = np.linspace(min(self._values), max(self._values), 200)

    def through(self, heights: Sequence[float], at_ends: str = "", power: int = 1) -> np.ndarray:
        """``at_ends`` names the same quantity in an ``Endpoint``, and makes the line pass through the ends too.

        Without them, the steep penalty would be drawn to cross the tolerance beside the ends and not at them.
        """
        ends = self._ends if at_ends else []
        values, rows = np.unique(numbers([*self._values, *(end.value for end in ends)]), return_index=True)
        points = numbers([*heights, *(end[at_ends] for end in ends)])[rows]
        if len(values) < 3:
            return np.asarray(np.interp(self.x, values, points))
        roots = points if power == 1 else np.maximum(points, 0) ** (1 / power)
        return np.asarray(PchipInterpolator(values, roots)(self.x) ** power)

    def total(self, with_penalty: bool) -> np.ndarray:
        """Delta chi2, or Delta chi2 + P."""
        chi2 = self.through(self._profile.delta_chi2, "delta_chi2")
        return chi2 + self.through(self._profile.penalty, "penalty", _PENALTY_POWER) if with_penalty else chi2


def level_of(scan: Scan) -> float:
    """The height at which a scan ends. The tolerance is stored in words, and a dynamic one limits only the priors."""
    stated = re.match(r"Delta chi2[ +P]*= ([^,]+),", scan.tolerance)
    return float(stated[1]) if stated else max(scan.profile.delta_chi2)


def _draw_profile(axes: Axes, scan: Scan) -> None:
    """The total, and its parts. The data sets that stop the scan, or whose chi2 changes most, get a name."""
    profile, curves, short = scan.profile, ProfileCurves(scan), short_names(scan.profile.datasets)
    axes.plot(
        curves.x, curves.total(False), color="black", linewidth=2, label=r"total $\Delta\chi^2$", zorder=4
    )
    if any(profile.penalty):
        axes.plot(
            curves.x, curves.total(True), color="black", linewidth=0.9, label=r"$\Delta\chi^2 + P$", zorder=3
        )
    stopping = [name for end in scan.ends.values() for name in end.constrained_by[:2]]
    by_change = sorted(profile.datasets, key=lambda name: -np.ptp(profile.datasets[name]))
    named = [*dict.fromkeys([*stopping, *by_change])][: len(COLOURS)]
    for rank, name in enumerate(name for name in by_change if name in named):
        axes.plot(
            curves.x, curves.through(profile.datasets[name]), linewidth=1.4, label=short[name], **line(rank)
        )
    if others := [curves.through(profile.datasets[name]) for name in by_change if name not in named]:
        axes.plot(curves.x, np.transpose(others), color=LIGHT_GREY, linewidth=0.8, zorder=1)[0].set_label(
            "other sets"
        )
    if any(profile.priors):
        axes.plot(curves.x, curves.through(profile.priors), ":", color="black", linewidth=1, label="priors")


def _draw_intervals(axes: Axes, scan: Scan, level: float) -> None:
    """Both intervals as bars above the tolerance. An end without a value is an arrow at the last point of the scan."""
    reach = min(scan.profile.observable_values), max(scan.profile.observable_values)
    notes = [f", {side} end at a bound" for side, end in scan.ends.items() if end.status == "at_limit"]
    bars = [
        (
            1.07,
            f"scan: {labels.interval(scan)}{''.join(notes)}",
            "black",
            (scan.lower.value, scan.upper.value),
        )
    ]
    if (low := scan.hessian.lower) is not None and (high := scan.hessian.upper) is not None:
        bars.append((1.27, f"Hessian: {labels.with_ends(scan.central, low, high)}", DARK_GREY, (low, high)))
    for share, label, colour, ends in bars:
        at, height = [last if end is None else end for end, last in zip(ends, reach)], share * level
        axes.plot([at[0], scan.central, at[1]], [height] * 3, "-o", color=colour, markevery=[1], markersize=4)
        for end, x, arrow in zip(ends, at, "<>"):
            axes.plot(
                x, height, arrow if end is None else "|", color=colour, markersize=7, markeredgewidth=1.4
            )
        axes.annotate(
            label,
            (0.5, height),
            (0, 7),
            ("axes fraction", "data"),
            "offset points",
            ha="center",
            color=colour,
        )


def scan_figure(scan: Scan) -> Figure:
    """Delta chi2 against the observable, with the tolerance and the intervals of the scan and of the Hessian."""
    level = level_of(scan)
    with canvas(size=(7.0, 4.0), table=scan.table()) as (figure, (axes,)):
        _draw_profile(axes, scan)
        # The curves end at the tolerance, which leaves the room above it to the intervals.
        edge = Rectangle((0, -level), 1, 2 * level, transform=axes.get_yaxis_transform())
        for curve in axes.lines:
            curve.set_clip_path(edge.get_path(), edge.get_transform())
        _draw_intervals(axes, scan, level)
        axes.axhline(level, color="black", linewidth=0.5)
        lowest = min(map(min, scan.profile.datasets.values()), default=0)
        bottom = max(1.15 * lowest, -0.6 * level) - 0.03 * level
        axes.set(xlabel=labels.observable(scan.label), ylabel=r"$\Delta\chi^2$", ylim=(bottom, 1.48 * level))
        axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= level])
        title = labels.tolerance(scan.tolerance).replace(", ", "\n")
        axes.legend(
            loc="upper left", bbox_to_anchor=(1.0, 1.0), title=title, alignment="left", handlelength=2.6
        )
    return figure


def removal_figure(study: Removal, tolerance: str) -> Figure:
    """A row for the interval without each data set. An arrow marks an unbounded end, and a cross a failed one."""
    rows, table = study.without, study.table()
    hessian = [study.hessian.lower, study.hessian.upper]
    cells = [[*row, *([None, None] if k else hessian)] for k, row in enumerate(table.rows)]
    table = Table([*table.header, *HESSIAN_COLUMNS], cells)
    with canvas(size=(6.4, 1.0 + 0.2 * len(rows)), table=table) as (figure, (axes,)):
        if np.isfinite(ends := numbers([study.lower.value, study.upper.value])).all():
            axes.axvspan(*ends, color=LIGHT_GREY, alpha=0.7, linewidth=0, label="all data: scan")
        axes.vlines(numbers(hessian), -1, len(rows), GREY, "--", linewidth=1, label="all data: Hessian")
        axes.axvline(study.central, color="black", linewidth=0.6)
        for k, one in enumerate(rows.values()):
            for end, arrow in ((one.lower, "<"), (one.upper, ">")):
                if end.value is None:
                    axes.plot(
                        one.central, k, arrow if end.status == "unbounded" else "x", color=RED, markersize=9
                    )
                else:
                    axes.plot([one.central, end.value], [k, k], color=BLUE, marker="|", markevery=[1])
        centres = [one.central for one in rows.values()]
        axes.plot(centres, range(len(rows)), "o", color=BLUE, markersize=4, label="without the set")
        axes.set_yticks(range(len(rows)), list(short_names(rows).values()), fontsize=10)
        axes.tick_params(axis="y", length=0)
        axes.set(xlabel=labels.observable(study.label), ylim=(len(rows) - 0.3, -0.7))
        legend_above(figure, labels.tolerance(tolerance), 3)
    return figure


def contour_figure(contour: Contour) -> Figure:
    """The allowed region of two observables at each level, through the ends of those rays that have one."""
    with canvas(size=(5.0, 4.2), table=contour.table()) as (figure, (axes,)):
        for level, colour in zip(reversed(contour.levels), (BLUE, RED)):
            points = numbers(level.observable_values)[np.isin(level.status, ["ok", "at_limit"])]
            label = f"{labels.tolerance(level.tolerance)} in one dimension; covers {level.coverage:.0%}"
            axes.fill(*points.T, facecolor=(colour, 0.2), edgecolor=colour, label=label)
            axes.plot(*points.T, ".", color=colour, markersize=3)
        axes.plot(*contour.central, "+", color="black", markersize=8)
        axes.set(xlabel=labels.observable(contour.labels[0]), ylabel=labels.observable(contour.labels[1]))
        axes.locator_params(nbins=6)
        legend_above(figure, columns=1)
    return figure
