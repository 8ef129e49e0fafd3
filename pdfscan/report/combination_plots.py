"""A combination and its explored forms: Figs. 2 and 3 of arXiv:2505.13594, the forms' shapes, and their scans."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdfscan.analysis.results.curves import CandidateCurves, SeaAndGluon, SetCurves
from pdfscan.analysis.results.ensemble import Candidate, EnsembleFits
from pdfscan.report import labels
from pdfscan.report.style import (
    BLUE,
    GREY,
    LIGHT_GREY,
    RED,
    canvas,
    legend_above,
    line,
    log_axis,
    log_ticks,
    ranked_band,
    x_axis,
)
from pdfscan.results import Table

_MOMENTA = {"sea": r"$\langle xS \rangle$", "gluon": r"$\langle xg \rangle$"}
#: The area of all fits' markers together, and the most that one may have, in square points.
_ALL_MARKERS, _LARGEST_MARKER = 6000, 30
#: The panels of the shapes show this range of percentiles of the pooled forms, which a single spike does not stretch.
_SHOWN = (1, 99)


def valence_figure(curves: SetCurves) -> Figure:
    """Fig. 2: the valence band of each set over its own central value."""
    k, x = curves.flavours.index("valence"), curves.x
    ratios = {name: own[:, k] / own[0, k] for name, own in reversed(curves.bands.items())}
    rows = [[name, *row] for name, own in ratios.items() for row in zip(x, *own[1:].tolist())]
    with canvas(size=(5.5, 3.6), table=Table(["set", "x", "lower", "upper"], rows)) as (figure, (axes,)):
        for rank, (name, own) in enumerate(ratios.items()):
            ranked_band(axes, x, own, rank, labels.text(name, 30), len(ratios))
        x_axis(axes, x)
        axes.set(ylabel="$xV$ over its own central value", ylim=(0, 2))
        legend_above(figure, f"{labels.where(curves)}, {labels.confidence(curves.confidence)}")
    return figure


def _draw_fractions(
    axes: Axes, result: SeaAndGluon, fits: EnsembleFits | None, inputs: Sequence[str]
) -> None:
    """Each set as the ellipse whose projections are its two errors, over the explored fits and the inputs."""
    if fits:
        sizes = np.minimum(_ALL_MARKERS * fits.weight, _LARGEST_MARKER)
        axes.scatter(fits.sea, fits.gluon, sizes, color=GREY, alpha=0.5, linewidths=0, label="explored fits")
    for name, one, marker in zip(inputs if len(inputs) > 1 else [], result.inputs, cycle("o^sXvD")):
        point, errors = (one.sea.mean, one.gluon.mean), (one.gluon.std, one.sea.std)
        label = labels.text(name, 30)
        axes.errorbar(
            *point, *errors, marker, color="black", markersize=7, mfc="white", linewidth=0.8, label=label
        )
    angle = np.linspace(0, 2 * np.pi, 200)
    for rank, (name, one) in enumerate([*reversed(result.outputs.items()), *(result.compared or {}).items()]):
        phase, style = np.arccos(np.clip(one.sea_gluon_correlation, -1, 1)), line(rank)
        sea = one.sea.mean + one.sea.std * np.cos(angle)
        gluon = one.gluon.mean + one.gluon.std * np.cos(angle + phase)
        axes.plot(sea, gluon, label=labels.text(name, 30), **style)
        axes.plot(one.sea.mean, one.gluon.mean, "+", color=style["color"])
    axes.set(xlabel=_MOMENTA["sea"], ylabel=_MOMENTA["gluon"])


def sea_and_gluon_figure(result: SeaAndGluon, fits: EnsembleFits | None, inputs: Sequence[str]) -> Figure:
    """Fig. 3: the momentum fractions of sea and gluon, and the correlation of the two PDFs at all pairs of x.

    ``inputs`` are the names of the sets that were combined.
    """
    x, q = result.x, list(result.outputs.values())[-1].q
    with canvas(2, size=(4.8, 3.9), table=result.table()) as (figure, (left, right)):
        _draw_fractions(left, result, fits, inputs)
        mesh = right.pcolormesh(x, x, result.cosines, vmin=-1, vmax=1, cmap="RdBu_r", rasterized=True)
        log_axis(right, x[0], x[-1])
        right.set(xlabel="$x$ of the sea", yscale="log", ylabel="$x$ of the gluon", ylim=x[[0, -1]])
        right.set_yticks(*log_ticks(x[0], x[-1]))
        right.set_yticks([], minor=True)
        figure.colorbar(mesh, ax=right, label="correlation cosine")
        legend_above(
            figure, f"$Q$ = {labels.energy(q)}; an ellipse spans the 68% CL interval of each fraction"
        )
    return figure


def scans_figure(fits: EnsembleFits) -> Figure:
    """chi2 along each form's scans of the two momentum fractions, as far as fits have any weight."""
    names, held, lowest = np.array(fits.name), np.array(fits.held), fits.chi2.min()
    best, top = held == "nothing", fits.chi2[fits.weight > 0].max()
    with canvas(2, size=(4.8, 3.6), table=fits.table()) as (figure, panels):
        for axes, (momentum, symbol) in zip(panels, _MOMENTA.items()):
            values = getattr(fits, momentum)
            for name in names[best]:
                own = np.flatnonzero((names == name) & (best | (held == momentum)))
                own = own[values[own].argsort()]
                if name == names[fits.chi2.argmin()]:
                    label = f"{labels.text(name, 20)}, which has the lowest $\\chi^2$"
                    axes.plot(values[own], fits.chi2[own], color=RED, label=label, zorder=4)
                else:
                    axes.plot(values[own], fits.chi2[own], color=GREY, alpha=0.5, linewidth=0.6)
            axes.plot(values[best], fits.chi2[best], ".", color=BLUE, label="best fit of each form")
            axes.set(xlabel=symbol, ylabel=r"$\chi^2$", ylim=(lowest - 1, top + 1))
        legend_above(figure, f"$Q$ = {labels.energy(fits.q)}")
    return figure


def candidates_figure(candidates: Sequence[Candidate], stored: CandidateCurves) -> Figure:
    """A panel for each shape, with a line for the best fit of every form that has one."""
    x, curves = stored.x, stored.curves
    fitted = [one for one in candidates if one.name in curves]
    best, shapes = min(fitted, key=lambda one: one.chi2 or 0), list(fitted[0].shapes)
    groups: list[tuple[str, list[Candidate], dict[str, Any]]] = [
        ("not pooled", [one for one in fitted if not one.selected], {"color": LIGHT_GREY, "linewidth": 0.6}),
        (
            "pooled",
            pooled := [one for one in fitted if one.selected],
            {"color": (BLUE, 0.5), "linewidth": 0.6},
        ),
        (f"{labels.text(best.name, 20)}, $\\chi^2$ = {best.chi2:.1f}", [best], {"color": RED}),
    ]
    rows = [
        [one.name, shape, *point]
        for one in fitted
        for shape, own in zip(shapes, curves[one.name].tolist())
        for point in zip(x.tolist(), own)
    ]
    with canvas(len(shapes), table=Table(["name", "flavour", "x", "central"], rows)) as (figure, panels):
        for k, (axes, shape) in enumerate(zip(panels, shapes)):
            for label, forms, style in groups:
                for rank, one in enumerate(forms):
                    axes.plot(x, curves[one.name][k], label=None if rank else label, **style)
            low, high = np.percentile([curves[one.name][k] for one in pooled], _SHOWN)
            x_axis(axes, x)
            axes.set_ylabel(f"$x{labels.symbol(shape)}$")
            axes.set_ylim(low - 0.05 * (high - low), high + 0.2 * (high - low))
        legend_above(figure, f"Best fits of {len(fitted)} forms at $Q_0$")
    return figure
