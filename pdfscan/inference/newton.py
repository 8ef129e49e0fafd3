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

import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate, go_back
from pdfscan.inference.active_set import BoundedStep, bounded_step, solve, times
from pdfscan.likelihood.total import Terms

#: Maps parameters (row, par), and the positions (row,) of those rows in the whole batch, to the terms of f.
Objective = Callable[[Dual, Tensor], Terms]

#: Added to the diagonal of J J^T, which can then be inverted even if no residual depends on some parameter.
RIDGE = 1e-8
#: No parameter moves further in one step. Along a nearly flat direction, the model alone would set no limit.
_LONGEST_STEP = 2.0
#: The trials of the line search: the share of the step that each takes, and the share of the predicted decrease
#: that ends the search there. The full step gets three corrections before it is shortened. A correction costs only
#: one evaluation without derivatives, so the first trials are held to a high standard.
_TRIALS = ((1.0, 0.9), (1.0, 0.5), (1.0, 0.5), (1.0, 0.1), (0.35, 0.1), (0.35, 0.1), (0.1, 0.1))
#: A correction is of second order in the step, so it is not believed beyond this share of the step's length.
_LONGEST_CORRECTION = 0.5
#: Strong damping makes any step look small. A fit has therefore converged only if its damping is below the first
#: number plus the second times the curvature along the step.
_WEAK_DAMPING, _WEAK_DAMPING_SHARE = 2, 1e-2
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

    ``value`` is the objective there, and ``promise`` the decrease that the model predicted for the full step.
    """

    parameters: Tensor
    value: Tensor
    damping: Tensor
    converged: Tensor
    promise: Tensor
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
    offsets: list[Dual]
    gradient: Tensor
    gauss_newton: Tensor


@dataclass(frozen=True)
class _Proposal:
    """The Newton ``step`` p, with ``active``, ``root`` and ``settled`` as in ``BoundedStep``.

    With the model's matrix H, ``promise`` = p.H p is the predicted decrease, and ``stiffness`` = p.H p / p.p the
    curvature along the step. ``longest`` is the share of p that ``_LONGEST_STEP`` allows.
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
    residuals, slack = torch.cat([part.value for part in terms.residuals], 1), terms.slack.value
    value = residuals.square().sum(1) + slack.clamp_max(0).square().sum(1)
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
    return _Linearised(_evaluate(terms)[0], residuals, terms.slack, offsets, gradient, gauss_newton)


def _second_derivatives(here: _Linearised, first: BoundedStep) -> Tensor:
    """What the Gauss-Newton matrix lacks (row, par, par): sum_i w_i d2r_i/da2, and the like for bounds and offset.

    In the exact Hessian the weight w_i is the residual itself. We take the residual that the ``first`` step, that of
    Gauss-Newton, is expected to leave, as sequential quadratic programming weights constraints by their new
    multipliers. The two agree at the minimum. Away from it, a stretched spring or a violated bound has a huge residual
    that the step will remove, and its curvature would swamp that of the data.
    """
    share = (_LONGEST_STEP / first.step.abs().amax(1, keepdim=True)).clamp_max(1)
    residuals = here.residuals.value + times(here.residuals.slope.mT, share * first.step)
    slack = torch.lerp(here.slack.value, first.slack, share)
    # The offset is not squared, so half its Hessian enters whatever its value.
    halves = [torch.full_like(offset.value, 0.5) for offset in here.offsets]
    weights = [residuals, slack.clamp_max(0) * first.active, *halves]
    return go_back([here.residuals, here.slack, *here.offsets], weights)[1]


def _propose(here: _Linearised) -> _Proposal:
    """A Gauss-Newton step, which gives the weights of the second derivatives, and then the Newton step."""
    gauss_newton = here.gauss_newton
    first = bounded_step(gauss_newton, gauss_newton, here.gradient, here.slack, here.slack.value < 0)
    hessian = gauss_newton + _second_derivatives(here, first)
    full = bounded_step(hessian, gauss_newton, here.gradient, here.slack, first.active)
    promise = times(full.root.mT, full.step).square().sum(1)
    stiffness = promise / full.step.square().sum(1).clamp_min(_TINY)
    longest = (_LONGEST_STEP / full.step.abs().amax(1)).clamp_max(1)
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
    row, bound = proposal.active[own].nonzero().T
    if len(row):
        at = rows[row]
        missed = slack[row, bound] - here.slack.value[at, bound] - share[row] * proposal.moves[1][at, bound]
        force.index_add_(0, row, here.slack.slope[at, :, bound] * missed[:, None])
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
    step, value = proposal.step, here.value
    best, moved, taken = torch.full_like(value, torch.inf), parameters.clone(), torch.zeros_like(value)
    correction, trying = torch.zeros_like(step), torch.arange(len(step))
    for attempt, (fraction, enough) in enumerate(_TRIALS):
        if attempt:
            # The correction is quadratic in the length of the step.
            correction *= (fraction / _TRIALS[attempt - 1][0]) ** 2
        share = fraction * proposal.longest[trying]
        trial = parameters[trying] + share[:, None] * step[trying] + correction[trying]
        found, residuals, slack = _evaluate(objective(Dual(trial), rows[trying]))
        lower = found < best[trying]
        improved = trying[lower]
        moved[improved], best[improved], taken[improved] = trial[lower], found[lower], share[lower]
        if not attempt:
            small = (proposal.promise < precision) & (best < value + precision)
            stalled = best > value - precision
        gain = (value - best)[trying] / (proposal.promise[trying] * share * (2 - share))
        poor = ~small[trying] & ~(gain > enough)
        if attempt == len(_TRIALS) - 1 or not poor.any():
            break
        trying = trying[poor]
        correction[trying] -= _correction(here, proposal, trying, share[poor], residuals[poor], slack[poor])
        allowed = _LONGEST_CORRECTION * proposal.longest * step.norm(dim=1)
        correction *= (allowed / correction.norm(dim=1)).nan_to_num(1).clamp_max(1)[:, None]
    return _Search(moved, best, taken, small, stalled)


def _has_converged(proposal: _Proposal, search: _Search, damping: Tensor) -> Tensor:
    """Whether (row,) the step was small, and neither the damping nor a wrong active set is the reason."""
    undamped = damping < _WEAK_DAMPING + _WEAK_DAMPING_SHARE * proposal.stiffness
    return search.small & undamped & (proposal.settled | search.stalled)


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
    objective: Objective, parameters: Tensor, rows: Tensor, damping: Tensor, precision: Tensor
) -> Iteration:
    """One iteration from ``parameters`` (row, par), which are the ``rows`` of the objective's batch.

    A row stays where it is if no trial was lower. ``damping`` and ``precision`` have the shape (row,).
    """
    here = _linearise(objective(Dual.variables(parameters), rows), damping)
    proposal = _propose(here)
    search = _line_search(objective, parameters, rows, here, proposal, precision)
    converged = _has_converged(proposal, search, damping)
    improved = (search.value < here.value) | converged
    return Iteration(
        parameters=torch.where(improved[:, None], search.parameters, parameters),
        value=torch.where(improved, search.value, here.value),
        damping=_next_damping(damping, proposal, search, improved),
        converged=converged,
        promise=proposal.promise,
        derivatives=here.residuals.slope[0].numel() + here.slack.slope[0].numel(),
    )
