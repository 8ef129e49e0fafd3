"""Minimise many sums of squares at once. Best fits, scans and refits all use this one minimiser.

Every row of a batch is a fit of its own, with its own damping, and leaves the batch once it has converged.
``newton.py`` derives the step.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate
from pdfscan.inference.newton import RIDGE, Iteration, Objective, iterate
from pdfscan.likelihood.total import Likelihood, Terms
from pdfscan.tensors import eye, side_by_side, zeros

#: Says which fits (row,) are not worth finishing, from their parameters (row, par), their objective (row,) and the
#: decrease (row,) that may be left to them.
GiveUp = Callable[[Tensor, Tensor, Tensor], Tensor]

#: Every intermediate value carries a derivative for each parameter, so a large batch is taken in parts. A part has
#: about this many derivatives of its terms, and between these numbers of rows.
_DERIVATIVES_AT_ONCE, _FEWEST_ROWS, _MOST_ROWS = 1_000_000, 24, 192
#: For a very large fit even the fewest rows would take gigabytes. Together they have at most so many data points.
_POINTS_AT_ONCE = 150_000
#: The damping grows with every failed step. At this value the steps have shrunk to nothing, and the fit is stuck.
_STUCK = 1e9


class Rows:
    """A dataclass of tensors that share their first axis."""

    def take(self, rows: Tensor) -> Self:
        """A copy of some ``rows``, given as indices or as a mask."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))  # type: ignore[arg-type]

    def put(self, rows: Tensor, other: Self) -> None:
        """Overwrite the ``rows`` in place with ``other``."""
        for field in fields(self):  # type: ignore[arg-type]
            getattr(self, field.name)[rows] = getattr(other, field.name)


@dataclass(frozen=True)
class Solution(Rows):
    """The last ``parameters`` (row, par) of each fit, its objective ``value`` (row,), and whether it ``converged``."""

    parameters: Tensor
    value: Tensor
    converged: Tensor


def minimise(
    objective: Objective,
    start: Tensor,
    precision: Tensor | float,
    iterations: int,
    give_up: GiveUp | None = None,
    enough: Tensor | float = 0.0,
    points: int = 1,
) -> Solution:
    """Minimise from each row of ``start`` (row, par), until a step promises a decrease of less than ``precision``.

    That step is still taken, so the parameters end far more precisely than this. If only the objective matters, a fit
    may stop a step earlier, once less than ``enough`` is likely to be left. The objective's number of data ``points``
    limits how many rows are taken at once.

    A row stops without having converged if it runs out of ``iterations``, is stuck, has no finite objective, or
    is flagged by ``give_up``. That is no error: the caller reads ``Solution.converged``.
    """
    parameters, damping = start.clone(), zeros(len(start))
    value, converged = damping + torch.inf, damping.bool()
    left, stopped = value.clone(), converged.clone()
    waiting, precisions, enoughs, at_once = torch.arange(len(start)), damping + precision, damping + enough, 0
    fewest = min(_FEWEST_ROWS, 1 + _POINTS_AT_ONCE // max(points, 1))

    def step(rows: Tensor) -> Iteration:
        return iterate(objective, parameters[rows], rows, damping[rows], precisions[rows], enoughs[rows])

    for _ in range(iterations):
        while len(waiting):
            # The very first part is a small one, which shows how large the others may be.
            parts = waiting.tensor_split(-(-len(waiting) // at_once)) if at_once else [waiting[:fewest]]
            for rows, new in zip(parts, side_by_side(step, parts)):
                parameters[rows], value[rows], damping[rows] = new.parameters, new.value, new.damping
                converged[rows], left[rows], waiting = new.converged, new.left, waiting[len(rows) :]
            at_once = min(max(_DERIVATIVES_AT_ONCE // new.derivatives, fewest), _MOST_ROWS)
        if give_up is not None:
            stopped |= give_up(parameters, value, left)
        waiting = (~converged & ~stopped & value.isfinite() & (damping < _STUCK)).nonzero()[:, 0]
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
    """The minimum of chi2 that is reached from each row of ``start`` (row, par), to ``precision`` in chi2.

    ``variant`` (row,) says which variant of the likelihood each row fits, if there are several.
    """

    def objective(parameters: Dual, rows: Tensor) -> Terms:
        return likelihood.terms(likelihood.form.at(parameters), None if variant is None else variant[rows])

    return minimise(objective, start, precision, iterations, points=likelihood.size)


def local_curvature(likelihood: Likelihood, parameters: Tensor, variant: Tensor | None = None) -> Tensor:
    """H = J J^T (row, par, par), from the derivatives J of the residuals of the data and the priors.

    Near a minimum, a step p raises chi2 by about p.H p, so H is the inverse covariance of the parameters. This is
    the Gauss-Newton approximation, which is positive definite everywhere.
    """
    terms = likelihood.terms(likelihood.form.at(Dual.variables(parameters)), variant)
    jacobian = concatenate(terms.residuals).slope
    return jacobian @ jacobian.mT + RIDGE * eye(parameters.shape[1])
