"""One data set against the theory, in panels of its kinematics.

A set may have forty panels, and finding the room that their labels need would take longer than drawing them. So they
share their axes, and are placed with fixed margins.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pdfscan.analysis.results.pulls import SetPulls
from pdfscan.report import labels
from pdfscan.report.panels import Variable, arrange
from pdfscan.report.style import BLUE, GREY, RED, log_axis, sheet
from pdfscan.results import Table

#: In inches: the width of a figure, and its margins on the left, on the right, below and above.
_WIDTH, _LEFT, _RIGHT, _BELOW, _ABOVE = 8.6, 0.8, 0.15, 0.62, 0.7
#: Up to this many panels stand side by side, each above its pulls. More fill a grid, and show the ratio alone.
_FEW = 4
_QUANTITIES = {"f2": "$F_2$", "fl": "$F_L$", "xf3": "$xF_3$", "reduced": r"$\sigma_r$"}
#: The vertical range holds this share of the points with their errors, since a few have very large ones.
_SHOWN = 90
#: It grows by up to this factor to hold the theory's band. With more, the points could not be told apart.
_WIDEST_BAND = 3
#: Rows that cover less than this share of a logarithmic range get their own, and this many inches for its labels.
_NARROW, _TICK_LABELS = 0.75, 0.24
_SHIFTED = {
    "all points": "shifted data, uncorrelated errors",
    "other points": "each shifted by the other points",
}
_BOX = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}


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


def draw_pulls(axes: Axes, x: np.ndarray, pulls: np.ndarray, limit: float, size: float) -> None:
    """Pulls beyond ``limit`` are drawn as arrows at the edge."""
    pull_bands(axes)
    axes.plot(x, pulls, "o", color=BLUE, markersize=size, markeredgewidth=0)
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
        """A vertical range for the points ``own``, with room for the panel's title above them."""
        points = self._points
        shifted, errors = self._of(points.shifted_data)[own], (points.uncorrelated_error / self._unit)[own]
        reach = [shifted - errors, shifted + errors, self._of(points.data)[own], self._of(points.theory)[own]]
        if self.kind == "value":
            low, high = np.nanmin(reach), np.nanmax(reach)
            return low - 0.08 * (high - low), high + 0.22 * (high - low)
        ideal = float(self.kind == "ratio")
        half = 1.3 * np.nanpercentile(np.nanmax(np.abs(np.array(reach) - ideal), 0), _SHOWN)
        half = half if half > 0 else 1.0
        for theory in filter(None, (points, self._before)):
            if theory.theory_lower is not None and theory.theory_upper is not None:
                band = np.abs(
                    [self._of(one)[own] - ideal for one in (theory.theory_lower, theory.theory_upper)]
                )
                half = np.clip(1.15 * np.nanpercentile(band.max(0), _SHOWN), half, _WIDEST_BAND * half)
        # A ratio of cross sections has nothing to show below zero.
        return ideal - (min(half, 1) if ideal and shifted.min() >= 0 else half), ideal + 1.35 * half

    def _draw_theory(self, axes: Axes, theory: SetPulls, own: np.ndarray, label: str, earlier: bool) -> None:
        """The band reaches a little beyond the first and the last point, so that a single point has one too."""
        inverse, ends = (
            axes.xaxis.get_transform().inverted(),
            axes.xaxis.get_transform().transform(axes.get_xlim()),
        )
        at = axes.xaxis.get_transform().transform(self._x[own])
        x = inverse.transform(np.r_[at[0] - 0.03 * np.ptp(ends), at, at[-1] + 0.03 * np.ptp(ends)])
        own, colour = np.r_[own[0], own, own[-1]], GREY if earlier else BLUE
        if theory.theory_lower is not None and theory.theory_upper is not None:
            low, high = self._of(theory.theory_lower)[own], self._of(theory.theory_upper)[own]
            axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0, label=label)
        axes.plot(
            x, self._of(theory.theory)[own], "--" if earlier else "-", color=colour, linewidth=1, label=label
        )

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
            hollow = {"markerfacecolor": "none", "markeredgewidth": 0.6, "markersize": size}
            axes.plot(x, self._of(points.data)[own], "s", color=RED, label="data before the shifts", **hollow)  # type: ignore[arg-type]
        # One line with gaps is much quicker to draw than a bar for each point.
        bars = np.array([shifted - errors, shifted + errors, np.nan * x])
        axes.plot(np.repeat(x, 3), bars.T.ravel(), color="black", linewidth=0.7)
        label = _SHIFTED[points.shift_fitted_to] if moved else "data"
        axes.plot(x, shifted, "o", color="black", markersize=size, markeredgewidth=0, label=label)
        _mark_outside(axes, x, shifted, *limits)
        axes.set_ylim(limits)


def _panel(figure: Figure, box: Sequence[float], left: bool, below: bool) -> Axes:
    """Axes at ``box`` in inches. ``left`` and ``below`` say on which sides their ticks are labelled."""
    axes = figure.add_axes(tuple(np.divide(box, np.tile(figure.get_size_inches(), 2))))
    axes.tick_params(labelleft=left, labelbottom=below, labelsize=10)
    axes.yaxis.set_major_locator(MaxNLocator(max(4, int(3.8 * box[3])), steps=[1, 2, 5, 10], prune="upper"))
    return axes


def _needs_own_axes(along: Variable, rows: Sequence[np.ndarray]) -> bool:
    """Whether the points of a row cover only a small part of the whole range, as those of one Q2 do at HERA."""
    if not along.logarithmic:
        return False
    logarithms = np.log(along.values)
    return bool(np.median([np.ptp(logarithms[own]) for own in rows]) < _NARROW * np.ptp(logarithms))


def _heading(figure: Figure, title: str) -> None:
    """The title, and below it one legend, in which a band and its line are one entry."""
    entries: dict[str, list[Artist]] = {}
    for handle, label in zip(*figure.axes[0].get_legend_handles_labels()):
        entries.setdefault(label, []).append(handle)
    width, height = figure.get_size_inches()
    handles: list[Any] = [tuple(own) for own in entries.values()]
    figure.text(_LEFT / width, 1 - 0.1 / height, title, va="top", fontsize=12)
    corner = ((_LEFT - 0.1) / width, 1 - _ABOVE / height)
    figure.legend(
        handles,
        entries,
        loc="lower left",
        bbox_to_anchor=corner,
        ncols=4,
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
        height = 1.9 if columns == 3 else 1.35
        rows = [(height, relative, caption, panels[k : k + columns]) for k in range(0, len(panels), columns)]
    width = _WIDTH if columns > 1 or before else 6.4
    in_row = [np.concatenate([indices for _, indices in row[3]]) for row in rows]
    gap = _TICK_LABELS * _needs_own_axes(along, in_row)
    step, top = (width - _LEFT - _RIGHT) / columns, _BELOW + sum(row[0] + gap for row in rows)
    size = 4.0 if len(points.rows) < 25 * len(panels) and columns < 5 else 3.0
    with sheet((width, top - gap + _ABOVE), table) as figure:
        for k, (height, view, label, own) in enumerate(rows):
            top -= height + gap
            limits = view.limits(in_row[k]) if view else (0, 0)
            for column, (name, indices) in enumerate(own):
                lowest = k == len(rows) - 1 or column >= len(rows[k + 1][3])
                box = (_LEFT + column * step, top, step, height)
                axes = _panel(figure, box, column == 0, lowest or bool(gap))
                horizontal_axis(axes, along, max(3, int(1.9 * step)), in_row[k] if gap else None)
                if view:
                    view.draw(axes, indices, limits, names, size)
                else:
                    draw_pulls(axes, along.values[indices], points.pull[indices], 3.9, size)
                if name and (k == 0 or len(panels) > _FEW):
                    axes.annotate(
                        name,
                        (0, 1),
                        (7, -5),
                        "axes fraction",
                        "offset points",
                        va="top",
                        fontsize=10,
                        bbox=_BOX,
                    )
                if lowest:
                    axes.set_xlabel(along.label, labelpad=2)
                if column == 0:
                    axes.set_ylabel(label, fontsize=11)
                    axes.yaxis.set_label_coords(-0.55 / step, 0.5)
        _heading(figure, title)
    return figure
