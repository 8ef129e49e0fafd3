"""Pseudo-experiments: the data of a fit drawn anew, and what each draw gives as a replica or in a closure test.

The priors count as measurements of the parameters, so their centres are drawn too. Fits to such draws scatter
with the covariance of the posterior if the model is linear; with fixed centres they would scatter too little.
The covariance stays at the fit's own t0 throughout.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.surface import Surface
from pdfscan.data.measurement import Measurement
from pdfscan.dual import Dual
from pdfscan.inference.experiments import Fits, fit_experiments, profiles_at
from pdfscan.likelihood.covariance import t0_errors
from pdfscan.likelihood.noise import NoisyResiduals, noise, normals
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import DataTerm, Likelihood, TakesValues
from pdfscan.likelihood.xfitter_chi2 import XFitterChi2, running_errors
from pdfscan.storage import Arrays
from pdfscan.tensors import array, tensor
from pdfscan.theory.observables import Observables


def known_minima(surface: Surface) -> Tensor:
    """The best fit, and then the other local minima that were found around it, (valley, par)."""
    return torch.cat([surface.best[None], *([] if surface.pool is None else [surface.pool.minima])])


@dataclass(frozen=True)
class Experiments:
    """Draws of the data of ``surface`` around ``values`` (point,), and of the priors around ``centres`` (par,).

    The noise is that which chi2 assumes where the predictions are ``theory`` (point,), times the ``factors`` (set,)
    for the data and the ``inflate`` for the priors.
    """

    surface: Surface
    values: np.ndarray
    centres: Tensor
    theory: np.ndarray
    factors: np.ndarray
    inflate: float = 1.0

    @staticmethod
    def replicas(surface: Surface, inflate: float) -> "Experiments":
        """Around the measured data, with all errors multiplied by ``inflate``.

        A weight w on a set's chi2 is the same as errors that are sqrt(w) times smaller, and so is its noise.
        """
        model, weights = surface.model, surface.weights[0]
        values = np.concatenate([one.values for one in model.measurements.values()])
        factors = inflate / np.sqrt(np.where(weights > 0, weights, np.inf))
        theory = model.predictions(surface.best[None])[0]
        kind = _RunningReplicas if model.definition == "xfitter" else Experiments
        return kind(surface, values, model.form.parameters.centre, theory, factors, inflate)

    @cached_property
    def _measurements(self) -> dict[str, Measurement]:
        """The data sets, with each error at the size that it has in chi2."""
        model, minimum = self.surface.model, self.surface.minimum
        assert minimum is not None
        ends = np.cumsum([len(one) for one in model.measurements.values()])[:-1]
        found = {}
        for (name, one), t0, theory in zip(
            model.measurements.items(), np.split(minimum.t0, ends), np.split(self.theory, ends)
        ):
            if model.definition == "xfitter":
                found[name] = replace(one, errors=running_errors(one, theory))
            else:
                found[name] = replace(one, errors=t0_errors(one, t0 if model.definition == "t0" else None))
        return found

    def _redrawn(self, seed: Sequence[int], count: int) -> Callable[[TakesValues], DataTerm]:
        """What turns the chi2 of the measured data into that of ``count`` experiments."""
        draws = [noise(name, one, seed, count) for name, one in self._measurements.items()]
        values = tensor(self.values + np.hstack([own * factor for own, factor in zip(draws, self.factors)]))
        return lambda data: data.with_values(values)

    def likelihoods(self, seed: Sequence[int], count: int) -> tuple[Likelihood, Likelihood | None]:
        """The exact likelihood and its surrogate, with ``count`` experiments as their variants.

        Networks that have learned chi2 itself know only the measured data, and are no guide here.
        """
        redrawn = self._redrawn(seed, count)
        precision = self.surface.form.parameters.precision
        widths = torch.where(precision > 0, self.inflate / precision, 0.0)
        centres = self.centres + widths * tensor(normals(seed, "priors", count, len(widths)))
        exact, guide = (
            replace(one, data=redrawn(one.data), centres=centres)
            if one and isinstance(one.data, TakesValues)
            else None
            for one in (self.surface.final, self.surface.guide)
        )
        assert exact is not None
        return exact, guide

    def fitted(self, seed: Sequence[int], count: int) -> Arrays:
        """For ``count`` experiments: the best ``parameters``, and if these ``converged`` and lie ``elsewhere``."""
        return _described(fit_experiments(*self.likelihoods(seed, count), known_minima(self.surface), count))

    def tested(
        self,
        seed: Sequence[int],
        count: int,
        observables: Observables,
        truth: np.ndarray,
        tolerance: Tolerance,
    ) -> Arrays:
        """The same, and how each experiment compares with the ``truth`` (observable,).

        ``fitted`` (experiment, observable) are the observables at the best fit. ``delta_chi2`` is each profile at
        the truth, and ``measure`` is what the ``tolerance`` limits there, such as Delta chi2 + P. Both are infinite
        where no fit reached the truth.
        """
        exact, guide = self.likelihoods(seed, count)
        fits = fit_experiments(exact, guide, known_minima(self.surface), count)
        change, variant = profiles_at(exact, guide, fits, observables, tensor(truth)), torch.arange(count)
        best, reached = exact.chi2(fits.best, variant), change.total.isfinite()
        measure = tolerance.measure(best[:, None], change, exact.points(variant)[:, None])
        return _described(fits) | {
            "chi2": array(best.total),
            "fitted": array(observables(exact.form.at(Dual(fits.best))).value),
            "delta_chi2": array(change.total.where(reached, torch.inf)),
            "measure": array(measure.where(reached, torch.inf)),
        }


class _RunningReplicas(Experiments):
    """Replicas under xFitter's chi2, whose noise has to follow the predictions as its errors do."""

    def _redrawn(self, seed: Sequence[int], count: int) -> Callable[[TakesValues], DataTerm]:
        residuals, _ = self.surface.final.data.terms(
            self.surface.form.at(Dual(self.surface.best[None])), None
        )
        draws = normals(seed, "residuals", count, sum(part.value.shape[1] for part in residuals))
        # With the noise, chi2 is not stationary in the nuisance parameters, so their curvature enters its Hessian.
        return lambda data: NoisyResiduals(
            cast(XFitterChi2, data).with_exact_residuals(), tensor(self.inflate * draws)
        )


def _described(fits: Fits) -> Arrays:
    return {
        "parameters": array(fits.best),
        "converged": array(fits.converged),
        "elsewhere": array(fits.elsewhere),
    }
