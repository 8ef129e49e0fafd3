"""Short tables of results."""

from collections.abc import Sequence
from typing import Any

import click

from pdfscan.report.wording import hessian_interval, interval, remarks, stopped_by

_MOST_ROWS = 45
#: How the notes begin without which an interval would be taken for that of the real data.
_CAUTIONS = ("PSEUDO-DATA", "WEIGHTED")


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: bool = True, most: int = _MOST_ROWS
) -> None:
    lines = [[" ".join(click.unstyle(cell).split()) for cell in row] for row in [header, *rows[:most]]]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        cells = [
            cell.rjust(width) if numeric and k else cell.ljust(width)
            for k, (cell, width) in enumerate(zip(line, widths))
        ]
        click.echo("  " + "  ".join(cells).rstrip())
    if len(rows) > most:
        _say(f"and {len(rows) - most} more")


def _say(line: str) -> None:
    click.echo(f"  {line}")


def _chi2_table(result: dict[str, Any]) -> None:
    sets = {name + " (pseudo-data)" * one["pseudodata"]: one for name, one in result["datasets"].items()}
    rows = [
        [
            name,
            str(one["points"]),
            *(
                f"{v:.{d}f}" if v is not None else "-"
                for v, d in ((one["chi2"], 1), (one["chi2"] and one["chi2"] / one["points"], 3))
            ),
        ]
        for name, one in (sets | {"total": result}).items()
    ]
    table(["data set", "points", "chi2", "per point"], rows)


def _notes(result: dict[str, Any], beginning: str | tuple[str, ...] = "") -> None:
    for note in result["approximations"]:
        if note.startswith(beginning):
            _say(f"- {note}")


def _sample(summary: dict[str, Any]) -> None:
    if fit := summary["best_fit"]:
        _chi2_table(fit)
        _say(f"the total includes {fit['prior_chi2']:.1f} from the priors")
    _say(", ".join(f"{count} {role}" for role, count in summary["replicas"].items()) + " replicas")
    _notes(summary)


def _truth(summary: dict[str, Any]) -> None:
    _say(
        f"{summary['replicas']} replicas, {len(summary['datasets'])} data sets, "
        f"{len(summary['observables'])} observables"
    )
    if bad := summary["not_finite"]:
        _say(
            f"left out, without finite values: replica {', '.join(map(str, bad[:20]))}"
            + " and more" * (len(bad) > 20)
        )


def _train(summary: dict[str, Any]) -> None:
    left = summary["left_out"]
    _say(
        f"{summary['architecture']} architecture, {summary['training_replicas']} replicas; "
        f"{left['fraction']:.1%} left out ({left['rule']})"
    )


def _validate(summary: dict[str, Any]) -> None:
    for name, own in (summary.get("pdf_sets") or {"test replicas": summary}).items():
        worst = max(own["datasets"], key=lambda key: own["datasets"][key]["relative_error_p95"])
        errors = own["total"]["relative_error_p95"], own["datasets"][worst]["relative_error_p95"]
        _say(f"{name}: 95% within {errors[0]:.1e} in total, and {errors[1]:.1e} for the worst set ({worst})")
    _say(f"Delta chi2 at the eigenvector sets within {summary['eigenvector_delta_chi2_error_max']:.2g}")


def _scans(summary: dict[str, Any]) -> None:
    if scans := summary["scans"]:
        rows = [[name, interval(one), hessian_interval(one), remarks(one)] for name, one in scans.items()]
        table(["observable", f"scan ({summary['tolerance']})", "Hessian", ""], rows, numeric=False)
        stops = [
            [name, phrase] for name, one in list(scans.items())[:_MOST_ROWS] for phrase in stopped_by(one)
        ]
        for name, phrase in stops:
            _say(" ".join(click.unstyle(f"{name}: {phrase}").split()))
    if ratios := summary.get("ratio_map"):
        counts = ", ".join(f"{count} {status}" for status, count in ratios["status_counts"].items())
        _say(f"ratio map: {ratios['ratios']} ratios in {ratios['seconds']:.0f} s; ends: {counts}")
    _notes(summary, _CAUTIONS)
    if lower := summary["lower_minimum"]:
        _say(
            f"A scan found a LOWER MINIMUM, by {-lower['delta_chi2']:.3g}. "
            "Refit with its parameters as parametrisation.start."
        )


def _hessian(summary: dict[str, Any]) -> None:
    statuses = [one[side]["status"] for one in summary["directions"] for side in ("plus", "minus")]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    _say(f"{summary['set']}: {summary['members']} members at {summary['tolerance']}; ends: {counts}")
    _notes(summary, _CAUTIONS)


def _combination(summary: dict[str, Any]) -> None:
    if models := summary["models"]:
        chosen = ", ".join(f"{one['name']} ({one['chi2']:.1f})" for one in models if one["selected"])
        _say(
            f"{len(models)} forms, {sum(one['accepted'] for one in models)} accepted; chosen, with their chi2: {chosen}"
        )
    if refits := summary.get("nuclear"):
        _say(
            f"nuclear refits: {sum(one['kept'] for one in refits.values())} "
            f"of {sum(one['refits'] for one in refits.values())} kept"
        )
    reduction, fractions = summary["reduction"], summary["momentum_fractions"]
    _say(
        f"{summary['set']}: {reduction['directions']} directions at 68% CL, from {reduction['replicas']} replicas"
    )
    for q, loss in reduction["width_lost_at_q"].items():
        _say(f"width lost at Q = {q} GeV: {loss['median']:.2%} in the median, {loss['max']:.1%} at worst")
    shares = ", ".join(
        f"{key} {fractions[key]['mean']:.3f} +- {fractions[key]['std']:.3f}"
        for key in ("valence", "sea", "gluon")
    )
    _say(f"momentum fractions at {fractions['q']:.3g} GeV: {shares}")
    _notes(summary, _CAUTIONS)


def _predict(result: dict[str, Any]) -> None:
    if result["datasets"]:
        _chi2_table(result)
    for name, values in list(result["observables"].items())[:_MOST_ROWS]:
        _say(f"{name} = {', '.join(f'{value:.6g}' for value in values[:6])}{', ...' * (len(values) > 6)}")
    _notes(result)


def _impact(result: dict[str, Any]) -> None:
    rows = [
        [
            name,
            interval(one["base"]),
            interval(one["new"]),
            "-" if one["narrowing"] is None else f"{one['narrowing']:z.0%}",
        ]
        for name, one in result["scans"].items()
    ]
    table(["observable", result["base"], result["new"], "narrower by"], rows, numeric=False)
    _say(f"at {' and '.join(dict.fromkeys(result['tolerances']))}")
    if result["pseudodata"]:
        _say(f"PSEUDO-DATA: {', '.join(result['pseudodata'])}")


_VIEWS = {
    "sample": _sample,
    "compute-truth": _truth,
    "train": _train,
    "validate": _validate,
    "lm-scan": _scans,
    "hessian": _hessian,
    "meta-combine": _combination,
    "predict": _predict,
    "impact": _impact,
}


def show(kind: str, summary: dict[str, Any]) -> None:
    _VIEWS[kind](summary)
    for warning in summary.get("warnings", []):
        click.echo(f"warning: {warning}", err=True)
