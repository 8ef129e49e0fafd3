"""The files in which ``sample`` and ``train`` keep the minimum and the surrogate, and the chi2 surface of both."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from pdfscan.analysis.best_fit import Minimum
from pdfscan.analysis.results.training import TrainingSummary
from pdfscan.analysis.surface import Surface
from pdfscan.artifacts import Artifact
from pdfscan.config import Config
from pdfscan.config.build.training_points import network_inputs
from pdfscan.errors import InputError
from pdfscan.inference.pool import Pool
from pdfscan.model import FitModel
from pdfscan.storage import Arrays
from pdfscan.surrogate.component_network import ComponentNetwork
from pdfscan.surrogate.expansion import Expansion
from pdfscan.surrogate.roles import TRAIN
from pdfscan.surrogate.scalar_network import ScalarNetwork
from pdfscan.surrogate.trained import Surrogate, TrainingRegion
from pdfscan.tensors import array, tensor
from pdfscan.workflow.prepared_fit import PreparedFit
from pdfscan.workflow.stored_training import load_training_points


def minimum_arrays(minimum: Minimum) -> Arrays:
    """The entries of ``fit.npz`` from which ``load_minimum`` gets it back."""
    pool = {f"pool/{key}": array(value) for key, value in vars(minimum.pool).items()}
    return {"best": array(minimum.parameters), "t0": minimum.t0, **pool}


def load_minimum(sample: Artifact) -> Minimum | None:
    """None if there was no fit, since the data sets have no theory here."""
    if "best" not in (stored := sample.arrays("fit.npz")):
        return None
    pool = Pool(*(tensor(stored[f"pool/{one.name}"]) for one in fields(Pool)))
    return Minimum(tensor(stored["best"]), stored["t0"], pool)


def scalar_network_arrays(network: ScalarNetwork) -> Arrays:
    """The entries of a network's file: weights0, biases0, weights1 and so on."""
    layers = enumerate(network.layers)
    return {
        f"{kind}{k}": array(part) for k, layer in layers for kind, part in zip(("weights", "biases"), layer)
    }


def _scalar_network(train: Artifact, name: str) -> ScalarNetwork:
    arrays = train.arrays(f"{name}.npz")
    layers = range(len(arrays) // 2)
    return ScalarNetwork([(tensor(arrays[f"weights{k}"]), tensor(arrays[f"biases{k}"])) for k in layers])


def _training_region(sample: Artifact, kept: np.ndarray) -> TrainingRegion | None:
    if (drawn := load_training_points(sample)).parameters is None:
        return None
    members = sample.arrays("fit.npz")["members"]
    return TrainingRegion(tensor(members), tensor(drawn.parameters[kept & (drawn.role == TRAIN)]))


def load_surrogate(config: Config, model: FitModel, sample: Artifact, train: Artifact) -> Surrogate:
    """The trained networks, reading the PDFs of the model's form."""
    summary, used = TrainingSummary.from_json(train.summary), train.arrays("replicas.npz")
    components, sets = None, []
    if summary.architecture == "components":
        components = ComponentNetwork(
            **{key: tensor(one) for key, one in train.arrays("components.npz").items()}
        )
    else:
        sets = [_scalar_network(train, f"set-{k}") for k in range(len(summary.datasets))]
    expansion = None
    if "expansion" in summary.network_parameters:
        expansion = Expansion(**{key: tensor(one) for key, one in train.arrays("expansion.npz").items()})
    return Surrogate(
        points=summary.datasets,
        exact_exists=summary.exact_likelihood,
        pdf_inputs=network_inputs(config, model, with_theory_parameters=False),
        all_inputs=network_inputs(config, model, with_theory_parameters=True),
        t0=used["t0"],
        components=components,
        sets=sets,
        remainder=_scalar_network(train, "remainder") if "remainder" in summary.network_parameters else None,
        observable_networks={
            name: _scalar_network(train, f"observable-{k}") for k, name in enumerate(summary.observables)
        },
        region=_training_region(sample, used["kept"]),
        expansion=expansion,
    )


def load_surface(
    config: Config, inputs: Mapping[str, Artifact], weights: Mapping[str, float] | None = None
) -> Surface:
    """The surface of a stored fit. It has a surrogate if ``inputs`` hold the artifact of ``train``."""
    if "train" not in inputs and not config.has_theory:
        raise InputError("likelihood: there is no exact one, since the data sets have no theory here")
    prepared = PreparedFit(config, inputs, weights)
    model, sample = prepared.model, inputs["sample"]
    surrogate = load_surrogate(config, model, sample, inputs["train"]) if "train" in inputs else None
    return Surface(model, load_minimum(sample), surrogate, weights, config.hessian.step, keep=prepared.keep)
