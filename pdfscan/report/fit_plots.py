"""How well PDFs describe all data sets: chi2, pulls and nuisance parameters."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from pdfscan.analysis.results.fit import DataSetFit
from pdfscan.analysis.results.prediction import DataSetPrediction
from pdfscan.analysis.results.pulls import NuisanceParameters, Pulls, SetPulls
from pdfscan.report import labels
from pdfscan.report.data_plots import draw_pulls, horizontal_axis, pull_bands
from pdfscan.report.panels import arrange, variables
from pdfscan.report.set_names import part_name, short_names
from pdfscan.report.style import BLUE, COLOURS, LIGHT_GREY, canvas, sheet
from pdfscan.results import Table

#: A figure names at most this many nuisance parameters, the largest ones.
_SOURCES_SHOWN = 30
#: The range of the figures of all pulls. Larger ones are drawn at the edge.
_LARGEST_PULL = 4.9
#: There is room for the names of so many bins above a panel of pulls, and beside one that stands alone.
_BINS_NAMED, _BINS_IN_A_LEGEND = 3, 12


def chi2_figure(datasets: Mapping[str, DataSetFit | DataSetPrediction]) -> Figure:
    """chi2 per point of each set, beside the spread sqrt(2 / N) that a good description of N points would have."""
    short, rows = short_names(datasets), range(len(datasets))
    table = Table(
        ["dataset", "points", "chi2"], [[name, one.points, one.chi2] for name, one in datasets.items()]
    )
    with canvas(size=(6.4, 0.8 + 0.2 * len(datasets)), table=table) as (figure, (axes,)):
        spreads = np.sqrt([2 / one.points for one in datasets.values()])
        axes.barh(
            rows, 2 * spreads, 0.7, 1 - spreads, color=LIGHT_GREY, label=r"expected: $1 \pm \sqrt{2/N}$"
        )
        axes.axvline(1, color="black", linewidth=0.6)
        axes.plot([one.chi2 / one.points for one in datasets.values()], rows, "o", color=BLUE, markersize=5)
        axes.set_yticks(
            rows, [f"{short[name]} ({one.points})" for name, one in datasets.items()], fontsize=10
        )
        axes.tick_params(axis="y", length=0)
        axes.set(xlabel=r"$\chi^2 / N$", ylim=(len(rows) - 0.3, -0.7), xlim=(0, None))
        axes.legend(loc="lower right", bbox_to_anchor=(1.0, 1.0), borderaxespad=0)
    return figure


def _colour_key(axes: Axes, titles: Sequence[str], as_legend: bool) -> np.ndarray:
    """Colours for the bins with these ``titles``: distinct ones for a few, and a scale for many.

    They are named in a legend beside the panel, or else in a line above it. That names only the first and last of many.
    """
    colours = colormaps["plasma"](np.linspace(0, 0.72, len(titles)))
    if len(titles) <= (len(COLOURS) if as_legend else _BINS_NAMED):
        colours = to_rgba_array(COLOURS[: len(titles)])
    named = list(zip(titles, colours))
    if as_legend:
        for title, colour in named:
            axes.plot([], [], "o", color=colour, markersize=4, label=title)
        axes.legend(
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            handletextpad=0,
            borderpad=0,
            labelspacing=0.25,
            fontsize=9,
        )
        named = []
    elif len(named) > _BINS_NAMED:
        named = [named[0], ("\N{HORIZONTAL ELLIPSIS}", colours[len(named) // 2]), named[-1]]
    last = None
    for title, colour in named:
        corner, offset = ((1, 0), (6, 0)) if last else ((0, 1), (0, 2))
        last = axes.annotate(
            title, corner, offset, last or "axes fraction", "offset points", va="bottom", color=colour, size=8
        )
    return np.asarray(colours)


def pulls_figure(datasets: Mapping[str, SetPulls], short: Mapping[str, str]) -> Figure:
    """A panel for each data set, with its pulls against its main kinematic variable, coloured by the second one."""
    shown = []
    for name, whole in datasets.items():
        # Processes that have no variable in common get a panel each.
        parts = [("", whole)] if variables(whole.kinematics) else whole.split()
        for part, one in parts:
            title = f"{short[name]} {part_name(part)}".strip() + " (pseudo-data)" * one.pseudodata
            shown.append((name, title, one, arrange(one.kinematics, one.rows, one.data)))
    cells = [
        [name, row, layout.along.name, at, pull]
        for name, _, one, layout in shown
        for row, at, pull in zip(one.rows, layout.along.values.tolist(), one.pull.tolist())
    ]
    columns = min(4 if len(shown) > 9 else 3, len(shown))
    rows, (width, height) = -(-len(shown) // columns), (2.35, 1.15) if columns > 2 else (3.8, 1.9)
    legend = len(shown) == 1 and 1 < len(shown[0][3].panels) <= _BINS_IN_A_LEGEND
    size = (0.6 + width * columns + 1.6 * legend, 0.1 + (height + 0.85) * rows)
    with sheet(size, Table(["dataset", "row", "variable", "value", "pull"], cells)) as figure:
        for k, (_, title, one, layout) in enumerate(shown):
            row, column = divmod(k, columns)
            box = (0.55 + width * column, size[1] - (height + 0.85) * (row + 1) + 0.43, width - 0.12, height)
            axes = figure.add_axes(tuple(np.divide(box, size * 2)))
            horizontal_axis(axes, layout.along, 4)
            titles, bins = zip(*layout.panels)
            colours = np.empty((len(one.rows), 4))
            for own, colour in zip(bins, _colour_key(axes, titles, legend)):
                colours[own] = colour
            dot = 2.0 if len(one.rows) > 100 else 3.5
            draw_pulls(axes, layout.along.values, one.pull, _LARGEST_PULL, dot, colours)
            axes.set_yticks([-4, -2, 0, 2, 4])
            axes.tick_params(labelleft=column == 0, labelsize=9)
            axes.set_xlabel(layout.label(), fontsize=10, labelpad=1)
            # A title without a stated height would have the size of every tick measured.
            axes.set_title(
                title, fontsize=10, loc="left", y=1.0, pad=16 if len(bins) > 1 and not legend else 5
            )
            if column == 0:
                axes.set_ylabel("pull", fontsize=11)
    return figure


def _source_label(source: str, affects: list[str], short: Mapping[str, str] | None) -> str:
    """A source that belongs to one set is stored as SET/label. Without ``short`` names, its sets are not named."""
    own = labels.text(source.removeprefix(f"{affects[0]}/"), 32)
    return f"{short[affects[0]]}{' etc.' * (len(affects) > 1)}: {own}" if short else own


def _largest(nuisance: NuisanceParameters) -> NuisanceParameters:
    return nuisance.take(np.argsort(-np.abs(nuisance.value), kind="stable")[:_SOURCES_SHOWN])


def _draw_nuisance(axes: Axes, shown: NuisanceParameters, short: Mapping[str, str] | None) -> None:
    rows = range(len(shown.source))
    pull_bands(axes, vertical=True)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.errorbar(shown.value, rows, xerr=shown.error, fmt="o", color=BLUE, markersize=4, linewidth=1)
    axes.set_yticks(
        rows, [_source_label(*one, short) for one in zip(shown.source, shown.affects)], fontsize=9
    )
    axes.tick_params(axis="y", length=0)
    reach = max(3.0, 1.08 * np.max(np.abs(shown.value) + shown.error))
    axes.set(xlim=(-reach, reach), ylim=(len(rows) - 0.3, -0.7))
    axes.set_xlabel(r"$\lambda$, with data = theory + $\lambda\cdot$error")


def nuisance_figure(
    nuisance: NuisanceParameters, title: str = "", short: Mapping[str, str] | None = None
) -> Figure:
    """The largest nuisance parameters, with their errors for fixed PDFs. ``short`` names the set of each."""
    shown, count = _largest(nuisance), len(nuisance.source)
    total = rf"$\sum\lambda^2$ = {np.square(nuisance.value).sum():.1f}"
    which = f"{len(shown.source)} largest of {count} nuisance parameters" if count > _SOURCES_SHOWN else ""
    heading = "; ".join(filter(None, [title, which, total]))
    size = (7.8 if short else 6.0, 0.8 + 0.17 * len(shown.source))
    with canvas(size=size, title=heading, table=shown.table()) as (figure, (axes,)):
        _draw_nuisance(axes, shown, short)
    return figure


def distributions_figure(pulls: Pulls) -> Figure:
    """Histograms of all pulls and of all nuisance parameters, each beside a unit Gaussian."""
    edges, samples = (
        np.linspace(-5, 5, 41),
        {
            "pull": np.concatenate([one.pull for one in pulls.datasets.values()]),
            "nuisance": pulls.nuisance.value,
        },
    )
    samples = {kind: values[np.isfinite(values)] for kind, values in samples.items()}
    counts = {kind: np.histogram(values.clip(-4.99, 4.99), edges)[0] for kind, values in samples.items()}
    table = Table(["lower", "upper", *counts], np.array([edges[:-1], edges[1:], *counts.values()]).T.tolist())
    shown = {kind: values for kind, values in samples.items() if len(values)}
    with canvas(max(len(shown), 1), size=(4.0, 2.8), table=table) as (figure, panels):
        for axes, (kind, values) in zip(panels, shown.items()):
            moments = f"mean {values.mean():z.2f}\nwidth {values.std():.2f}".replace("-", "\N{MINUS SIGN}")
            axes.stairs(counts[kind], edges, fill=True, color=BLUE, alpha=0.5, label=moments)
            x = np.linspace(-5, 5, 201)
            gaussian = len(values) * (edges[1] - edges[0]) * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
            axes.plot(x, gaussian, color="black", linewidth=1, label="unit Gaussian")
            axes.set(xlim=(-5, 5), yscale="log", ylim=(0.5, 30 * max(counts[kind].max(), 1)))
            axes.set_yticks([], minor=True)
            axes.set_xlabel("pull" if kind == "pull" else r"nuisance parameter $\lambda$")
            axes.set_ylabel("data points" if kind == "pull" else "sources of error")
            axes.legend(ncols=2, loc="upper center", columnspacing=1, handlelength=1.4)
    return figure
