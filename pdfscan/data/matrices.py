"""Covariance and correlation matrices: which points and which errors they are about, and their positivity.

A published matrix usually repeats some of the errors that its table lists, such as the statistical ones.
It then takes their place. Which they are is read off its diagonal, or said by the user.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdfscan.data import labels
from pdfscan.data.measurement import Measurement, listed
from pdfscan.errors import InputError

#: Relative to the errors, the two sides of a printed matrix may differ by this much through rounding.
_SYMMETRIC = 1e-3
#: A diagonal repeats some errors if it differs from them by less than this, as an r.m.s. of ratios.
_SAME_SIZE = 0.02
#: Errors of one digit differ by up to this. They count if all other candidates are this many times further off.
_SIMILAR_SIZE, _CLEARLY_WORSE = 0.1, 3
#: A description is believed unless the sizes differ by this factor, which points to different units.
_SAME_UNIT = 2
#: A correlation matrix whose smallest eigenvalue is below this is singular but for rounding.
NEARLY_SINGULAR = 1e-4
#: Below this it is singular to the precision of the arithmetic.
SINGULAR = 1e-13


@dataclass(frozen=True)
class Matrix:
    """``values`` (bin, bin), and what their file says of them.

    ``bins`` has an array (bin,) for each variable that identifies the bins. Without any, the bins are in
    the order of the data. If the matrix is ``added``, it repeats none of the table's errors.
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
    """The matrix's bin for each data row, if some of the data's ``columns`` hold its variables."""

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
    """The matrix for the measured ones among ``rows`` of the data, in their order."""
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
    return np.sqrt(np.square(data.errors[np.ix_(rows, chosen)]).sum(1))


def with_covariance(
    data: Measurement, rows: np.ndarray, values: np.ndarray, chosen: np.ndarray, name: str
) -> Measurement:
    """The data with the covariance ``values`` of ``rows``, in place of the ``chosen`` sources there."""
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
    """C_ij = rho_ij s_i s_j, where s is the sum in quadrature of the ``chosen`` sources."""
    if np.abs(values).max() > 1 + _SYMMETRIC:
        raise InputError(f"{name} has a correlation of {np.abs(values).max():g}, which is more than 1")
    sizes = _sizes(data, rows, chosen)
    if data.fractions is not None:
        fractions = np.nan_to_num(data.fractions[np.ix_(rows, chosen)])
        # Only if every error is relative do the sizes follow the values, and the correlations stay as given.
        if not data.errors[np.ix_(rows, chosen)][fractions == 0].any():
            relative = np.zeros((len(data), len(data)))
            shares = np.linalg.norm(fractions, axis=1) * np.where(data.values[rows] < 0, -1, 1)
            relative[np.ix_(rows, rows)] = values * np.outer(shares, shares)
            before = 0 if data.relative_covariance is None else data.relative_covariance
            data = replace(data, relative_covariance=before + relative)
    return with_covariance(data, rows, values * np.outer(sizes, sizes), chosen, name)


def _candidates(data: Measurement, rows: np.ndarray, description: str) -> list[np.ndarray]:
    """The groups of sources that a matrix may be about: those that its description names, or all usual ones."""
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
    """The sources that a diagonal repeats, and their size relative to it; None if that is in doubt."""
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


def with_matrix(
    data: Measurement, rows: np.ndarray, matrix: Matrix, of: Sequence[str] | None, scale: float
) -> Measurement:
    """The data with a ``matrix`` for ``rows``, about the errors whose labels fit the patterns ``of``.

    It holds correlations, as fractions or in per cent, if its diagonal is all 1 or all 100. Otherwise
    it is a covariance, which ``scale`` brings to the square of the values' unit.
    """
    values, rows = _placed(matrix, data, rows), rows[data.measured[rows]]
    unused = [f"{len(rows)} of the {len(matrix.values)} bins of {matrix.name} belong to measured points"]
    data = data.noting([*matrix.notes, *unused * (len(rows) < len(matrix.values))])
    present, diagonal = data.errors[rows].any(0), values.diagonal()
    if diagonal.min() < 0 or not diagonal.any():
        raise InputError(f"its diagonal has {diagonal.min():g}, but variances are positive")
    nothing = np.zeros_like(present)
    chosen = None if of is None else np.any([nothing, *map(data.matching, of)], 0)
    own = f"the table's errors are {listed(data.labels[present])}"
    unit = next((unit for unit in (1, 100) if np.allclose(diagonal, unit, rtol=_SYMMETRIC)), None)
    if unit and (of or (of is None and len(rows) > 1)):
        if chosen is None and len(groups := _candidates(data, rows, matrix.description)) != 1:
            raise InputError(
                f"holds correlations, but does not say of which errors ({own}); name them, as in "
                "'of: [stat]', or write 'of: []' if it is a covariance to be added"
            )
        chosen = groups[0] if chosen is None else chosen
        return with_correlation(data, rows, values / unit, chosen, f"the correlation matrix {matrix.name}")
    name, values = f"the covariance {matrix.name}", values * scale
    if chosen is not None or not present.any():
        return with_covariance(data, rows, values, nothing if chosen is None else chosen, name)
    found = _repeated_errors(data, rows, values.diagonal(), matrix.description)
    if matrix.added:
        if found:
            twice = f"{name} is added to the errors {listed(data.labels[found[0]])}, which have the same size"
            data = data.noting([], [f"{twice}; if it contains them, name them under 'of'"])
        return with_covariance(data, rows, values, nothing, name)
    if found is None:
        ratio = np.median(_sizes(data, rows, present)[diagonal > 0] ** 2 / values.diagonal()[diagonal > 0])
        raise InputError(
            f"its diagonal does not show which errors it contains ({own}, and the sum of their squares is "
            f"{ratio:.3g} times the diagonal); if its unit differs, give 'scale'; otherwise name the errors, "
            "as in 'of: [stat]', or write 'of: []' to add it to them all"
        )
    if abs(found[1] - 1) > _SIMILAR_SIZE:
        data = data.noting(
            [], [f"the table's errors are {found[1]:.2g} times those of {name}, which are used"]
        )
    return with_covariance(data, rows, values, found[0], name)


def _correlation(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.sqrt(np.abs(covariance.diagonal()))
    return covariance / np.outer(sizes, sizes), sizes


def smallest_eigenvalue(covariance: np.ndarray) -> float:
    """That of the correlation matrix, so that the points' units and sizes do not matter."""
    return float(np.linalg.eigvalsh(_correlation(covariance)[0])[0])


def why_not_positive(covariance: np.ndarray, rows: np.ndarray) -> str:
    """What is wrong with a covariance that has no inverse, and the ways out. ``rows`` number its points."""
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
    """The data with each eigenvalue of their correlation matrix raised to at least ``floor``.

    That adds error only along the offending eigenvectors v: C + D v (floor - lambda) v^T D, where D holds
    the total errors.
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
