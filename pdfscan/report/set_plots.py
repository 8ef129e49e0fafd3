"""PDF sets, their combination and the explored forms: Figs. 1-3 of arXiv:2505.13594."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdfscan.analysis.results.curves import CandidateCurves, SeaAndGluon, SetCurves
from pdfscan.analysis.results.sets import Candidate
from pdfscan.report import labels
from pdfscan.report.labels import symbol, text
from pdfscan.report.style import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    canvas,
    curve_axis,
    legend_above,
    line,
    name_panel,
    ranked_band,
    ratio_range,
    value_range,
    x_axis,
)
from pdfscan.results import Table

Kind = Literal["absolute", "ratio", "error"]
#: A curve counts as keeping its sign if it does so at this share of its points. A sea may dip below zero at large x.
_MOSTLY = 0.85
#: The final set is blue. The one before it, which lacks the nuclear uncertainty, is orange.
_FROM_THE_LAST = (BLUE, ORANGE)


def _stays_off_zero(central: np.ndarray) -> bool:
    """Whether a ratio to this curve makes sense. That to dbar - ubar, or to a sea that is zero, would not."""
    return bool((central > 0).mean() > _MOSTLY or (central < 0).mean() > _MOSTLY)


def _draw_errors(
    axes: Axes, x: np.ndarray, bands: Mapping[str, np.ndarray], name: str, relative: bool
) -> None:
    """Half the width of each band, over its own central value if ``relative``."""
    widths = [
        (high - low) / 2 * (100 / np.abs(central) if relative else 1) for central, low, high in bands.values()
    ]
    for rank, (label, width) in enumerate(zip(bands, widths)):
        axes.plot(x, width, label=label, **line(rank))
    finite = np.concatenate([[0.0], *(width[np.isfinite(width)] for width in widths)])
    top = min(1.08 * finite.max(), 1.6 * np.percentile(finite, 85)) if relative else 1.08 * finite.max()
    axes.set(ylabel=f"error of {name}" + " [%]" * relative, ylim=(0, top or None))


def comparison_figure(
    curves: SetCurves,
    kind: Kind = "absolute",
    reference: str | None = None,
    y_range: tuple[float, float] | None = None,
) -> Figure:
    """A panel for each flavour, with the bands of all sets: as they are, as a ``ratio``, or their relative ``error``.

    Ratios are to the central value of the set ``reference``, by default the first. For a curve that passes through
    zero, the difference from it takes the place of the ratio, and the absolute error that of the relative one.
    """
    reference, rescaled = reference or next(iter(curves.bands)), curves.rescaled_from or {}
    names = {
        name: text(name, 30) + (f" (rescaled from {rescaled[name]:.3g}%)" if name in rescaled else "")
        for name in curves.bands
    }
    table = curves.table()
    centres = np.tile(curves.bands[reference][0].ravel(), len(curves.bands) + len(curves.inputs)).tolist()
    if kind == "ratio":
        table = Table([*table.header, "reference"], [[*row, one] for row, one in zip(table.rows, centres)])
    size = (5.0, 3.6) if len(curves.flavours) == 1 else (3.5, 2.6)
    with canvas(len(curves.flavours), size=size, table=table) as (figure, panels):
        for k, (axes, flavour) in enumerate(zip(panels, curves.flavours)):
            x, typeset, centre = (
                curve_axis(axes, curves),
                labels.expression(flavour),
                curves.bands[reference][0, k],
            )
            bands, relative = (
                {names[name]: own[:, k] for name, own in curves.bands.items()},
                _stays_off_zero(centre),
            )
            if kind == "error":
                _draw_errors(axes, x, bands, typeset, relative)
            else:
                is_ratio = kind == "ratio" and relative
                base, unit = centre * (kind == "ratio" and not relative), centre if is_ratio else 1
                shown = [(own - base) / unit for own in bands.values()]
                for rank, (name, own) in enumerate(zip(bands, shown)):
                    ranked_band(axes, x, own, rank, name)
                for rank, own in enumerate(curves.inputs):
                    label = None if rank else "inputs"
                    axes.plot(x, (own[k] - base) / unit, color="black", linewidth=0.5, label=label)
                if is_ratio:
                    ratio_range(axes, [own[1:] for own in shown])
                else:
                    value_range(axes, shown, logarithmic=bool(curves.mass) and kind == "absolute")
                if kind == "ratio":
                    name_panel(axes, typeset)
                    axes.set_ylabel(f"{'ratio to' if relative else 'difference from'} {text(reference, 20)}")
                else:
                    axes.set_ylabel(
                        typeset + " [GeV$^{-2}$]" * (bool(curves.mass) and flavour.isidentifier())
                    )
            if y_range:
                axes.set_ylim(y_range)
        legend_above(figure, f"{labels.where(curves)}, {labels.confidence(curves.confidence)}")
    return figure


def bands_figure(curves: SetCurves, as_ratio: bool = False) -> Figure:
    """The sets that a stage wrote, with the final one first: xf itself, or ``as_ratio`` to its central value."""
    ordered = replace(curves, bands=dict(reversed(curves.bands.items())))
    return comparison_figure(ordered, "ratio" if as_ratio else "absolute")


def _draw_fractions(axes: Axes, result: SeaAndGluon) -> None:
    """The inputs as error bars, and each combined set as the ellipse whose projections are its two errors."""
    for rank, one in enumerate(result.inputs):
        point, errors = (one.sea.mean, one.gluon.mean), (one.gluon.std, one.sea.std)
        label = None if rank else "inputs"
        axes.errorbar(*point, *errors, "o", color="black", markersize=3, linewidth=0.8, label=label)
    angle = np.linspace(0, 2 * np.pi, 200)
    for (name, one), colour in zip(reversed(result.outputs.items()), _FROM_THE_LAST):
        phase = np.arccos(np.clip(one.sea_gluon_correlation, -1, 1))
        sea = one.sea.mean + one.sea.std * np.cos(angle)
        gluon = one.gluon.mean + one.gluon.std * np.cos(angle + phase)
        axes.fill(sea, gluon, facecolor=(colour, 0.2), edgecolor=colour, label=text(name, 30))
    axes.set(xlabel=r"$\langle xS \rangle$", ylabel=r"$\langle xg \rangle$")
    axes.legend()


def sea_and_gluon_figure(result: SeaAndGluon) -> Figure:
    """The momentum fractions of sea and gluon, and the correlation of the two PDFs at all pairs of x."""
    x, q = result.x, list(result.outputs.values())[-1].q
    with canvas(2, size=(5.0, 4.2), title=f"Q = {q:.4g} GeV, 68% CL") as (figure, (left, right)):
        _draw_fractions(left, result)
        mesh = right.pcolormesh(x, x, result.cosines, vmin=-1, vmax=1, cmap="RdBu_r", rasterized=True)
        right.set(xscale="log", xlabel="$x$ of the sea", xlim=x[[0, -1]])
        right.set(yscale="log", ylabel="$x$ of the gluon", ylim=x[[0, -1]])
        figure.colorbar(mesh, ax=right, label="correlation cosine")
    return figure


def candidates_figure(candidates: Sequence[Candidate], stored: CandidateCurves) -> Figure:
    """A panel for each shape, with a line for every form whose fit converged. The range fits the chosen ones."""
    x, curves = stored.x, stored.curves
    fitted = [one for one in candidates if one.name in curves]
    chosen, names = [one for one in fitted if one.selected], list(fitted[0].shapes)
    title = f"{len(fitted)} forms at Q0: grey ones pass Eq. (1), dotted ones do not, coloured ones are chosen"
    with canvas(len(names), title=title) as (figure, panels):
        for k, (axes, name) in enumerate(zip(panels, names)):
            for one in fitted:
                dashes = "-" if one.accepted else ":"
                axes.plot(x, curves[one.name][k], dashes, color=GREY, alpha=0.4, linewidth=0.6)
            for one, colour in zip(chosen, cycle(COLOURS)):
                label = f"{text(one.name, 20)}: $\\chi^2$ = {one.chi2:.1f}"
                axes.plot(x, curves[one.name][k], color=colour, label=label)
            shown = np.array([curves[one.name][k] for one in chosen])
            margin = 0.2 * np.ptp(shown)
            x_axis(axes, x)
            axes.set(ylabel=f"$x{symbol(name)}$", ylim=(shown.min() - margin, shown.max() + margin))
        panels[0].legend()
    return figure
