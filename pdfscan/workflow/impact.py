"""Compare two finished runs, to see what a new data set or another setting does to the intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pdfscan.analysis.impact import comparable, ratio_map_change, scan_change, tensions
from pdfscan.analysis.results.fit import DataSetFit
from pdfscan.analysis.results.impact import DataSetChange, Impact
from pdfscan.analysis.results.scan_summary import ScanSummary
from pdfscan.analysis.results.surveys import Bands, RatioMap
from pdfscan.analysis.results.training import SampleSummary
from pdfscan.artifacts import Artifact, Run
from pdfscan.config.references import is_run
from pdfscan.errors import InputError
from pdfscan.report import impact_plots, page
from pdfscan.report.drawings import draw_into
from pdfscan.report.tables_out import write_csv
from pdfscan.storage import replacing, save_json, slug
from pdfscan.workflow.definitions import Definitions, difference
from pdfscan.workflow.pipeline import Pipeline


@dataclass(frozen=True)
class _Scanned:
    """A run with its ``lm-scan`` and the stages behind that, which are intact and belong together."""

    run: Run
    artifacts: Mapping[str, Artifact]
    label: str | None

    @staticmethod
    def open(name: str, label: str | None) -> "_Scanned":
        """``name`` is a run folder, or a configuration whose run is in its usual place."""
        if is_run(Path(name)):
            run, command = Run(Path(name)), "pdfscan run"
        else:
            pipeline = Pipeline.open(name)
            run, command = pipeline.run, pipeline.command("run")
            if (status := pipeline.statuses(["lm-scan"], [])["lm-scan"]).state not in ("current", "outdated"):
                raise InputError(f"{name}: lm-scan is {status}; run '{command}' first")
        if flaw := run.flaw("lm-scan") or run.flaw("sample"):
            raise InputError(f"{name}: has no intact and current lm-scan ({flaw}); run '{command}' first")
        found = {
            stage: one for stage in ("sample", "compute-truth", "lm-scan") if (one := run.current(stage))
        }
        if "train" not in found["lm-scan"].manifest["inputs"]:  # Exact scans do not depend on the truth.
            found.pop("compute-truth", None)
        return _Scanned(run, found, label)

    @property
    def name(self) -> str:
        return self.label or self.run.folder.resolve().name

    @property
    def stored(self) -> Artifact:
        return self.artifacts["lm-scan"]

    @cached_property
    def summary(self) -> ScanSummary:
        return ScanSummary.from_json(self.stored.summary)

    @cached_property
    def datasets(self) -> dict[str, DataSetFit]:
        best_fit = SampleSummary.from_json(self.artifacts["sample"].summary).best_fit
        return best_fit.datasets if best_fit else {}

    @cached_property
    def bands(self) -> list[Bands]:
        return [Bands.from_json(one) for one in self.stored.json("bands.json") or []]

    @cached_property
    def ratio_map(self) -> RatioMap | None:
        return RatioMap.from_json(stored) if (stored := self.stored.json("ratio_map.json")) else None

    @property
    def weights(self) -> dict[str, float]:
        """The weights of data sets in the scans, where they are not 1: those of the fit times ``lm_scan.weights``."""
        settings = self.artifacts["sample"].manifest["settings"]["datasets"]
        weights = {name: one["weight"] for name, one in settings.items()}
        for name, weight in self.summary.weights.items():
            weights[name] = weights.get(name, 1.0) * weight
        return {name: weight for name, weight in weights.items() if weight != 1}

    def settings_of(self, dataset: str) -> Any:
        """What defines a data set's chi2, with the hashes of its files. Its weight does not enter that."""
        manifest, place = self.artifacts["sample"].manifest, f"datasets.{dataset}."
        files = {
            key.removeprefix(place): value
            for key, value in manifest["files"].items()
            if key.startswith(place)
        }

        def without_paths(value: Any, key: str) -> Any:
            if isinstance(value, dict | list):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                return {
                    k: without_paths(one, f"{key}{k}.")
                    for k, one in items
                    if k not in ("weight", "label") and one
                }
            return files.get(key.removesuffix("."), value)

        return without_paths(manifest["settings"]["datasets"].get(dataset), "")

    @property
    def warnings(self) -> list[str]:
        """What readers of a comparison must know about this run."""
        notes = []
        if self.stored.other_theory:
            notes.append(f"{self.name} was {self.stored.other_theory}")
        if file := self.run.edited_file("lm-scan"):
            notes.append(f"{self.name} was made before {file} was changed")
        if weights := self.weights:
            listed = ", ".join(f"{dataset} by {weight:g}" for dataset, weight in weights.items())
            unweighted = "; the chi2 of its data sets is from the fit without lm_scan.weights"
            notes.append(f"the scans of {self.name} weight {listed}{unweighted * bool(self.summary.weights)}")
        return notes


def _impact(base: _Scanned, new: _Scanned) -> Impact:
    """Only what both runs define in the same way is compared. Whatever is left out is named."""
    before, after = base.summary, new.summary
    definitions = Definitions(base.artifacts), Definitions(new.artifacts)
    differences = {name: difference(name, *definitions) for name in before.scans if name in after.scans}
    left_out = {name: f"the runs define {cause} differently" for name, cause in differences.items() if cause}
    warnings = [f"'{name}' is not compared: {cause}" for name, cause in left_out.items()]
    for one in (base, new):
        alone = [name for name in one.summary.scans if name not in differences]
        left_out |= dict.fromkeys(alone, f"it is scanned only in {one.name}")
    warnings += base.warnings + new.warnings
    if base.stored.other_theory != new.stored.other_theory:
        warnings.append("the change of the theory code is part of every difference between the runs")
    if before.tolerance != after.tolerance:
        warnings.append("the two runs use different tolerances")
    ratios = None
    if base.ratio_map and new.ratio_map:
        if comparable(base.ratio_map, new.ratio_map):
            ratios = ratio_map_change(base.ratio_map, new.ratio_map)
        else:
            warnings.append("the ratio maps are not compared: their points or tolerances differ")
    bands = [[first, second] for first in base.bands for second in new.bands if comparable(first, second)]
    if base.bands and new.bands and not bands:
        warnings.append("the bands are not compared: their points or tolerances differ")
    datasets, same = base.datasets | new.datasets, [name for name, cause in differences.items() if not cause]
    changes = {
        name: DataSetChange(base=base.datasets.get(name), new=new.datasets.get(name)) for name in datasets
    }
    # The chi2 of a set whose values, errors or theory changed says nothing about its tension with the others.
    alike = {name: one for name, one in changes.items() if base.settings_of(name) == new.settings_of(name)}
    return Impact(
        base=base.name,
        new=new.name,
        tolerances=[before.tolerance, after.tolerance],
        pseudodata=[name for name, one in datasets.items() if one.pseudodata],
        datasets=changes,
        scans={name: scan_change(before.scans[name], after.scans[name]) for name in same},
        bands=bands,
        approximations=list(dict.fromkeys(before.approximations + after.approximations)),
        warnings=warnings,
        weights={"base": base.weights, "new": new.weights},
        not_compared=left_out,
        ratio_map=ratios,
        tensions=tensions(alike),
    )


def compare(
    base_name: str, new_name: str, folder: Path | None, labels: Sequence[str] = ()
) -> tuple[Impact, Path]:
    """Write the comparison as JSON, CSV, figures and a page: into ``folder``, or else into the new run's folder.

    ``labels`` take the place of the names of the base and of the new run.
    """
    if len(labels) > 2:
        raise InputError(f"--label: there are {len(labels)} labels for 2 runs")
    base, new = map(_Scanned.open, (base_name, new_name), (*labels, None, None))
    impact, folder = (
        _impact(base, new),
        folder or new.run.folder / "impact" / slug(base.run.folder.resolve().name),
    )
    save_json(folder / "impact.json", impact)
    write_csv(folder / "impact.csv", impact.table())
    pictures = draw_into(folder, impact_plots.figures(impact), bool(impact.pseudodata))
    with replacing(folder / "impact.html") as scratch:
        scratch.write_text(page.impact_page(impact, pictures), encoding="utf-8")
    return impact, folder
