"""The truth: exact predictions, chi2 and observables at the training points, which the surrogate is to reproduce."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pdfscan.likelihood.total import DataTerm
from pdfscan.parametrisations.protocol import State
from pdfscan.storage import Arrays
from pdfscan.surrogate.training_points import TrainingPoints
from pdfscan.tensors import array
from pdfscan.theory.observables import Observables
from pdfscan.theory.predictor import Predictor

#: The predictions at all points can outgrow the memory, so they are computed, stored and read in parts of this size.
ROWS_PER_PART = 250


@dataclass(frozen=True)
class Truth:
    """The single numbers of the truth, with a row for each training point and NaN where a value is missing."""

    #: The data's chi2 without the priors: in total (row,) and of each set (row, set).
    total: np.ndarray
    sets: np.ndarray
    #: (row, observable).
    observables: np.ndarray
    #: The number of data points of each set, and the names of the observables.
    points: Mapping[str, int]
    names: Sequence[str]
    #: The predictions that multiplicative errors were scaled to. Empty if only values of chi2 are known.
    t0: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        """The total, each set and each observable side by side, (row, column)."""
        return np.column_stack([self.total, self.sets, self.observables])

    @property
    def finite(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.columns).all(1))


def split_into_parts(points: TrainingPoints) -> list[np.ndarray]:
    """The rows of each part. All points of a part have the same origin, and so share their FK tables."""
    groups = [np.flatnonzero(points.origin == k) for k in np.unique(points.origin)]
    return [rows[at : at + ROWS_PER_PART] for rows in groups for at in range(0, len(rows), ROWS_PER_PART)]


@dataclass(frozen=True)
class ExactTheory:
    """Computes the truth of the data sets ``names`` for the points of one origin: the form, or one LHAPDF set."""

    names: Sequence[str]
    predictor: Predictor
    data: DataTerm
    observables: Observables | None
    #: The PDFs of some rows of the training points.
    state: Callable[[np.ndarray], State]

    def components(self, rows: np.ndarray) -> Tensor:
        """What the network learns, (row, component): the rows of the FK tables, before any ratio is taken."""
        return self.predictor.components(self.state(rows)).value

    def part(self, rows: np.ndarray, with_predictions: bool) -> Arrays:
        """chi2 and the observables at ``rows``.

        ``with_predictions`` adds those of each set, and its components where they differ from them.
        """
        state, predictor = self.state(rows), self.predictor
        total, sets = self.data.chi2(state, None)
        observables = array(self.observables(state).value) if self.observables else np.zeros((len(rows), 0))
        arrays = {"rows": rows, "total": array(total), "sets": array(sets), "observables": observables}
        if not with_predictions:
            return arrays
        operations = predictor.operations
        components = self.components(rows).split([one.components for one in operations], 1)
        predictions = predictor.predictions(state).value.split(predictor.sizes, 1)
        for name, operation, own, predicted in zip(self.names, operations, components, predictions):
            arrays[f"predictions/{name}"] = array(predicted)
            if not operation.is_identity:
                arrays[f"components/{name}"] = array(own)
        return arrays


def joined(
    parts: Iterable[Mapping[str, np.ndarray]], points: Mapping[str, int], names: Sequence[str], t0: np.ndarray
) -> Truth:
    """The single numbers of all ``parts``, in the order of the training points."""
    pieces = [[part[key] for key in ("rows", "total", "sets", "observables")] for part in parts]
    rows, *columns = map(np.concatenate, zip(*pieces))
    total, sets, observables = (own[np.argsort(rows)] for own in columns)
    return Truth(total, sets, observables, points, names, t0)
