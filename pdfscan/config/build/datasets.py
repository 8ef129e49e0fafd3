"""Read all configured data sets, and build the theory that predicts their points.

A theory parameter c, such as a Wilson coefficient, multiplies the prediction at each point by 1 + linear c +
quadratic c^2. The two coefficients are worked out here as well.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from torch import Tensor

from pdfscan.config import Config
from pdfscan.config.build.measurements import read_measurement
from pdfscan.config.build.theory_tables import BuiltTheory, Rows, TableBuilder
from pdfscan.config.dataset import Dataset
from pdfscan.config.fit import Effect
from pdfscan.config.known_theory import check_predictable
from pdfscan.config.references import locate
from pdfscan.data.measurement import Measurement
from pdfscan.data.tables import number, read_table
from pdfscan.errors import InputError, naming
from pdfscan.progress import progress
from pdfscan.qcd.evolution import PdfBasis
from pdfscan.tensors import tensor
from pdfscan.theory import expressions

#: The documented limit on the points of all sets together. A larger fit is refused before any table is built.
#: The second is that on the rows of their FK tables, of which a ratio has two for each point.
MAX_TOTAL_POINTS, MAX_TABLE_ROWS = 25_000, 50_000


@dataclass(frozen=True)
class Selected:
    """A measurement after its cuts. ``rows`` says which rows of the files it kept, so that the theory can keep
    the same.
    """

    measurement: Measurement
    rows: Rows


def read_datasets(config: Config) -> dict[str, Selected | None]:
    """Every data set after its cuts, by name. Pseudo-data from a luminosity have no file, and are None."""
    found: dict[str, Selected | None] = {}
    for name in progress(list(config.datasets), "data"):
        with naming(f"datasets.{name}"):
            found[name] = None
            if (reading := read_measurement(name, config)) is not None:
                rows = Rows(reading.keep, reading.whole.kinematics, reading.parts, reading.usual)
                found[name] = Selected(reading.selected(), rows)
    if (total := sum(len(one.measurement) for one in found.values() if one)) > MAX_TOTAL_POINTS:
        raise InputError(f"datasets: {total} points are more than the limit of {MAX_TOTAL_POINTS}")
    return found


def build_theories(
    config: Config, selected: Mapping[str, Selected | None], basis: PdfBasis, varied: str | None = None
) -> dict[str, BuiltTheory]:
    """The theory of the ``selected`` data sets, for PDFs that ``basis`` takes to each scale.

    If ``varied`` names a fixed target, such as tungsten, the FK tables get a leading axis over that set's members,
    for the nuclear refits.
    """
    builder, theories = TableBuilder(config, basis, varied), {}
    for name, own in progress(selected.items(), "theory tables"):
        dataset = config.datasets[name]
        with naming(f"datasets.{name}.theory"):
            if dataset.theory is None:
                raise InputError("is external, so pdfscan cannot compute it")
            check_predictable(dataset.nnpdf or [], dataset.variant)
            theory = builder.build(dataset.theory, own.rows if own else None)
        factors = {}
        for key, parameter in config.theory_parameters.items():
            if name in parameter.datasets:
                with naming(f"theory_parameters.{key}.datasets.{name}"):
                    factors[key] = effect_factors(parameter.datasets[name], dataset, own, len(theory.widths))
        theories[name] = replace(theory, operation=replace(theory.operation, factors=factors))
        if sum(len(one.table) for one in theories.values()) > MAX_TABLE_ROWS:
            raise InputError(
                f"datasets.{name}: the theory tables pass the limit of {MAX_TABLE_ROWS} rows in all"
            )
    return theories


def _affected(patterns: Sequence[str], dataset: Dataset, rows: Rows) -> np.ndarray:
    """The mask (point,) of the points from those nnpdf-data sets of a joint set whose names fit ``patterns``."""
    parts = dataset.nnpdf or [""]
    for pattern in patterns:
        if not any(fnmatchcase(part, pattern) for part in parts):
            raise InputError(f"only: no part of the set is called {pattern}")
    affected = [any(fnmatchcase(part, pattern) for pattern in patterns) for part in parts]
    return np.repeat(affected, rows.parts)[rows.keep]


def _tabulated_coefficients(path: Path, rows: Rows, points: int) -> np.ndarray:
    """The columns ``linear`` and ``quadratic`` (point, 2) of a table with the rows before or after the cuts."""
    header, lines = read_table(path, ["linear"])
    if "quadratic" not in header or len(lines) not in (len(rows.keep), points):
        raise InputError(f"{path}: needs the columns 'linear' and 'quadratic', and {len(rows.keep)} rows")
    table = np.array(
        [
            [number(cells[header.index(key)], f"{path}, line {at}") for key in ("linear", "quadratic")]
            for at, cells in lines
        ]
    )
    return table if len(table) == points else table[rows.keep]


def effect_factors(
    effect: Effect, dataset: Dataset, selected: Selected | None, points: int
) -> tuple[Tensor, Tensor]:
    """The coefficients (point,) of c and of c^2 in the factor by which a theory parameter c changes a data set.

    Both are zero at the points that ``effect.only`` leaves out.
    """
    rows = selected.rows if selected else Rows.whole(points)
    mask = tensor(_affected(effect.only, dataset, rows) if effect.only else np.ones(points))
    if effect.file:
        linear, quadratic = tensor(_tabulated_coefficients(locate(effect.file), rows, points)).T
        return mask * linear, mask * quadratic
    linear, quadratic = (
        tensor(expressions.at_points(text, rows.select(rows.keep).kinematics, points))
        for text in (effect.linear, effect.quadratic)
    )
    return mask * linear, mask * quadratic
