"""The error bands of PDF sets, as they are or against each other, as in Fig. 1 of arXiv:2505.13594."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdfscan.analysis.results.curves import SetCurves
from pdfscan.report import labels
from pdfscan.report.labels import text
from pdfscan.report.style import (
    canvas,
    curve_axis,
    legend_above,
    line,
    name_panel,
    ranked_band,
    ratio_range,
    value_range,
)
from pdfscan.results import Table

Kind = Literal["absolute", "ratio", "error"]
#: A curve counts as keeping its sign if it does so at this share of its points. A sea may dip below zero at large x.
_MOSTLY = 0.85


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
