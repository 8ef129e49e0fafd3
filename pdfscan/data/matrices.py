"""Combine a published covariance or correlation matrix with the errors of a measurement.

Two things have to be settled for a matrix. Its bins must be matched to the data's points, since it may list
them in another order. And it usually describes errors that the table of values also lists, such as the
statistical ones, which it must then replace so that they are not counted twice. Unless the user names those
errors, they are found by comparing the matrix's diagonal with the sizes of the listed errors.

The end of the module deals with covariances that are not positive definite.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdfscan.data import labels
from pdfscan.data.measurement import Measurement, check_matrix_size, listed
from pdfscan.errors import InputError

#: The rounding that is allowed in a printed matrix, relative to sqrt(C_ii C_jj): between C_ij and C_ji, and
#: between the diagonal of a correlation matrix and 1.
_SYMMETRIC = 1e-3
#: A covariance contains a group of errors if the ratio of their size to sqrt(C_ii) is within this of 1, as an
#: r.m.s. over the points. That is about the effect of printing two significant digits.
_SAME_SIZE = 0.02
#: Errors that are printed with one digit agree only to about the first number. Such a match is accepted if
#: every other group of errors is further off by at least the second number as a factor.
_SIMILAR_SIZE, _CLEARLY_WORSE = 0.1, 3
#: A description that names the errors is believed even if the sizes do not match, but not if they differ by
#: this factor, which points to different units.
_SAME_UNIT = 2
#: A correlation matrix whose smallest eigenvalue is below this would probably be singular without the rounding
#: of its printed entries. Its inverse, and so chi2, then depends on that rounding.
NEARLY_SINGULAR = 1e-4
#: Below this eigenvalue, a correlation matrix is singular within the precision of double arithmetic.
SINGULAR = 1e-13


@dataclass(frozen=True)
class Matrix:
    """A symmetric matrix ``values`` (bin, bin), with what its file says about it.

    ``bins`` has an array (bin,) for each variable that identifies the bins, such as the lower edge in pT, or a
    running number. If it is empty, the bins are in the order of the data. ``description`` may say which errors
    the matrix covers. ``added`` is true for a file of bare numbers, whose covariance is by default added to the
    table's errors and replaces none.
    """

    name: str
    values: np.ndarray
    bins: list[np.ndarray] = field(default_factory=list)
    description: str = ""
    added: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        rows, columns = self.values.shape
        if rows != columns:
            raise InputError(f"{rows} by {columns} numbers are not a square matrix")
        sizes = np.sqrt(np.abs(self.values.diagonal()))
        if (np.abs(self.values - self.values.T) > _SYMMETRIC * np.outer(sizes, sizes)).any():
            raise InputError("the matrix is not symmetric")
        object.__setattr__(self, "values", (self.values + self.values.T) / 2)


def _by_kinematics(matrix: Matrix, columns: Sequence[np.ndarray]) -> list[int] | None:
    """For each data point, the index of its bin in the matrix; None if they cannot be matched by kinematics.

    A matrix rarely names its variables as the table does. So each variable is paired with the most varied one
    of the data's ``columns`` whose values all occur in it, compared to six digits.
    """

    def texts(column: np.ndarray) -> list[str]:
        return [f"{value + 0.0:.6g}" for value in column]

    free, chosen = [texts(column) for column in columns], []
    for variable in (variables := [texts(variable) for variable in matrix.bins]):
        inside = [column for column in free if set(column) <= set(variable)]
        if not inside:
            return None
        chosen.append(max(inside, key=lambda column: len(set(column))))
        free.remove(chosen[-1])
    places, rows = {own: k for k, own in enumerate(zip(*variables))}, list(zip(*chosen))
    distinct = bool(rows) and len(set(rows)) == len(rows)
    return [places[row] for row in rows] if distinct and set(rows) <= set(places) else None


def _placed(matrix: Matrix, data: Measurement, rows: np.ndarray) -> np.ndarray:
    """The matrix (point, point) for those of the data's ``rows`` that have a value, in their order.

    Bins are matched by their kinematics if possible. Otherwise they must be unnamed or numbered from 0 or 1,
    with one bin for each row or for each measured row.
    """
    measured, size = data.measured[rows], len(matrix.values)
    order = _by_kinematics(matrix, [column[rows[measured]] for column in data.kinematics.values()])
    if order is not None:
        return matrix.values[np.ix_(order, order)]
    if size not in (len(rows), measured.sum()):
        raise InputError(f"{size} by {size} numbers for {measured.sum()} points")
    if len(matrix.bins) > 1 or any(
        variable.min() not in (0, 1) or (np.diff(np.sort(variable)) != 1).any() for variable in matrix.bins
    ):
        raise InputError("its bins are neither those of the data nor numbered from 0 or 1")
    numbered = np.argsort(matrix.bins[0]) if matrix.bins else np.arange(size)
    numbered = numbered[measured] if size == len(rows) else numbered
    return matrix.values[np.ix_(numbered, numbered)]


def _sizes(data: Measurement, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The sum in quadrature (row,) of the sources in the mask ``chosen``."""
    return np.sqrt(np.square(data.errors[np.ix_(rows, chosen)]).sum(1))


def with_covariance(
    data: Measurement, rows: np.ndarray, values: np.ndarray, chosen: np.ndarray, name: str
) -> Measurement:
    """``data`` with the covariance ``values`` (row, row) between the points ``rows``.

    At those points it replaces the sources in the mask ``chosen`` (source,). ``name`` is for the note that says
    so.
    """
    covariance = np.zeros((len(data), len(data))) if data.covariance is None else data.covariance.copy()
    covariance[np.ix_(rows, rows)] += values
    kept = np.ones(data.errors.shape)
    kept[np.ix_(rows, chosen)] = 0
    replaced = data.labels[chosen & data.errors[rows].any(0)]
    note = (
        f"{name} takes the place of {listed(replaced)}" if len(replaced) else f"{name} is added to the errors"
    )
    return replace(data.scaled_errors(kept), covariance=covariance).noting([note])


def with_correlation(
    data: Measurement, rows: np.ndarray, values: np.ndarray, chosen: np.ndarray, name: str
) -> Measurement:
    """The same for a correlation matrix rho, which gives the covariance C_ij = rho_ij s_i s_j.

    s is the sum in quadrature of the ``chosen`` sources.
    """
    if np.abs(values).max() > 1 + _SYMMETRIC:
        raise InputError(f"{name} has a correlation of {np.abs(values).max():g}, which is more than 1")
    sizes = _sizes(data, rows, chosen)
    if data.fractions is not None:
        fractions = np.nan_to_num(data.fractions[np.ix_(rows, chosen)])
        # If all of these errors are relative, C_ij is proportional to the two values, and pseudo-data rescale it.
        if not data.errors[np.ix_(rows, chosen)][fractions == 0].any():
            relative = np.zeros((len(data), len(data)))
            shares = np.linalg.norm(fractions, axis=1) * np.where(data.values[rows] < 0, -1, 1)
            relative[np.ix_(rows, rows)] = values * np.outer(shares, shares)
            before = 0 if data.relative_covariance is None else data.relative_covariance
            data = replace(data, relative_covariance=before + relative)
    return with_covariance(data, rows, values * np.outer(sizes, sizes), chosen, name)


def _candidates(data: Measurement, rows: np.ndarray, description: str) -> list[np.ndarray]:
    """The groups of sources, as masks (source,), that a matrix with this ``description`` may cover.

    If it speaks of statistical errors only, that is the one group, and if of total errors, the group is all
    errors. Otherwise it may be all errors, the systematic ones, the uncorrelated ones, or any single source.
    Groups are also tried without the luminosity, which is often quoted apart.
    """
    present = data.errors[rows].any(0)
    meanings = np.array([labels.meaning(label) for label in data.labels], dtype=str)
    statistical, scope = present & (meanings == "statistical"), labels.scope(description)
    if scope == "statistical" and statistical.any():
        return [statistical]
    groups = (
        [present] if scope == "total" else [present, present & ~statistical, present & (data.shared == "")]
    )
    groups += [group & (meanings != "luminosity") for group in groups]
    groups += [np.arange(len(present)) == k for k in np.flatnonzero(present) if scope != "total"]
    return list({group.tobytes(): group for group in groups if group.any()}.values())


def _repeated_errors(
    data: Measurement, rows: np.ndarray, variances: np.ndarray, description: str
) -> tuple[np.ndarray, float] | None:
    """The group of sources that a covariance with the diagonal ``variances`` contains, or None if that is in doubt.

    With it comes the median ratio of that group's size to sqrt(variances). The best group is accepted if it
    matches closely, or roughly but far better than all others, or if the description names it.
    """
    groups, positive = _candidates(data, rows, description), variances > 0
    ratios = np.array(
        [_sizes(data, rows, group)[positive] / np.sqrt(variances[positive]) for group in groups]
    )
    misfits = np.sqrt(np.square(ratios - 1).mean(1))
    best, ratio = misfits.argmin(), float(np.median(ratios[misfits.argmin()]))
    rivals = np.delete(misfits, best)
    stands_out = misfits[best] < _SIMILAR_SIZE and (rivals > _CLEARLY_WORSE * misfits[best]).all()
    described = labels.scope(description) and len(groups) <= 2 and 1 / _SAME_UNIT < ratio < _SAME_UNIT
    return (groups[best], ratio) if misfits[best] < _SAME_SIZE or stands_out or described else None


def _inferred_covariance(
    data: Measurement, rows: np.ndarray, values: np.ndarray, matrix: Matrix, name: str
) -> Measurement:
    """``data`` with the covariance ``values`` (row, row), when the user has not said which errors it contains."""
    present, variances = data.errors[rows].any(0), values.diagonal()
    found = _repeated_errors(data, rows, variances, matrix.description)
    if matrix.added:
        if found:
            twice = f"{name} is added to the errors {listed(data.labels[found[0]])}, which have the same size"
            data = data.noting([], [f"{twice}; if it contains them, name them under 'of'"])
        return with_covariance(data, rows, values, np.zeros_like(present), name)
    if found is None:
        ratio = np.median(_sizes(data, rows, present)[variances > 0] ** 2 / variances[variances > 0])
        raise InputError(
            f"its diagonal does not show which errors it contains ({_own_errors(data, rows)}, and the sum of their "
            f"squares is {ratio:.3g} times the diagonal); if its unit differs, give 'scale'; otherwise name the "
            "errors, as in 'of: [stat]', or write 'of: []' to add it to them all"
        )
    contained, ratio = found
    if abs(ratio - 1) > _SIMILAR_SIZE:
        data = data.noting([], [f"the table's errors are {ratio:.2g} times those of {name}, which are used"])
    return with_covariance(data, rows, values, contained, name)


def _correlated_errors(data: Measurement, rows: np.ndarray, description: str) -> np.ndarray:
    """The sources (source,) that a correlation matrix is about. Its diagonal is no clue, so there must be no choice."""
    if len(groups := _candidates(data, rows, description)) != 1:
        raise InputError(
            f"holds correlations, but does not say of which errors ({_own_errors(data, rows)}); name them, as in "
            "'of: [stat]', or write 'of: []' if it is a covariance to be added"
        )
    return groups[0]


def _own_errors(data: Measurement, rows: np.ndarray) -> str:
    return f"the table's errors are {listed(data.labels[data.errors[rows].any(0)])}"


def with_matrix(
    data: Measurement, rows: np.ndarray, matrix: Matrix, of: Sequence[str] | None, scale: float
) -> Measurement:
    """``data`` with a published ``matrix`` between the points ``rows``.

    The matrix holds correlations if its diagonal is all 1, or all 100 for per cent. Otherwise it is a covariance,
    which ``scale`` brings to the square of the values' unit. ``of`` has the patterns of the labels of the errors
    that it replaces. An empty ``of`` adds it as a covariance, and with None the errors are inferred.
    """
    check_matrix_size(len(data))
    values, rows = _placed(matrix, data, rows), rows[data.measured[rows]]
    unused = [f"{len(rows)} of the {len(matrix.values)} bins of {matrix.name} belong to measured points"]
    data = data.noting([*matrix.notes, *unused * (len(rows) < len(matrix.values))])
    present, diagonal = data.errors[rows].any(0), values.diagonal()
    if diagonal.min() < 0 or not diagonal.any():
        raise InputError(f"its diagonal has {diagonal.min():g}, but variances are positive")
    nothing = np.zeros_like(present)
    chosen = None if of is None else np.any([nothing, *map(data.matching, of)], 0)
    unit = next((unit for unit in (1, 100) if np.allclose(diagonal, unit, rtol=_SYMMETRIC)), None)
    if unit and (of or (of is None and len(rows) > 1)):
        chosen = _correlated_errors(data, rows, matrix.description) if chosen is None else chosen
        return with_correlation(data, rows, values / unit, chosen, f"the correlation matrix {matrix.name}")
    name, values = f"the covariance {matrix.name}", values * scale
    if chosen is not None or not present.any():
        return with_covariance(data, rows, values, nothing if chosen is None else chosen, name)
    return _inferred_covariance(data, rows, values, matrix, name)


def _correlation(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation matrix (point, point) of a covariance, and the standard deviations (point,)."""
    sizes = np.sqrt(np.abs(covariance.diagonal()))
    return covariance / np.outer(sizes, sizes), sizes


def smallest_eigenvalue(covariance: np.ndarray) -> float:
    """The smallest eigenvalue of the correlation matrix. Unlike the covariance's, it does not depend on units."""
    return float(np.linalg.eigvalsh(_correlation(covariance)[0])[0])


def why_not_positive(covariance: np.ndarray, rows: np.ndarray) -> str:
    """For a message: why a covariance has no inverse, and what the user can do. ``rows`` number its points."""
    if (bare := rows[covariance.diagonal() <= 0]).size:
        return (
            f"row {bare[0]} (counted from 0) has no error; give it one, or leave it out with 'rows' or 'keep'"
        )
    return (
        f"the smallest eigenvalue of its correlation matrix is {smallest_eigenvalue(covariance):.2g}; if the "
        "spectrum is normalised, leave out one bin with 'rows'; if uncorrelated errors are missing, add them; "
        "if the matrix is rounded, 'regularise: 0.001' raises the eigenvalues to that"
    )


def regularised(data: Measurement, floor: float) -> Measurement:
    """``data`` with every eigenvalue of their correlation matrix raised to at least ``floor``.

    For each eigenvector v whose eigenvalue lambda is lower, the covariance gains (floor - lambda) D v v^T D,
    where D is the diagonal matrix of total errors. So error is added only along those directions.
    """
    if (covariance := data.full_covariance()).diagonal().min() <= 0:
        raise InputError(why_not_positive(covariance, data.rows))
    correlation, sizes = _correlation(covariance)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    if not (low := eigenvalues < floor).any():
        return data
    added = sizes[:, None] * vectors[:, low] * np.sqrt(floor - eigenvalues[low])
    given = 0 if data.covariance is None else data.covariance
    warning = (
        f"the covariance is regularised: {low.sum()} eigenvalues of its correlation matrix, down to "
        f"{eigenvalues[0]:.2g}, are raised to {floor:g}"
    )
    return replace(data, covariance=given + added @ added.T).noting([], [warning])
