"""Likelihoods of three parameters a, b and c, whose answers can be worked out by other means."""

from dataclasses import dataclass

from support import problem_of

from pdfscan.inference.intervals import find_ends
from pdfscan.likelihood.total import Likelihood
from pdfscan.tensors import indices, zeros
from pdfscan.theory.observables import Function, Observables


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


def toy(residuals, *functions, limits=None):
    frozen = problem_of({}).form
    fixed = dict(zip(frozen.names, frozen.start.tolist()))
    problem = problem_of(
        {
            "parametrisation": {"fixed": fixed, "limits": limits or {}},
            "theory_parameters": {name: {} for name in "abc"},
        }
    )
    formulas = [Function(lambda state, own=own: own(state.parameters)) for own in functions]
    return Likelihood(problem.form, Toy(residuals), zeros(3), zeros(3)), Observables(
        formulas, problem.evolution, problem.form.mixing
    )


def intervals(scanner, observables, pool=None):
    rays = scanner.both_sides(observables)
    return rays, find_ends(scanner, observables, rays, pool)
