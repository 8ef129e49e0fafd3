"""A truth that another program computed: chi2 values, predictions or observables at each training point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.model import FitModel
from pdfscan.pdfsets.evolved import Mixture
from pdfscan.storage import Arrays
from pdfscan.surrogate.training_points import TrainingPoints
from pdfscan.surrogate.truth import ROWS_PER_PART, Truth
from pdfscan.tensors import array, tensor
from pdfscan.theory.observables import Observables
from pdfscan.theory.predictor import Components
from pdfscan.theory.strips import StripMatrix

#: What the program gave for one training point, by column: chi2, chi2:SET, pred:SET:ROW, obs:NAME or points:SET.
Record = dict[str, float]


@dataclass(frozen=True)
class OutsideValues:
    """Arrays have a row for each training point, with NaN where the program gave no value."""

    total: np.ndarray | None
    #: By data set: chi2 (row,), and predictions (row, data point). A set can have either or both.
    chi2: dict[str, np.ndarray]
    predictions: dict[str, np.ndarray]
    observables: dict[str, np.ndarray]
    #: The number of data points of each set. It is empty if only observables came.
    points: dict[str, int]

    def part(self) -> Arrays | None:
        """The predictions, laid out as a part of our own truth is. None unless every set has them."""
        if set(self.predictions) != set(self.points):
            return None
        by_set = {f"predictions/{name}": values for name, values in self.predictions.items()}
        return by_set | {"rows": np.arange(len(next(iter(by_set.values()))))}

    def added_to(self, truth: Truth) -> Truth:
        """``truth`` with the program's observables after its own."""
        values = np.column_stack([truth.observables, *self.observables.values()])
        return replace(truth, observables=values, names=[*truth.names, *self.observables])


def _predictions(
    by_row: Mapping[str, np.ndarray], with_chi2: Sequence[str], model: FitModel
) -> dict[str, np.ndarray]:
    """The columns SET:ROW as a matrix for each set. A set that we lack is no error if its chi2 came too."""
    predictions = {}
    for name in dict.fromkeys(title.rpartition(":")[0] for title in by_row):
        if name not in model.names:
            if name in with_chi2:
                continue
            raise InputError(f"there are predictions for '{name}', which is not among the datasets")
        titles = [f"{name}:{row}" for row in range(len(model.measurements[name]))]
        if set(titles) != {title for title in by_row if title.rpartition(":")[0] == name}:
            raise InputError(
                f"'{name}' needs the predictions 0 to {len(titles) - 1}, one for each point after cuts"
            )
        predictions[name] = np.column_stack([by_row[title] for title in titles])
    return predictions


def from_records(
    records: Sequence[Record], model: FitModel, drawn: TrainingPoints, stated_points: Mapping[str, int]
) -> OutsideValues:
    """Sort the ``records`` of all training points by kind. ``stated_points`` are the sizes of sets that we lack."""
    titles, centre = dict.fromkeys(title for one in records for title in one), drawn.centre[0]
    columns = {title: np.array([one.get(title, np.nan) for one in records]) for title in titles}
    if not columns or not all(np.isfinite(values[centre]) for values in columns.values()):
        raise InputError(
            f"needs chi2 values, predictions or observables for the central replica, {drawn.number[centre]}"
        )

    def of_kind(kind: str) -> dict[str, np.ndarray]:
        return {key.partition(":")[2]: own for key, own in columns.items() if key.startswith(f"{kind}:")}

    total, chi2 = columns.get("chi2"), of_kind("chi2")
    predictions = _predictions(of_kind("pred"), list(chi2), model)
    if total is not None and not chi2 and not predictions:
        chi2 = {"total": total}
    stated = {name: int(values[centre]) for name, values in of_kind("points").items()} | dict(stated_points)
    points = {}
    for name in [*predictions, *chi2]:
        if name not in stated and name not in model.names:
            raise InputError(f"points: the number of points of '{name}' is needed")
        points[name] = (
            stated[name] if name in stated and name not in predictions else len(model.measurements[name])
        )
    return OutsideValues(total, chi2, predictions, of_kind("obs"), points)


def _chi2_of_predictions(
    model: FitModel, by_set: Mapping[str, np.ndarray], centre: int, fixed_t0: np.ndarray | None
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """The joint chi2 (row,), each set's own, and the t0 behind them: by default the predictions at the centre."""
    names, predictions = list(by_set), np.concatenate(list(by_set.values()), 1)
    t0 = predictions[centre]
    if fixed_t0 is not None:
        spans = dict(zip(model.names, model.covariance(fixed_t0).spans))
        t0 = np.concatenate([fixed_t0[spans[name]] for name in names])
    # The predictions take the place of the PDFs, and the identity that of the FK tables.
    identity = model.direct_predictor(
        Components(lambda state: state.grid, StripMatrix.identities(len(t0))), names
    )
    data = model.data_term(model.covariance(t0, names), np.ones((1, len(names))), identity)
    joint, own = map(array, data.chi2(Mixture(Dual(tensor(predictions))), None))
    return joint, dict(zip(names, own.T)), t0


def outside_truth(
    found: OutsideValues,
    model: FitModel,
    drawn: TrainingPoints,
    fixed_t0: np.ndarray | None,
    observables: Observables | None,
    names: Sequence[str],
) -> Truth:
    """The program's chi2 values, completed by ours for the sets that came as predictions alone.

    ``observables`` and their ``names`` are those that pdfscan computes itself at the same points.
    """
    joint, chi2, t0 = np.zeros(len(drawn)), dict[str, np.ndarray](), np.zeros(0)
    if found.predictions:
        joint, chi2, t0 = _chi2_of_predictions(model, found.predictions, drawn.centre[0], fixed_t0)
    chi2, total = chi2 | found.chi2, found.total
    if total is None:
        total = joint + sum(values for name, values in chi2.items() if name not in found.predictions)
    values = np.zeros((len(drawn), 0))
    if observables:
        batches = np.array_split(np.arange(len(drawn)), len(drawn) // ROWS_PER_PART + 1)
        values = np.concatenate([array(observables(drawn.state(model.form, rows)).value) for rows in batches])
    return Truth(total, np.transpose([chi2[name] for name in found.points]), values, found.points, names, t0)
