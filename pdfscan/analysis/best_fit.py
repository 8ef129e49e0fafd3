"""The best fit on the exact likelihood: the lowest minimum of chi2 that can be found.

Two things make this more than one call of the minimiser. With the t0 prescription, the covariance depends on the
fit's own predictions, so the fit is repeated until they settle. And chi2 may have several minima, so rough scans
around the fit look for others (``inference/pool.py``), and the fit moves to any that is lower.
"""

import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.errors import InputError, StageError
from pdfscan.inference.minimise import fit, minimise
from pdfscan.inference.pool import Pool, make_pool
from pdfscan.likelihood.gaussian import Unfolded
from pdfscan.likelihood.total import WALL_WIDTH, Likelihood, Terms, walls
from pdfscan.model import FitModel
from pdfscan.parametrisations.parameters import CANNOT_KEEP
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.qcd import flavours
from pdfscan.surrogate.expanding import Expander
from pdfscan.tensors import tensor
from pdfscan.theory.expressions import Call, Formula
from pdfscan.theory.observables import Density, Function, Observables

#: t0 has settled once no prediction differs from it by more than this share of the point's error.
#: That leaves chi2 within about 0.02 of its limit. It is an error if so many fits do not get there.
_T0_SETTLED, _T0_ITERATIONS = 0.005, 40
#: Each round brings t0 about ten times closer, so from this share on the next is likely to be the last.
_T0_NEARLY = 0.04
#: The precision in chi2 of the rounds until then, and that of a final fit.
_ROUGH, _PRECISE = 1e-2, 1e-5
#: The standard deviation of random starts around the form's own, in parameters that are of order one.
_START_SPREAD = 0.4
#: Without priors, chi2 may fall ever more slowly towards infinite parameters, so that no fit converges. A fit is
#: then accepted once a step promises less than this.
_FLAT = 2e-3
#: The fit moves to another minimum if that is lower by this much in chi2, which is more than the settling of t0
#: leaves open. At most so many minima are fitted in turn.
_LOWER_MINIMUM, _MOVES = 0.05, 3
#: The pool's scans go to this Delta chi2, the usual tolerance.
_POOL_REACH = 100.0
#: Besides the parameters, they pull each flavour at a small and a large x, which tries its size, and its ratio
#: between these pairs of x, which tries its shape.
_POOL_X, _POOL_RATIOS = (1e-3, 0.3), ((1e-4, 0.1), (0.02, 0.4))
#: A bound that adds more than this to chi2 is broken, and not merely touched.
_BROKEN = 1.0
#: The search for parameters that obey the bounds is tied to the start with this weight. That makes its solution
#: unique, and is far too weak to hold it against a bound.
_TETHER = 1e-2
#: Its precision, which is far below ``_BROKEN``, and its most Newton steps.
_BOUNDS_PRECISION, _BOUNDS_ITERATIONS = 1e-3, 100


@dataclass(frozen=True)
class Minimum:
    """The best fit as later analyses need it.

    ``parameters`` (par,) minimise chi2 with the covariance at ``t0`` (point,). ``pool`` holds points in the other
    valleys of chi2 that were found around it. ``seconds`` is the time that all this took. A fit that has just been
    made, unlike a stored one, still has its exact ``likelihood``, and the ``expander`` that the pool used.
    """

    parameters: Tensor
    t0: np.ndarray
    pool: Pool
    seconds: float = 0.0
    likelihood: Likelihood | None = None
    expander: Expander | None = None


def starting_points(form: Parametrisation, count: int, generator: np.random.Generator) -> Tensor:
    """``count`` starts (row, par): the form's own, and then random ones around it."""
    moves = _START_SPREAD * generator.standard_normal((count, len(form.parameters.names)))
    moves[0] = 0
    return form.parameters.start + tensor(moves)


def lowest_fit(likelihood: Likelihood, starts: Tensor, precision: float = _PRECISE) -> Tensor | None:
    """The parameters (par,) of the lowest fit from ``starts`` (row, par) that converges, or None if none does."""
    solution = fit(likelihood, starts, precision=precision)
    if not solution.converged.any():
        solution = fit(likelihood, solution.parameters, precision=max(precision, _FLAT))
    if not solution.converged.any():
        return None
    return solution.parameters[torch.where(solution.converged, solution.value, torch.inf).argmin()]


def _require_bounds_can_hold(form: Parametrisation) -> None:
    """Refuse settings under which no parameters obey all bounds, such as a gluon that has all the momentum."""

    def objective(parameters: Dual, _rows: Tensor) -> Terms:
        return Terms([(parameters - form.parameters.start) * _TETHER], walls(form.at(parameters)), None)

    nearest = minimise(
        objective, form.parameters.start[None], _BOUNDS_PRECISION, _BOUNDS_ITERATIONS
    ).parameters
    if broken := broken_bound(form, nearest[0]):
        raise InputError(f"parametrisation: {CANNOT_KEEP.format(broken)}")


def broken_bound(form: Parametrisation, parameters: Tensor) -> str | None:
    """The name of the bound that ``parameters`` (par,) break worst, or None if they keep them all."""
    slack = form.at(Dual(parameters[None])).slack().value[0]
    return form.bound_names[int(slack.argmin())] if (slack < -WALL_WIDTH * _BROKEN**0.5).any() else None


def _settled_fit(
    model: FitModel, starts: Tensor, t0: np.ndarray, iterate: bool
) -> tuple[Tensor, np.ndarray, Likelihood]:
    """Fit, take the fit's predictions as t0, and repeat until the two agree (arXiv:0912.2276).

    A t0 that is only roughly right would make chi2 depend on the starting point, and jump with the settings.
    Without ``iterate``, the given ``t0`` (point,) stays. Returns the parameters, their t0 and their likelihood.
    """
    rough = iterate
    for _ in range(_T0_ITERATIONS):
        covariance = model.covariance(t0)
        if rough:
            likelihood = Likelihood(
                model.form, Unfolded(model.predictor, covariance, model.weights(model.names))
            )
        else:
            likelihood = model.likelihood(t0)
        if (best := lowest_fit(likelihood, starts, _ROUGH if rough else _PRECISE)) is None:
            raise StageError(
                "the fit did not converge; try 'sample.starts: 10', other starting values or narrower priors"
            )
        if not iterate:
            return best, t0, likelihood
        fitted = model.predictions(best[None])[0]
        errors = np.concatenate([covariance.errors(k)[1] for k in range(len(model.names))])
        off = np.abs(fitted - t0) / errors
        if not rough and (off < _T0_SETTLED).all():
            return best, t0, likelihood
        t0, starts, rough = fitted, best[None], rough and (off > _T0_NEARLY).any()
    raise StageError("t0 does not settle; hold it at the predictions of a PDF set with 'likelihood.t0'")


def _pool_observables(model: FitModel) -> Observables:
    """What the pool's scans pull: every free parameter, and the size and shape of each flavour at Q0."""
    form, q0 = model.form, model.evolution.qcd.q0
    formulas: list[Formula] = [
        Function(lambda point, k=k: point.parameters[k : k + 1])  # type: ignore[misc]
        for k in range(len(form.parameters.names))
    ]
    hadron = form.hadron
    for name in flavours.SIX if hadron == "proton" else ("g", "valence", "sea"):
        parton = tuple(flavours.combinations(hadron)[name].tolist())
        formulas += [Density(parton, q0, x) for x in _POOL_X]
        formulas += [Call("/", tuple(Density(parton, q0, x) for x in pair)) for pair in _POOL_RATIOS]
    return model.observables(formulas)


def find_minimum(
    model: FitModel, starts: int = 1, seed: int = 1, fixed_t0: np.ndarray | None = None
) -> Minimum:
    """Fit from so many ``starts``, then look for other minima, and move to any that is lower.

    ``seed`` draws the starts after the first. Without ``fixed_t0`` (point,), t0 is the fit's own prediction.
    """
    predictor, began = model.predictor, time.perf_counter()
    _require_bounds_can_hold(model.form)
    t0 = model.predictions(model.form.parameters.start[None])[0] if fixed_t0 is None else fixed_t0
    if not np.isfinite(t0).all():
        name = np.repeat(model.names, predictor.sizes)[~np.isfinite(t0)][0]
        raise InputError(f"datasets.{name}: a prediction is not finite; is a denominator zero?")
    points = starting_points(model.form, starts, np.random.default_rng(seed))
    observables = _pool_observables(model)
    for _move in range(_MOVES):
        best, t0, likelihood = _settled_fit(model, points, t0, model.definition == "t0" and fixed_t0 is None)
        expander = Expander(model, best, t0, likelihood.data)
        pool = make_pool(likelihood, best, _POOL_REACH, observables, expander().likelihood(model, t0))
        if not (pool.minima_rise < -_LOWER_MINIMUM).any():
            break
        points = pool.minima[:1]
    model.form.require_accurate(best)
    return Minimum(best, t0, pool, time.perf_counter() - began, likelihood, expander)
