"""The figures of ``pdfscan profile``: a published set before and after new data."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from pdfscan.analysis.results.curves import SetCurves
from pdfscan.analysis.results.profile import Profile
from pdfscan.analysis.results.pulls import Pulls
from pdfscan.report import labels, pull_figures
from pdfscan.report.drawings import Drawings
from pdfscan.report.impact_plots import bins_figure, intervals_figure
from pdfscan.report.set_plots import comparison_figure
from pdfscan.report.style import COLOURS, canvas, legend_above
from pdfscan.storage import slug
from pdfscan.theory.process import Bins

#: The most observables that are drawn, of single numbers and of binned ones each. The table has them all.
_MOST_DRAWN = 24


def shifts_figure(result: Profile) -> Figure:
    """Where the data move each error direction, and what they leave of its uncertainty."""
    value, before, after = np.transpose([list(one.values()) for one in result.shifts.values()])
    numbers = np.array([int(name.removeprefix("z")) for name in result.shifts])
    with canvas(size=(7.0, 3.0), table=result.shifts_table()) as (figure, (axes,)):
        axes.bar(
            numbers, 2 * before, 1.0, -before, color=COLOURS[0], alpha=0.25, label=labels.text(result.pdf)
        )
        axes.errorbar(numbers, value, after, fmt="o", markersize=3, color=COLOURS[1], label="profiled")
        for end in (-1, 1):
            axes.axhline(end, color="black", linewidth=0.6, linestyle="--")
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(xlabel="error direction $k$", ylabel="$z_k$", xlim=(0.5, numbers.max() + 0.5))
        legend_above(figure, labels.tolerance(result.tolerance))
    return figure


def figures(
    result: Profile,
    curves: Sequence[SetCurves],
    before: Pulls,
    after: Pulls,
    spectra: Mapping[str, Bins | None],
) -> Drawings:
    """``curves`` hold both sets at a few scales, and ``spectra`` the bins of the observables that have any."""
    title, found = labels.tolerance(result.tolerance), Drawings()
    for k, own in enumerate(curves, 1):
        found[f"ratios_{k}"] = partial(comparison_figure, own, "ratio")
    found["errors"] = partial(comparison_figure, curves[-1], "error")
    single = [one for one in result.observables.values() if one.before.shape[1] == 1][:_MOST_DRAWN]
    if single:
        both = {
            result.pdf: np.hstack([one.before for one in single]),
            "profiled": np.hstack([one.after for one in single]),
        }
        found["intervals"] = partial(intervals_figure, [one.label for one in single], both, title)
    binned = [(name, one) for name, one in result.observables.items() if one.before.shape[1] > 1]
    for name, one in binned[:_MOST_DRAWN]:
        variable, centres = (bins.variable, bins.centres) if (bins := spectra[name]) else (None, None)
        both = {result.pdf: one.before, "profiled": one.after}
        found[f"bins_{slug(name)}"] = partial(bins_figure, one.label, variable, centres, both, title)
    found["shifts"] = partial(shifts_figure, result)
    return (
        found | pull_figures.overview(after) | pull_figures.each_set(after, ["profiled", result.pdf], before)
    )
