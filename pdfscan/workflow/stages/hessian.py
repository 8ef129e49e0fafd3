"""The ``hessian`` stage: the eigenvector sets of the fit, written as an LHAPDF 6 set."""

import numpy as np

from pdfscan.analysis.hessian_summary import directions, failure
from pdfscan.analysis.range_ends import cut_warnings, cutting
from pdfscan.analysis.results.sets import HessianSummary
from pdfscan.analysis.set_curves import set_curves
from pdfscan.analysis.surface import hessian_ends
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.mass_steps import deviations, require_accurate
from pdfscan.config.build.model import written_tolerance
from pdfscan.config.build.pulls import data_against_theory
from pdfscan.report.tables_out import write_csv, write_pulls
from pdfscan.results import Table
from pdfscan.storage import save_arrays, save_json, slug
from pdfscan.workflow.hessian_sets import write_hessian_sets
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.stored_fit import load_surface


def run(job: Job) -> HessianSummary:
    config, folder = job.config, job.folder
    surface, tolerance = load_surface(config, job.inputs), written_tolerance(config)
    require_accurate(config, deviations(config, surface.model, surface.minimum), tolerance)
    model, found = surface.model, surface.eigenvectors(tolerance)
    name = config.hessian.name or f"{slug(config.name)}_hessian"
    pdf_set, variations, members = write_hessian_sets(config, surface, tolerance, name, folder)
    names, values = np.array(list(members[0])), np.array([list(one.values()) for one in members])
    save_arrays(folder / "members.npz", {"names": names, "parameters": values})
    rows = [[member, *own] for member, own in enumerate(values.tolist())]
    write_csv(folder / "members.csv", Table(["member", *members[0]], rows))
    further = ["s - sbar"] * config.parametrisation.strange_asymmetry + [
        "c"
    ] * config.parametrisation.fitted_charm
    curves = set_curves([pdf_set], model.form.hadron, model.evolution.qcd.q0, further)
    save_json(folder / "pdfs.json", curves)
    if surface.minimum is not None and surface.checked:
        theory, lower, upper = hessian_ends(model.predictions(found.members))
        pulls = data_against_theory(config, model, theory, surface.minimum.t0)
        write_pulls(folder, pulls.with_band(lower, upper, tolerance.confidence))
    return HessianSummary(
        set=name,
        members=len(members),
        tolerance=str(tolerance),
        step=min(config.hessian.step, tolerance.delta_chi2),
        checked=surface.checked,
        directions=directions(found),
        variations=variations or None,
        failure=failure(found),
        warnings=tolerance.warnings + cut_warnings(model, cutting(model, found.members)),
        approximations=approximations(config),
    )
