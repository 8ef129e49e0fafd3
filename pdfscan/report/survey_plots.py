"""Bands, ratio maps, sensitivities, correlations and spectra: Figs. 8, 9, 15 and 16 of arXiv:2201.06586."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from pdfscan.analysis.impact import relative_widths
from pdfscan.analysis.results.surveys import Bands, Correlations, RatioMap, Sensitivities, Spectrum, Survey
from pdfscan.report import labels
from pdfscan.report.data_plots import horizontal_axis
from pdfscan.report.labels import symbol, text
from pdfscan.report.panels import Panels, arrange, variables
from pdfscan.report.set_names import short_names
from pdfscan.report.style import (
    BLUE,
    GREEN,
    LIGHT_GREY,
    PURPLE,
    RED,
    band,
    canvas,
    curve_axis,
    legend_above,
    line,
    log_axis,
    ranked_band,
    ratio_range,
    value_range,
)
from pdfscan.results import Table

#: The colour scale of relative uncertainties runs from 1% to a factor of ten.
UNCERTAINTY_RANGE = (0.01, 10)
#: An unbounded end is drawn at this ratio to the best fit, far outside the panel, so that the band fills it.
_OFF_SCALE = 1e3
#: What still fits legibly: named lines of sensitivities, labels along a matrix, and rows with printed numbers.
_SETS_NAMED, _LABELS, _ROWS_WITH_NUMBERS = 10, 30, 16


def _bands_table(bands: Bands) -> Table:
    """The table of the bands, with further columns for what else is drawn."""
    table, edges = bands.table(), ("central", "lower", "upper")
    more = {
        f"{name} {edge}": one for name, own in bands.overlays.items() for edge, one in zip(edges, own)
    } | bands.ends
    rows = [[*row, *(float(one.flat[k]) for one in more.values())] for k, row in enumerate(table.rows)]
    return Table([*table.header, *more], rows)


def bands_figure(bands: Bands) -> Figure:
    """A panel for each flavour. A parton or a luminosity is divided by its best fit, and an expression is not."""
    scan, hessian, unbounded = bands.scan, bands.hessian, np.array(bands.status) == "unbounded"
    size = (5.0, 3.6) if len(bands.flavours) == 1 else (3.5, 2.6)
    with canvas(len(bands.flavours), size=size, table=_bands_table(bands)) as (figure, panels):
        for k, (axes, flavour) in enumerate(zip(panels, bands.flavours)):
            x, is_ratio = curve_axis(axes, bands), flavour.isidentifier()
            unit = scan[0, k] if is_ratio else 1
            central, far = scan[0, k] / unit, _OFF_SCALE * np.nanmax(np.abs(scan[0, k] / unit), initial=1)
            band(
                axes,
                x,
                [central, *np.where(unbounded[:, k], [[-far], [far]], scan[1:, k] / unit)],
                BLUE,
                "scan",
            )
            band(axes, x, [np.nan * x, *hessian[1:, k] / unit], RED, "Hessian", filled=False)
            for (name, curves), colour in zip(bands.overlays.items(), cycle((GREEN, PURPLE))):
                level = bands.overlays_rescaled_from.get(name)
                label = text(name, 30) + (f" (rescaled from {level:.3g}%)" if level else "")
                axes.plot(x, curves[0, k] / unit, color=colour, linewidth=1.2, label=label)
                axes.plot(x, (curves[1:, k] / unit).T, ":", color=colour, linewidth=1.2)
            for (name, curves), dashes in zip(bands.ends.items(), cycle(("-", "-."))):
                axes.plot(x, curves[k] / unit, dashes, color="black", linewidth=0.9, label=text(name, 30))
            if is_ratio:
                ratio_range(axes, [scan[1:, k] / unit, hessian[1:, k] / unit])
            else:
                value_range(axes, scan[:, k], logarithmic=bool(bands.mass))
            axes.set_ylabel(labels.expression(flavour) + " / best fit" * is_ratio)
        legend_above(figure, f"{labels.where(bands)}; {labels.tolerance(bands.tolerance)}")
    return figure


def draw_map(axes: Axes, values: np.ndarray, about: Survey, norm: Normalize, colours: str) -> AxesImage:
    """Draw ``values`` (numerator, denominator) with a block for each pair of flavours. NaN is drawn in grey."""
    size, count = len(about.x), len(about.flavours)
    scale = colormaps[colours].with_extremes(bad="#bbbbbb")
    image = axes.imshow(values.T, origin="lower", norm=norm, cmap=scale, interpolation="none")
    middles, names = size * np.arange(count) + (size - 1) / 2, [f"${symbol(one)}$" for one in about.flavours]
    axes.set_xticks(middles, names)
    axes.set_yticks(middles, names)
    axes.tick_params(length=0)
    for edge in size * np.arange(1, count) - 0.5:
        axes.axhline(edge, color="black", linewidth=0.8)
        axes.axvline(edge, color="black", linewidth=0.8)
    span = f"${labels.number(about.x[0])}$ to ${labels.number(about.x[-1])}$ in each block"
    axes.set(xlabel=f"numerator, $x_1$ from {span}", ylabel="denominator, $x_2$")
    return image


def map_title(about: Survey) -> str:
    return f"$f_i(x_1) / f_j(x_2)$ at {labels.where(about)}; {labels.tolerance(about.tolerance)}"


def ratio_map_figure(ratios: RatioMap) -> Figure:
    """The relative uncertainty of every ratio, by the Hessian and by scans."""
    marked = np.isin(ratios.status, ["unbounded", "failed"]).any()
    methods = {
        "Hessian": ratios.hessian,
        "Scan" + " (white dots: unbounded; crosses: failed)" * bool(marked): ratios.scan,
    }
    with canvas(2, size=(4.9, 4.5), title=map_title(ratios), table=ratios.table()) as (figure, panels):
        for axes, (name, intervals) in zip(panels, methods.items()):
            image = draw_map(axes, relative_widths(intervals), ratios, LogNorm(*UNCERTAINTY_RANGE), "viridis")
            axes.set_title(name)
        for status, marker, colour in (("unbounded", ".", "white"), ("failed", "x", RED)):
            places = np.nonzero((np.array(ratios.status) == status).any(0))
            panels[1].plot(*places, marker, color=colour, markersize=2.5)
        figure.colorbar(image, ax=panels, label="relative uncertainty", extend="both", shrink=0.8)
    return figure


def sensitivities_figure(result: Sensitivities) -> Figure:
    """A panel for each flavour and a line for each data set. The most sensitive sets are named, and others grey."""
    sets, short = (
        sorted(result.datasets.items(), key=lambda item: -np.abs(item[1]).max()),
        short_names(result.datasets),
    )
    size = (6.0, 3.6) if len(result.flavours) == 1 else (3.5, 2.6)
    with canvas(len(result.flavours), size=size, table=result.table()) as (figure, panels):
        for k, (axes, flavour) in enumerate(zip(panels, result.flavours)):
            x = curve_axis(axes, result)
            for rank, (name, values) in enumerate(sets[:_SETS_NAMED]):
                axes.plot(x, values[k], linewidth=1.3, label=short[name], **line(rank))
            for _, values in sets[_SETS_NAMED:]:
                axes.plot(x, values[k], color=LIGHT_GREY, linewidth=0.8, zorder=1, label="other sets")
            axes.set_ylabel(rf"$\Delta\chi^2$ for {labels.expression(flavour)}")
        legend_above(
            figure, f"$L_2$ sensitivity at {labels.where(result)}; {labels.tolerance(result.tolerance)}"
        )
    return figure


def correlations_figure(result: Correlations) -> Figure:
    """The matrix of correlation cosines."""
    short, count = short_names(result.names), len(result.labels)
    split = [label.rpartition(" ") for label in result.labels]
    names = [
        f"{short[name]} {at}" if name in short else short.get(at, text(name + gap + at, 24))
        for name, gap, at in split
    ]
    side = float(np.clip(2.2 + 0.3 * count, 3.2, 5.8))
    with canvas(size=(side + 1.0, side), table=result.table()) as (figure, (axes,)):
        image = axes.imshow(result.cosines, vmin=-1, vmax=1, cmap="RdBu_r", interpolation="none")
        shown = range(0, count, 1 + count // _LABELS)
        axes.set_xticks(shown, [names[k] for k in shown], rotation=90, fontsize=10)
        axes.set_yticks(shown, [names[k] for k in shown], fontsize=10)
        axes.tick_params(length=0)
        axes.set_title(short[result.names[0]] if len(short) == 1 else "")
        for (i, j), value in np.ndenumerate(result.cosines if count <= _ROWS_WITH_NUMBERS else []):
            colour, written = (
                "white" if abs(value) > 0.6 else "black",
                f"{value:z.2f}".replace("-", "\N{MINUS SIGN}"),
            )
            axes.text(
                j, i, written, ha="center", va="center", fontsize=10 if count < 9 else 7.5, color=colour
            )
        figure.colorbar(image, ax=axes, label="correlation cosine", shrink=0.85)
    return figure


def variable_axis(axes: Axes, variable: str | None, x: np.ndarray) -> None:
    """The horizontal axis of a binned observable, whose bins are centred at ``x``."""
    if variable and (found := variables({variable: x})):
        axes.set(xlabel=found[0].label, xlim=(x.min(), x.max()))
        if found[0].logarithmic:
            log_axis(axes, x.min(), x.max())
    else:
        axes.set_xlabel("bin")
        axes.locator_params("x", integer=True)


def _spectra_table(group: Sequence[Spectrum]) -> Table:
    rows, columns = [], list(dict.fromkeys(key for one in group for key in one.kinematics or ()))
    for one in group:
        absent = np.full(one.theory.shape[1], None)
        errors = [absent] * 2 if one.errors is None else one.errors
        more = [absent if own is None else own for own in (one.centres, one.data, *errors)]
        more += [(one.kinematics or {}).get(key, absent) for key in columns]
        rows += [[*row, *cells] for row, *cells in zip(one.table().rows, *(own.tolist() for own in more))]
    return Table(
        [*group[0].table().header, "centre", "data", "uncorrelated_error", "total_error", *columns], rows
    )


def _panels_of(group: Sequence[Spectrum]) -> Panels:
    """The bins of the first member. A data set without bins of its process is arranged by its kinematics."""
    first, count = group[0], group[0].theory.shape[1]
    own = {first.variable: first.centres} if first.variable and first.centres is not None else None
    alike = all(one.theory.shape[1] == count for one in group)
    return arrange(own or (first.kinematics if alike else None) or {}, list(range(count)), first.theory[0])


def spectra_figure(group: Sequence[Spectrum]) -> Figure:
    """Binned predictions as bands, and data with their uncorrelated and total errors.

    A data set's own theory is drawn only if it stands alone. Otherwise the group's observables are its theory.
    """
    layout, name, values = _panels_of(group), short_names([group[0].name])[group[0].name], group[0].theory[0]
    size = (5.4, 3.6) if len(layout.panels) == 1 else (2.6, 2.0)
    with canvas(len(layout.panels), 4, size, table=_spectra_table(group)) as (figure, panels):
        for axes, (title, points) in zip(panels, layout.panels):
            bands = 0
            for one in group:
                x = (
                    layout.along.values
                    if one.theory.shape[1] == len(values)
                    else np.arange(one.theory.shape[1])
                )
                x = x if one.centres is None else one.centres
                own = np.arange(len(x)) if len(panels) == 1 or len(x) != len(values) else points
                own, label = own[np.argsort(x[own], kind="stable")], short_names([one.label])[one.label]
                if one.data is None or len(group) == 1:
                    ranked_band(
                        axes, x[own], one.theory[:, own], bands, label if one.data is None else "theory"
                    )
                    bands += 1
                if one.data is not None and one.errors is not None:
                    at, (uncorrelated, total) = (x[own], one.data[own]), one.errors[:, own]
                    axes.errorbar(*at, total, fmt="none", color="black", lw=0.7, zorder=4)
                    axes.errorbar(*at, uncorrelated, fmt="ko", lw=0.7, ms=3, capsize=2, zorder=4, label=label)
            if layout.along.logarithmic:
                horizontal_axis(axes, layout.along, 4)
            if values[points].min() > 0 and values[points].max() > 100 * values[points].min():
                axes.set_yscale("log")
            axes.set(xlabel=layout.label(points), title=title)
        for axes in panels[::4]:
            axes.set_ylabel(name)
        legend_above(figure, "Hessian errors at 68% CL")
    return figure
