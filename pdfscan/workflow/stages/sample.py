"""The ``sample`` stage: find the best fit, and draw the training points of the surrogate around it."""

import numpy as np
import torch

from pdfscan.analysis.fit_quality import describe_fit
from pdfscan.analysis.results.training import SampleSummary
from pdfscan.analysis.surface import Surface
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.closure import check_closure
from pdfscan.config.build.formulas import check_fittable
from pdfscan.config.build.model import build_model, fit_model, model_without_data
from pdfscan.config.build.plausibility import fit_warnings
from pdfscan.config.build.pulls import data_against_theory
from pdfscan.config.build.training_points import members_to_draw_around, points_of_form, points_of_sets
from pdfscan.pdfsets.parameter_grids import write_grids
from pdfscan.report.tables_out import write_csv, write_pulls
from pdfscan.storage import save_arrays
from pdfscan.tensors import array, tensor
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.stored_fit import minimum_arrays
from pdfscan.workflow.stored_training import save_training_points


def run(job: Job) -> SampleSummary:
    config, settings, folder = job.config, job.config.sample, job.folder
    check_fittable(config)
    check_closure(config)
    model = build_model(config) if config.has_theory else model_without_data(config)
    arrays = {"names": np.array(model.form.parameters.names)}
    surface = best_fit = warnings = None
    if config.has_theory:
        surface = Surface(model, minimum := fit_model(config, model), expands=True)
        best_fit = describe_fit(model, minimum, surface.final)
        warnings = fit_warnings(config, model, minimum, best_fit)
        arrays |= minimum_arrays(minimum)
        theory = model.predictions(minimum.parameters[None])[0]
        write_pulls(folder, data_against_theory(config, model, theory, minimum.t0))
    if settings.sets:
        drawn, dropped = points_of_sets(config, model), list[int]()
    else:
        members = members_to_draw_around(config, model, surface)
        drawn, dropped = points_of_form(config, model, members, surface)
        arrays["members"] = array(members)
        write_csv(folder / "replicas.csv", drawn.table(model.form))
        if settings.grids != "none":
            parameters = torch.cat([members[:1], tensor(drawn.parameters)])
            write_grids(
                model.form, model.evolution, parameters, folder / "replicas", settings.grids == "evolved"
            )
    save_arrays(folder / "fit.npz", arrays)
    save_training_points(folder, drawn)
    return SampleSummary(
        best_fit=best_fit,
        warnings=warnings,
        replicas=drawn.counts,
        not_integrable=dropped,
        approximations=approximations(config),
    )
