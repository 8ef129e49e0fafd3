"""The bounds that keep a shape integrable, and those that keep a Bernstein polynomial positive.

A bound is stated by its *slack*, a function of the parameters that must not turn negative. The likelihood
enforces it with a steep one-sided penalty.
"""

import numpy as np

from pdfscan.errors import InputError
from pdfscan.parametrisations.bernstein import bernstein
from pdfscan.parametrisations.parameters import CANNOT_KEEP
from pdfscan.parametrisations.sum_rules import divergent_power

#: A penalty lets a fit overstep a bound slightly. So each bound stands this far before the point where a shape
#: would turn negative or reach the limit of a power. For polynomials the unit is the largest starting coefficient.
BOUND_MARGIN = 0.002
#: What the bound on the momentum that the sum rule leaves over is called.
MOMENTUM_LEFT = "the momentum of the sea or gluon that the sum rule sets positive"
#: The power of x stays this far above the one at which a sum rule diverges. Closer to it, a noticeable part of
#: the integral would lie below the smallest x of the quadrature.
_FROM_DIVERGENCE = 0.05
#: A polynomial is positive if all its Bernstein coefficients are, but it can also be positive when some are not.
#: The condition is therefore put on this many pieces of its range, on which it is only slightly too strict.
_PIECES = 8
#: Rounding errors in a polynomial's value, and a weight or a breach that is small enough to count as none.
_ROUNDING, _NEGLIGIBLE = 1e-12, 1e-6


def power_limits(shape: str) -> dict[str, float]:
    """The lowest powers a and b of xf ~ x^a (1 - x)^b, under the names of their bounds.

    b must be positive since the FK tables take xf to vanish at x = 1.
    """
    lowest = divergent_power(shape) + _FROM_DIVERGENCE
    return {
        f"the power of x in {shape} above {lowest:g}": lowest,
        f"the power of 1 - x in {shape} positive": 0.0,
    }


def subdivision(degree: int, low: float, high: float) -> np.ndarray:
    """The matrix (degree + 1, check) from a polynomial's coefficients to those on each piece of low < y < high.

    Neighbouring pieces share the coefficient at their common end, which is listed once.
    """
    local = np.linspace(0, 1, degree + 1)
    inverse = np.linalg.inv(bernstein(degree, local))
    pieces = [bernstein(degree, low + (high - low) * (k + local) / _PIECES) @ inverse for k in range(_PIECES)]
    return np.concatenate([pieces[0][:, :1], *(piece[:, 1:] for piece in pieces)], 1)


def shape_bounds(
    name: str, degree: int, ends: np.ndarray, values: np.ndarray, free: np.ndarray, positive: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The bounds of one Bernstein shape: a matrix (variable, bound), their limits, and what each keeps.

    The slack is ``variables @ matrix - limits``, where the variables are (log amount, a, b, c_0, c_1, ...).
    ``values`` are those at the start, and ``free`` says which depend on a free parameter. The polynomial has the
    ``degree``, in a variable y that runs between the two ``ends``.

    No fit can change a bound that depends on no free parameter. It is checked here, without a margin, and from
    then on has a constant slack of 1.
    """
    own = slice(3, 4 + degree)
    size = max(np.abs(values[3:]).max(), 1.0)
    checks = subdivision(degree, *ends) if positive else np.zeros((degree + 1, 0))
    # Next to a coefficient that is fixed at zero the polynomial has to be small, so the margin shrinks with it.
    vanishing = ~free[own] & (np.abs(values[own]) < BOUND_MARGIN * size)
    checks = checks / np.maximum(1 - vanishing @ checks, _NEGLIGIBLE)
    matrix = np.zeros((len(values), 2 + checks.shape[1]))
    matrix[1, 0] = matrix[2, 1] = 1
    matrix[own, 2:] = checks / size
    powers = power_limits(name)
    limits = np.array([*powers.values()] + [0.0] * checks.shape[1])
    names = [*powers] + [f"{name} positive"] * checks.shape[1]
    constant = free @ np.abs(matrix) < _NEGLIGIBLE
    broken = constant & (values @ matrix < limits - _NEGLIGIBLE)
    # A negative coefficient of a piece does not yet make the polynomial negative, so look at its values.
    broken[2:] &= (values[own] @ bernstein(degree, np.linspace(ends[0], ends[1], 1001))).min() < -_ROUNDING
    if broken.any():
        raise InputError(CANNOT_KEEP.format(names[broken.argmax()]))
    return matrix * ~constant, np.where(constant, -1.0, limits + BOUND_MARGIN), names
