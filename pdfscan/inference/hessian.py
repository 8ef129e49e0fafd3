"""Eigenvector sets by iterated finite differences: Appendix B of arXiv:2201.06586."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pdfscan.inference.crossing import Probe, first_crossings
from pdfscan.inference.minimise import local_curvature
from pdfscan.jet import Jet
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import WALL_WIDTH, Likelihood
from pdfscan.tensors import eye

#: A direction is flat if the tolerance is further away than this, in the parameters' own units.
FLAT_DISTANCE = 30.0
_ITERATIONS, _SETTLED = 8, 0.05


@dataclass(frozen=True)
class Eigenvectors:
    """``members`` (1 + 2 par, par): the best fit, then the plus and the minus end of each direction.

    ``change`` is that of ``Likelihood.breakdown`` at each end. ``status`` is ok, at_limit, flat or failed.
    """

    members: Tensor
    eigenvalues: Tensor
    change: Tensor
    measure: Tensor
    status: list[str]


def _differences(likelihood: Likelihood, best: Tensor, steps: Tensor) -> Tensor:
    """Half the second differences (par, par) of chi2 along the rows of ``steps``."""
    size = len(best)
    i, j = torch.triu_indices(size, size, 1)
    moves = torch.cat([steps, (steps[i] + steps[j]) / 2**0.5, (steps[i] - steps[j]) / 2**0.5])
    values = likelihood.smooth(torch.cat([best[None], best + moves, best - moves]))
    rise = values[1:].view(2, -1).mean(0) - values[0]
    matrix = torch.diag(rise[:size])
    matrix[i, j] = matrix[j, i] = (rise[size : size + len(i)] - rise[size + len(i) :]) / 2
    return matrix


def diagonalise(likelihood: Likelihood, best: Tensor, step_chi2: float) -> tuple[Tensor, Tensor]:
    """Eigenvalues (par,) of half the Hessian, descending, and unit eigenvectors (direction, par).

    Differences are taken along the current eigenvectors, with steps that raise chi2 by ``step_chi2``, until
    they agree with the matrix. A bound that the best fit touches adds its own, stiff direction.
    """
    slack = likelihood.form.at(Jet.variables(best[None])).slack()
    touching = slack.slope[0][:, slack.value[0] < 0] / WALL_WIDTH
    walls = touching @ touching.T
    matrix = local_curvature(likelihood, best[None])[0] + walls
    floor = step_chi2 / FLAT_DISTANCE**2
    for iteration in range(_ITERATIONS):
        values, vectors = torch.linalg.eigh(matrix)
        lengths = (step_chi2 / values.clamp_min(floor)).sqrt()
        steps = (vectors * lengths).T
        measured = (_differences(likelihood, best, steps) + steps @ walls @ steps.T) / step_chi2
        # A step that left the region where chi2 exists is shortened.
        measured = torch.where(measured.isfinite(), measured, 16 * eye(len(best)))
        ratios, mixing = torch.linalg.eigh(measured)
        # chi2 may rise like the fourth power of a long step, so a full update would overshoot.
        update = mixing * ratios.clamp(0.1, 1e4) ** (0.6 if iteration < _ITERATIONS - 1 else 0.3) @ mixing.T
        inverse = vectors / lengths
        matrix = step_chi2 * inverse @ update @ inverse.T
        if (ratios - 1).abs().max() < _SETTLED:
            break
    values, vectors = torch.linalg.eigh(matrix)
    vectors = vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
    return values.clamp_min(floor).flip(0), vectors.T.flip(0)


def eigenvector_sets(
    guide: Likelihood, exact: Likelihood, best: Tensor, tolerance: Tolerance, step_chi2: float
) -> Eigenvectors:
    """Directions from ``guide``, which may be a surrogate, and their ends from ``exact``."""
    values, vectors = diagonalise(guide, best, step_chi2)
    paths = torch.stack([vectors, -vectors], 1).flatten(0, 1)
    at_best = exact.breakdown(best[None]).expand(len(paths), -1)
    points = exact.points(None).expand(len(paths), -1)

    def probe(t: Tensor, rows: Tensor, _inside: Tensor) -> Probe:
        change = exact.breakdown(best + t[:, None] * paths[rows]) - at_best[rows]
        return Probe(change, torch.ones_like(t).bool(), t >= FLAT_DISTANCE, (4 * t).clamp_max(FLAT_DISTANCE))

    start = (0.5 * tolerance.delta_chi2 / values).sqrt().clamp_max(FLAT_DISTANCE).repeat_interleave(2)
    ends = first_crossings(probe, tolerance, at_best, points, start, steps=80)
    flags = zip(ends.crossed.tolist(), ends.at_limit.tolist(), ends.runaway.tolist())
    status = [
        "ok" if ok else "at_limit" if limit else "flat" if flat else "failed" for ok, limit, flat in flags
    ]
    members = torch.cat([best[None], best + ends.t[:, None] * paths])
    return Eigenvectors(members, values, ends.change, tolerance.measure(at_best, ends.change, points), status)
