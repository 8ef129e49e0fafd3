"""The minimum of a quadratic model of chi2 that has one-sided bounds.

Near the current parameters, the objective changes with a step p by

    2 g.p + p.H p + sum_b min(0, s_b + n_b.p)^2 + constant.

Here g and H are half the gradient and half the Hessian of its smooth part, and bound b has the slack s_b and the
normal n_b. If it were known which bounds are *active*, that is violated after the step, the minimum would solve

    (H + sum_active n_b n_b^T) p = -(g + sum_active s_b n_b).

So we guess that set, solve, and correct the guess until it agrees with the solution.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from pdfscan.dual import Dual

#: The most guesses of the active set. A step whose set has not settled is still tried, as the line search checks it.
_SWEEPS = 10
#: A bound counts this many on either side as its neighbours. Forms list their positivity bounds in the order of x.
_NEIGHBOURS = 4
#: The range for the eigenvalues of a repaired Hessian, relative to the Gauss-Newton one. With the lower limit, a
#: direction without curvature gets at most 50 times its Gauss-Newton step. The upper one keeps the matrix finite.
_LEAST_CURVATURE, _MOST_CURVATURE = 0.02, 1e9
#: The repair is costly, and pays only near a ridge, where Gauss-Newton steps creep. It is made if such a step promises
#: less than this in chi2. Otherwise that step is taken.
_SLOW = 3.0


@dataclass(frozen=True)
class BoundedStep:
    """The ``step`` (row, par), the bounds (row, bound) that were taken as ``active``, and the ``slack`` it leaves.

    ``root`` (row, par, par) is the Cholesky factor of the matrix that was solved. ``settled`` (row,) says whether
    the step violates exactly the active bounds, so that it is the minimum of the model.
    """

    step: Tensor
    active: Tensor
    slack: Tensor
    root: Tensor
    settled: Tensor


def times(matrix: Tensor, vector: Tensor) -> Tensor:
    """Each row's matrix times its vector. Shapes: matrix (row, m, n); vector (row, n) -> (row, m)."""
    return torch.bmm(vector.unsqueeze(1), matrix.mT).squeeze(1)


@dataclass(frozen=True)
class Bounds:
    """The ``slack`` (row, bound) of the bounds, and their normals n_b in the form of ``Dual.factored``."""

    slack: Tensor
    tangent: Tensor
    matrix: Tensor | None

    @staticmethod
    def of(slack: Dual) -> "Bounds":
        return Bounds(slack.value, *slack.factored())

    def take(self, rows: Tensor | slice) -> "Bounds":
        return Bounds(self.slack[rows], self.tangent[rows], self.matrix)

    def after(self, step: Tensor) -> Tensor:
        """The slack (row, bound) that a ``step`` (row, par) leaves, to first order."""
        moved = torch.bmm(step.unsqueeze(1), self.tangent).squeeze(1)
        return self.slack + moved if self.matrix is None else self.slack.addmm(moved, self.matrix)

    def normals(self, chosen: Tensor) -> Tensor:
        """Those (row, par, k) of the bounds that are ``chosen`` (row, k) for each row."""
        if self.matrix is None:
            return self.tangent.gather(2, chosen[:, None].expand(-1, self.tangent.shape[1], -1))
        return torch.bmm(self.tangent, self.matrix.T[chosen].mT)

    def force(self, weights: Tensor) -> Tensor:
        """sum_b weights_b n_b. Shapes: weights (row, bound) -> (row, par)."""
        return times(self.tangent, weights if self.matrix is None else weights @ self.matrix.T)


def solve(root: Tensor, vector: Tensor) -> Tensor:
    """(L L^T)^-1 v for each row's Cholesky factor L (row, n, n) and vector v (row, n)."""
    return torch.cholesky_solve(vector.unsqueeze(2), root).squeeze(2)


def _convex_root(curvature: Tensor, root: Tensor) -> Tensor:
    """The Cholesky factor of a positive definite stand-in for ``curvature``, which has negative eigenvalues.

    Along such an eigenvector, Newton's step would climb to the top of the ridge. With the eigenvalue's sign
    reversed, it goes downhill by the same distance. The eigenvalues are those of L^-1 H L^-T, where L is the
    Cholesky factor ``root`` of the Gauss-Newton matrix, so the repair does not depend on the units of the parameters.
    """
    half = torch.linalg.solve_triangular(root, curvature, upper=False)
    relative = torch.linalg.solve_triangular(root, half.mT, upper=False).nan_to_num(0, 0, 0)
    values, vectors = torch.linalg.eigh(relative)
    values = values.abs().clamp(_LEAST_CURVATURE, _MOST_CURVATURE)
    return root @ torch.linalg.cholesky_ex(vectors * values[:, None] @ vectors.mT).L


def _step_for(
    active: Tensor, curvature: Tensor, fallback: Tensor, gradient: Tensor, bounds: Bounds
) -> tuple[Tensor, Tensor]:
    """The solution (row, par) of the module's linear equation for a given active set, and the Cholesky factor."""
    if most := int(active.sum(1).max()):
        # Only a few of the bounds are active, and other ones in each row.
        is_active, chosen = active.to(gradient.dtype).topk(most, sorted=False)
        normals = bounds.normals(chosen) * is_active[:, None]
        walls = torch.bmm(normals, normals.mT)
        curvature, gradient = curvature + walls, gradient + times(normals, bounds.slack.gather(1, chosen))
    root, failed = torch.linalg.cholesky_ex(curvature)
    if len(rows := failed.nonzero()[:, 0]):
        metric = fallback[rows] + walls[rows] if most else fallback[rows]
        root[rows] = plain = torch.linalg.cholesky_ex(metric).L
        slow = (solve(plain, gradient[rows]) * gradient[rows]).sum(1) < _SLOW
        if len(slow := slow.nonzero()[:, 0]):
            root[rows[slow]] = _convex_root(curvature[rows[slow]], plain[slow])
    return -solve(root, gradient), root


def _largest_nearby(values: Tensor) -> Tensor:
    """For each bound, the largest of ``values`` (row, bound) among itself and its neighbours."""
    return max_pool1d(values[:, None], 2 * _NEIGHBOURS + 1, 1, _NEIGHBOURS)[:, 0]


def _next_active_set(active: Tensor, violated: Tensor, slack: Tensor) -> Tensor:
    """A better guess (row, bound), from the ``slack`` that the last step would leave.

    Positivity constraints at neighbouring x are nearly parallel, so adding or releasing several at once makes the
    active set cycle. Among neighbours, add only the one that is violated most, and release only the one with the
    most slack.
    """
    worst = (fresh := slack.masked_fill(active, 0)) <= -_largest_nearby(-fresh)
    leaving = active & ~violated
    loosest = leaving & (slack >= _largest_nearby(slack * leaving))
    return (active & ~loosest) | (violated & worst)


def bounded_step(
    curvature: Tensor, fallback: Tensor, gradient: Tensor, bounds: Bounds, active: Tensor
) -> BoundedStep:
    """Minimise the model with H = ``curvature`` and g = ``gradient``, from the first guess ``active``.

    ``fallback`` is the Gauss-Newton matrix, which replaces or repairs H if that has negative eigenvalues.

    Shapes: curvature, fallback (row, par, par); gradient (row, par); active (row, bound).
    """
    rows = torch.arange(len(active))
    for sweep in range(_SWEEPS):
        step, root = _step_for(active, curvature, fallback, gradient, bounds)
        predicted = bounds.after(step)
        violated = predicted < 0
        settled = (violated == active).all(1)
        if sweep == 0:
            found = BoundedStep(step, active.clone(), predicted, root, settled)
        else:
            found.step[rows], found.active[rows], found.slack[rows] = step, active, predicted
            found.root[rows], found.settled[rows] = root, settled
        if settled.all():
            break
        active = _next_active_set(active, violated, predicted)
        if len(going := (~settled).nonzero()[:, 0]) < len(rows):
            rows, active, bounds = rows[going], active[going], bounds.take(going)
            curvature, fallback, gradient = curvature[going], fallback[going], gradient[going]
    return found
