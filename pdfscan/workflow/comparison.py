"""Put the stored replicas and posterior samples of a run beside its scans and its Hessian."""

from collections.abc import Sequence
from dataclasses import replace

from pdfscan.analysis.results.sampling import Comparison
from pdfscan.analysis.samples import compare
from pdfscan.analysis.scans import Quantity
from pdfscan.analysis.surface import Surface
from pdfscan.errors import InputError
from pdfscan.tensors import tensor
from pdfscan.workflow.pipeline import Pipeline

_SAMPLED = ("replicas", "posterior")


def compare_methods(pipeline: Pipeline, surface: Surface, quantities: Sequence[Quantity]) -> Comparison:
    """A method whose stage is not current is left out, with a warning. One of the two must be current."""
    if pipeline.config.lm_scan.weights:
        raise InputError(
            "lm_scan.weights: replicas and the posterior ignore them; give the data sets a 'weight'"
        )
    if not quantities:
        raise InputError("observables: there is nothing to compare")
    statuses = pipeline.statuses(_SAMPLED, _SAMPLED)
    stored = {
        name: one
        for name in _SAMPLED
        if statuses[name].state == "current" and (one := statuses[name].artifact)
    }
    lacking = [
        f"the {name} stage is {statuses[name]}; run '{pipeline.command(name)}' to include it"
        for name in _SAMPLED
        if name not in stored
    ]
    if not stored:
        raise InputError(lacking[0])
    if len(factors := {one.summary["inflate"] for one in stored.values()}) > 1:
        raise InputError("posterior.inflate: differs from replicas.inflate, so the two cannot be compared")
    samples = {
        name: tensor(one.arrays("samples.npz")["parameters"]).flatten(0, -2) for name, one in stored.items()
    }
    found = compare(surface, quantities, samples, factors.pop())
    return replace(found, warnings=[*lacking, *found.warnings])
