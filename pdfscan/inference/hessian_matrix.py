"""The Hessian of chi2 by finite differences along its eigenvectors, after Appendix B of arXiv:2201.06586.

Hessian sets describe chi2 far from its minimum, where it is no parabola, so second derivatives at the minimum are
only a start. Differences over a finite rise of chi2 give the average curvature instead. The eigenvalues span many
orders of magnitude, so no single step length suits all directions. Steps are therefore taken along the eigenvectors
at the minimum, each as long as it takes for chi2 to rise by the same amount.

The paper repeats this along the new eigenvectors until the matrix settles. Where chi2 is far from a parabola it does
not, and each round makes the directions more sensitive to rounding. So the matrix is measured once.

Throughout, the matrix H is half the Hessian: a step p raises chi2 by p.H p.
"""

import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate
from pdfscan.likelihood.total import Likelihood
from pdfscan.tensors import eye

#: A direction is flat if the tolerance is further away than this. Parameters are of order one.
FLAT_DISTANCE = 30.0
#: The trials that find the length of each step. Between two of them, the rise of chi2 is taken to grow like a power
#: of the length, which lies in this range.
_TRIALS, _POWERS = 8, (2.0, 12.0)
#: A step that left the region where chi2 exists counts as having risen this many times too much, and so is shortened.
_OUTSIDE = 16
#: The range for measured / expected curvature. The lower limit keeps the matrix positive definite where chi2 is
#: concave, and the upper one keeps a single wild value from shrinking a step to nothing.
_LEAST_RATIO, _MOST_RATIO = 0.1, 1e4


def _at_the_minimum(likelihood: Likelihood, best: Tensor) -> Tensor:
    """H (par, par) from the exact second derivatives at ``best``."""
    terms = likelihood.terms(likelihood.form.at(Dual.variables(best[None])))
    residuals = concatenate(terms.residuals)
    second = residuals.curvature(residuals.value)
    if terms.offset is not None:
        second += terms.offset.curvature(torch.full_like(terms.offset.value, 0.5))
    return (residuals.slope @ residuals.slope.mT + second.nan_to_num(0, 0, 0))[0]


def _rise(likelihood: Likelihood, best: Tensor, moves: Tensor) -> Tensor:
    """The mean rise (move,) of chi2 at ``best`` + p and at ``best`` - p. It is p.H p, free of the gradient."""
    values = likelihood.smooth(torch.cat([best[None], best + moves, best - moves]))
    return values[1:].view(2, -1).mean(0) - values[0]


def _lengths(
    likelihood: Likelihood, best: Tensor, vectors: Tensor, guess: Tensor, step_chi2: float
) -> Tensor:
    """How far (direction,) along ``vectors`` (direction, par) chi2 has risen by ``step_chi2``, from a ``guess``.

    A soft direction is often a curved valley, which a straight step leaves. The length that its eigenvalue suggests
    can then raise chi2 by orders of magnitude too much, and such a difference would swamp all the others.
    This is the secant method for the logarithm of the rise, as a function of that of the length.
    """
    lengths, before = guess, None
    for _ in range(_TRIALS):
        ratio = (_rise(likelihood, best, vectors * lengths[:, None]) / step_chi2).nan_to_num(*[_OUTSIDE] * 3)
        excess = ratio.clamp(_LEAST_RATIO, _MOST_RATIO).log()
        power = torch.full_like(excess, sum(_POWERS) / 2)
        if before is not None:
            power = ((excess - before[1]) / (lengths / before[0]).log()).nan_to_num(0).clamp(*_POWERS)
        before, lengths = (lengths, excess), (lengths * (-excess / power).exp()).clamp_max(FLAT_DISTANCE)
    return lengths


def _differences(likelihood: Likelihood, best: Tensor, steps: Tensor) -> Tensor:
    """The matrix s_i.H s_j (par, par) for the rows s_i of ``steps``, from values of chi2 alone.

    The ``_rise`` R of the steps gives the diagonal. The other entries are (R(p+) - R(p-)) / 2, with p+ and p- =
    (s_i + s_j) / sqrt(2) and (s_i - s_j) / sqrt(2), which raise chi2 by about as much as the steps themselves.
    """
    size = len(best)
    i, j = torch.triu_indices(size, size, 1)
    moves = torch.cat([steps, (steps[i] + steps[j]) / 2**0.5, (steps[i] - steps[j]) / 2**0.5])
    rise = _rise(likelihood, best, moves)
    matrix = torch.diag(rise[:size])
    matrix[i, j] = matrix[j, i] = (rise[size : size + len(i)] - rise[size + len(i) :]) / 2
    return matrix


def finite_difference_matrix(likelihood: Likelihood, best: Tensor, step_chi2: float) -> Tensor:
    """H (par, par) of the data and the priors at ``best`` (par,), over steps that raise chi2 by ``step_chi2``.

    In the basis of those steps and in units of ``step_chi2``, a parabola measures as the unit matrix, so the
    eigenvalues of what is measured say how far chi2 is from one. No eigenvalue of H is left below that of a flat
    direction.
    """
    floor = step_chi2 / FLAT_DISTANCE**2
    values, vectors = torch.linalg.eigh(_at_the_minimum(likelihood, best))
    guess = (step_chi2 / values.abs().clamp_min(floor)).sqrt()
    lengths = _lengths(likelihood, best, vectors.T, guess, step_chi2)
    measured = _differences(likelihood, best, (vectors * lengths).T) / step_chi2
    ratios, mixing = torch.linalg.eigh(torch.where(measured.isfinite(), measured, eye(len(best))))
    root = vectors / lengths @ mixing * ratios.clamp(_LEAST_RATIO, _MOST_RATIO).sqrt()
    values, vectors = torch.linalg.eigh(step_chi2 * root @ root.T)
    return vectors * values.clamp_min(floor) @ vectors.T
