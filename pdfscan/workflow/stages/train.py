"""The ``train`` stage: fit the surrogate's networks to the truth."""

import time
from functools import cache, partial

import numpy as np
from torch import Tensor

from pdfscan.analysis.results.training import LeftOut, SampleSummary, TrainingSummary, TruthSummary
from pdfscan.config.build.model import build_model, model_without_data
from pdfscan.config.build.training_points import inputs_at_points
from pdfscan.config.build.truth import exact_theory
from pdfscan.errors import InputError
from pdfscan.storage import Arrays, load_arrays, save_arrays
from pdfscan.surrogate.expanding import expand
from pdfscan.surrogate.training import Training, scalar_targets
from pdfscan.surrogate.training_points import TrainingPoints
from pdfscan.surrogate.truth import Truth
from pdfscan.tensors import array, tensor
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.stored_fit import load_minimum, scalar_network_arrays
from pdfscan.workflow.stored_training import load_training_points, load_truth


def _component_networks(
    job: Job, training: Training, drawn: TrainingPoints, truth: Truth, about: TruthSummary
) -> dict[str, Arrays]:
    """The component network and, for pdfscan's own theory, its expansion.

    Our own components are computed again, which is about as quick as reading them would be.
    """
    config, own = job.config, about.exact_likelihood
    model, networks = build_model(config) if own else model_without_data(config), dict[str, object]()
    if own:
        theory = cache(partial(exact_theory, config, model, drawn, truth.t0))

        def components(rows: np.ndarray) -> Tensor:
            return theory(int(drawn.origin[rows[0]])).components(rows)
    else:
        stored = job.inputs["compute-truth"].arrays(about.parts[0])

        def components(rows: np.ndarray) -> Tensor:
            return tensor(np.hstack([stored[f"predictions/{name}"][rows] for name in truth.points]))

    # Our own theory applies its parameters after the network. Predictions from outside include them.
    inputs = inputs_at_points(config, model, with_theory_parameters=not own)
    networks["components"] = training.component_network(components, inputs, config.train.quadratic)
    if own and (minimum := load_minimum(job.inputs["sample"])):
        networks["expansion"] = expand(model, minimum.parameters, minimum.t0, minimum.pool.far)
    return {name: {key: array(part) for key, part in vars(one).items()} for name, one in networks.items()}


def run(job: Job) -> TrainingSummary:
    config, settings, model = job.config, job.config.train, model_without_data(job.config)
    sample, computed = job.inputs["sample"], job.inputs["compute-truth"]
    about, truth = TruthSummary.from_json(computed.summary), load_truth(computed)
    predicts = about.exact_likelihood or bool(about.parts)
    architecture = settings.architecture or ("components" if predicts else "paper")
    if architecture == "components" and not predicts:
        raise InputError("train.architecture: 'components' needs predictions for every set; use 'paper'")
    drawn = load_training_points(sample)
    training = Training(model.form, drawn, truth, settings.max_delta_chi2)
    targets = scalar_targets(truth, with_chi2=architecture == "paper")

    def train_one(unit: int) -> Arrays:
        began, inputs = time.perf_counter(), inputs_at_points(config, model, with_theory_parameters=True)
        checked = not config.compute_truth.external
        network = training.scalar_network(targets[unit], inputs, settings.iterations, checked)
        return scalar_network_arrays(network) | {"seconds": np.array(time.perf_counter() - began)}

    paths = job.work.units("networks", len(targets), train_one)
    networks = {target.name: load_arrays(path) for target, path in zip(targets, paths)}
    seconds = {name: float(arrays.pop("seconds")) for name, arrays in networks.items()}
    if architecture == "components":
        networks |= _component_networks(job, training, drawn, truth, about)
    for name, arrays in networks.items():
        save_arrays(job.folder / f"{name}.npz", arrays)
    used = {"kept": training.kept, "delta_chi2": training.delta_chi2, "t0": truth.t0}
    save_arrays(job.folder / "replicas.npz", used)
    count, fraction = training.left_out(len(SampleSummary.from_json(sample.summary).not_integrable))
    rule = f"not integrable, not finite, or Delta chi2 above {settings.max_delta_chi2:g}"
    return TrainingSummary(
        architecture=architecture,
        exact_likelihood=about.exact_likelihood,
        datasets=about.datasets,
        observables=about.observables,
        network_parameters={name: sum(one.size for one in own.values()) for name, own in networks.items()},
        network_seconds=seconds,
        training_replicas=len(training.rows),
        left_out=LeftOut(rule=rule, replicas=count, fraction=fraction),
    )
