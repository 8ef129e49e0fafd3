"""Predictions for one PDF at the seven pairs of scales, whose envelope is the usual scale band."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from pdfscan.config import Config
from pdfscan.config.build.datasets import build_theories, read_datasets
from pdfscan.config.build.formulas import Formulas
from pdfscan.config.build.scale_errors import each_copy, seven_copies, table_rows
from pdfscan.config.build.theory_tables import TableBuilder
from pdfscan.errors import InputError, naming
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import State
from pdfscan.qcd.bases import OnePdf
from pdfscan.qcd.evolution import Evolution, PdfBasis
from pdfscan.tensors import array
from pdfscan.theory.expressions import Formula, leaves
from pdfscan.theory.observables import Function, Observables, Rows
from pdfscan.theory.scales import SEVEN_POINTS


@dataclass(frozen=True)
class SevenPointValues:
    """Values (7, point) by name, in the order of ``SEVEN_POINTS``.

    A point is NaN if one of its scales lies below the range of the PDFs. An entry is absent if its scales cannot be
    varied, or if it has none, as a PDF value. ``notes`` name those points, and the entries that cannot be varied.
    """

    datasets: dict[str, np.ndarray] = field(default_factory=dict)
    observables: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _add_datasets(found: SevenPointValues, config: Config, pdf: OnePdf, state: State) -> None:
    for name, own in read_datasets(config).items():
        try:
            theory = build_theories(config, {name: own}, pdf)[name]
        except InputError as error:
            found.notes.append(f"No scale band for {error}")
            continue
        if not any(theory.scale_groups):
            continue
        values = theory.values(table_rows(theory))
        for key, (linear, quadratic) in theory.operation.factors.items():
            c = state.parameter([key]).value[0, 0]
            values = values * array(1 + linear * c + quadratic * c**2)
        found.datasets[name] = np.where(theory.missing(), np.nan, values)
        if theory.table.missing.any():
            cause = theory.name_missing(TableBuilder(config, pdf).lowest_scale)
            found.notes.append(f"No scale band for part of datasets.{name}: {cause}")


def _is_missing(formula: Formula) -> bool:
    rows = (leaf for leaf in leaves(formula) if isinstance(leaf, Rows))
    return any(leaf.table.missing[[row for row, _ in leaf.weights]].any() for leaf in rows)


def _add_observables(found: SevenPointValues, config: Config, formulas: Formulas, pdf: OnePdf) -> None:
    for name, definition in config.observables.items():
        behind = formulas.behind(name, definition).values()
        if not any(process.vary_scales for one in behind for process in one.processes()):
            continue
        try:
            bins = formulas.all(name)
            with naming(f"observables.{name}"):
                if any(isinstance(leaf, Function) for leaf in leaves(bins[0])):
                    raise InputError("it depends on a parameter or a network")
        except InputError as error:
            found.notes.append(f"No scale band for {error}")
            continue
        values = found.observables[name] = np.full((len(SEVEN_POINTS), len(bins)), np.nan)
        if present := [k for k, one in enumerate(bins) if not _is_missing(one)]:
            values[:, present] = array(Observables([bins[k] for k in present], pdf, None)(each_copy()).value)
        if missing := sorted(set(range(len(bins))) - set(present)):
            found.notes.append(
                f"No scale band for the bins {missing} of observables.{name} (counted from 0): a lowered scale "
                f"falls below {TableBuilder(config, pdf).lowest_scale:g} GeV, where the PDFs end"
            )


def seven_point_values(
    config: Config, model: FitModel, basis: PdfBasis, state: State, mixing: Tensor | None
) -> SevenPointValues:
    """The configured data sets and observables at the seven points, for the first PDF of ``state``.

    ``basis`` takes it to every scale. An evolution runs backwards where it must, and a set's own grid is not extended.
    ``mixing`` (flavour, shape) makes the flavours from the state's shapes, and is None for sums of a set's members.
    """
    pdf, found = seven_copies(basis, state, mixing, isinstance(basis, Evolution)), SevenPointValues()
    _add_datasets(found, config, pdf, state)
    typical = None if mixing is None else (state, mixing)
    _add_observables(
        found, config, Formulas(config, model, config.all_observables, basis=pdf, typical=typical), pdf
    )
    return found
