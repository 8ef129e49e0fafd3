"""Data against theory, with what only the settings know about each set: what its values are, and its bins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdfscan.analysis.pulls import compare
from pdfscan.analysis.results.pulls import Pulls, SetPulls
from pdfscan.config import Config
from pdfscan.config.build.measurements import read_measurement
from pdfscan.config.terms import Combined
from pdfscan.model import FitModel
from pdfscan.theory.terms import Term

#: The quantities of DIS that have no unit.
_WITHOUT_UNIT = ("f2", "fl", "xf3", "reduced")


def _quantity(theory: Term) -> str | None:
    """What a data set's values are: the ``label`` of its theory, or else what the theory says. None if unknown.

    A grid does not state its unit, and a ``factor`` changes that of a process.
    """
    if theory.label:
        return theory.label
    if isinstance(theory, Combined):
        if theory.operation in ("ratio", "asymmetry"):
            return {1.0: theory.operation, 100.0: f"{theory.operation} [%]"}.get(theory.factor)
        kinds = {_quantity(one) for one in theory.operands}
        return kinds.pop() if len(kinds) == 1 and theory.operation == "concatenate" else None
    kind = getattr(theory, "quantity", None)
    return kind if kind in _WITHOUT_UNIT and theory.factor == 1 else None


def _with_parts(points: SetPulls, names: Sequence[str], sizes: Sequence[int]) -> SetPulls:
    """``sizes`` are the numbers of rows before the cuts."""
    counts = np.histogram(points.rows, np.cumsum([0, *sizes]))[0].tolist()
    return replace(points, parts=[(name, count) for name, count in zip(names, counts) if count])


def _with_bins(points: SetPulls, theory: Term) -> SetPulls:
    """Pseudo-data, and tables of bare values, have no kinematics but the bins of their processes."""
    terms = theory.operands if isinstance(theory, Combined) and theory.joins else [theory]
    bins = [
        (own.variable, own.centres) for one in terms if (own := one.spectrum()) and own.centres is not None
    ]
    sizes = [len(centres) for _, centres in bins]
    if len(bins) < len(terms) or max(points.rows) >= sum(sizes):
        return points
    kinematics = {
        variable: np.concatenate([at if own == variable else np.nan * at for own, at in bins])[points.rows]
        for variable, _ in bins
    }
    names = [one.label or str(getattr(next(one.processes()), "process", "")) for one in terms]
    return replace(_with_parts(points, names, sizes) if len(terms) > 1 else points, kinematics=kinematics)


def _described(config: Config, name: str, points: SetPulls) -> SetPulls:
    dataset = config.datasets[name]
    if len(names := dataset.nnpdf or []) > 1 and (reading := read_measurement(name, config)):
        points = _with_parts(points, names, reading.parts)
    if dataset.theory is None:
        return points
    points = points if points.kinematics else _with_bins(points, dataset.theory)
    return replace(points, quantity=_quantity(dataset.theory))


def data_against_theory(config: Config, model: FitModel, theory: np.ndarray, t0: np.ndarray) -> Pulls:
    """The shifted data, pulls and nuisance parameters for the predictions ``theory`` and for ``t0``, both (point,)."""
    found = compare(model, theory, t0)
    return replace(
        found, datasets={name: _described(config, name, one) for name, one in found.datasets.items()}
    )
