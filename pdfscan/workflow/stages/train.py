"""The ``train`` stage: fit the surrogate's networks to the truth."""

import time

import numpy as np

from pdfscan.analysis.results.training import LeftOut, SampleSummary, TrainingSummary, TruthSummary
from pdfscan.config.build.model import build_model, model_without_data
from pdfscan.config.build.training_points import inputs_at_points
from pdfscan.errors import InputError
from pdfscan.storage import Arrays, load_arrays, save_arrays
from pdfscan.surrogate.expansion import expand
from pdfscan.surrogate.training import Training, scalar_targets
from pdfscan.tensors import array
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.stored_fit import load_minimum, scalar_network_arrays
from pdfscan.workflow.stored_training import load_training_points, load_truth, open_parts


def run(job: Job) -> TrainingSummary:
    config, settings, model = job.config, job.config.train, model_without_data(job.config)
    sample, computed = job.inputs["sample"], job.inputs["compute-truth"]
    about, truth = TruthSummary.from_json(computed.summary), load_truth(computed)
    architecture = settings.architecture or ("components" if about.parts else "paper")
    if architecture == "components" and not about.parts:
        raise InputError("train.architecture: 'components' needs predictions for every set; use 'paper'")
    training = Training(model.form, load_training_points(sample), truth, settings.max_delta_chi2)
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
        # Our own theory applies its parameters after the network. Predictions from outside include them.
        inputs = inputs_at_points(config, model, with_theory_parameters=not about.exact_likelihood)
        parts = [computed.folder / name for name in about.parts]
        network = training.component_network(lambda: open_parts(parts), inputs, settings.quadratic)
        networks["components"] = {key: array(value) for key, value in vars(network).items()}
        if about.exact_likelihood and (minimum := load_minimum(sample)):
            expansion = expand(build_model(config), minimum.parameters, minimum.t0, minimum.pool.far)
            networks["expansion"] = {key: array(value) for key, value in vars(expansion).items()}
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
