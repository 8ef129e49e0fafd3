"""The error bands of PDF sets, as they are or against each other, as in Fig. 1 of arXiv:2505.13594."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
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
    is_known,
    legend_above,
    line,
    ranked_band,
    ratio_range,
    value_range,
    y_label,
)
from pdfscan.results import Table

Kind = Literal["absolute", "ratio", "error"]
#: A curve counts as keeping its sign if it does so at this share of its points. A sea may dip below zero at large x.
_MOSTLY = 0.85
#: Relative errors of luminosities that stay below this many per cent are shown whole.
_WHOLE_ERRORS = 40


def _stays_off_zero(central: np.ndarray) -> bool:
    """Whether a ratio to this curve makes sense. That to dbar - ubar, or to a sea that is zero, would not."""
    return bool((central > 0).mean() > _MOSTLY or (central < 0).mean() > _MOSTLY)


def _draw_errors(
    axes: Axes, x: np.ndarray, errors: Mapping[str, np.ndarray], relative: bool, whole: float
) -> None:
    """Relative errors diverge at large x. They may leave the panel there, unless they stay below ``whole``."""
    for rank, (label, error) in enumerate(errors.items()):
        axes.plot(x, error, label=label, **line(rank))
    finite = np.concatenate([[0.0], *(error[np.isfinite(error)] for error in errors.values())])
    top = 1.08 * finite.max()
    if relative and top > whole:
        top = min(top, 1.6 * np.percentile(finite, 85))
    axes.set(ylabel="relative error [%]" if relative else "absolute error", ylim=(0, top or None))


def _errors(curves: SetCurves, relative: np.ndarray) -> dict[str, np.ndarray]:
    """Half the width (flavour, x) of each band, in per cent of its own central value for the ``relative`` flavours."""
    return {
        name: (high - low) / 2 * np.where(relative[:, None], 100 / np.abs(central), 1)
        for name, (central, low, high) in curves.bands.items()
    }


def _against(curves: SetCurves, centre: np.ndarray, relative: np.ndarray) -> SetCurves:
    """The ``relative`` flavours divided by ``centre`` (flavour, x), and the others with it subtracted."""

    def of(values: np.ndarray) -> np.ndarray:
        return np.where(relative[:, None], values / centre, values - centre)

    bands = {name: of(own) for name, own in curves.bands.items()}
    return replace(curves, bands=bands, inputs=[of(own) for own in curves.inputs])


def _with_columns(table: Table, **columns: np.ndarray) -> Table:
    """Each of ``columns`` runs over the table's rows, and is repeated for every set if it has only one set's."""
    cells = zip(*(cycle(column.ravel().tolist()) for column in columns.values()))
    return Table([*table.header, *columns], [[*row, *more] for row, more in zip(table.rows, cells)])


@np.errstate(all="ignore")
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
    centre, known = curves.bands[reference][0], is_known(curves.bands[reference].swapaxes(0, 1))
    relative = np.array([_stays_off_zero(own) for own in centre])
    errors, by_row = _errors(curves, relative), relative.repeat(centre.shape[1])
    if kind == "ratio":
        curves = _against(curves, centre, relative)
        table = _with_columns(curves.table(), shown=np.where(by_row, "ratio", "difference"), reference=centre)
    elif kind == "error":
        shown = np.where(by_row, "percent", "absolute")
        table = _with_columns(
            replace(curves, inputs=[]).table(), shown=shown, error=np.array([*errors.values()])
        )
    else:
        table = curves.table()
    size = (5.0, 3.6) if len(curves.flavours) == 1 else (3.5, 2.6 if kind == "absolute" else 2.8)
    with canvas(len(curves.flavours), size=size, table=table) as (figure, panels):
        for k, (axes, flavour) in enumerate(zip(panels, curves.flavours)):
            x, bands = curve_axis(axes, curves), np.array([own[:, k] for own in curves.bands.values()])
            if kind == "error":
                own_errors = {names[name]: own[k] for name, own in errors.items()}
                _draw_errors(axes, x, own_errors, relative[k], _WHOLE_ERRORS if curves.mass else 0)
            else:
                for rank, (name, own) in enumerate(zip(names.values(), bands)):
                    ranked_band(axes, x, own, rank, name, len(bands))
                # A single input would be hidden by the result.
                for own in curves.inputs if len(curves.inputs) > 1 else []:
                    axes.plot(x, own[k], color="black", linewidth=0.5, label="inputs")
                if kind == "ratio" and relative[k]:
                    ratio_range(axes, bands[:, 1:], bands[:, 0, known[k]])
                else:
                    value_range(axes, bands, logarithmic=bool(curves.mass) and kind == "absolute")
            if kind == "absolute":
                unit = " [GeV$^{-2}$]" * (bool(curves.mass) and flavour.isidentifier())
                axes.set_ylabel(labels.expression(flavour) + unit)
            else:
                axes.set_title(labels.expression(flavour), fontsize=13, y=1.0)
            if kind == "ratio":
                y_label(axes, "ratio to" if relative[k] else "difference from", text(reference, 22))
            if y_range:
                axes.set_ylim(y_range)
        legend_above(figure, f"{labels.where(curves)}, {labels.confidence(curves.confidence)}")
    return figure


def bands_figure(curves: SetCurves, as_ratio: bool = False) -> Figure:
    """The sets that a stage wrote, with the final one first: xf itself, or ``as_ratio`` to its central value."""
    ordered = replace(curves, bands=dict(reversed(curves.bands.items())))
    return comparison_figure(ordered, "ratio" if as_ratio else "absolute")
