"""The ``closure`` stage: how often the intervals of pseudo-experiments hold their truth."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pdfscan.analysis.coverage import tested, unreached_warnings
from pdfscan.analysis.experiments import Experiments
from pdfscan.analysis.results.sampling import ClosureSummary
from pdfscan.analysis.scans import scannable
from pdfscan.config.build.analyses import Analyses
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.closure import (
    Truth,
    build_experiments,
    build_truth,
    data_chi2,
    flaws_in_words,
    truth_in_words,
)
from pdfscan.config.stages.sampling import Closure
from pdfscan.errors import InputError
from pdfscan.report.tables_out import write_csv
from pdfscan.results import Table
from pdfscan.storage import Arrays, save_arrays
from pdfscan.workflow import sampled
from pdfscan.workflow.pipeline import Job

#: What is kept of each experiment and observable.
_COLUMNS = ("fitted", "delta_chi2", "measure")


def _table(names: Sequence[str], numbers: np.ndarray, found: Arrays) -> Table:
    rows = [
        [number, name, *(float(found[key][row, k]) for key in _COLUMNS)]
        for row, number in enumerate(numbers.tolist())
        for k, name in enumerate(names)
    ]
    return Table(["experiment", "observable", *_COLUMNS], rows)


def run(job: Job) -> ClosureSummary:
    config, settings = job.config, job.config.closure or Closure()
    analyses = Analyses(config, surface := sampled.refittable_surface(job, "closure"))
    if not (names := analyses.scanned_names()):
        raise InputError("observables: there is nothing to scan")
    quantities, tolerance = [analyses.formulas.quantity(name) for name in names], analyses.tolerance()
    observables = scannable(surface, quantities)

    @cache
    def experiments() -> tuple[Experiments, Truth]:
        truth = build_truth(config, settings, surface, analyses.formulas, names)
        return build_experiments(settings, surface, truth), truth

    def unit(seed: Sequence[int], count: int) -> Arrays:
        """A unit brings the truth along, so that gathering need not fit it again."""
        own, truth = experiments()
        of_truth = {
            "truth": truth.observables[None],
            "truth_chi2": np.array([data_chi2(surface, truth.predictions)]),
        }
        return own.tested(seed, count, observables, truth.observables, tolerance) | of_truth

    found = sampled.experiments_in_units(job, "closure", settings.experiments, unit)
    truth, truth_chi2, kept = found.pop("truth")[0], found.pop("truth_chi2")[0], found.pop("converged")
    failure, warnings = sampled.lost_fits(kept, "pseudo-experiments")
    found = {key: values[kept] for key, values in found.items()}
    save_arrays(job.folder / "experiments.npz", found)
    write_csv(job.folder / "experiments.csv", _table(names, np.flatnonzero(kept), found))
    results = {
        one.name: tested(one.label, true, fitted, rise, tolerance.confidence)
        for one, true, fitted, rise in zip(
            quantities, truth.tolist(), found["fitted"].T, found["delta_chi2"].T
        )
    }
    return ClosureSummary(
        coverage=dict(zip(names, (found["measure"] <= tolerance.delta_chi2).mean(0).tolist())),
        observables=results,
        truth=truth_in_words(settings),
        truth_chi2=float(truth_chi2),
        fit_chi2=data_chi2(surface, surface.model.predictions(surface.best[None])[0]),
        flaws=flaws_in_words(settings),
        tolerance=str(tolerance),
        confidence=tolerance.confidence,
        experiments=int(kept.sum()),
        not_converged=int((~kept).sum()),
        in_other_valleys=int(found["elsewhere"].sum()),
        mean_chi2=float(found["chi2"].mean()),
        points=int(surface.final.points(None).sum()),
        failure=failure,
        warnings=warnings + unreached_warnings(results, int(kept.sum())) + tolerance.warnings,
        approximations=approximations(config, observables=True),
    )
