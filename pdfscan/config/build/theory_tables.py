"""Turn the ``theory`` settings of a data set or an observable into FK tables and the operation that combines them.

The settings are a tree, with processes as its leaves and operations such as ratios above them. This module walks
it: it works out which rows each process must supply, takes their tables from the cache or has them computed, and
applies K-factors. It knows no process by name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from pdfscan.config import Config
from pdfscan.config.build.corrections import check_held_orders, product
from pdfscan.config.build.pdf_sets import load_target
from pdfscan.config.references import first_present, plain
from pdfscan.config.terms import Calculation, Combined
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd.bases import OnePdf
from pdfscan.qcd.evolution import LOWEST_SCALE, Evolution, PdfBasis, Qcd
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.sections import ORDERS
from pdfscan.storage import cached
from pdfscan.tensors import array, tensor
from pdfscan.theory.fk_tables import FkTable
from pdfscan.theory.interpolated import table_of_members, table_over
from pdfscan.theory.operations import Combination, Quotient
from pdfscan.theory.predictor import FoldedTheory, Operation
from pdfscan.theory.process import Part, Points, Process, Theory, known_widths
from pdfscan.theory.scales import CENTRAL, SEVEN_POINTS, ScaleFactors, Variation

#: A message lists this many stretches of consecutive rows, and only counts the others.
_STRETCHES_LISTED = 20


def _qcd(config: Config) -> Qcd:
    own = config.theory
    loops, charm = ORDERS.index(own.order) + 1, config.parametrisation.fitted_charm
    return Qcd(loops, own.q0, own.alpha_s, own.mz, own.mc, own.mb, own.q_min or own.q0, charm)


def build_evolution(config: Config) -> Evolution:
    """The evolution that the section ``theory`` describes. This is quick: HOPPET runs only when it is first used."""
    return Evolution(_qcd(config))


def build_theory(config: Config, basis: PdfBasis) -> Theory:
    own = config.theory
    return Theory(own.order, own.heavy_quarks, basis, own.target_mass, configured=_qcd(config))


@dataclass(frozen=True)
class Rows:
    """The rows of a data set that a term describes. ``keep`` (row,) is true for those that pass the cuts.

    ``kinematics`` are the data's columns for all rows, cut or not. A data set may be joined from several files, and
    ``parts`` has the number of rows of each. ``usual`` (row,) are those that the default cuts would keep as well.
    """

    keep: np.ndarray
    kinematics: Mapping[str, np.ndarray]
    parts: Sequence[int]
    usual: np.ndarray

    @staticmethod
    def whole(count: int) -> "Rows":
        return Rows(np.ones(count, dtype=bool), {}, [count], np.ones(count, dtype=bool))

    def select(self, rows: slice | np.ndarray) -> "Rows":
        keep = self.keep[rows]
        return Rows(
            keep,
            {key: column[rows] for key, column in self.kinematics.items()},
            [len(keep)],
            self.usual[rows],
        )


@dataclass(frozen=True)
class BuiltTheory(FoldedTheory):
    """A theory with what scale variations need to know about it.

    ``scale_groups`` (row,) names the kind of process of each row of a table at the seven points, and is empty for
    any other row. ``kept`` (point,) has the position of each point among the data's rows before any cuts.
    """

    scale_groups: np.ndarray
    kept: np.ndarray

    def values(self, rows: np.ndarray) -> np.ndarray:
        """The predictions (n, point) for the values ``rows`` (n, row) of the table, without theory parameters."""
        return array(reduce(lambda own, step: step(own), self.operation.steps, Dual(tensor(rows))).value)

    def missing(self) -> np.ndarray:
        """The mask (point,) of the points that depend on a missing row of the table: those that move if it does."""
        rows = np.sqrt(2 + np.arange(len(self.table)))
        before, after = (
            self.values(own[None])[0] for own in (rows, np.where(self.table.missing, rows**2, rows))
        )
        return np.asarray(before != after)

    def name_missing(self, lowest: float) -> str:
        """Words for the points that need a scale below ``lowest``, the limit of the PDFs in GeV."""
        rows = self.kept[self.missing()]
        stretches = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        listed = [f"{own[0]}-{own[-1]}" if len(own) > 1 else str(own[0]) for own in stretches]
        more = ", ..." if len(listed) > _STRETCHES_LISTED else ""
        return (
            f"a lowered scale falls below {lowest:g} GeV, where the PDFs end, at {len(rows)} of {len(self.kept)} "
            f"points: the rows {', '.join(listed[:_STRETCHES_LISTED])}{more} (counted from 0, before cuts)"
        )


@dataclass(frozen=True)
class TableBuilder:
    """Builds the FK tables of data sets and observables, folded with the PDFs of ``basis``.

    If ``varied`` names a fixed target, such as tungsten, its tables get a leading axis over that set's members, for the
    nuclear refits. Otherwise only the central member of a target is used.

    The tables are at the scales of the section ``theory``. For a basis ``OnePdf``, they are at the seven points around
    those, and rows whose scales are too low are left missing; otherwise such rows are refused.
    """

    config: Config
    basis: PdfBasis
    varied: str | None = None

    def build(self, term: Calculation, rows: Rows | None = None) -> BuiltTheory:
        """The theory of a data set's ``rows`` or, without them, of all the bins that an observable has."""
        term = term.at_order(self.config.theory.order)
        check_held_orders(term, self.config.theory.order)
        if rows is None:
            if any(process.own_bins() is None for process in term.processes()):
                raise InputError("this process takes its kinematics from data, so it needs a data set")
            rows = Rows.whole(len(self._all_widths(term, Rows.whole(0))))
        tables, combination, widths = self._node(term, rows)
        table = FkTable.concatenate([own for _, own in tables])
        groups = np.concatenate([np.full(len(own), self._scale_group(process)) for process, own in tables])
        operation, kept = Operation(len(table), combination.steps()), np.flatnonzero(rows.keep)
        built = BuiltTheory(table, operation, widths, combination, groups, kept)
        if not isinstance(self.basis, OnePdf) and self._factors != CENTRAL and table.missing.any():
            raise InputError(f"{built.name_missing(self.lowest_scale)}; cut them, or raise the scale")
        return built

    @property
    def _factors(self) -> ScaleFactors:
        return ScaleFactors(self.config.theory.mu_r, self.config.theory.mu_f)

    @property
    def _backwards(self) -> bool:
        """Whether a lowered scale may leave the range of the basis. A set's own grid is never extended."""
        return self.basis.backwards if isinstance(self.basis, OnePdf) else isinstance(self.basis, Evolution)

    @property
    def lowest_scale(self) -> float:
        """The limit in GeV for a lowered scale."""
        return min(self.basis.qcd.q_min, LOWEST_SCALE if self._backwards else np.inf)

    def _scale_group(self, process: Process) -> str:
        return process.scale_group_name() if isinstance(self.basis, OnePdf) and process.vary_scales else ""

    def _variation(self, process: Process) -> Variation | None:
        """The scales that the tables of ``process`` are for, or None for its own."""
        own, around = self._factors, SEVEN_POINTS if isinstance(self.basis, OnePdf) else (CENTRAL,)
        factors = tuple(ScaleFactors(own.mu_r * one.mu_r, own.mu_f * one.mu_f) for one in around)
        return Variation(factors, self._backwards) if process.vary_scales and factors != (CENTRAL,) else None

    def _operand_widths(self, term: Combined, rows: Rows) -> list[np.ndarray]:
        """The widths of each operand's bins.

        Operands that follow each other describe one of the data set's files each, if there are as many files.
        """
        if term.joins and len(rows.parts) == len(term.operands):
            return [self._all_widths(one, Rows.whole(size)) for one, size in zip(term.operands, rows.parts)]
        return [self._all_widths(one, rows) for one in term.operands]

    def _all_widths(self, term: Calculation, rows: Rows) -> np.ndarray:
        """The widths of all bins, before cuts. A process without bins of its own has the width 1 at each data point."""
        if isinstance(term, Combined):
            widths = self._operand_widths(term, rows)
            return np.concatenate(widths) if term.joins else widths[0]
        own = term.own_bins()
        return np.ones(len(rows.keep)) if own is None else own.widths

    def _node(
        self, term: Calculation, rows: Rows
    ) -> tuple[list[tuple[Process, FkTable]], Combination, np.ndarray]:
        """The processes below a term with their tables, how their rows combine, and the widths of its kept bins.

        A term may have a bin for every data point, or only for those that pass the cuts.
        """
        widths, whole, uncut = self._all_widths(term, rows), rows, rows.keep
        if len(widths) != len(uncut):
            if len(widths) != uncut.sum():
                cut = f" ({uncut.sum()} after cuts)" if not uncut.all() else ""
                raise InputError(
                    f"the theory has {len(widths)} bins, but the data have {len(uncut)} points{cut}"
                )
            rows = rows.select(uncut)
        if not isinstance(term, Combined):
            table, errors = self._scaled(term, rows, whole)
            return [(term, table)], Combination(tensor(errors)), widths[rows.keep]
        nodes = [self._node(*operand) for operand in self._operand_rows(term, rows)]
        parts, quotient = [part for _, part, _ in nodes], None
        if term.operation != "concatenate":
            quotient = Quotient.named(term.operation, [len(part) for part in parts], tensor(widths))
            if term.operation == "normalised":
                known_widths(widths, "a normalised spectrum")
                quotient = quotient.select(np.flatnonzero(rows.keep).tolist())
        factors, errors = product(term, uncut, whole.kinematics)
        combination = Combination(tensor(errors), parts, quotient).scaled(tensor(factors))
        return [table for own, _, _ in nodes for table in own], combination, widths[rows.keep]

    def _operand_rows(self, term: Combined, rows: Rows) -> list[tuple[Calculation, Rows]]:
        """The operands that are needed, each with the rows that it must supply.

        A spectrum is normalised to the sum of all its bins, so it needs those that are cut too. The denominator of a
        ratio may be a single number.
        """
        sizes = [len(own) for own in self._operand_widths(term, rows)]
        if term.joins:
            if term.operation == "normalised":
                rows = replace(rows, keep=np.ones_like(rows.keep))
            shares = [rows.select(slice(*span)) for span in pairwise(np.cumsum([0, *sizes]))]
            return [(one, own) for one, own in zip(term.operands, shares) if own.keep.any()]
        if term.operation == "ratio" and sizes[1] == 1 < sizes[0]:
            return list(zip(term.operands, [rows, Rows.whole(1)]))
        if len(set(sizes)) > 1:
            raise InputError(f"the operands have different numbers of bins: {sizes}")
        return [(one, rows) for one in term.operands]

    def _scaled(self, process: Process, rows: Rows, whole: Rows) -> tuple[FkTable, np.ndarray]:
        """The kept rows of a process times its factors, and the relative errors (source, row) of those factors.

        ``whole`` are all rows of the data. They differ from ``rows`` if the process has bins only for the kept ones.
        """
        kinematics = {key: column[rows.keep] for key, column in rows.kinematics.items()}
        layout = process.layout(Points(rows.keep, kinematics))
        factors, errors = product(process, whole.keep, whole.kinematics, layout.stored)
        parts = layout.parts
        if self._variation(process) and (nnlo := process.nnlo_factor(self.config.theory.order)):
            alone = process.model_copy(update={"k_factors": [nnlo], "factor": 1.0})
            values = product(alone, whole.keep, whole.kinematics, layout.stored)[0]
            shares = np.split(values, np.cumsum([len(part.points) for part in parts])[:-1])
            parts = [
                replace(one, points=replace(one.points, nnlo_factors=own)) for one, own in zip(parts, shares)
            ]
        table = self._from_usual_rows(process, rows) or FkTable.concatenate(
            [self._varied_table(part) for part in parts]
        )
        return table.scaled(factors / layout.divisors), errors

    def _from_usual_rows(self, process: Process, rows: Rows) -> FkTable | None:
        """The kept rows out of the table for the default cuts, so that tighter cuts need no new table.

        None if the cuts are not tighter, or if that table cannot be made: they may be there to avoid its bad points.
        """
        wider = rows.usual | rows.keep
        if not process.pointwise or self._variation(process) or np.array_equal(wider, rows.keep):
            return None
        try:
            (part,) = process.layout(Points(wider, rows.select(wider).kinematics)).parts
            table = self._varied_table(part).select(rows.keep[wider])
        except InputError:
            return None
        return replace(table, x_min=float(part.points["x"][rows.keep[wider]].min()))

    def _varied_table(self, part: Part) -> FkTable:
        """The table of ``part``. If alpha_s or a mass varies, it is interpolated between tables at a few values."""
        if isinstance(self.basis, SetBasis):
            return table_of_members(self.basis, lambda basis: replace(self, basis=basis)._table(part))
        if isinstance(self.basis, VariedEvolution) and self._factors != CENTRAL:
            # Missing rows cannot be interpolated. They are the same at all values, and `build` will name them.
            first = replace(self, basis=self.basis.nodes[0])._table(part)
            if first.missing.any():
                return first
        return table_over(self.basis, lambda basis: replace(self, basis=basis)._table(part))

    def _table(self, part: Part) -> FkTable:
        """One FK table, from the cache if nothing that it depends on has changed."""
        config, process, name = self.config, part.process, part.process.target_name()
        entry = first_present(config.targets[name]) if name else None
        fitted, varies = config.parametrisation.hadron, name is not None and name == self.varied
        theory = replace(build_theory(config, self.basis), variation=self._variation(process))

        def compute() -> FkTable:
            target = load_target(entry, None if varies else 0) if entry else None
            return process.fk_table(part.points, theory, process.colliding(fitted, target))

        if not process.cacheable():
            return compute()
        key = [
            {key: value for key, value in plain(process, True).items() if key not in process.outside_table},
            part.key,
            self.basis.key,
            [config.theory.heavy_quarks, config.theory.target_mass] if process.uses_dis_settings else None,
            config.theory.order,
            config.theory.mz,
            [fitted, plain(entry, True), varies],
            *([astuple(theory.variation), part.points.nnlo_factors] if theory.variation else []),
        ]
        return FkTable.from_arrays(cached("tables", key, lambda: compute().to_arrays()))
