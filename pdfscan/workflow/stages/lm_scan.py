"""The ``lm-scan`` stage: every Lagrange-multiplier analysis that the settings ask for."""

import time
from collections import defaultdict
from dataclasses import replace

import torch

from pdfscan.analysis.results.findings import Findings
from pdfscan.analysis.results.scan_summary import RatioCounts, ScanSummary
from pdfscan.analysis.results.scans import Scan
from pdfscan.config.build.analyses import Analyses
from pdfscan.config.build.approximations import scan_approximations, weight_notes
from pdfscan.config.build.written_sets import hessian_set
from pdfscan.errors import InputError
from pdfscan.pdfsets.lhapdf_write import write_set
from pdfscan.report.tables_out import write_csv
from pdfscan.storage import save_json, slug
from pdfscan.tensors import tensor
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.sharing import in_processes
from pdfscan.workflow.stored_fit import load_surface

#: The findings that get a JSON file of their own. Scans are in the summary.
_OWN_FILES = (
    "removal",
    "contours",
    "bands",
    "ratio_map",
    "sensitivities",
    "correlations",
    "spectra",
    "preferences",
)


def _exported(job: Job, analyses: Analyses, name: str, scan: Scan) -> Scan:
    """Write an LHAPDF set with the best fit, the upper end and the lower end, and name it in the scan."""
    if scan.lower.value is None or scan.upper.value is None:
        return scan
    surface = analyses.surface
    ends = tensor([list((end.parameters or {}).values()) for end in (scan.upper, scan.lower)])
    description = f"the best fit, then the upper and the lower end of the scan of '{name}' alone"
    description += "".join(
        f" ({note})" for note in weight_notes(job.config.lm_scan.weights, "lm_scan.weights")
    )
    members, title = torch.cat([surface.best[None], ends]), f"ends_{slug(name)}"
    write_set(
        job.folder, hessian_set(job.config, surface.model, members, analyses.tolerance(), title, description)
    )
    return replace(scan, set=title)


def run(job: Job) -> ScanSummary:
    settings, began = job.config.lm_scan, time.perf_counter()
    analyses = Analyses(job.config, surface := load_surface(job.config, job.inputs, settings.weights))
    if not (tasks := list(analyses.tasks())) and settings.observables is None:
        raise InputError("observables: there is nothing to scan")
    tolerance = analyses.tolerance()
    surface.eigenvectors(
        tolerance
    )  # Every task needs them, so they count as loading and not as the first task.
    seconds: dict[str, float] = defaultdict(float, loading=time.perf_counter() - began)

    def timed(unit: int) -> tuple[Findings, float]:
        start = time.perf_counter()
        return tasks[unit].run(), time.perf_counter() - start

    units = job.work.results("scans", len(tasks), timed, share=in_processes)
    for task, (_, own) in zip(tasks, units):
        seconds[task.kind] += own
    found = analyses.completed(Findings.joined([Findings.from_json(stored) for stored, _ in units]))
    exported = {name: _exported(job, analyses, name, found.scans[name]) for name in settings.export}
    found = replace(found, scans=found.scans | exported)
    for key in filter(found.get, _OWN_FILES):
        save_json(job.folder / f"{key}.json", found[key])
    for name, table in found.tables():
        if table.rows:
            write_csv(job.folder / f"{name}.csv", table)
    counts = None
    if ratios := found.ratio_map:
        counts = RatioCounts(
            ratios=ratios.ratios, status_counts=ratios.status_counts, seconds=seconds["ratio_map"]
        )
    return ScanSummary(
        scans=found.scans,
        ratio_map=counts,
        removal=found.removal or None,
        contours=found.contours or None,
        tolerance=str(tolerance),
        likelihood="surrogate" if surface.surrogate else "exact",
        checked=surface.checked,
        weights=settings.weights,
        lower_minimum=found.lower_minimum,
        seconds=dict(seconds),
        warnings=analyses.warnings(found, tolerance),
        approximations=scan_approximations(job.config),
    )
