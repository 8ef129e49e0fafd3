"""Hessian eigenvector sets, as in Appendix B of arXiv:2201.06586.

The directions come from the matrix of ``hessian_matrix.py``. Each is followed both ways from the best fit until
chi2 reaches the tolerance, which gives two members of the set.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from pdfscan.dual import Dual
from pdfscan.inference.crossing import BOUND_SHARE, Crossings, Probe, first_crossings
from pdfscan.inference.hessian_matrix import FLAT_DISTANCE, finite_difference_matrix
from pdfscan.inference.minimise import Solution, minimise
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import Likelihood, Terms, walls
from pdfscan.parametrisations.protocol import Parametrisation

#: Neighbouring bounds are nearly parallel. Their normals span only as many directions as they have singular values
#: above this share of the largest.
_INDEPENDENT = 1e-3
#: A path that slides along a bound ends once its distance from the straight line is worth this share of the
#: tolerance. Beyond that, the member would no longer stand for its direction.
_MOST_BENT = 0.1
#: A point is moved inside the bounds to this share of the tolerance, far below the root finder's accuracy, in at
#: most so many Newton steps.
_PROJECTION_PRECISION, _PROJECTION_ITERATIONS = 1e-6, 30
#: The first probe is where a parabola has this share of the tolerance, which leaves room for the penalty. Each next
#: one is at most the given factor further out.
_FIRST_RISE, _MOST_GROWTH = 0.5, 4
#: A spring that holds something fixed is this much stiffer than chi2.
_STIFFER = 1e6
#: The most probes along one path: twice as many as in a scan, since they need no constrained fit.
_PROBES = 80


@dataclass(frozen=True)
class Eigenvectors:
    """A Hessian set in parameter space."""

    #: The best fit, and then the plus and the minus end of each direction, (1 + 2 par, par).
    members: Tensor
    #: The curvature v.H v (par,) along each direction v.
    eigenvalues: Tensor
    #: Delta chi2 at each end, and what is compared with the tolerance there, such as Delta chi2 + P.
    change: Chi2
    measure: Tensor
    #: For each end: ok, at_limit (a bound came first), flat (the tolerance is out of reach) or failed.
    status: list[str]


def directions(matrix: Tensor, normals: Tensor) -> Tensor:
    """Unit directions (direction, par) that are conjugate under H = ``matrix`` where possible, the stiffest first.

    Without bounds they are the eigenvectors of H. If the best fit touches bounds, with ``normals`` N (par, bound),
    nearly every eigenvector would be blocked on one side. We then take the eigenvectors of H within the surface of
    those bounds, and the columns of H^-1 N (N^T H^-1 N)^-1. Each of these leaves one bound at the least cost in chi2
    and keeps to the others. The largest entry of every direction is positive, which fixes its plus end.
    """
    left, sizes, _ = torch.linalg.svd(normals)
    count = int((sizes > _INDEPENDENT * sizes[:1]).sum())
    along, across = left[:, count:], normals if count == normals.shape[1] else left[:, :count]
    sliding = along @ torch.linalg.eigh(along.T @ matrix @ along)[1]
    leaving = torch.linalg.solve(matrix, across)
    vectors = torch.cat([sliding, leaving @ (across.T @ leaving).inverse()], 1)
    vectors = vectors / vectors.norm(dim=0) * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
    return vectors.T[((matrix @ vectors) * vectors).sum(0).argsort(descending=True)]


def _own_directions(form: Parametrisation, matrix: Tensor, normals: Tensor) -> Tensor:
    """``directions``, or those that suit a published set or a fit of alpha_s and the masses.

    A published set keeps its own directions as far as the data allow: the columns of H^(-1/2) are the conjugate
    directions closest to them. Asymmetric errors depend on that choice, and must not change where data have no effect.

    If alpha_s or a mass is free, the first directions keep them fixed, as the members of an LHAPDF set must. The last
    ones move one each, while the PDFs and the later of these parameters follow along the valley of chi2.
    """
    if form.error_directions and not normals.shape[1]:
        values, vectors = torch.linalg.eigh(matrix)
        return normalize(vectors * values.rsqrt() @ vectors.T)
    if not (qcd := form.parameters.qcd):
        return directions(matrix, normals)
    rest = [k for k in range(len(matrix)) if k not in qcd]
    vectors = torch.zeros_like(matrix)
    vectors[: len(rest), rest] = directions(matrix[rest][:, rest], normals[rest])
    # Touched bounds count as stiff springs, so that these directions slide along them.
    unit = normalize(normals, dim=0)
    covariance = (matrix + matrix.diagonal()[rest].max() * _STIFFER * unit @ unit.T).inverse()
    root = torch.linalg.cholesky(covariance[qcd][:, qcd])
    vectors[len(rest) :] = normalize(torch.linalg.solve_triangular(root, covariance[qcd], upper=False))
    return vectors


def _touched_normals(likelihood: Likelihood, best: Tensor) -> Tensor:
    """The normals (par, bound) of the bounds that the fit ``best`` presses against."""
    slack = likelihood.form.at(Dual.variables(best[None])).slack()
    return slack.slope[0][:, slack.value[0] < 0]


def _within_bounds(likelihood: Likelihood, root: Tensor, points: Tensor, precision: float) -> Solution:
    """The nearest points (row, par) that obey the bounds. The value is their distance p.H p, with H = root root^T.

    alpha_s and the masses stay as they are.
    """
    root = torch.cat(
        [root, torch.diag(_STIFFER**0.5 * root.norm(dim=1))[:, likelihood.form.parameters.qcd]], 1
    )

    def objective(parameters: Dual, rows: Tensor) -> Terms:
        return Terms([(parameters - points[rows]) @ root], walls(likelihood.form.at(parameters)), None)

    return minimise(objective, points, precision, _PROJECTION_ITERATIONS)


def _statuses(ends: Crossings) -> list[str]:
    flags = zip(ends.crossed.tolist(), ends.at_limit.tolist(), ends.runaway.tolist())
    return [
        "ok" if ok else "at_limit" if limit else "flat" if flat else "failed" for ok, limit, flat in flags
    ]


def eigenvector_sets(
    guide: Likelihood, exact: Likelihood, best: Tensor, tolerance: Tolerance, step_chi2: float
) -> Eigenvectors:
    """The set around ``best`` (par,): directions from ``guide``, which may be a surrogate, and ends from ``exact``.

    ``step_chi2`` is the rise of chi2 over which the Hessian is measured, if the tolerance is no smaller.
    """
    return eigenvectors_of(
        finite_difference_matrix(guide, best, min(step_chi2, tolerance.delta_chi2)), exact, best, tolerance
    )


def eigenvectors_of(matrix: Tensor, exact: Likelihood, best: Tensor, tolerance: Tolerance) -> Eigenvectors:
    """The set around ``best`` (par,), with directions from H = ``matrix`` (par, par) and ends from ``exact``.

    A path that meets a bound slides along it, so that every member is a valid PDF, and ends ``at_limit`` once that
    has bent it too far.
    """
    level = tolerance.delta_chi2
    vectors = _own_directions(exact.form, matrix, _touched_normals(exact, best))
    values, root = ((vectors @ matrix) * vectors).sum(1), torch.linalg.cholesky(matrix)
    paths = torch.stack([vectors, -vectors], 1).flatten(0, 1)
    at_best = exact.chi2(best[None])[[0] * len(paths)]
    points, members = exact.points(None).expand(len(paths), -1), best.repeat(len(paths), 1)

    def probe(t: Tensor, rows: Tensor, _inside: Tensor) -> Probe:
        nearest = _within_bounds(exact, root, best + t[:, None] * paths[rows], _PROJECTION_PRECISION * level)
        members[rows] = nearest.parameters
        change = exact.chi2(nearest.parameters) - at_best[rows]
        # The root finder ends a path by the chi2 of its bounds. The bending takes that role, scaled to its limit.
        change.bounds[:] = nearest.value * BOUND_SHARE / _MOST_BENT
        reach = (_MOST_GROWTH * t).clamp_max(FLAT_DISTANCE)
        return Probe(change, torch.ones_like(t).bool(), t >= FLAT_DISTANCE, reach)

    start = (_FIRST_RISE * level / values).sqrt().clamp_max(FLAT_DISTANCE).repeat_interleave(2)
    ends = first_crossings(probe, tolerance, at_best, points, start, steps=_PROBES, continuous=True)
    measure = tolerance.measure(at_best, ends.change, points)
    return Eigenvectors(torch.cat([best[None], members]), values, ends.change, measure, _statuses(ends))
