"""Smooth noisy K-factors with low-order polynomials in the kinematics.

A ratio such as NNLO / NLO varies slowly from bin to bin, but its Monte Carlo integration scatters by as much as the
best data do. Left in, that scatter raises chi2 and pulls the PDFs. The rule here has nothing to adjust:

* The candidates are polynomials in each variable or in its logarithm, up to degree 6 in one variable and 3 in two.
* The one with the least Akaike criterion, -2 ln(likelihood) + 2 (number of coefficients), is taken.
* If the factors have Monte Carlo errors, the fit is by least squares, and -2 ln(likelihood) is its chi2. The error of
  the smooth factors is the covariance of that fit, which is correlated between bins. Where chi2 exceeds the degrees
  of freedom, the covariance is multiplied by their ratio.
* If they have none, nothing marks the wild ones. The fit then minimises the sum S of absolute deviations, which an
  outlier pulls no harder than any other point does. This is the likelihood fit for a Laplace distribution of unknown
  width, with -2 ln(likelihood) = 2 n ln S for n points. Each smooth factor gets its distance from the raw one as an
  uncorrelated error. Such a fit passes exactly through as many points as it has coefficients; each of those gets
  its distance from the fit that is made without it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander

from pdfscan.errors import InputError

#: The limit of "low order". It is divided by the number of variables, which leaves at most ten coefficients: with
#: more, a polynomial can bend to reach single wild points in a corner of the phase space.
_MAX_DEGREE = 6
#: A candidate needs this many points for each coefficient, so that it cannot simply pass through the noise.
_POINTS_PER_COEFFICIENT = 3
#: Relative deviations below this are rounding: among candidates that fit so well, the simplest is taken.
_EXACT = 1e-9


@dataclass(frozen=True)
class Fit:
    """The polynomial of one group: its degree, the points that had a factor, and their chi2 if they have errors."""

    degree: int
    points: int
    chi2: float | None


@dataclass(frozen=True)
class Factors:
    """K-factors ``values`` (point,), with absolute errors of two kinds.

    ``errors`` (point,) are uncorrelated, and each row of ``shifts`` (source, point) is one fully correlated error.
    Smooth factors have the ``fits`` that they came from, one for each group of points.
    """

    values: np.ndarray
    errors: np.ndarray
    shifts: np.ndarray
    fits: Sequence[Fit] = ()

    @staticmethod
    def independent(values: np.ndarray, errors: np.ndarray, fits: Sequence[Fit] = ()) -> "Factors":
        """Factors without correlated errors."""
        return Factors(values, errors, np.zeros((0, len(values))), fits)


def _candidates(along: np.ndarray, known: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The degree and the design matrix (point, coefficient) of each polynomial that the ``known`` points can fix.

    The columns are products of Legendre polynomials on the range of each variable, as plain powers would be nearly
    parallel.
    """
    yield 0, np.ones((len(along), 1))
    varying = [column for column in along.T if np.ptp(column) > 0]
    forms = [[column, np.log(column)] if column.min() > 0 else [column] for column in varying]
    degrees = range(1, _MAX_DEGREE // len(varying) + 1) if varying else ()
    for degree, variables in product(degrees, product(*forms)):
        bases = [legvander(2 * (one - one.min()) / np.ptp(one) - 1, degree) for one in variables]
        powers = [own for own in product(range(degree + 1), repeat=len(bases)) if sum(own) <= degree]
        if _POINTS_PER_COEFFICIENT * len(powers) > known.sum():
            return
        design = np.stack([np.prod([b[:, k] for b, k in zip(bases, own)], 0) for own in powers], 1)
        if np.linalg.matrix_rank(design[known]) == len(powers):
            yield degree, design


def _least_squares(
    degree: int, design: np.ndarray, factors: np.ndarray, errors: np.ndarray, known: np.ndarray
) -> tuple[float, Factors]:
    """The Akaike criterion and the result of one candidate, for factors with ``errors``.

    With the weighted design matrix Q R, the coefficients have the covariance R^-1 R^-T, so each column of
    ``design`` R^-1 is one independent error of the curve.
    """
    q, r = np.linalg.qr(design[known] / errors[known, None])
    shifts = np.linalg.solve(r.T, design.T)
    values = (factors[known] / errors[known]) @ q @ shifts
    chi2, points = float((((values - factors)[known] / errors[known]) ** 2).sum()), int(known.sum())
    inflation = np.sqrt(max(1, chi2 / max(points - len(r), 1)))
    result = Factors(values, np.zeros(len(values)), inflation * shifts, [Fit(degree, points, chi2)])
    return chi2 + 2 * len(r), result


def _median_curve(design: np.ndarray, factors: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The curve A c (point,) with the least sum |K - A c| over the points ``used``, for the design matrix A.

    That minimum is the dual of the linear program max K.d with A^T d = 0 and |d| <= 1, whose Lagrange multipliers are
    the coefficients c.
    """
    from scipy.optimize import linprog

    solved = linprog(-factors[used], A_eq=design[used].T, b_eq=np.zeros(design.shape[1]), bounds=(-1, 1))
    return design @ -solved.eqlin.marginals


def _least_deviations(
    degree: int, design: np.ndarray, factors: np.ndarray, errors: np.ndarray, known: np.ndarray
) -> tuple[float, Factors]:
    """The Akaike criterion and the result of one candidate, for factors whose ``errors`` are all zero.

    A bin without a factor gets the largest error of any.
    """
    points, size = design[known].shape
    values = _median_curve(design, factors, known)
    distances = np.where(known, np.abs(values - factors), np.inf)
    total = max(distances[known].sum(), _EXACT * np.abs(factors).sum())
    for row in np.argsort(distances)[:size] if points > size else ():
        others = known & (np.arange(len(known)) != row)
        distances[row] = abs(_median_curve(design, factors, others)[row] - factors[row])
    errors = np.where(known, distances, distances[known].max())
    result = Factors.independent(values, errors, [Fit(degree, points, None)])
    return 2 * points * np.log(total) + 2 * size, result


def smooth(
    factors: np.ndarray, errors: np.ndarray, along: np.ndarray, within: np.ndarray | None = None
) -> Factors:
    """Smooth ``factors`` (point,), with absolute Monte Carlo ``errors``, in the variables ``along`` (point, n).

    Points with equal values of ``within`` (point, m) form a group with a polynomial of its own, as the jets of one
    rapidity bin do. A factor of zero is a placeholder for a bin that was not computed, and so is one whose error is
    zero while others have errors. Such bins have no weight, and get the value of the polynomial.
    """
    count, fit = len(factors), _least_squares if errors.any() else _least_deviations
    known = (factors != 0) & ((errors > 0) | ~errors.any())
    along = np.reshape(along, (count, -1))
    labels = np.zeros((count, 1)) if within is None else np.column_stack([np.zeros(count), within])
    values, own_errors, shifts = np.zeros(count), np.zeros(count), []
    fits: list[Fit] = []
    for label in np.unique(labels, axis=0):
        rows = np.flatnonzero((labels == label).all(1))
        if not known[rows].any():
            raise InputError(f"no factor is given in the group of row {rows[0]} (counted from 0)")
        tried = [
            fit(degree, design, factors[rows], errors[rows], known[rows])
            for degree, design in _candidates(along[rows], known[rows])
        ]
        _, best = min(tried, key=lambda one: one[0])
        values[rows], own_errors[rows] = best.values, best.errors
        shifts.append(np.zeros((len(best.shifts), count)))
        shifts[-1][:, rows] = best.shifts
        fits += best.fits
    return Factors(values, own_errors, np.concatenate(shifts), fits)
