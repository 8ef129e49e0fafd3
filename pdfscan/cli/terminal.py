"""Print results on the terminal, each as a short table or a few lines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import singledispatch
from itertools import islice

import click

from pdfscan.analysis.results.fit import BestFit, DataSetFit
from pdfscan.analysis.results.impact import Impact
from pdfscan.analysis.results.notes import cautions
from pdfscan.analysis.results.prediction import DataSetPrediction, Prediction
from pdfscan.analysis.results.profile import Profile
from pdfscan.analysis.results.sampling import Remarked
from pdfscan.analysis.results.scan_summary import ScanSummary
from pdfscan.analysis.results.scans import LowerMinimum, Scan
from pdfscan.analysis.results.sets import CombinationSummary, HessianSummary
from pdfscan.analysis.results.training import (
    Accuracy,
    SampleSummary,
    TrainingSummary,
    TruthSummary,
    ValidationSummary,
)
from pdfscan.results import Result

#: The most rows of a table, training points, bins of an observable and shifts that are shown. Files hold the rest.
_MOST_ROWS, _MOST_POINT_NUMBERS, _MOST_BINS, _MOST_SHIFTS = 45, 20, 12, 6
#: The data sets that `impact` names as fighting a new one.
_MOST_TENSIONS = 5


def _one_line(words: str) -> str:
    """Users' text without line breaks or colour codes, which would garble a table."""
    return " ".join(click.unstyle(words).split())


def _say(line: str) -> None:
    click.echo(f"  {line}")


def warn(warning: str) -> None:
    click.echo(f"warning: {warning}", err=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: bool = True) -> None:
    """Print aligned columns. In a ``numeric`` table all but the first are aligned on the right."""
    lines = [[_one_line(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        cells = [
            cell.rjust(width) if numeric and k else cell.ljust(width)
            for k, (cell, width) in enumerate(zip(line, widths))
        ]
        _say("  ".join(cells).rstrip())


def _say_how_many_more(count: int) -> None:
    if count > _MOST_ROWS:
        _say(f"and {count - _MOST_ROWS} more")


def _bin_labels(name: str, bins: int) -> list[tuple[int, str]]:
    """The number and the label of each bin of an observable that is shown."""
    return [(k, f"{name}[{k}]" if bins > 1 else name) for k in range(min(bins, _MOST_BINS))]


def _say_bins_left_out(bins: Sequence[int], where: str) -> None:
    if max(bins, default=0) > _MOST_BINS:
        _say(f"only the first {_MOST_BINS} bins of an observable are shown; {where}")


def _notes(notes: Sequence[str]) -> None:
    for note in notes:
        _say(f"- {note}")


def _chi2_table(result: BestFit | Prediction) -> None:
    def row(name: str, one: BestFit | Prediction | DataSetFit | DataSetPrediction) -> list[str]:
        return [
            name,
            str(one.points),
            f"{one.chi2:.1f}",
            f"{one.chi2 / one.points:.3f}" if one.points else "-",
        ]

    rows = [row(name + " (pseudo-data)" * one.pseudodata, one) for name, one in result.datasets.items()]
    table(["data set", "points", "chi2", "per point"], [*rows[:_MOST_ROWS], row("total", result)])
    _say_how_many_more(len(rows))


def intervals(scans: Mapping[str, Scan], tolerance: str) -> None:
    """A row for each scan, and then the data sets that stop their ends."""
    shown = {name: scans[name] for name in islice(scans, _MOST_ROWS)}
    rows = [[name, one.in_words, one.hessian_in_words, one.remarks] for name, one in shown.items()]
    table(["observable", f"scan ({tolerance})", "Hessian", ""], rows, numeric=False)
    _say_how_many_more(len(scans))
    for name, one in shown.items():
        for phrase in one.stopped_by:
            _say(_one_line(f"{name}: {phrase}"))


def scan_remarks(approximations: Sequence[str], lower: LowerMinimum | None) -> None:
    """What must be said below any intervals."""
    _notes(cautions(approximations))
    if lower:
        _say(
            f"A scan found a LOWER MINIMUM, by {-lower.delta_chi2:.3g}. "
            "Refit with its parameters as parametrisation.start."
        )


@singledispatch
def _describe(result: Result) -> None:
    """A result without a function of its own below prints as it does in Python."""
    for line in str(result).splitlines():
        _say(line)


@_describe.register
def _sample(summary: SampleSummary) -> None:
    if fit := summary.best_fit:
        _chi2_table(fit)
        _say(f"the total includes {fit.prior_chi2:.1f} from the priors")
    _say("training points: " + ", ".join(f"{count} {role}" for role, count in summary.replicas.items()))
    _notes(summary.approximations)


@_describe.register
def _truth(summary: TruthSummary) -> None:
    _say(
        f"{summary.replicas} training points, {len(summary.datasets)} data sets, "
        f"{len(summary.observables)} observables"
    )
    if bad := summary.not_finite:
        numbers = ", ".join(map(str, bad[:_MOST_POINT_NUMBERS])) + " and more" * (
            len(bad) > _MOST_POINT_NUMBERS
        )
        _say(f"left out, without finite values: replica {numbers}")


@_describe.register
def _training(summary: TrainingSummary) -> None:
    _say(
        f"{summary.architecture} architecture, {summary.training_replicas} training points; "
        f"{summary.left_out.fraction:.1%} left out ({summary.left_out.rule})"
    )


@_describe.register
def _validation(summary: ValidationSummary) -> None:
    groups: Mapping[str, Accuracy] = summary.pdf_sets or {"test points": summary}
    for name, own in groups.items():
        errors = {dataset: one.relative_error_p95 for dataset, one in own.datasets.items()}
        worst, total = max(errors, key=errors.__getitem__), own.total.relative_error_p95
        _say(f"{name}: 95% within {total:.1e} in total, and {errors[worst]:.1e} for the worst set ({worst})")
    _say(f"Delta chi2 at the eigenvector sets within {summary.eigenvector_delta_chi2_error_max:.2g}")


@_describe.register
def _scans(summary: ScanSummary) -> None:
    if summary.scans:
        intervals(summary.scans, summary.tolerance)
    if ratios := summary.ratio_map:
        counts = ", ".join(f"{count} {status}" for status, count in ratios.status_counts.items())
        _say(f"ratio map: {ratios.ratios} ratios in {ratios.seconds:.0f} s; ends: {counts}")
    scan_remarks(summary.approximations, summary.lower_minimum)


@_describe.register
def _hessian(summary: HessianSummary) -> None:
    statuses = Counter(end.status for one in summary.directions for end in (one.plus, one.minus))
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    _say(f"{summary.set}: {summary.members} members at {summary.tolerance}; ends: {counts}")
    for one in summary.variations or []:
        _say(f"{one.set}/{one.member}: {one.parameter} = {one.value:.5g}, Delta chi2 = {one.delta_chi2:.3g}")
    _notes(cautions(summary.approximations))


@_describe.register
def _combination(summary: CombinationSummary) -> None:
    if forms := summary.models:
        accepted, selected = (sum(one[key] for one in forms) for key in ("accepted", "selected"))
        _say(f"{len(forms)} forms, {accepted} accepted, {selected} combined")
    if ensemble := summary.ensemble:
        settled = f"; widths settled to {error.median:.0%}" if (error := ensemble.width_error) else ""
        _say(f"{ensemble.fits} fits pooled, lowest chi2 {ensemble.lowest_chi2:.1f}{settled}")
    if summary.nuclear:
        refits = summary.nuclear.values()
        _say(f"nuclear refits: {sum(one.kept for one in refits)} of {sum(one.refits for one in refits)} kept")
    reduction, fractions = summary.reduction, summary.momentum_fractions
    _say(f"{summary.set}: {reduction.directions} directions at 68% CL, from {reduction.replicas} replicas")
    for q, loss in reduction.width_lost_at_q.items():
        _say(f"width lost at Q = {q} GeV: {loss.median:.2%} in the median, {loss.max:.1%} at worst")
    shares = ", ".join(f"{name} {one.mean:.3f} +- {one.std:.3f}" for name, one in fractions.shares.items())
    _say(f"momentum fractions at {fractions.q:.3g} GeV: {shares}")
    _notes(cautions(summary.approximations))


@_describe.register
def _prediction(result: Prediction) -> None:
    if result.datasets:
        _chi2_table(result)
    if result.chi2_with_pdf_errors is not None:
        sets = {**dict(islice(result.datasets.items(), _MOST_ROWS)), "total": result}
        rows = [[name, f"{one['chi2_with_pdf_errors']:.1f}"] for name, one in sets.items()]
        table(["data set", "chi2 with PDF errors"], rows)
    bands = (("PDF, 68% CL", result.uncertainties), ("scales", result.scale_bands))
    for name, values in islice(result.observables.items(), _MOST_ROWS):
        for k, label in _bin_labels(name, len(values)):
            errors = [
                f" {own.upper[k] - values[k]:+.3g} {own.lower[k] - values[k]:+.3g} ({kind})"
                for kind, band in bands
                if band and (own := band.observables.get(name))
            ]
            _say(f"{label} = {values[k]:.6g}{''.join(errors)}")
    _say_how_many_more(len(result.observables))
    _say_bins_left_out([len(values) for values in result.observables.values()], "--out writes them all")
    _notes(result.approximations)


@_describe.register
def _profile(result: Profile) -> None:
    _say(f"{result.pdf}, profiled at {result.tolerance}")
    sets = {**dict(islice(result.datasets.items(), _MOST_ROWS)), "total": result.chi2}
    rows = [
        [name + " (pseudo-data)" * one.pseudodata, str(one.points), f"{one.before:.1f}", f"{one.after:.1f}"]
        for name, one in sets.items()
    ]
    table(["data set", "points", "chi2 before", "after"], rows)
    largest = sorted(result.shifts.items(), key=lambda item: -abs(item[1].value))[:_MOST_SHIFTS]
    shifts = ", ".join(f"{name} = {one.value:+.2f}" for name, one in largest)
    _say(f"the shifts of the error directions add {result.penalty:.1f}; the largest are {shifts}")
    rows = [
        [
            label,
            *(
                f"{c:.5g} {high - c:+.3g} {low - c:+.3g}"
                for c, low, high in (one.before[:, k], one.after[:, k])
            ),
        ]
        for name, one in islice(result.observables.items(), _MOST_ROWS)
        for k, label in _bin_labels(name, one.before.shape[1])
    ]
    if rows:
        table(["observable", "before", "after"], rows, numeric=False)
    _say_how_many_more(len(result.observables))
    _say_bins_left_out(
        [one.before.shape[1] for one in result.observables.values()], "profile.csv has them all"
    )
    _notes(cautions(result.approximations))


@_describe.register
def _impact(result: Impact) -> None:
    rows = [
        [name, one.base.in_words, one.new.in_words, "-" if one.narrowing is None else f"{one.narrowing:z.0%}"]
        for name, one in islice(result.scans.items(), _MOST_ROWS)
    ]
    table(["observable", result.base, result.new, "narrower by"], rows, numeric=False)
    _say_how_many_more(len(result.scans))
    _say(f"at {' and '.join(dict.fromkeys(result.tolerances))}")
    if worse := [one for one in result.tensions if one.delta_chi2 > 0][:_MOST_TENSIONS]:
        rows = [
            [one.dataset, str(one.points), f"{one.delta_chi2:+.1f}", f"{one.delta_s:+.2f}"] for one in worse
        ]
        table(["data set whose chi2 rises", "points", "Delta chi2", "Delta S"], rows)
    if result.pseudodata:
        _say(f"PSEUDO-DATA: {', '.join(result.pseudodata)}")


@_describe.register
def _methods(result: Remarked) -> None:
    for line in [*str(result.table()).splitlines(), *map(_one_line, result.remarks)]:
        _say(line)
    _notes(cautions(result.approximations))


def show(result: Result) -> None:
    """Print a result, and its warnings on the error stream."""
    _describe(result)
    for warning in result.get("warnings", []):
        warn(warning)
