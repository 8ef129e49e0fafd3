"""Likelihoods of three parameters a, b and c, whose answers can be worked out by other means.

They are built directly, with no configuration, no data set and no PDFs.
"""

from dataclasses import dataclass

import torch

from pdfscan.dual import Dual, concatenate
from pdfscan.inference.intervals import find_ends
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.likelihood.total import Likelihood
from pdfscan.parametrisations.parameters import Affine, Parameters, Prior
from pdfscan.tensors import indices, tensor


@dataclass
class Toy:
    """One data set whose residuals are a function of the parameters a, b and c."""

    residuals: object
    points = indices([[12]])

    def terms(self, state, _variant):
        return [self.residuals(state.parameters)], None

    def chi2(self, state, _variant):
        total = self.residuals(state.parameters).value.square().sum(1)
        return total, total[:, None]


@dataclass
class BarePoint:
    declared: Parameters
    parameters: Dual

    def slack(self):
        return self.declared.slack(self.parameters)


@dataclass
class BareForm:
    """As much of a parametrisation as a likelihood needs: parameters and their limits."""

    parameters: Parameters
    error_directions = False

    def at(self, parameters):
        return BarePoint(self.parameters, parameters)


@dataclass
class ToyObservables:
    """Functions of the parameters, as an ``ObservableSet``."""

    functions: tuple
    signed: torch.Tensor

    def __len__(self):
        return len(self.functions)

    def __call__(self, point, which=None):
        values = concatenate([function(point.parameters) for function in self.functions])
        return values if which is None else values[which]


def toy(residuals, *functions, limits=None, prior_width=None, signed=True):
    """The likelihood with these ``residuals``, and the ``functions`` as observables.

    ``limits`` are (lowest, highest) by name. Observables that are not ``signed`` are scanned in their logarithm.
    """
    bounds = {
        f"{name} {side}": Affine({name: sign}, -sign * limit)
        for name, own in (limits or {}).items()
        for sign, side, limit in zip((1.0, -1.0), ("lowest", "highest"), own)
    }
    priors = dict.fromkeys("abc", Prior(0.0, prior_width)) if prior_width else None
    form = BareForm(Parameters(dict.fromkeys("abc", 0.0), priors=priors, limits=bounds))
    return Likelihood(form, Toy(residuals)), ToyObservables(functions, torch.full([len(functions)], signed))


def independent_sets(values):
    """The ``Chi2`` of data sets with the ``values`` (..., set), which share no errors, without priors or bounds."""
    datasets = tensor(values)
    nothing = torch.zeros_like(datasets[..., 0])
    return Chi2.of(data=datasets.sum(-1), priors=nothing, bounds=nothing, datasets=datasets)


def intervals(scanner, observables, pool=None):
    rays = scanner.both_sides(observables)
    return rays, find_ends(scanner, observables, rays, pool)
