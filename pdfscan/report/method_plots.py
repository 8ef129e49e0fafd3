"""The figures of the four methods side by side, and of a closure test."""

from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import erf

from pdfscan.analysis.results.sampling import ClosureSummary, Compared, Comparison
from pdfscan.confidence import exact_level
from pdfscan.report import labels
from pdfscan.report.style import COLOURS, GREY, LIGHT_GREY, canvas, line, log_axis, numbers
from pdfscan.results import Table

_METHODS = {"hessian": "Hessian", "scan": "Scan", "replicas": "Replicas", "posterior": "Posterior"}
#: The figures show the first so many observables. The tables have all.
_MOST_PANELS, _MOST_CURVES = 12, 10
#: The height of a histogram, as a share of the distance between two methods.
_HEIGHT = 0.7
#: A closure test's curves have so many points, from the first Delta chi2 to at least the second.
_POINTS, _LEAST_RANGE = 120, (0.03, 20.0)


def _methods_panel(axes: Axes, found: Compared) -> None:
    scan = found.methods["scan"]
    axes.axvspan(scan.lower, scan.upper, color=LIGHT_GREY, alpha=0.4, linewidth=0)
    for row, (method, one) in enumerate(found.methods.items()):
        colour = COLOURS[list(_METHODS).index(method)]
        if one.centres is not None and one.density is not None:
            top = _HEIGHT * one.density / one.density.max() - row
            half = (one.centres[1] - one.centres[0]) / 2
            edges = np.append(one.centres - half, one.centres[-1] + half)
            axes.stairs(top, edges, baseline=-row, fill=True, color=colour, alpha=0.3, linewidth=0)
        axes.plot([one.lower, one.upper], [-row] * 2, "|-", color=colour, linewidth=1.8, markeredgewidth=1.5)
        axes.plot(one.central, -row, "o", color=colour, markersize=5)
    axes.set_yticks(-np.arange(len(found.methods)), [_METHODS[method] for method in found.methods])
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4)
    axes.set(xlabel=labels.observable(found.label), ylim=(0.6 - len(found.methods), 0.5))


def comparison_figure(found: Comparison) -> Figure:
    """A panel for each observable: the interval by each method, and the distribution of any samples above it."""
    shown = list(islice(found.observables.values(), _MOST_PANELS))
    with canvas(
        len(shown), size=(3.7, 2.6), title=labels.tolerance(found.tolerance), table=found.table()
    ) as (figure, panels):
        for axes, one in zip(panels, shown):
            _methods_panel(axes, one)
    return figure


def coverage_figure(summary: ClosureSummary, delta_chi2: np.ndarray) -> Figure:
    """The coverage against the tolerance, from ``delta_chi2`` (experiment, observable) at the truth."""
    levels = np.geomspace(
        _LEAST_RANGE[0],
        max(_LEAST_RANGE[1], 1.5 * delta_chi2[np.isfinite(delta_chi2)].max(initial=0)),
        _POINTS,
    )
    curves = (delta_chi2[:, :_MOST_CURVES, None] <= levels).mean(0)
    gaussian, shown = erf(np.sqrt(levels / 2)), dict(islice(summary.observables.items(), _MOST_CURVES))
    table = Table(["delta_chi2", "gaussian", *shown], np.vstack([levels, gaussian, curves]).T.tolist())
    title = labels.text(f"{summary.experiments} pseudo-experiments around {summary.truth}", 90)
    title += ", with flawed data" * bool(summary.flaws)
    with canvas(size=(7.4, 3.6), title=title, table=table) as (figure, (axes,)):
        axes.plot(levels, 100 * gaussian, color=LIGHT_GREY, linewidth=5, label="Gaussian expectation")
        for rank, (one, curve) in enumerate(zip(shown.values(), curves)):
            axes.plot(levels, 100 * numbers(curve), label=labels.observable(one.label), **line(rank))
        stated = exact_level(summary.confidence)
        axes.axhline(stated, color=GREY, linewidth=0.8, label=f"Stated: {labels.confidence(stated)}")
        log_axis(axes, levels[0], levels[-1])
        axes.set(
            xlabel=r"Tolerance $\Delta\chi^2$", ylabel="Intervals that hold the truth [%]", ylim=(0, 103)
        )
        axes.legend(loc="center left", bbox_to_anchor=(1.01, 0.5))
    return figure
