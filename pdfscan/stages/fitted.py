"""A finished fit, loaded for scans: its likelihoods, its minimum and its eigenvector sets."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdfscan.errors import InputError, StageError
from pdfscan.inference.hessian import Eigenvectors, eigenvector_sets
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import fit
from pdfscan.likelihood.total import Likelihood
from pdfscan.stages.artifacts import Artifact
from pdfscan.stages.config import Config
from pdfscan.stages.formulas import Formulas
from pdfscan.stages.problem import Problem
from pdfscan.stages.sampled import TRAIN, Sampled
from pdfscan.stages.trained import Trained
from pdfscan.tensors import tensor
from pdfscan.theory.expressions import Formula
from pdfscan.theory.observables import Observables


class Fitted:
    """The surrogate is used if ``inputs`` has one. ``weights`` multiply the chi2 of data sets."""

    def __init__(
        self, config: Config, inputs: Mapping[str, Artifact], weights: Mapping[str, float] | None = None
    ) -> None:
        self.config, self.problem = config, Problem(config)
        self.sampled = Sampled(self.problem, inputs["sample"])
        self.trained = Trained(self.problem, inputs["train"]) if "train" in inputs else None
        #: Whether an exact likelihood has the last word.
        self.checked = self.trained is None or self.trained.exact_exists
        if self.checked and not config.has_theory:
            raise InputError("likelihood: there is no exact one, since the data sets have no theory here")
        self.names = self.trained.names if self.trained else self.problem.names
        if unknown := set(weights or ()) - set(self.names):
            raise InputError(f"lm_scan.weights: there is no data set '{unknown.pop()}'")
        self.weights, self._reweighted = self.problem.weights(self.names, weights), bool(weights)
        if not self.weights.any():
            raise InputError("lm_scan.weights: every data set is removed")
        learned = self.trained.observables if self.trained else {}
        self.formulas = Formulas(self.problem, config.all_observables, learned=learned)

    def weighted(self, weights: np.ndarray) -> list[Likelihood]:
        """The surrogate and the exact likelihood, as far as they exist, with ``weights`` (variant, set)."""
        problem = self.problem
        data = [self.trained.data_term(weights)] if self.trained else []
        if self.checked:
            data.append(problem.data_term(problem.exact, problem.covariance(self.sampled.fit["t0"]), weights))
        return [problem.likelihood(term) for term in data]

    @cached_property
    def likelihoods(self) -> list[Likelihood]:
        return self.weighted(self.weights)

    def minima(self, likelihoods: Sequence[Likelihood], start: Tensor) -> tuple[Tensor, Tensor]:
        """The minimum (variant, par) of each variant, and whether it was found."""
        variants = torch.arange(len(likelihoods[-1].data.points))
        parameters = start.expand(len(variants), -1)
        for likelihood in likelihoods:
            solution = fit(
                likelihood, parameters, variants, iterations=60 if likelihood is not likelihoods[-1] else 200
            )
            parameters = torch.where(solution.converged[:, None], solution.parameters, parameters)
        return solution.parameters, solution.converged

    @cached_property
    def best(self) -> Tensor:
        stored = self.sampled.fit
        if self.checked and not self._reweighted:
            return tensor(stored["best"])
        parameters, converged = self.minima(
            self.likelihoods, tensor(stored["best"] if self.checked else stored["members"][0])
        )
        if not converged[0]:
            raise StageError(
                "no minimum was found for this likelihood; draw the replicas closer to the best fit"
            )
        return parameters[0]

    @cached_property
    def eigenvectors(self) -> Eigenvectors:
        """Replicas of LHAPDF sets do not surround the fit, so their surrogate is no guide to its curvature."""
        guide = self.likelihoods[-1 if self.sampled.from_sets else 0]
        return eigenvector_sets(
            guide, self.likelihoods[-1], self.best, self.problem.tolerance, self.config.hessian.step
        )

    def scanner(self, confidence: float | None = None) -> Scanner:
        return Scanner(self.likelihoods, self.best[None], self.problem.tolerance.at(confidence))

    def observables(self, formulas: Sequence[Formula]) -> Observables:
        return Observables(formulas, self.problem.evolution, self.problem.form.mixing)

    @cached_property
    def _training_region(self) -> tuple[Tensor, Tensor, Tensor]:
        assert self.trained is not None
        members, arrays = tensor(self.sampled.fit["members"]), self.sampled.arrays
        to_steps = torch.linalg.pinv((members[1::2] - members[2::2]) / 2)
        used = tensor(arrays["parameters"][self.trained.replicas["kept"] & (arrays["role"] == TRAIN)])
        return members[0], to_steps, (used - members[0]) @ to_steps

    def outside_training(self, parameters: Tensor) -> Tensor:
        """Whether fewer than five training replicas lie further out in each point's direction."""
        centre, to_steps, replicas = self._training_region
        points = (parameters - centre) @ to_steps
        return (replicas @ points.T > points.square().sum(1)).sum(0) < 5
