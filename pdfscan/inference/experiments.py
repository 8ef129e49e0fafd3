"""Fit many pseudo-experiments at once, and find how far each one's profile of chi2 has risen at the truth.

Every experiment is a variant of the likelihood, with its own data and its own centres of the priors. Fluctuations
change the heights of the valleys of chi2 by much more than 1, so each experiment is fitted in all known valleys.

The interval of an observable X is the range in which the profile stays within the tolerance. It therefore holds the
true X if the profile does so there, which one constrained fit decides, for every tolerance at once. (The two differ
only where a ridge above the tolerance lies between the fit and the truth, since an interval ends at its first
crossing.) For Gaussian data and a linear model, Delta chi2 at the truth has the chi2 distribution with one degree of
freedom, which is why Delta chi2 = 1 then covers 68.27%.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pdfscan.confidence import ONE_SIGMA
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import Solution, fit
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import Likelihood
from pdfscan.tensors import tensor, zeros

#: Fits stop once a step promises less than this in chi2, which is within 3% of a standard deviation of the minimum.
_PRECISION = 1e-3
#: A fit has ended in another valley than the first if it is lower by this, ten times the fits' precision.
_OTHER_VALLEY = 0.01
#: A fit on the surrogate is not the lowest if both likelihoods put it this far above another.
_CLOSE_CALL = 1.0
#: The most Newton steps of a constrained fit. It goes to the truth in one move, which may be many errors long.
_ITERATIONS = 60


@dataclass(frozen=True)
class Fits:
    """The ``parameters`` (valley, experiment, par) that each experiment's fit has reached from each valley.

    ``chi2`` (valley, experiment) is infinite where a fit did not converge.
    """

    parameters: Tensor
    chi2: Tensor

    @property
    def best(self) -> Tensor:
        """The lowest fit (experiment, par)."""
        return self.parameters[self.chi2.argmin(0), torch.arange(self.chi2.shape[1])]

    @property
    def converged(self) -> Tensor:
        return self.chi2.isfinite().any(0)

    @property
    def elsewhere(self) -> Tensor:
        """Whether (experiment,) the lowest fit is not the one from the first valley."""
        return self.chi2.amin(0) < self.chi2[0] - _OTHER_VALLEY


def _values(found: Solution) -> Tensor:
    return torch.where(found.converged, found.value, torch.inf)


def fit_experiments(exact: Likelihood, guide: Likelihood | None, minima: Tensor, count: int) -> Fits:
    """Fit each of the ``count`` variants of ``exact`` from all ``minima`` (valley, par).

    A surrogate ``guide`` with the same variants goes first. The exact likelihood then takes the last steps of those
    fits that may be the lowest, and only evaluates the others.
    """
    variant, parameters = torch.arange(count).repeat(len(minima)), minima.repeat_interleave(count, 0)
    chi2, rows = zeros(len(variant)), torch.arange(len(variant))
    if guide:
        led = fit(guide, parameters, variant, _PRECISION)
        parameters = torch.where(led.converged[:, None], led.parameters, parameters)
        chi2 = exact.chi2(parameters, variant).total.nan_to_num(torch.inf)
        lowest = chi2.view(-1, count).amin(0)[variant]
        rows = rows[~(led.converged & (chi2.minimum(led.value) > lowest + _CLOSE_CALL))]
    found = fit(exact, parameters[rows], variant[rows], _PRECISION)
    parameters[rows], chi2[rows] = found.parameters, _values(found)
    return Fits(parameters.unflatten(0, (-1, count)), chi2.view(-1, count))


def profiles_at(
    exact: Likelihood, guide: Likelihood | None, fits: Fits, observables: ObservableSet, truth: Tensor
) -> Chi2:
    """Delta chi2 (experiment, observable) of each profile at the ``truth`` (observable,); NaN where no fit converged.

    Another valley can only lower the profile if its own minimum lies below it, so only those valleys are tried.
    The total includes what is left of the spring. That makes up for its lag, and is large if a bound keeps the fit
    from the truth.
    """
    scanner = Scanner(exact, fits.best, Tolerance("fixed", 1.0, ONE_SIGMA), guide)
    variant, which = torch.cartesian_prod(torch.arange(len(fits.best)), torch.arange(len(truth))).T
    upwards = scanner.rays(observables, which[:, None], tensor([[1.0]] * len(which)), variant)
    rays, t = upwards.pinned_through(truth[which, None])
    parameters, chi2 = fits.best[variant], torch.full_like(t, torch.inf)
    heights, order = fits.chi2.sort(0)
    # Fits from several valleys may have reached the same minimum.
    heights[1:][heights.diff(dim=0) < _OTHER_VALLEY] = torch.inf
    for height, valley in zip(heights[:, variant], order[:, variant]):
        if not len(rows := (height < chi2).nonzero()[:, 0]):
            continue
        own, start = rays.take(rows), fits.parameters[valley[rows], variant[rows]]
        if guide:
            led = scanner.pull(scanner.guide, observables, own, t[rows], start, iterations=_ITERATIONS)
            start = torch.where(led.converged[:, None], led.parameters, start)
        found = scanner.pull(scanner.final, observables, own, t[rows], start, iterations=_ITERATIONS)
        lower = _values(found) < chi2[rows]
        parameters[rows[lower]], chi2[rows[lower]] = found.parameters[lower], found.value[lower]
    change = scanner.change(scanner.final, parameters, variant)
    change.total[:] = (chi2 - scanner.final.best.total[variant]).clamp_min(0).nan_to_num(torch.nan, torch.nan)
    return Chi2(change.columns.unflatten(0, (-1, len(truth))))
