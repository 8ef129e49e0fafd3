"""One data set against the theory, in panels of its kinematics.

A set may have forty panels, and finding the room that their labels need would take longer than drawing them. So they
share their axes, and are placed with fixed margins.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pdfscan.analysis.results.pulls import SetPulls
from pdfscan.report import labels
from pdfscan.report.panels import Variable, arrange
from pdfscan.report.style import DARK_GREY, RED, legend_entries, log_axis, ranked_band, sheet
from pdfscan.results import Table

#: In inches: the width of a figure, and its margins on the left, on the right, below and above.
_WIDTH, _LEFT, _RIGHT, _BELOW, _ABOVE = 8.6, 0.8, 0.05, 0.62, 0.65
#: The room in inches for a line of text, such as a panel's title or its ticks' labels, and that between two columns.
_LINE, _BETWEEN = 0.23, 0.12
#: Up to this many panels stand side by side, each above its pulls. More fill a grid, and show the ratio alone.
_FEW = 4
_QUANTITIES = {"f2": "$F_2$", "fl": "$F_L$", "xf3": "$xF_3$", "reduced": r"$\sigma_r$"}
#: The vertical range holds this share of the points with their errors, since a few have very large ones.
_SHOWN = 90
#: It grows by up to these factors to hold the other points, and the theory's bands. With more, the points could not
#: be told apart.
_FARTHEST_POINT, _WIDEST_BAND = 1.6, 6
#: A ratio is shown up to this multiple of the set's median one. Nearly empty bins may lie far above.
_HIGHEST_RATIO = 3
#: Rows that cover less than this share of a logarithmic range get their own.
_NARROW = 0.75
_UNSHIFTED = "data before the shifts"
_SHIFTED = {
    "all points": "shifted data, uncorrelated errors",
    "other points": "each shifted by the other points",
}


def horizontal_axis(axes: Axes, along: Variable, most_ticks: int, points: np.ndarray | None = None) -> None:
    """The axis of a variable, for all its values or for some ``points``. The ticks keep clear of the next panel."""
    values = along.values if points is None else along.values[points]
    low, high = values.min(), values.max()
    if along.logarithmic:
        room = max((high / low) ** 0.08, 1.05)
        log_axis(axes, low / room, high * room, most_ticks, inset=0.06)
    else:
        room = 0.08 * (high - low) or 1.0
        ticks = MaxNLocator(most_ticks + 1, steps=[1, 2, 5, 10], integer=along.name == "bin").tick_values(
            low, high
        )
        axes.set_xticks([at for at in ticks if low - room / 2 <= at <= high + room / 2 and high > low])
        axes.set_xlim(low - room, high + room)


def pull_bands(axes: Axes, vertical: bool = False) -> None:
    """Shade one and two standard deviations."""
    for sigmas, colour in ((2, "#f0f0f0"), (1, "#dddddd")):
        (axes.axvspan if vertical else axes.axhspan)(-sigmas, sigmas, color=colour, linewidth=0, zorder=0)


def draw_pulls(
    axes: Axes, x: np.ndarray, pulls: np.ndarray, limit: float, size: float, colours: Any = "black"
) -> None:
    """Pulls beyond ``limit`` are drawn as arrows at the edge. ``colours`` are one for all points, or one for each."""
    pull_bands(axes)
    axes.scatter(x, pulls, size**2, colours, linewidths=0)
    _mark_outside(axes, x, pulls, -limit, limit)
    axes.set_ylim(-limit, limit)


def _mark_outside(axes: Axes, x: np.ndarray, values: np.ndarray, low: float, high: float) -> None:
    inset = 0.03 * (high - low)
    for outside, edge, marker in ((values > high, high - inset, "^"), (values < low, low + inset, "v")):
        if outside.any():
            axes.plot(x[outside], np.full(outside.sum(), edge), marker, color=RED, markersize=3.5)


class _View:
    """Values in units of the theory, minus the theory, or as they are: (value - ``base``) / ``unit``."""

    def __init__(self, points: SetPulls, x: np.ndarray, kind: str, before: SetPulls | None) -> None:
        self._points, self._x, self._before, self.kind = points, x, before, kind
        self._base = points.theory * (kind == "difference")
        self._unit = points.theory if kind == "ratio" else np.ones(len(x))

    def _of(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self._base) / self._unit)

    def limits(self, own: np.ndarray) -> tuple[float, float]:
        """A vertical range for the points ``own``."""
        points = self._points
        shifted, errors = self._of(points.shifted_data)[own], (points.uncorrelated_error / self._unit)[own]
        reach = np.array([shifted - errors, shifted + errors, self._of(points.data)[own]])
        theories = [
            self._of(curve)[own]
            for one in filter(None, (points, self._before))
            for curve in (one.theory, one.theory_lower, one.theory_upper)
            if curve is not None
        ]
        if self.kind == "value":
            shown = np.vstack([reach, theories])
        else:
            ideal = float(self.kind == "ratio")
            half = np.nanpercentile(np.nanmax(np.abs(reach - ideal), 0), _SHOWN) or 1.0
            away = [
                np.clip(np.ravel(values) - ideal, -most * half, most * half)
                for values, most in ((reach, _FARTHEST_POINT), (theories, _WIDEST_BAND))
            ]
            shown = ideal + np.concatenate([[-half / 2, half / 2], *away])
            if self.kind == "ratio" and shifted.min() >= 0:  # A cross section has nothing to show below zero.
                shown = shown.clip(0, _HIGHEST_RATIO * max(1, np.median(self._of(points.data))))
        low, high = np.nanmin(shown), np.nanmax(shown)
        return low - 0.08 * (high - low), high + 0.08 * (high - low)

    def _draw_theory(self, axes: Axes, theory: SetPulls, own: np.ndarray, label: str, earlier: bool) -> None:
        """The band reaches a little beyond the first and the last point, so that a single point has one too."""
        inverse, ends = (
            axes.xaxis.get_transform().inverted(),
            axes.xaxis.get_transform().transform(axes.get_xlim()),
        )
        at = axes.xaxis.get_transform().transform(self._x[own])
        x = inverse.transform(np.r_[at[0] - 0.03 * np.ptp(ends), at, at[-1] + 0.03 * np.ptp(ends)])
        # As in all figures of a set before and after an update, the earlier one comes first.
        own, rank = np.r_[own[0], own, own[-1]], int(self._before is not None and not earlier)
        curves = [
            self._of(theory.theory if one is None else one)[own]
            for one in (theory.theory, theory.theory_lower, theory.theory_upper)
        ]
        ranked_band(axes, x, curves, rank, label, width=1)

    def draw(
        self, axes: Axes, own: np.ndarray, limits: tuple[float, float], names: Sequence[str], size: float
    ) -> None:
        points, own = self._points, own[np.argsort(self._x[own], kind="stable")]
        if self._before:
            self._draw_theory(axes, self._before, own, names[1], earlier=True)
        self._draw_theory(axes, points, own, names[0], earlier=False)
        x, shifted = self._x[own], self._of(points.shifted_data)[own]
        errors, moved = np.abs(points.uncorrelated_error / self._unit)[own], points.systematic_shift.any()
        if moved:
            hollow: dict[str, Any] = {"fillstyle": "none", "markeredgewidth": 0.6, "markersize": size}
            hollow["color"] = DARK_GREY if self._before else RED
            axes.plot(x, self._of(points.data)[own], "s", label=_UNSHIFTED, **hollow)
        # One line with gaps is much quicker to draw than a bar for each point.
        bars = np.array([shifted - errors, shifted + errors, np.nan * x])
        axes.plot(np.repeat(x, 3), bars.T.ravel(), color="black", linewidth=0.7, zorder=4)
        label = _SHIFTED[points.shift_fitted_to] if moved else "data"
        axes.plot(x, shifted, "o", color="black", markersize=size, markeredgewidth=0, label=label, zorder=4)
        _mark_outside(axes, x, shifted, *limits)
        axes.set_ylim(limits)


def _panel(figure: Figure, box: Sequence[float], left: bool, below: bool) -> Axes:
    """Axes at ``box`` in inches. ``left`` and ``below`` say on which sides their ticks are labelled."""
    axes = figure.add_axes(tuple(np.divide(box, np.tile(figure.get_size_inches(), 2))))
    axes.tick_params(labelleft=left, labelbottom=below, labelsize=10)
    return axes


def _vertical_ticks(axes: Axes, height: float) -> str:
    """Ticks for a panel of ``height`` in inches, whose labels keep clear of those of the panels above and below.

    There is no room above the panel for their common power of ten, so that is returned for the axis's label.
    """
    low, high = axes.get_ylim()
    inset, power = 0.05 / height * (high - low), int(np.floor(np.log10(max(-low, high))))
    locator = MaxNLocator(max(4, int(3.5 * height)), steps=[1, 2, 5, 10], min_n_ticks=3)
    ticks = [at for at in locator.tick_values(low + inset, high - inset) if low + inset <= at <= high - inset]
    if -3 <= power < 4:
        axes.set_yticks(ticks)
        return ""
    axes.set_yticks(ticks, [f"${round(at / 10.0**power, 9):zg}$" for at in ticks])
    return rf" $\times 10^{{{-power}}}$"


def _needs_own_axes(along: Variable, rows: Sequence[np.ndarray]) -> bool:
    """Whether the points of a row cover only a small part of the whole range, as those of one Q2 do at HERA."""
    if not along.logarithmic:
        return False
    logarithms = np.log(along.values)
    return bool(np.median([np.ptp(logarithms[own]) for own in rows]) < _NARROW * np.ptp(logarithms))


def _heading(figure: Figure, title: str, columns: int) -> None:
    """The title, and below it one legend."""
    (width, height), entries = figure.get_size_inches(), legend_entries(figure)
    figure.text(_LEFT / width, 1 - 0.1 / height, title, va="top", fontsize=12)
    figure.legend(
        entries.values(),
        entries,
        loc="upper left",
        bbox_to_anchor=((_LEFT - 0.1) / width, 1 - 0.28 / height),
        ncols=columns,
        columnspacing=1.2,
        handletextpad=0.5,
    )


def data_figure(
    points: SetPulls, title: str, names: Sequence[str], table: Table, before: SetPulls | None
) -> Figure:
    """``names`` are the labels of the theory and, if an earlier one is drawn too, of that ``before``."""
    layout = arrange(points.kinematics, points.rows, points.data)
    along, panels = layout.along, layout.panels
    crosses_zero = bool((points.theory <= 0).any()) or str(points.quantity).startswith("asymmetry")
    relative = _View(points, along.values, "difference" if crosses_zero else "ratio", before)
    caption = "data \N{MINUS SIGN} theory" if crosses_zero else "data / theory"
    # Each row of the figure: its height in inches, what it shows (None for the pulls), its label and its panels.
    rows: list[tuple[float, _View | None, str, list[tuple[str, np.ndarray]]]]
    if (columns := len(panels)) <= _FEW:
        rows = [(1.9, relative, caption, panels), (0.9, None, "pull", panels)]
        if points.quantity:
            quantity = _QUANTITIES.get(points.quantity) or labels.text(points.quantity, 40)
            rows.insert(0, (2.0, _View(points, along.values, "value", before), quantity, panels))
    else:
        columns = 3 if len(panels) in (5, 6, 9) else 4 if len(panels) <= 20 else 5
        height = 1.7 if columns == 3 else 1.15
        rows = [(height, relative, caption, panels[k : k + columns]) for k in range(0, len(panels), columns)]
    width, stacked = _WIDTH if columns > 1 else 6.8, len(panels) <= _FEW
    in_row = [np.concatenate([indices for _, indices in row[3]]) for row in rows]
    own_axes, own_labels = _needs_own_axes(along, in_row), not stacked and " or " in layout.label()
    # Between the rows of a grid stand the panels' titles, and the ticks and labels of the axes where they differ.
    gap = 0 if stacked else _LINE * (3 if own_labels else 2 if own_axes else 1) + 0.04
    # An inch of the legend holds some 17 letters, and the symbol before a label is as wide as 8.
    entries = (
        [*names, _UNSHIFTED, _SHIFTED[points.shift_fitted_to]] if points.systematic_shift.any() else names
    )
    one_line = sum(8 + len(entry) for entry in entries) < 17 * (width - _LEFT)
    above = _ABOVE + _LINE * (bool(panels[0][0]) + (not one_line))
    step, top = (width - _LEFT - _RIGHT) / columns, _BELOW + sum(row[0] + gap for row in rows)
    size = 4.0 if len(points.rows) < 25 * len(panels) and columns < 5 else 3.0
    largest_pull = max(3.9, 1.15 * np.nan_to_num(np.percentile(np.abs(points.pull), 99, method="higher")))
    with sheet((width, top - gap + above), table) as figure:
        for k, (height, view, label, own) in enumerate(rows):
            top -= height + gap
            limits = view.limits(in_row[k]) if view else (0, 0)
            for column, (name, indices) in enumerate(own):
                lowest = own_labels or k == len(rows) - 1 or column >= len(rows[k + 1][3])
                box = (_LEFT + column * step, top, step - _BETWEEN, height)
                axes = _panel(figure, box, column == 0, lowest or own_axes)
                horizontal_axis(axes, along, max(3, int(1.9 * step)), in_row[k] if own_axes else None)
                if view:
                    view.draw(axes, indices, limits, names, size)
                else:
                    draw_pulls(axes, along.values[indices], points.pull[indices], largest_pull, size)
                factor = _vertical_ticks(axes, height)
                if k == 0 or not stacked:
                    # A title without a stated height would have the size of every tick measured.
                    axes.set_title(name, fontsize=10, y=1.0, pad=4)
                if lowest:
                    axes.set_xlabel(layout.label(indices), labelpad=2)
                if column == 0:
                    axes.set_ylabel(f"({label}){factor}" if factor else label, fontsize=11)
                    axes.yaxis.set_label_coords(-0.55 / box[2], 0.5)
        _heading(figure, title, 4 if one_line else 2)
    return figure
