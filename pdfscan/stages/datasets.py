"""Read the configured data sets, apply their cuts, and attach their theory."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
from torch import Tensor

from pdfscan.data import csv_measurement, hepdata, nnpdf, xfitter
from pdfscan.data.measurement import Measurement, join
from pdfscan.data.tables import number, read_matrix, read_table
from pdfscan.errors import InputError, naming
from pdfscan.jet import Jet
from pdfscan.stages.config import Config
from pdfscan.stages.config.dataset import Dataset
from pdfscan.stages.config.fit import Effect
from pdfscan.stages.config.references import locate
from pdfscan.stages.theory_tables import Rows
from pdfscan.tensors import tensor
from pdfscan.theory import expressions


@dataclass(frozen=True)
class Selected:
    """A measurement after its cuts, and the rows that it was taken from."""

    measurement: Measurement
    rows: Rows


def _parts(name: str, dataset: Dataset) -> list[Measurement]:
    if dataset.csv:
        return [csv_measurement.read(locate(dataset.csv), name)]
    if dataset.hepdata:
        return [hepdata.read(locate(dataset.hepdata), name, dataset.column)]
    if dataset.xfitter:
        return [xfitter.read(locate(file)) for file in dataset.xfitter]
    return [nnpdf.read(part, dataset.variant) for part in dataset.nnpdf or []]


def _adjusted(name: str, dataset: Dataset, data: Measurement) -> Measurement:
    for pattern, change in dataset.uncertainties.items():
        with naming("uncertainties"):
            chosen = data.matching(pattern)
        own = np.where(data.shared == "", np.char.add(f"{name}/", data.labels), data.shared)
        shared: np.ndarray | str = (
            data.shared if change.correlated is None else own if change.correlated else ""
        )
        if change.shared:
            shared = change.shared if chosen.sum() == 1 else np.char.add(f"{change.shared}/", data.labels)
        multiplicative = data.multiplicative if change.multiplicative is None else change.multiplicative
        data = replace(
            data,
            errors=data.errors * np.where(chosen, change.scale, 1),
            fractions=None if data.fractions is None else data.fractions * np.where(chosen, change.scale, 1),
            shared=np.where(chosen, shared, data.shared),
            multiplicative=np.where(chosen, multiplicative, data.multiplicative),
        )
    if dataset.covariance:
        matrix = read_matrix(locate(dataset.covariance))
        if matrix.shape != (len(data), len(data)):
            raise InputError(
                f"{dataset.covariance}: {matrix.shape[0]} by {matrix.shape[1]} numbers for {len(data)} points"
            )
        if (
            np.abs(matrix - matrix.T) > 1e-3 * np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
        ).any():
            raise InputError(f"{dataset.covariance}: the matrix is not symmetric")
        data = replace(data, covariance=(matrix + matrix.T) / 2)
    return data


def read_dataset(name: str, config: Config) -> Selected | None:
    """None for pseudo-data that have no file. The DIS cuts apply wherever there are columns x and Q2."""
    dataset = config.datasets[name]
    if not (parts := _parts(name, dataset)):
        return None
    data = _adjusted(name, dataset, join(parts))
    keep, cuts = np.ones(len(data), dtype=bool), dataset.cuts or config.cuts
    if {"x", "q2"} <= set(data.kinematics):
        keep &= data.passes_dis_cuts(cuts.q_min, cuts.w_min)
    if dataset.rows:
        keep &= (dataset.rows[0] <= data.rows) & (data.rows <= dataset.rows[1])
    if dataset.drop and max(dataset.drop) >= len(data):
        raise InputError(f"drop: has {max(dataset.drop)}, but the rows are 0 to {len(data) - 1}")
    keep &= ~np.isin(data.rows, dataset.drop)
    for column, (low, high) in dataset.keep.items():
        keep &= (low <= data.column(column.lower())) & (data.column(column.lower()) <= high)
    return Selected(data.select(keep), Rows(keep, data.kinematics, [len(part) for part in parts]))


def effect_factors(
    effect: Effect, dataset: Dataset, selected: Selected | None, points: int
) -> tuple[Tensor, Tensor]:
    """The linear and the quadratic coefficient of a theory parameter at each point."""
    rows = selected.rows if selected else Rows(np.ones(points, dtype=bool), {}, [points])
    affected = [
        not effect.only or any(fnmatchcase(part, p) for p in effect.only) for part in dataset.nnpdf or [""]
    ]
    if not any(affected):
        raise InputError(f"only: no part of the set is called {effect.only[0]}")
    mask = np.repeat(affected, rows.parts)[rows.keep] if effect.only else np.ones(points)
    if effect.file:
        header, lines = read_table(path := locate(effect.file), ["linear"])
        if "quadratic" not in header or len(lines) not in (len(rows.keep), points):
            raise InputError(f"{path}: needs the columns 'linear' and 'quadratic', and {len(rows.keep)} rows")
        table = np.array(
            [
                [number(cells[header.index(key)], f"{path}, line {at}") for key in ("linear", "quadratic")]
                for at, cells in lines
            ]
        )
        table = table if len(table) == points else table[rows.keep]
        return tensor(table[:, 0] * mask), tensor(table[:, 1] * mask)

    def column(name: str, _arguments: tuple[float, ...]) -> str:
        if name.lower() not in rows.kinematics:
            raise InputError(f"the set has no kinematic column '{name}'; it has {sorted(rows.kinematics)}")
        return name.lower()

    def values(text: str) -> Tensor:
        formula = expressions.parse(text, column, constant=True)
        result = expressions.substitute(
            formula, lambda key: Jet(tensor(rows.kinematics[str(key)][rows.keep])), True
        )
        return tensor(mask) * (result.value if isinstance(result, Jet) else result)

    return values(effect.linear), values(effect.quadratic)
