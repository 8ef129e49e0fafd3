"""K-factors as numbers: their product in each bin, and their errors as sources of error of the data.

Which K-factors apply at the order of a fit is decided by ``Term.at_order``.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from pdfscan.config.references import locate
from pdfscan.data.k_factors import read_correlated_factors, read_factors
from pdfscan.data.measurement import MAX_MATRIX_POINTS, Measurement, Source
from pdfscan.errors import InputError, naming
from pdfscan.sections import ORDERS, Order
from pdfscan.storage import cached
from pdfscan.tensors import array
from pdfscan.theory.expressions import at_points
from pdfscan.theory.operations import Combination
from pdfscan.theory.smoothing import Factors, smooth
from pdfscan.theory.terms import KFactor, Term


def check_held_orders(term: Term, order: Order) -> None:
    """Refuse a K-factor whose order a grid holds already. A grid cannot stop below it, as a built-in process does."""
    for process, factors in term.processes_with_factors():
        held = ORDERS[1 : process.held_order(order) + 1]
        if repeated := [one for one in factors if one.order in held]:
            raise InputError(
                f"k_factors: {repeated[0].origin} is the {str(repeated[0].order).upper()} correction, which the "
                "grid holds already; remove it, or choose the grid's lower 'orders'"
            )


def _read(one: KFactor) -> Factors:
    """The factors of the file of ``one``, line by line."""
    path = locate(one.origin)
    if one.errors == "correlated":
        values, shifts = read_correlated_factors(path)
        return Factors(values, np.zeros(len(values)), shifts)
    return Factors.independent(*read_factors(path))


def _columns(names: Sequence[str], kinematics: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
    """The kinematic columns ``names`` at the ``rows``, as (row, name)."""
    table = np.zeros((int(rows.sum()), len(names)))
    for k, name in enumerate(names):
        if name.lower() not in kinematics:
            raise InputError(f"the set has no kinematic column '{name}'; it has {sorted(kinematics)}")
        table[:, k] = kinematics[name.lower()][rows]
        if not np.isfinite(table[:, k]).all():
            raise InputError(f"the kinematic column '{name}' lacks a value in some rows")
    return table


def _smoothed(*arguments: np.ndarray) -> Factors:
    """``smooth``, through the cache: for factors without errors it solves many linear programs."""

    def compute() -> dict[str, np.ndarray]:
        found = smooth(*arguments)
        return {"values": found.values, "errors": found.errors, "shifts": found.shifts}

    stored = cached("tables", ["smooth", *(one.tolist() for one in arguments)], compute)
    return Factors(stored["values"], stored["errors"], stored["shifts"])


def _from_file(
    one: KFactor, keep: np.ndarray, kinematics: Mapping[str, np.ndarray], layouts: Sequence[np.ndarray]
) -> Factors:
    """The factors of the file of ``one`` at the kept bins. The arguments are those of ``product``.

    If the file has a line for each row of the data, the smoothing uses them all, so that it does not depend on the
    cuts. Otherwise only the kept lines have known kinematics, and it uses those.
    """
    factors = _read(one)
    lines = len(factors.values)
    mask = next((mask for mask in (*layouts, keep, keep[keep]) if len(mask) == lines), None)
    # A single number, such as the total that normalises a spectrum, may take a file of equal factors.
    if mask is None and keep.sum() == 1 < lines and np.ptp(factors.values) == 0:
        mask = np.arange(lines) == 0
    if mask is None:
        raise InputError(f"{one.file} has {lines} factors for {len(keep)} bins")
    if one.smooth:
        used, rows = (np.ones_like(keep),) * 2 if np.array_equal(mask, keep) else (mask, keep)
        with naming(f"k_factors: smoothing {one.file}"):
            along, within = (
                _columns(names, kinematics, rows) for names in (one.smooth.along, one.smooth.within)
            )
            factors, mask = _smoothed(factors.values[used], factors.errors[used], along, within), mask[used]
            if factors.values[mask].min() <= 0:
                raise InputError("the polynomial is not positive at a point that passes the cuts")
    if not factors.values[mask].all():
        raise InputError(f"{one.file} has no factor (zero) for a point that passes the cuts")
    return Factors(factors.values[mask], factors.errors[mask], factors.shifts[:, mask])


def product(
    term: Term, keep: np.ndarray, kinematics: Mapping[str, np.ndarray], *layouts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The product (kept bin,) of a term's ``factor`` and K-factors, and its relative errors (source, kept bin).

    ``keep`` (row,) marks the rows of the data that pass the cuts, and ``kinematics`` has their columns. A file of
    K-factors may have a line for every row, or for each kept one alone. ``layouts`` are further masks that a file may
    follow, such as one over all bins of a grid of which only some are used. The file's length decides which is meant.
    """
    count = int(keep.sum())
    factors, variances, correlated = np.full(count, term.factor), np.zeros(count), []
    for one in term.k_factors:
        if one.formula is not None:
            with naming("k_factors"):
                kept = {name: column[keep] for name, column in kinematics.items()}
                factors *= at_points(one.formula, kept, count, positive=True)
            continue
        own = _from_file(one, keep, kinematics, layouts)
        factors *= own.values
        if one.errors:
            variances += (own.errors / own.values) ** 2
            correlated.append(own.shifts[own.shifts.any(1)] / own.values)
    if variances.any() and count > MAX_MATRIX_POINTS:
        raise InputError(
            f"k_factors: errors are propagated for at most {MAX_MATRIX_POINTS} bins, not {count}; "
            "split the set, or give 'errors: false'"
        )
    # An uncorrelated error is one source for each bin that has it.
    independent = (np.flatnonzero(variances)[:, None] == np.arange(count)) * np.sqrt(variances)
    return factors, np.concatenate([independent, *correlated])


def states_errors(term: Term, order: Order) -> bool:
    """Whether any K-factor that applies at ``order`` brings errors. No FK table is needed to tell."""
    return any(
        one.smooth or (own := _read(one)).errors.any() or own.shifts.any()
        for _, factors in term.at_order(order).processes_with_factors()
        for one in factors
        if one.file and one.errors
    )


def with_factor_errors(name: str, data: Measurement, combination: Combination, rows: Tensor) -> Measurement:
    """``data`` with the errors of its K-factors as further sources of error.

    The errors are propagated through the operations of ``combination``, at the values ``rows`` of the FK tables' rows.
    An error that moves one point only is uncorrelated. One that moves several, as those of a smooth fit or of the total
    of a normalised spectrum do, becomes a correlated source of its own. The errors are multiplicative, unless the
    prediction can pass through zero as an asymmetry does; then they are additive.
    """
    theory, shifts = map(array, combination.shifts(rows))
    relative = not combination.subtracts
    if relative:
        shifts = np.divide(shifts * data.values, theory, out=np.zeros_like(shifts), where=theory != 0)
    alone = np.count_nonzero(shifts, 1) <= 1
    sources = [Source("k_factors", "", relative, np.linalg.norm(shifts[alone], axis=0))]
    sources += [
        Source(f"k_factors_{k}", f"{name}/k_factors_{k}", relative, shift)
        for k, shift in enumerate(shifts[~alone])
    ]
    return data.with_sources([*data.sources, *sources])
