"""One iteration of the minimiser: a damped Newton step for a sum of squares with one-sided bounds.

The objective is f(a) = sum_i r_i(a)^2 + sum_b min(0, s_b(a))^2 + c(a), with the residuals r, the slack s of the
bounds and an optional offset c. An iteration has four parts:

1. ``_linearise`` expands all terms around the current parameters.
2. ``_propose`` minimises a quadratic model of f, which gives the step.
3. ``_line_search`` tries that step, bends it to follow a curved valley, and shortens it if that does not help.
4. ``_next_damping`` lets the outcome set the length of the next step, as in the Levenberg-Marquardt method.

Lengths are in the parameters' own units, in which a form's parameters are of order one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.linalg import vector_norm

from pdfscan.dual import Dual, concatenate, go_back
from pdfscan.inference.active_set import BoundedStep, Bounds, bounded_step, solve, times
from pdfscan.likelihood.total import Terms

#: Maps parameters (row, par), and the positions (row,) of those rows in the whole batch, to the terms of f.
Objective = Callable[[Dual, Tensor], Terms]

#: Added to the diagonal of J J^T, which can then be inverted even if no residual depends on some parameter.
RIDGE = 1e-8
#: In one step, no parameter moves further than the first number plus the second times its own size. Along a nearly
#: flat direction, the model alone would set no limit.
_LONGEST_STEP, _LONGEST_SHARE = 2.0, 0.5
#: The trials of the line search: the share of the step that each takes, and the share of the predicted decrease
#: that ends the search there. The full step gets three corrections before it is shortened. A correction costs only
#: one evaluation without derivatives, so the first trials are held to a high standard.
_TRIALS = ((1.0, 0.9), (1.0, 0.5), (1.0, 0.5), (1.0, 0.1), (0.35, 0.1), (0.35, 0.1), (0.1, 0.1))
#: A correction is of second order in the step, so it is not believed beyond this share of the step's length.
_LONGEST_CORRECTION = 0.5
#: Strong damping makes any step look small. A fit has therefore converged only if its damping is below the first
#: number plus the second times the curvature along the step.
_WEAK_DAMPING, _WEAK_DAMPING_SHARE = 2, 1e-2
#: A step has gone as predicted if its gain is within the first share of its promise, and that is below the second
#: number. After 99 of 100 such steps in scans of the global fit, less than the third share of the promise was left.
_PREDICTED, _MODERATE, _LEFT = 0.01, 20.0, 0.03
#: After a full step, the damping falls by this share of the curvature, so the next step can be about three times
#: as long. It keeps at least the second share of its value.
_EASING, _LEAST_KEPT = 0.7, 0.1
#: If no trial was lower, the next step is meant to be this share of the failed one.
_AFTER_FAILURE = 0.1
#: The curvature that raises the damping counts at most as the first number times the damping, plus the second.
#: A single step along a stiff direction, such as into a bound, would otherwise freeze all the soft ones.
_DAMPING_GROWTH, _FIRST_DAMPING = 3, 10
#: Keeps a step of length zero from giving 0 / 0.
_TINY = 1e-300


@dataclass(frozen=True)
class Iteration:
    """Where one iteration has led. All tensors but ``parameters`` (row, par) have the shape (row,).

    ``value`` is the objective there, and ``left`` a generous guess of how far it can still fall in this valley.
    """

    parameters: Tensor
    value: Tensor
    damping: Tensor
    converged: Tensor
    left: Tensor
    #: The number of first derivatives in each row.
    derivatives: int


@dataclass(frozen=True)
class _Linearised:
    """The objective around the current parameters.

    The slope (row, par, residual) of the ``residuals`` is J = dr/da, ``gradient`` is J r + (dc/da) / 2, and
    ``gauss_newton`` is J J^T + damping.
    """

    value: Tensor
    residuals: Dual
    slack: Dual
    bounds: Bounds
    offsets: list[Dual]
    gradient: Tensor
    gauss_newton: Tensor


@dataclass(frozen=True)
class _Proposal:
    """The Newton ``step`` p, with ``active``, ``root`` and ``settled`` as in ``BoundedStep``.

    With the model's matrix H, ``stiffness`` = p.H p / p.p is the curvature along the step. ``promise`` is the
    predicted decrease, which is p.H p unless the step meets or leaves a bound. ``longest`` is the share of p that
    ``_LONGEST_STEP`` allows.
    """

    step: Tensor
    active: Tensor
    root: Tensor
    settled: Tensor
    promise: Tensor
    stiffness: Tensor
    longest: Tensor
    #: How far p moves the residuals and the slack to first order, (row, residual) and (row, bound).
    moves: tuple[Tensor, Tensor]


@dataclass(frozen=True)
class _Search:
    """The lowest trial of each row: its ``parameters``, its ``value``, and the ``share`` of the step that it took.

    ``small`` says that the first trial found nothing left to gain, and ``stalled`` that it gained nothing either.
    """

    parameters: Tensor
    value: Tensor
    share: Tensor
    small: Tensor
    stalled: Tensor


def _evaluate(terms: Terms) -> tuple[Tensor, Tensor, Tensor]:
    """The objective (row,), which is infinite where it does not exist, the residuals and the slack."""
    parts, slack = [part.value for part in terms.residuals], terms.slack.value
    every = torch.cat([*parts, slack.clamp_max(0)], 1)
    value, residuals = (every * every).sum(1), every[:, : every.shape[1] - slack.shape[1]]
    if terms.offset is not None:
        value = value + terms.offset.value[:, 0]
    return value.nan_to_num(torch.inf, torch.inf, torch.inf), residuals, slack


def _linearise(terms: Terms, damping: Tensor) -> _Linearised:
    """Collect the first derivatives of ``terms``. Gradients and Hessians are halved, as f is a sum of squares."""
    residuals, offsets = concatenate(terms.residuals), [] if terms.offset is None else [terms.offset]
    gradient = times(residuals.slope, residuals.value)
    for offset in offsets:
        gradient += offset.slope[:, :, 0] / 2
    gauss_newton = torch.bmm(residuals.slope, residuals.slope.mT)
    gauss_newton.diagonal(dim1=1, dim2=2).add_(damping[:, None] + RIDGE)
    value, bounds = _evaluate(terms)[0], Bounds.of(terms.slack)
    return _Linearised(value, residuals, terms.slack, bounds, offsets, gradient, gauss_newton)


def _allowed(parameters: Tensor, step: Tensor) -> Tensor:
    """The share (row,) of a ``step`` from ``parameters``, both (row, par), that ``_LONGEST_STEP`` allows."""
    return (parameters.abs().mul_(_LONGEST_SHARE).add_(_LONGEST_STEP) / step.abs()).amin(1).clamp_max_(1)


def _second_derivatives(here: _Linearised, first: BoundedStep, share: Tensor) -> Tensor:
    """What the Gauss-Newton matrix lacks (row, par, par): sum_i w_i d2r_i/da2, and the like for bounds and offset.

    In the exact Hessian the weight w_i is the residual itself. We take the residual that the ``first`` step, that of
    Gauss-Newton, is expected to leave, as sequential quadratic programming weights constraints by their new
    multipliers. The two agree at the minimum. Away from it, a stretched spring or a violated bound has a huge residual
    that the step will remove, and its curvature would swamp that of the data. ``share`` (row, 1) is how much of that
    step is allowed.
    """
    residuals = here.residuals.value + times(here.residuals.slope.mT, share * first.step)
    slack = torch.lerp(here.slack.value, first.slack, share)
    # The offset is not squared, so half its Hessian enters whatever its value.
    halves = [torch.full_like(offset.value, 0.5) for offset in here.offsets]
    weights = [residuals, slack.clamp_max(0) * first.active, *halves]
    return go_back([here.residuals, here.slack, *here.offsets], weights)[1]


def _propose(here: _Linearised, parameters: Tensor) -> _Proposal:
    """A Gauss-Newton step, which gives the weights of the second derivatives, and then the Newton step."""
    gauss_newton = here.gauss_newton
    first = bounded_step(gauss_newton, gauss_newton, here.gradient, here.bounds, here.slack.value < 0)
    hessian = gauss_newton + _second_derivatives(here, first, _allowed(parameters, first.step)[:, None])
    full = bounded_step(hessian, gauss_newton, here.gradient, here.bounds, first.active)
    rise = times(full.root.mT, full.step).square().sum(1)
    stiffness = rise / full.step.square().sum(1).clamp_min(_TINY)
    # The model takes an active bound as a spring that is stretched here too, and any other as slack here too.
    slack = here.slack.value
    promise = (rise + (slack * slack * ((slack < 0).double() - full.active.double())).sum(1)).abs()
    longest = _allowed(parameters, full.step)
    moves = times(here.residuals.slope.mT, full.step), full.slack - here.slack.value
    return _Proposal(full.step, full.active, full.root, full.settled, promise, stiffness, longest, moves)


def _correction(
    here: _Linearised, proposal: _Proposal, rows: Tensor, share: Tensor, residuals: Tensor, slack: Tensor
) -> Tensor:
    """What to subtract (row, par) from a trial of ``rows``, at which ``residuals`` and ``slack`` were found.

    A straight step p leaves the floor of a narrow, curved valley, and the residuals then miss their linear
    prediction by d = r(trial) - r - J^T p. Moving by -H^-1 J d undoes that as far as the parameters can, and needs
    no new derivatives. Active bounds count as residuals. This is known as a second-order correction.
    """
    # A slice avoids copying the Jacobian when all rows go on.
    own = slice(None) if len(rows) == len(proposal.step) else rows
    missed = residuals - here.residuals.value[own] - share[:, None] * proposal.moves[0][own]
    force = times(here.residuals.slope[own], missed)
    if (active := proposal.active[own]).any():
        bounds = here.bounds.take(own)
        force += bounds.force((slack - bounds.slack - share[:, None] * proposal.moves[1][own]) * active)
    return solve(proposal.root[own], force).nan_to_num(0, 0, 0)


def _line_search(
    objective: Objective,
    parameters: Tensor,
    rows: Tensor,
    here: _Linearised,
    proposal: _Proposal,
    precision: Tensor,
) -> _Search:
    """Go through ``_TRIALS`` until each row has gained enough, and keep its lowest trial.

    For the share s of the step, the model predicts the decrease s (2 - s) times the promise. A row that falls
    short of its share of that goes on to the next trial, which is corrected by what this one found.
    """
    step, value, share = proposal.step, here.value, proposal.longest
    moved, taken = parameters.addcmul(share[:, None], step), share.clone()
    best, residuals, slack = _evaluate(objective(Dual(moved), rows))
    small, stalled = (proposal.promise < precision) & (best < value + precision), best > value - precision
    correction, trying, unfinished = torch.zeros_like(step), torch.arange(len(step)), ~small
    gain = (value - best) / proposal.promise
    for (before, enough), (fraction, _) in pairwise(_TRIALS):
        if not (poor := unfinished & ~(gain > enough * share * (2 - share))).any():
            break
        trying = trying[poor := poor.nonzero()[:, 0]]
        own, longest = step[trying], proposal.longest[trying]
        bend = correction[poor] - _correction(
            here, proposal, trying, share[poor], residuals[poor], slack[poor]
        )
        allowed = _LONGEST_CORRECTION * longest * vector_norm(own, dim=1) / vector_norm(bend, dim=1)
        # The correction is quadratic in the length of the step.
        correction = bend * (allowed.nan_to_num(1).clamp_max(1) * (fraction / before) ** 2)[:, None]
        share, unfinished = fraction * longest, unfinished[poor]
        trial = parameters[trying].addcmul(share[:, None], own) + correction
        found, residuals, slack = _evaluate(objective(Dual(trial), rows[trying]))
        lower = (found < best[trying]).nonzero()[:, 0]
        improved = trying[lower]
        moved[improved], best[improved], taken[improved] = trial[lower], found[lower], share[lower]
        gain = ((value - best) / proposal.promise)[trying]
    return _Search(moved, best, taken, small, stalled)


def _as_predicted(here: _Linearised, proposal: _Proposal, search: _Search) -> Tensor:
    """Whether (row,) a whole and moderate step has gained just what it promised.

    The objective is then all but the parabola of the model, and the step has landed next to its minimum.
    """
    miss = (here.value - search.value - proposal.promise).abs()
    return (miss < _PREDICTED * proposal.promise) & (proposal.promise < _MODERATE) & (search.share == 1)


def _next_damping(damping: Tensor, proposal: _Proposal, search: _Search, improved: Tensor) -> Tensor:
    """The damping (row,) with which the next step is as long as this one could be, or longer after a full step.

    Along a direction of curvature k, more damping d shortens the step by the factor k / (k + d). If only the share
    s of the step was good, d = k (1 / s - 1) is therefore added. After a small step the damping is removed, so that
    the next iteration can tell whether the fit has converged.
    """
    stiffness, small = proposal.stiffness, search.small
    share = torch.where(improved, search.share, _AFTER_FAILURE * proposal.longest)
    eased = torch.where(small, 0.0, torch.maximum(damping - _EASING * stiffness, _LEAST_KEPT * damping))
    counted = torch.minimum(stiffness.nan_to_num(1.0), _DAMPING_GROWTH * damping + _FIRST_DAMPING)
    return torch.where((share == 1) | small, eased, damping + counted * (1 / share - 1))


def iterate(
    objective: Objective, parameters: Tensor, rows: Tensor, damping: Tensor, precision: Tensor, enough: Tensor
) -> Iteration:
    """One iteration from ``parameters`` (row, par), which are the ``rows`` of the objective's batch.

    A row stays where it is if no trial was lower. It has converged if the step promised less than ``precision``, or
    if less than ``enough`` is likely to be left after it. These two and ``damping`` have the shape (row,).
    """
    here = _linearise(objective(Dual.variables(parameters), rows), damping)
    proposal = _propose(here, parameters)
    search = _line_search(objective, parameters, rows, here, proposal, precision)
    # A step proves nothing if the damping or a wrong active set has kept it short.
    undamped = damping < _WEAK_DAMPING + _WEAK_DAMPING_SHARE * proposal.stiffness
    landed = _as_predicted(here, proposal, search) & proposal.settled & undamped
    left = torch.where(landed, _LEFT * proposal.promise, proposal.promise)
    converged = (search.small & undamped & (proposal.settled | search.stalled)) | (landed & (left < enough))
    improved = (search.value < here.value) | converged
    return Iteration(
        parameters=torch.where(improved[:, None], search.parameters, parameters),
        value=torch.where(improved, search.value, here.value),
        damping=_next_damping(damping, proposal, search, improved),
        converged=converged,
        left=left,
        derivatives=here.residuals.slope[0].numel() + here.bounds.tangent[0].numel(),
    )
