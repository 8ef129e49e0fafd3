"""Compare two finished runs: Figs. 17-21 and Eq. (13) of arXiv:2201.06586."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from pdfscan.errors import InputError
from pdfscan.report import impact_plots, page
from pdfscan.report.survey_plots import relative_widths
from pdfscan.stages.artifacts import Artifact, Run
from pdfscan.stages.pipeline import Pipeline
from pdfscan.stages.tables_out import write_csv
from pdfscan.storage import save_json, slug


def reduction_factor(base: Any, new: Any) -> Any:
    """Eq. (13), from two relative uncertainties."""
    return 2 * (base - new) / (base + new)


def _open(name: str) -> tuple[Run, dict[str, Artifact]]:
    """A run's ``sample`` and ``lm-scan``, which must be intact and belong together."""
    if Path(name).is_dir():
        run, command = Run(Path(name)), "pdfscan run"
    else:
        pipeline = Pipeline.open(name)
        run, command = pipeline.run, pipeline.command("run")
        if (state := pipeline.statuses(["lm-scan"], [])["lm-scan"].state) != "current":
            raise InputError(f"{name}: lm-scan is {state}; run '{command}' first")
    found = {
        stage: one for stage in ("sample", "lm-scan") if (one := run.current(stage)) and not one.damage()
    }
    if len(found) < 2 or found["lm-scan"].manifest["inputs"]["sample"]["sha256"] != found["sample"].identity:
        raise InputError(f"{name}: has no intact and current lm-scan; run '{command}' first")
    return run, found


def _scan(base: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    ends = np.array(
        [[one["central"], one["lower"]["value"], one["upper"]["value"]] for one in (base, new)], dtype=float
    )
    widths, known = ends[:, 2] - ends[:, 1], np.isfinite(ends).all()
    return {
        "base": base,
        "new": new,
        "narrowing": float(1 - widths[1] / widths[0]) if known else None,
        "reduction_factor": float(reduction_factor(*relative_widths(ends.T))) if known else None,
    }


def _saved(artifact: Artifact, name: str) -> Any:
    path = artifact.folder / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else None


def _alike(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return all(first[key] == second[key] for key in ("q", "x", "flavours", "tolerance"))


def compare(base_name: str, new_name: str, folder: Path | None) -> tuple[dict[str, Any], Path]:
    """Only what both runs define in the same way is compared."""
    (base_run, base), (new_run, new) = _open(base_name), _open(new_name)
    names = [run.folder.resolve().name for run in (base_run, new_run)]
    folder = folder or new_run.folder / "impact" / slug(names[0])
    old, fresh = base["lm-scan"].summary, new["lm-scan"].summary
    definitions = [one["lm-scan"].manifest["settings"]["observables"] for one in (base, new)]
    same = [
        name
        for name in old["scans"]
        if name in fresh["scans"] and definitions[0].get(name) == definitions[1].get(name)
    ]
    fits = [(one["sample"].summary["best_fit"] or {}).get("datasets", {}) for one in (base, new)]
    result: dict[str, Any] = {
        "base": names[0],
        "new": names[1],
        "tolerances": [old["tolerance"], fresh["tolerance"]],
        "pseudodata": [name for name, one in (fits[0] | fits[1]).items() if one["pseudodata"]],
        "datasets": {
            name: {"base": fits[0].get(name), "new": fits[1].get(name)} for name in fits[0] | fits[1]
        },
        "scans": {name: _scan(old["scans"][name], fresh["scans"][name]) for name in same},
        "bands": [
            [a, b]
            for a in _saved(base["lm-scan"], "bands") or []
            for b in _saved(new["lm-scan"], "bands") or []
            if _alike(a, b)
        ],
        "approximations": list(dict.fromkeys(old["approximations"] + fresh["approximations"])),
        "warnings": ["the two runs use different tolerances"] * (old["tolerance"] != fresh["tolerance"]),
    }
    maps = [_saved(one["lm-scan"], "ratio_map") for one in (base, new)]
    if all(maps) and _alike(*maps):
        widths = [relative_widths(one["scan"]) for one in maps]
        about = {key: maps[1][key] for key in ("q", "x", "flavours", "tolerance")}
        result["ratio_map"] = about | {
            "relative_uncertainty": widths[1],
            "reduction_factor": reduction_factor(*widths),
        }
    save_json(folder / "impact.json", result)
    header = [
        "observable",
        *(f"{run}_{key}" for run in ("base", "new") for key in ("central", "lower", "upper")),
        "narrowing",
        "reduction_factor",
    ]
    rows = [
        [
            name,
            *(
                v
                for run in (one["base"], one["new"])
                for v in (run["central"], run["lower"]["value"], run["upper"]["value"])
            ),
            one["narrowing"],
            one["reduction_factor"],
        ]
        for name, one in result["scans"].items()
    ]
    write_csv(folder / "impact.csv", header, rows)
    pictures = impact_plots.draw(folder, result)
    (folder / "impact.html").write_text(page.impact_page(result, pictures), encoding="utf-8")
    return result, folder
