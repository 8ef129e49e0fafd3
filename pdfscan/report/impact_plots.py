"""Two fits side by side: Figs. 17-21 of arXiv:2201.06586. The base is blue, and the new fit red."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from pdfscan.analysis.results.curves import SetCurves
from pdfscan.analysis.results.impact import Impact, RatioMapChange, ScanChange
from pdfscan.analysis.results.surveys import Bands
from pdfscan.report import labels
from pdfscan.report.drawings import Drawings
from pdfscan.report.scan_plots import ProfileCurves, level_of
from pdfscan.report.set_names import short_names
from pdfscan.report.set_plots import comparison_figure
from pdfscan.report.style import (
    BLUE,
    COLOURS,
    LIGHT_GREY,
    RED,
    canvas,
    legend_above,
    line,
    numbers,
    ranked_band,
)
from pdfscan.report.survey_plots import UNCERTAINTY_RANGE, draw_map, map_title, variable_axis
from pdfscan.results import Table

#: The most panels of scans, and the most rows of intervals or of data sets. The tables have them all.
_MOST_SCANS, _MOST_ROWS = 12, 30


def _interval_table(first: str, keys: Sequence[object], intervals: Mapping[str, np.ndarray]) -> Table:
    rows = [[name, key, *ends] for name, own in intervals.items() for key, ends in zip(keys, own.T.tolist())]
    return Table(["fit", first, "central", "lower", "upper"], rows)


def intervals_figure(
    observables: Mapping[str, str], intervals: Mapping[str, np.ndarray], title: str
) -> Figure:
    """A row for each of ``observables``, which are typeset labels by name, with its interval in each fit.

    ``intervals`` are (central, lower and upper; observable) by the name of the fit. Their sizes differ from row to
    row, so each row is in units of the first fit's error. The numbers stand beside them.
    """
    first, rows = next(iter(intervals.values())), np.arange(len(observables))
    widths = np.array([(high - low) / 2 for _, low, high in intervals.values()])
    unit = np.where(widths[0] > 0, widths[0], np.fmax.reduce(widths))
    size, step = (8.4, 0.7 + 0.28 * len(intervals) * len(rows)), 0.85 / len(intervals)
    with canvas(size=size, table=_interval_table("observable", list(observables), intervals)) as (
        figure,
        (axes,),
    ):
        axes.axvline(0, color="black", linewidth=0.6)
        for rank, (name, own) in enumerate(intervals.items()):
            (central, low, high), y = (own - first[0]) / unit, rows + step * (rank - (len(intervals) - 1) / 2)
            colour, errors = COLOURS[rank % len(COLOURS)], np.abs([central - low, high - central])
            marker = "os^v"[rank % 4]
            axes.errorbar(
                central, y, xerr=errors, fmt=marker, color=colour, markersize=4.5, label=labels.text(name, 30)
            )
            for at, ends in zip(y, own.T):
                value = labels.with_ends(*ends) if np.isfinite(ends).all() else f"{ends[0]:.4g}, open"
                axes.text(
                    1.02,
                    at,
                    value,
                    color=colour,
                    va="center",
                    fontsize=10,
                    transform=axes.get_yaxis_transform(),
                )
        for row in rows[1::2]:
            axes.axhspan(row - 0.5, row + 0.5, color=LIGHT_GREY, alpha=0.35, linewidth=0, zorder=0)
        axes.set_yticks(rows, observables.values(), fontsize=10)
        axes.tick_params(axis="y", length=0)
        base = labels.text(next(iter(intervals)), 30)
        axes.set(xlabel=f"distance from {base}, in units of its error", ylim=(len(rows) - 0.5, -0.5))
        legend_above(figure, title)
    return figure


def bins_figure(
    label: str,
    variable: str | None,
    centres: np.ndarray | None,
    intervals: Mapping[str, np.ndarray],
    title: str,
) -> Figure:
    """A binned observable in each fit, over its central value in the first; minus that value if it changes sign.

    ``intervals`` are (central, lower and upper; bin). Bins without ``centres`` in a ``variable`` are numbered.
    """
    base, (centre, *_) = next(iter(intervals.items()))
    x, is_ratio = np.arange(len(centre)) if centres is None else centres, bool((centre > 0).all())
    with canvas(size=(5.0, 3.4), table=_interval_table("bin", x.tolist(), intervals)) as (figure, (axes,)):
        for rank, (name, own) in enumerate(intervals.items()):
            ranked_band(axes, x, own / centre if is_ratio else own - centre, rank, labels.text(name, 30))
        variable_axis(axes, variable, x)
        axes.set_title(labels.observable(label))
        axes.set_ylabel(f"{'ratio to' if is_ratio else 'difference from'} {labels.text(base, 22)}")
        legend_above(figure, title)
    return figure


def scans_figure(changes: Mapping[str, ScanChange], names: Sequence[str], title: str) -> Figure:
    """A panel for each observable, with its profile in both fits."""
    rows = [
        [fit, name, *row[:3]]
        for name, one in changes.items()
        for fit, scan in zip(names, (one.base, one.new))
        for row in scan.table().rows
    ]
    table = Table(["fit", "observable", "value", "delta_chi2", "penalty"], rows)
    with canvas(len(changes), size=(3.7, 2.7), table=table) as (figure, panels):
        for axes, one in zip(panels, changes.values()):
            for rank, (scan, name) in enumerate(zip((one.base, one.new), names)):
                curves = ProfileCurves(scan)
                axes.plot(
                    curves.x, curves.total(with_penalty=True), label=labels.text(name, 30), **line(rank)
                )
                ends = numbers([scan.lower.value, scan.upper.value])
                axes.plot(ends, [level_of(scan)] * 2, "o", color=COLOURS[rank], markersize=4)
            level, penalised = level_of(one.new), any(one.new.profile.penalty + one.base.profile.penalty)
            axes.axhline(level, color="black", linewidth=0.5)
            axes.set(
                ylabel=rf"$\Delta\chi^2{' + P' * penalised}$", ylim=(0, 1.15 * max(level, level_of(one.base)))
            )
            axes.set_xlabel(labels.observable(one.new.label), fontsize=11)
            axes.locator_params(nbins=5)
        legend_above(figure, title)
    return figure


def _bands_figure(pair: Sequence[Bands], names: Sequence[str]) -> Figure:
    """Both bands are divided by the base's best fit, so a shift of the new one shows too."""
    base = pair[0]
    curves = SetCurves(
        **{key: getattr(base, key) for key in ("q", "x", "flavours", "sqrt_s", "mass")},
        confidence=float(base.tolerance.rpartition(", ")[2].removesuffix("% CL")),
        bands={name: one.scan for name, one in zip(names, pair)},
        inputs=[],
    )
    return comparison_figure(curves, "ratio")


def _ratio_map_figure(ratios: RatioMapChange, names: Sequence[str]) -> Figure:
    base, new = (labels.text(name, 30) for name in names)
    maps = [
        (new, "relative uncertainty", ratios.relative_uncertainty, LogNorm(*UNCERTAINTY_RANGE), "viridis"),
        (f"change from {base}", "reduction factor", ratios.reduction_factor, Normalize(-1, 1), "RdBu_r"),
    ]
    with canvas(2, size=(5.2, 4.4), title=map_title(ratios), table=ratios.table()) as (figure, panels):
        for axes, (title, label, values, norm, colours) in zip(panels, maps):
            image = draw_map(axes, values, ratios, norm, colours)
            figure.colorbar(image, ax=axes, label=label, extend="both", shrink=0.8)
            axes.set_title(title)
    return figure


def _tensions_figure(impact: Impact, names: Sequence[str]) -> Figure:
    """A bar for the change of each common set's chi2. Of many sets, those that change most are shown."""
    largest = sorted(impact.tensions, key=lambda one: -abs(one.delta_chi2))[:_MOST_ROWS]
    shown, short = (
        [one for one in impact.tensions if any(one is other for other in largest)],
        short_names(impact.datasets),
    )
    with canvas(size=(6.4, 0.8 + 0.2 * len(shown)), table=impact.tensions_table()) as (figure, (axes,)):
        changes = [one.delta_chi2 for one in shown]
        axes.barh(range(len(shown)), changes, 0.7, color=[RED if change > 0 else BLUE for change in changes])
        axes.axvline(0, color="black", linewidth=0.6)
        axes.set_yticks(
            range(len(shown)), [f"{short[one.dataset]} ({one.points})" for one in shown], fontsize=10
        )
        axes.tick_params(axis="y", length=0)
        label = rf"$\chi^2$({labels.text(names[1], 25)}) $-$ $\chi^2$({labels.text(names[0], 25)})"
        axes.set(xlabel=label, ylim=(len(shown) - 0.3, -0.7))
    return figure


def figures(impact: Impact) -> Drawings:
    """All figures of a comparison, by their file names without an ending."""
    names = (
        [impact.base, impact.new]
        if impact.base != impact.new
        else [f"{impact.base} (base)", f"{impact.new} (new)"]
    )
    title, found = " and ".join(map(labels.tolerance, dict.fromkeys(impact.tolerances))), Drawings()
    if changes := list(impact.scans.values())[:_MOST_ROWS]:
        intervals = {
            name: numbers(
                [[one[side].central, *(end.value for end in one[side].ends.values())] for one in changes]
            ).T
            for name, side in zip(names, ("base", "new"))
        }
        rows = {name: labels.observable(one.new.label) for name, one in zip(impact.scans, changes)}
        found["intervals"] = partial(intervals_figure, rows, intervals, title)
        found["scans"] = partial(scans_figure, dict(list(impact.scans.items())[:_MOST_SCANS]), names, title)
    found |= {f"bands_{k}": partial(_bands_figure, pair, names) for k, pair in enumerate(impact.bands, 1)}
    if ratios := impact.ratio_map:
        found["ratio_map"] = partial(_ratio_map_figure, ratios, names)
    if impact.tensions:
        found["tensions"] = partial(_tensions_figure, impact, names)
    return found
