"""Which figures compare data with a theory. They are listed here without being drawn."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from pdfscan import report
from pdfscan.analysis.results.pulls import Pulls, SetPulls, points_table
from pdfscan.report import labels
from pdfscan.report.drawings import Drawings
from pdfscan.report.set_names import part_name, short_names
from pdfscan.storage import slug

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The figures of all pulls have a panel for this many sets each.
SETS_PER_FIGURE = 20


def overview(pulls: Pulls) -> Drawings:
    """The few figures that show all sets together."""
    names, short = list(pulls.datasets), short_names(pulls.datasets)

    def pulls_figure(start: int) -> "Figure":
        own = {name: pulls.datasets[name] for name in names[start : start + SETS_PER_FIGURE]}
        return report.fit_plots.pulls_figure(own, short)

    starts = enumerate(range(0, len(names), SETS_PER_FIGURE), 1)
    figures: Drawings = {f"pulls_{k}": partial(pulls_figure, start) for k, start in starts}
    figures["distributions"] = lambda: report.fit_plots.distributions_figure(pulls)
    if pulls.nuisance.source:
        figures["nuisance_largest"] = lambda: report.fit_plots.nuisance_figure(pulls.nuisance, short=short)
    return figures


def _title(label: str, whole: SetPulls, part: str) -> str:
    quality = rf"$\chi^2$ = {whole.chi2:.1f} for {len(whole.rows)} point{'s' * (len(whole.rows) > 1)}"
    remarks = ["pseudo-data"] * whole.pseudodata + [f"weight {whole.weight:g}"] * (whole.weight != 1)
    title = "; ".join([f"{label}: {quality}", *remarks])
    return f"{part_name(part)} (all of {title})" if part else title


def each_set(pulls: Pulls, names: Sequence[str] = ("theory",), before: Pulls | None = None) -> Drawings:
    """For each data set, its points against the theory and its nuisance parameters.

    A set of several processes has a figure for each. ``before`` is an earlier theory for the same points, which is
    drawn too. ``names`` are the labels of the two theories.
    """
    figures: Drawings = {}
    legend = [
        labels.text(name, 30) + (f", {labels.confidence(one.confidence)}" if one and one.confidence else "")
        for name, one in zip(names, (pulls, before))
    ]

    def data_figure(name: str, label: str, k: int) -> "Figure":
        part, points = (whole := pulls.datasets[name]).split()[k]
        earlier = before.datasets[name].split()[k][1] if before else None
        table = points_table({name: points})
        if earlier:
            ends = {f"before_{key}": earlier.get(key) for key in ("theory", "theory_lower", "theory_upper")}
            columns = {key: list(values) for key, values in ends.items() if values is not None}
            rows = [[*row, *more] for row, *more in zip(table.rows, *columns.values())]
            table = table._replace(header=[*table.header, *columns], rows=rows)
        return report.data_plots.data_figure(points, _title(label, whole, part), legend, table, earlier)

    def nuisance_figure(name: str, label: str) -> "Figure":
        return report.fit_plots.nuisance_figure(pulls.nuisance.of(name), label)

    affected = {name for own in pulls.nuisance.affects for name in own}
    for name, label in short_names(pulls.datasets).items():
        parts = pulls.datasets[name].parts
        for k in range(len(parts) or 1):
            figures[f"data_{slug(name)}" + f"_part_{k + 1}" * bool(parts)] = partial(
                data_figure, name, label, k
            )
        if name in affected:
            figures[f"nuisance_of_{slug(name)}"] = partial(nuisance_figure, name, label)
    return figures
