"""What each data set says about alpha_s or a quark mass."""

import numpy as np
from matplotlib.figure import Figure
from scipy.interpolate import CubicSpline

from pdfscan.analysis.results.preferences import Preferences
from pdfscan.report import labels
from pdfscan.report.set_names import short_names
from pdfscan.report.style import BLUE, LIGHT_GREY, canvas, legend_above, line

#: So many sets get a name: those whose chi2 changes most.
_NAMED = 9
#: The curves are shown up to this rise of chi2.
_HEIGHT = 60
#: A set whose chi2 changes by less than this over the whole range says nothing, and has no row.
_SILENT = 2.0


def curves_figure(found: Preferences) -> Figure:
    """The total chi2, and that of each set above its own minimum."""
    values, short = found.observable_values, short_names(found.datasets)
    x = np.linspace(values[0], values[-1], 300)
    with canvas(size=(6.6, 4.2), table=found.curves()) as (figure, (axes,)):
        axes.plot(
            x,
            CubicSpline(values, found.delta_chi2)(x),
            color="black",
            linewidth=2,
            label="all data",
            zorder=4,
        )
        for rank, name in enumerate(
            sorted(found.datasets, key=lambda name: -np.ptp(found.datasets[name].chi2))
        ):
            curve = CubicSpline(values, found.datasets[name].chi2)(x)
            other = {"label": "other sets", "color": LIGHT_GREY, "linewidth": 0.8, "zorder": 1}
            axes.plot(
                x, curve - curve.min(), **({"label": short[name], **line(rank)} if rank < _NAMED else other)
            )
        axes.set(xlabel=labels.observable(found.parameter), ylabel=r"$\chi^2 - \chi^2_\mathrm{min}$")
        axes.set(xlim=(x[0], x[-1]), ylim=(0, _HEIGHT))
        legend_above(figure, columns=3)
    return figure


def ranges_figure(found: Preferences) -> Figure:
    """Each set's preferred value and range. An arrow stands for a value beyond the range of the tables."""
    (low, *_, high), short = found.observable_values, short_names(found.datasets)
    places = {
        name: one.value or (low if one.chi2[0] < one.chi2[-1] else high)
        for name, one in found.datasets.items()
        if np.ptp(one.chi2) >= _SILENT
    }
    names = sorted(places, key=places.__getitem__)
    with canvas(size=(6.4, 1.0 + 0.19 * len(names)), table=found.table()) as (figure, (axes,)):
        axes.axvline(found.best, color="black", linewidth=0.8, label="all data")
        for row, name in enumerate(names):
            one = found.datasets[name]
            label = r"the set's minimum, with $\Delta\chi^2 = 1$"
            axes.plot([one.lower or low, one.upper or high], [row, row], color=BLUE, label=label)
            marker = "o" if one.value else "<" if places[name] == low else ">"
            axes.plot(places[name], row, marker, color=BLUE, markersize=4, clip_on=False)
        axes.set_yticks(range(len(names)), [short[name] for name in names], fontsize=10)
        axes.tick_params(axis="y", length=0)
        axes.set(xlabel=labels.observable(found.parameter), xlim=(low, high), ylim=(len(names) - 0.3, -0.7))
        legend_above(figure)
    return figure
