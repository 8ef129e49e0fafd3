"""The figures of ``pdfscan profile``: a published set before and after new data."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np
from matplotlib.figure import Figure

from pdfscan.analysis.results.curves import SetCurves
from pdfscan.analysis.results.profile import Profile
from pdfscan.analysis.results.pulls import Pulls
from pdfscan.report import labels, pull_figures
from pdfscan.report.drawings import Drawings
from pdfscan.report.impact_plots import bins_figure, intervals_figure
from pdfscan.report.panels import variables
from pdfscan.report.set_plots import comparison_figure
from pdfscan.report.style import COLOURS, canvas, legend_above
from pdfscan.storage import slug
from pdfscan.theory.process import Bins

#: The most rows of intervals, and the most figures of binned observables. The table has them all.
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
        reach = 1.15 * np.nanmax([1, *before, *(np.abs(value) + after)])
        axes.set(
            xlabel="error direction $k$",
            ylabel="$z_k$",
            xlim=(0.5, numbers.max() + 0.5),
            ylim=(-reach, reach),
        )
        axes.locator_params("x", integer=True)
        legend_above(figure, labels.tolerance(result.tolerance))
    return figure


def _interval_rows(
    result: Profile, spectra: Mapping[str, Bins | None]
) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """The name, the label and both intervals of each single number, and then of the first, middle and last bins."""
    for name, one in sorted(result.observables.items(), key=lambda item: item[1].before.shape[1] > 1):
        count, label, bins = one.before.shape[1], labels.observable(one.label), spectra[name]
        along = (
            variables({bins.variable: bins.centres})
            if bins and bins.variable and bins.centres is not None
            else []
        )
        for k in sorted({0, count // 2, count - 1}):
            where = along[0].at(np.array([k])) if along else f"bin {k}"
            named = (f"{name}[{k}]", f"{label}, {where}") if count > 1 else (name, label)
            yield *named, one.before[:, k], one.after[:, k]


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
    if rows := list(islice(_interval_rows(result, spectra), _MOST_DRAWN)):
        names, typeset, *ends = zip(*rows)
        both = {label: np.transpose(own) for label, own in zip((result.pdf, "profiled"), ends)}
        found["intervals"] = partial(intervals_figure, dict(zip(names, typeset)), both, title)
    binned = [(name, one) for name, one in result.observables.items() if one.before.shape[1] > 1]
    for name, one in binned[:_MOST_DRAWN]:
        variable, centres = (bins.variable, bins.centres) if (bins := spectra[name]) else (None, None)
        both = {result.pdf: one.before, "profiled": one.after}
        found[f"bins_{slug(name)}"] = partial(bins_figure, one.label, variable, centres, both, title)
    found["shifts"] = partial(shifts_figure, result)
    return (
        found | pull_figures.overview(after) | pull_figures.each_set(after, ["profiled", result.pdf], before)
    )
