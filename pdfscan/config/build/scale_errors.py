"""The setting ``likelihood.theory_errors: scales``, as further sources of error of every data set.

The shifts are computed once, for one PDF, and are additive. So the matrix stays the same throughout a fit, whatever
t0, the definition of chi2 or the theory parameters do. ``theory/scales.py`` has the prescription.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from pdfscan.config import Config
from pdfscan.config.build.datasets import build_theories, read_datasets
from pdfscan.config.build.theory_tables import BuiltTheory, TableBuilder
from pdfscan.data.measurement import Source
from pdfscan.dual import Dual
from pdfscan.errors import InputError, naming
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import State
from pdfscan.pdfsets.evolved import Mixture
from pdfscan.qcd import xgrid
from pdfscan.qcd.bases import OnePdf
from pdfscan.qcd.evolution import PdfBasis
from pdfscan.tensors import array, eye
from pdfscan.theory.predictor import exact_components, table_mixing
from pdfscan.theory.scales import SEVEN_POINTS, seven_point_sources


def seven_copies(basis: PdfBasis, state: State, mixing: Tensor | None, backwards: bool = True) -> OnePdf:
    """The first PDF of ``state`` as a basis for the seven points. ``mixing`` matters only for an evolution."""
    weights = state.grid.value[0]
    if mixing is not None and (flavours := table_mixing(basis, mixing)) is not None:
        weights = (flavours @ weights.view(-1, xgrid.SIZE)).flatten()
    return OnePdf(basis, weights, len(SEVEN_POINTS), backwards)


def each_copy() -> State:
    """The state whose rows are the copies of ``seven_copies``."""
    return Mixture(Dual(eye(len(SEVEN_POINTS))))


def table_rows(theory: BuiltTheory) -> np.ndarray:
    """The rows (7, row) of a table that was folded with ``seven_copies``. Missing ones are set to 1."""
    present, rows = ~theory.table.missing, np.ones((len(SEVEN_POINTS), len(theory.table)))
    if present.any():
        rows[:, present] = array(exact_components(theory.table.select(present), None)(each_copy()).value)
    return rows


def _sources(theory: BuiltTheory) -> list[Source]:
    """A ratio of two kinds of process gets the errors of each kind, from varying that kind alone."""
    rows = table_rows(theory)
    groups = theory.scale_groups
    names = filter(None, dict.fromkeys(groups.tolist()))
    by_kind = {name: theory.values(np.where(groups == name, rows, rows[0])) for name in names}
    return [
        Source(f"scales.{name}", f"scales/{name}", False, shifts, scaling="constant")
        for name, shifts in (seven_point_sources(theory.values(rows), by_kind) if by_kind else {}).items()
    ]


def with_scale_errors(config: Config, model: FitModel, pdf: OnePdf) -> FitModel:
    """``model`` with the scale errors of all its data sets, for the ``pdf`` of ``seven_copies``."""
    datasets = {}
    with naming("likelihood.theory_errors"):
        for name, theory in build_theories(config, read_datasets(config), pdf).items():
            if theory.table.missing.any():
                cause = theory.name_missing(TableBuilder(config, pdf).lowest_scale)
                raise InputError(f"datasets.{name}: {cause}; cut them")
            data = model.datasets[name].measurement
            data = data.with_sources([*data.sources, *_sources(theory)])
            datasets[name] = replace(model.datasets[name], measurement=data)
    return replace(model, datasets=datasets)
