"""A batched Newton minimiser for sums of squares with one-sided bounds.

Each step uses exact second derivatives, weighted by the residuals that a Gauss-Newton step predicts
(as SQP weights them by its multipliers), then a second-order correction and a short line search.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pdfscan.jet import Jet, concatenate
from pdfscan.likelihood.total import Likelihood, Terms
from pdfscan.tensors import eye, tensor, zeros

#: Maps parameters (row, par), and the positions (row,) of those rows in the batch, to the terms.
Objective = Callable[[Jet, Tensor], Terms]

_ROWS_AT_ONCE = 96
_SHORTER_STEPS = (0.5, 0.2, 0.05)
_LONGEST_STEP = 3.0
_SWEEPS = 10


@dataclass(frozen=True)
class Solution:
    parameters: Tensor
    value: Tensor
    converged: Tensor


def _values(terms: Terms) -> tuple[Tensor, Tensor, Tensor]:
    """The objective, the residuals and the slack."""
    residuals, slack = torch.cat([part.value for part in terms.residuals], 1), terms.slack.value
    value = residuals.square().sum(1) + slack.clamp_max(0).square().sum(1)
    if terms.offset is not None:
        value = value + terms.offset.value[:, 0]
    return value.nan_to_num(torch.inf, torch.inf, torch.inf), residuals, slack


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector[:, None] @ matrix.mT)[:, 0]


def _bounded_step(
    curvature: Tensor, fallback: Tensor, gradient: Tensor, slack: Jet, active: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Minimise the quadratic model with its bounds by an active-set iteration.

    Returns the step, the active bounds, the Cholesky factor, and whether the active set settled.
    """
    for sweep in range(_SWEEPS):
        near = active.any(0).nonzero()[:, 0]
        pushing = slack.slope[:, :, near] * active[:, None, near]
        walls = pushing @ pushing.mT
        root, failed = torch.linalg.cholesky_ex(curvature + walls)
        if len(rows := failed.nonzero()[:, 0]):
            root[rows] = _convex_root(curvature[rows] + walls[rows], fallback[rows] + walls[rows])
        step = -torch.cholesky_solve((gradient + _times(pushing, slack.value[:, near]))[:, :, None], root)[
            :, :, 0
        ]
        predicted = slack.value + _times(slack.slope.mT, step)
        violated = predicted < 0
        settled = (violated == active).all(1)
        if sweep == _SWEEPS - 1 or settled.all():
            break
        # Neighbouring bounds are nearly parallel. Adding only the worst of each run keeps the set from cycling.
        fresh = predicted.masked_fill(active, 0)
        worst = fresh <= -torch.nn.functional.max_pool1d(-fresh[:, None], 9, 1, 4)[:, 0]
        leaving = active & ~violated
        # One that leaves may have pulled its neighbours in, so only the loosest goes.
        loosest = leaving & (predicted >= torch.nn.functional.max_pool1d((predicted * leaving)[:, None], 9, 1, 4)[:, 0])
        active = (active & ~loosest) | (violated & worst)
    return step, active, root, settled


def _convex_root(curvature: Tensor, metric: Tensor) -> Tensor:
    """The Cholesky factor of ``curvature`` with its negative eigenvalues, relative to ``metric``, reflected."""
    root = torch.linalg.cholesky_ex(metric).L
    half = torch.linalg.solve_triangular(root, curvature, upper=False)
    relative = torch.linalg.solve_triangular(root, half.mT, upper=False).nan_to_num(0, 0, 0)
    values, vectors = torch.linalg.eigh(relative)
    return root @ torch.linalg.cholesky_ex(vectors * values.abs().clamp(0.02, 1e9)[:, None] @ vectors.mT).L


def _step(
    objective: Objective, parameters: Tensor, rows: Tensor, damping: Tensor, precision: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """One iteration: the new parameters, their objective, the new damping, and which rows have converged."""
    terms = objective(Jet.variables(parameters), rows)
    value, residuals, _ = _values(terms)
    slack, offsets = terms.slack, [] if terms.offset is None else [terms.offset]
    everything = concatenate([*terms.residuals, slack, *offsets])
    jacobian = everything.slope[:, :, : residuals.shape[1]]
    gradient = _times(jacobian, residuals) + sum(offset.slope[:, :, 0] / 2 for offset in offsets)
    gauss = jacobian @ jacobian.mT + (damping[:, None, None] + 1e-8) * eye(parameters.shape[1])

    step, active, _, _ = _bounded_step(gauss, gauss, gradient, slack, slack.value < 0)
    step = step * (_LONGEST_STEP / step.abs().amax(1, keepdim=True)).clamp_max(1)
    weights = everything.value + _times(everything.slope.mT, step)
    bounds = slice(residuals.shape[1], residuals.shape[1] + active.shape[1])
    weights[:, bounds] = weights[:, bounds].clamp_max(0) * active
    weights[:, bounds.stop :] = 0.5
    step, active, root, settled = _bounded_step(
        gauss + everything.curvature(weights), gauss, gradient, slack, active
    )
    expected = _times(root.mT, step).square().sum(1)
    step = step * (_LONGEST_STEP / step.abs().amax(1, keepdim=True)).clamp_max(1)

    best, moved_residuals, moved_slack = _values(objective(Jet(parameters + step), rows))
    converged = (
        (expected < precision)
        & (damping < 1e-2)
        & (best < value + precision)
        & (settled | (best > value - precision))
    )
    moved, length = parameters + step, torch.ones_like(value)
    if not converged.all():
        bend = _times(jacobian, moved_residuals - residuals - _times(jacobian.mT, step))
        bend += _times(slack.slope, active * (moved_slack - slack.value - _times(slack.slope.mT, step)))
        correction = -torch.cholesky_solve(bend[:, :, None], root)[:, :, 0].nan_to_num(0, 0, 0)
        for fractions in ((1.0,), _SHORTER_STEPS):
            poor = (
                ~converged & ~(value - best > (0.9 if len(fractions) == 1 else 0.1) * expected)
            ).nonzero()[:, 0]
            if not len(poor):
                break
            t = tensor(fractions)[:, None, None]
            trials = parameters[poor] + t * step[poor] + t**2 * correction[poor]
            values = _values(objective(Jet(trials.flatten(0, 1)), rows[poor].repeat(len(t))))[0]
            lowest, choice = values.view(len(t), -1).min(0)
            gain = (lowest < best[poor]).nonzero()[:, 0]
            moved[poor[gain]], best[poor[gain]] = trials[choice[gain], gain], lowest[gain]
            length[poor[gain]] = t[choice[gain], 0, 0]
    improved = (best < value) | converged
    damping = torch.where(
        improved & (length > 0.3) | (expected < precision) & (best < value + precision),
        damping * torch.where(expected < precision, 0.0, 0.2),
        torch.where(improved, 3 * damping + 0.1, 10 * damping + 1),
    )
    return (
        torch.where(improved[:, None], moved, parameters),
        torch.where(improved, best, value),
        damping,
        converged,
    )


def minimise(objective: Objective, start: Tensor, precision: float, iterations: int) -> Solution:
    """Minimise each row of ``start`` (row, par) until a step promises less than ``precision``."""
    parameters, damping = start.clone(), zeros(len(start))
    value, converged = damping + torch.inf, damping.bool()
    waiting = torch.arange(len(start))
    for _ in range(iterations):
        for rows in waiting.split(_ROWS_AT_ONCE):
            parameters[rows], value[rows], damping[rows], converged[rows] = _step(
                objective, parameters[rows], rows, damping[rows], precision
            )
        waiting = (~converged & value.isfinite() & (damping < 1e9)).nonzero()[:, 0]
        if not len(waiting):
            break
    return Solution(parameters, value, converged)


def fit(
    likelihood: Likelihood,
    start: Tensor,
    variant: Tensor | None = None,
    precision: float = 1e-5,
    iterations: int = 200,
) -> Solution:
    """The best fit from each row of ``start``."""

    def objective(parameters: Jet, rows: Tensor) -> Terms:
        return likelihood.terms(likelihood.form.at(parameters), None if variant is None else variant[rows])

    return minimise(objective, start, precision, iterations)


def local_curvature(likelihood: Likelihood, parameters: Tensor, variant: Tensor | None = None) -> Tensor:
    """Half the Gauss-Newton Hessian (row, par, par) of the data and the priors."""
    terms = likelihood.terms(likelihood.form.at(Jet.variables(parameters)), variant)
    jacobian = concatenate(terms.residuals).slope
    return jacobian @ jacobian.mT + 1e-8 * eye(parameters.shape[1])
