"""The ``compute-truth`` stage: exact predictions, chi2 and observables at every training point."""

from functools import cache, partial

from pdfscan.analysis.results.training import TruthSummary
from pdfscan.config.build.model import build_model
from pdfscan.config.build.truth import completed_outside_truth, exact_theory
from pdfscan.errors import InputError
from pdfscan.model import FitModel
from pdfscan.storage import save_arrays
from pdfscan.surrogate.training_points import TrainingPoints
from pdfscan.surrogate.truth import Truth, joined, split_into_parts
from pdfscan.workflow import outside_truth
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.shards import adopt
from pdfscan.workflow.stored_training import load_training_points, open_parts, save_truth

#: The predictions are stored unasked if they take fewer bytes than this.
_SMALL = 20e6


def _own_truth(job: Job, model: FitModel, drawn: TrainingPoints) -> tuple[Truth, list[str]]:
    """Each part is a unit of work. If it holds predictions, its file becomes one of the stage's, and is named too."""
    if not job.config.has_theory:
        raise InputError(
            "compute_truth: no chi2 or predictions come from outside, and the data sets have no theory"
        )
    t0, parts = job.inputs["sample"].arrays("fit.npz")["t0"], split_into_parts(drawn)
    theory = cache(partial(exact_theory, job.config, model, drawn, t0))
    points = {name: len(one) for name, one in model.measurements.items()}
    if (stored := job.config.compute_truth.predictions) is None:
        stored = 8 * len(drawn) * sum(points.values()) < _SMALL
    paths = job.work.units(
        "replicas", len(parts), lambda k: theory(int(drawn.origin[parts[k][0]])).part(parts[k], stored)
    )
    for path in paths if stored else ():
        adopt(path, job.folder / path.name)
    truth = joined(open_parts(paths), points, list(job.config.compute_truth.observables), t0)
    return truth, [path.name for path in paths if stored]


def run(job: Job) -> TruthSummary:
    model, drawn = build_model(job.config), load_training_points(job.inputs["sample"])
    outside = outside_truth.gather(job, model, drawn) if job.config.compute_truth.external else None
    if outside and outside.points:
        truth, parts = completed_outside_truth(job.config, model, drawn, outside), []
        if predictions := outside.part():
            parts.append("predictions.npz")
            save_arrays(job.folder / parts[0], predictions)
    else:
        truth, parts = _own_truth(job, model, drawn)
    truth = outside.added_to(truth) if outside else truth
    save_truth(job.folder, truth, drawn)
    return TruthSummary(
        replicas=len(drawn),
        exact_likelihood=not (outside and outside.points),
        datasets=dict(truth.points),
        observables=list(truth.names),
        parts=parts,
        not_finite=drawn.number[~truth.finite].tolist(),
    )
