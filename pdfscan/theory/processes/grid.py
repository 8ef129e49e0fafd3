"""Interpolation grids as a process: PineAPPL grids, FK tables and APPLgrids.

``theory/grids/`` reads the files. This module decides which of their orders a fit uses, checks that a file suits
the fit's hadron and QCD, and words what the output says about it.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from pdfscan.data.files import find_file
from pdfscan.errors import InputError, naming
from pdfscan.qcd.flavours import HADRON_PIDS
from pdfscan.sections import ORDERS, File, Index, Many, Order, Positive, Section, ascending
from pdfscan.storage import Arrays, cached, file_digest
from pdfscan.theory.blocks import Block
from pdfscan.theory.grids.grid_file import UNNAMED, GridFile, Powers, qcd_orders
from pdfscan.theory.process import Bins, Hadrons, Layout, Part, Points, Theory, TwoHadronProcess, folded

if TYPE_CHECKING:
    from pdfscan.pdfsets.pdfset import PdfSet
    from pdfscan.theory.fk_tables import FkTable

#: FK tables state their starting scale to about this relative accuracy.
_SAME_Q0 = 1e-4
#: QCD settings that differ relatively by less are the same. NNPDF gives alpha_s at 91.2 GeV, for MZ = 91.187 GeV.
_SAME_QCD = 2e-4
#: PDG numbers of baryons and nuclei are above this, and those of mesons below.
_FIRST_BARYON = 1000


class Scales(Section):
    """Expressions in GeV of a PineAPPL grid's stored scales s0 and s1, and of `mu`, the file's own choice."""

    mu_r: str | None = None
    mu_f: str | None = None


class Grid(TwoHadronProcess):
    """A theory that comes as interpolation grids."""

    uses_dis_settings: ClassVar[bool] = False
    # Each file has a table of its own, whose key holds the file's hash and the bins that are needed.
    outside_table: ClassVar[frozenset[str]] = TwoHadronProcess.outside_table | {"grid", "bins", "widths"}

    grid: Annotated[Many[File], Field(min_length=1)]
    """PineAPPL grids, FK tables, or APPLgrids (.root or .appl), whose bins follow each other."""
    bins: Annotated[list[Index], Field(min_length=1), AfterValidator(ascending)] | None = None
    """Use only these bins."""
    orders: Annotated[list[tuple[Index, Index]], Field(min_length=1)] | None = None
    """Pairs [power of alpha_s, power of alpha]. By default the QCD series, up to `theory.order`."""
    widths: list[Positive] | None = None
    """For each grid, the width of a further dimension to divide by."""
    scale: Annotated[
        Scales | None,
        BeforeValidator(
            lambda value: {"mu_r": value, "mu_f": value} if isinstance(value, str | int | float) else value,
            json_schema_input_type=str | Scales | None,
        ),
    ] = None
    """One expression for both scales of a PineAPPL grid, or one for each. By default the file's own."""
    hadrons: tuple[int, int] | None = None
    """The PDG numbers of an APPLgrid's beams, which it does not name. By default both are the fitted hadron."""
    corrections: bool | None = None
    """Whether to apply the bin-by-bin corrections in an APPLgrid. By default its own flag decides."""
    evolve: bool = False
    """Accept an FK table at another Q0, and evolve up to that scale."""
    check_qcd: bool = True
    """Refuse an FK table that states another order, alpha_s or quark mass than `theory` has."""

    def approximations(self, theory: Theory) -> list[str]:
        """Files that no result has needed may be absent, and are passed over."""
        present = [self._facts(name) for name in self.grid if find_file(name)]
        return list(dict.fromkeys(note for facts in present for note in self._notes(facts, theory.order)))

    def own_bins(self) -> Bins:
        own = [self._facts(name).widths for name in self.grid]
        if len(self.widths or own) != len(own):
            raise InputError("'widths' needs one number for each grid")
        widths = np.concatenate([bins * extra for bins, extra in zip(own, self.widths or [1.0] * len(own))])
        if self.bins and self.bins[-1] >= len(widths):
            raise InputError(f"'bins' has {self.bins[-1]}, but the grid's bins are 0 to {len(widths) - 1}")
        return Bins(widths[self.bins or slice(None)])

    def held_order(self, order: Order) -> int:
        """The highest order that any of the files is known to be used at."""
        return max(self._reached_order(self._facts(name), order) or 0 for name in self.grid)

    def _stops_at_nlo(self, order: Order) -> bool:
        present = [self._facts(name) for name in self.grid if find_file(name)]
        return all(self._reached_order(facts, order) == 1 for facts in present)

    def default_scale_group(self) -> str:
        """That of the first file. It is cached, so that a large file is not opened just for this."""
        name = self.grid[0]

        def read() -> Arrays:
            with naming(name):
                return {"kind": np.array(self._open(name).kind())}

        return str(cached("grids", [file_digest(self.locate(name)), "kind"], read)["kind"])

    def layout(self, points: Points) -> Layout:
        """One table for each file that has a kept bin."""
        sizes = [len(self._facts(name).widths) for name in self.grid]
        stored = np.isin(np.arange(sum(sizes)), np.array(self.bins or range(sum(sizes)))[points.keep])
        parts = [
            Part(
                self.model_copy(update={"grid": [name]}), Points(keep), [file_digest(self.locate(name)), keep]
            )
            for name, keep in zip(self.grid, np.split(stored, np.cumsum(sizes)[:-1]))
            if keep.any()
        ]
        return Layout(parts, stored, np.repeat(self.widths or [1.0] * len(sizes), sizes)[stored])

    def fk_table(self, points: Points, theory: Theory, hadrons: Hadrons) -> "FkTable":
        """The table of one part of the ``layout``: a single file, with ``points`` over all of its bins."""
        (name,) = self.grid
        with naming(name):
            grid = self._open(name)
            highest = self._highest_power(name, theory.order) if theory.variation else None
            return folded(self._blocks(grid, points, theory, hadrons), points, theory, hadrons, highest)

    def _highest_power(self, name: str, order: Order) -> int:
        """That of alpha_s. Logarithms can be derived only from a whole series of orders, so others are refused."""
        facts, way_out = self._facts(name), "its scales cannot be varied; keep them with 'vary_scales: false'"
        if facts.fk_scale:
            raise InputError(f"is an FK table, so {way_out}")
        if self._reached_order(facts, order) is None:
            raise InputError(f"'orders' are not the QCD series from LO on, so {way_out}")
        return self._used_orders(facts.orders, order)[-1][0]

    def _blocks(self, grid: GridFile, points: Points, theory: Theory, hadrons: Hadrons) -> Iterator[Block]:
        qcd = theory.basis.qcd
        _check_fk_table(grid, self, theory)
        if missing := [order for order in self.orders or () if order not in grid.orders]:
            raise InputError(f"has no order {list(missing[0])}; it has {[list(one) for one in grid.orders]}")
        orders = self._used_orders(grid.orders, theory.order)
        pids = _beams(grid, self, hadrons.fitted, hadrons.target)
        arrange = _arrangement(pids, HADRON_PIDS[hadrons.fitted], self, hadrons.target)
        for row, index in enumerate(np.flatnonzero(points.keep)):
            for block in grid.blocks(int(index), row, orders, theory.alpha_s, theory.variation is not None):
                start = [q for q in (qcd.q0, qcd.q_min) if abs(block.q / q - 1) < _SAME_Q0]
                yield arrange(replace(block, q=start[0]) if start else block)

    def _open(self, name: str) -> GridFile:
        path = self.locate(name)
        if path.suffix.lower() in (".root", ".appl"):
            from pdfscan.theory.grids.applgrid import ApplGrid

            if self.scale:
                raise InputError("is an APPLgrid, which is used at its own scale only; remove 'scale'")
            return ApplGrid(path, self.corrections)
        from pdfscan.theory.grids.pineappl_grid import PineapplGrid

        if self.hadrons or self.corrections is not None:
            raise InputError("is a PineAPPL grid, but 'hadrons' and 'corrections' are for APPLgrids")
        return PineapplGrid(path, self._chosen_scales())

    def _chosen_scales(self) -> dict[str, str]:
        return self.scale.model_dump(exclude_none=True) if self.scale else {}

    def _facts(self, name: str) -> "_Facts":
        names = [one.name for one in fields(_Facts) if one.name != "widths"]

        def read() -> Arrays:
            with naming(name):
                grid = self._open(name)
            facts = json.dumps({key: getattr(grid, key) for key in names}, default=sorted)
            return {"facts": np.array(facts), "widths": grid.widths}

        key = file_digest(self.locate(name)), self.corrections
        if key not in _KNOWN_FACTS:
            stored = cached("grids", [*key, names], read)
            facts = _Facts(widths=stored["widths"], **json.loads(stored["facts"].item()))
            _KNOWN_FACTS[key] = replace(facts, orders=[(alpha_s, alpha) for alpha_s, alpha in facts.orders])
        return _KNOWN_FACTS[key]

    def _used_orders(self, present: Sequence[Powers], order: Order) -> list[Powers]:
        return sorted(set(self.orders)) if self.orders else qcd_orders(present, ORDERS.index(order) + 1)

    def _reached_order(self, facts: "_Facts", order: Order) -> int | None:
        """0 for LO, 1 for NLO, and so on. None if an FK table does not say, or if `orders` are no whole series."""
        if facts.fk_scale:
            return round(facts.fk_theory["loops"]) - 1 if facts.fk_theory else None
        used = self._used_orders(facts.orders, order)
        steps = used[-1][0] - used[0][0] if used else 0
        return steps if used == qcd_orders(facts.orders, steps + 1) else None

    def _notes(self, facts: "_Facts", order: Order) -> Iterator[str]:
        steps, stated = self._reached_order(facts, order), facts.fk_theory
        if facts.fk_scale:
            own = (
                f"{_order_name(round(stated['loops']) - 1)}, alpha_s({stated['mz']:g} GeV) = {stated['alpha_s']:g}, "
                f"masses {stated['mc']:g} and {stated['mb']:g} GeV"
                + "".join(f", {extra}" for extra in facts.fk_extras)
                if stated
                else "which the file does not state"
            )
            yield (
                f"FK tables hold their own order, alpha_s, masses and evolution above {facts.fk_scale:.5g} GeV, "
                f"{own}; the settings of the evolution do not change them"
            )
        else:
            chosen = [f"{key} = {text}" for key, text in self._chosen_scales().items()]
            scales = " and ".join(chosen) or "their own central scales"
            listed = f"the powers {[list(own) for own in self.orders or ()]} of alpha_s and alpha"
            yield f"Grids: {listed if steps is None else f'{_order_name(steps)} QCD'}, at {scales}"
        if facts.absent_partons:
            yield f"Grids: {' and '.join(facts.absent_partons)} channels are left out"
        if facts.hadrons == [UNNAMED] * 2 and not (self.hadrons or self.target):
            yield "APPLgrids do not name their beams; both are taken as the fitted hadron"
        if facts.corrections:
            verb = "applied" if facts.corrected else "not applied"
            yield f"APPLgrids' stored corrections are {verb}: {', '.join(facts.corrections)}"


@dataclass(frozen=True)
class _Facts:
    """The small attributes of a ``GridFile``. They are cached, so that a large file is not opened just for them."""

    hadrons: list[int]
    widths: np.ndarray
    orders: list[Powers]
    fk_scale: float | None
    fk_theory: dict[str, float]
    fk_extras: list[str]
    absent_partons: list[str]
    corrections: list[str]
    corrected: bool


#: The facts that this process has met, by the hash of their file and the setting `corrections`. A run asks often.
_KNOWN_FACTS: dict[tuple[str, bool | None], _Facts] = {}


def _order_name(steps: int) -> str:
    return "N" * steps + "LO" if steps < 3 else f"N{steps}LO"


def _check_fk_table(grid: GridFile, term: Grid, theory: Theory) -> None:
    """An FK table has the evolution and the coupling built in, so it has to agree with the settings about them.

    A published set's own grid has no Q0, and is read at the table's scale.
    """
    from pdfscan.qcd.evolution import Evolution

    qcd, starts_at_q0 = theory.configured or theory.basis.qcd, isinstance(theory.basis, Evolution)
    if grid.fk_scale and abs(grid.fk_scale / qcd.q0 - 1) > _SAME_Q0 and starts_at_q0 and not term.evolve:
        remedy = "set 'evolve: true' to evolve up to it" if grid.fk_scale > qcd.q0 else "lower theory.q0"
        raise InputError(f"is an FK table for Q0 = {grid.fk_scale:.5g} GeV, not {qcd.q0:g} GeV; {remedy}")
    different = [
        f"order: {_order_name(round(value) - 1).lower()}" if key == "loops" else f"{key}: {value:g}"
        for key, value in grid.fk_theory.items()
        if abs(value / getattr(qcd, key) - 1) > _SAME_QCD
    ]
    way_out = "accept the difference with 'check_qcd: false'"
    if grid.fk_extras and term.check_qcd:
        raise InputError(f"is an FK table with {grid.fk_extras[0]}, which the fit does not have; {way_out}")
    if different and term.check_qcd:
        settings = f"theory: {{{', '.join(different)}}}"
        raise InputError(f"is an FK table for another QCD than the fit's; set '{settings}', or {way_out}")


def _beams(grid: GridFile, term: Grid, hadron: str, target: "PdfSet | None") -> list[int]:
    """The PDG numbers of the beams, after checking that the fitted hadron and the target can stand for them."""
    own = HADRON_PIDS[hadron]
    if len(grid.hadrons) == 1 and (term.target or term.hadrons):
        raise InputError("has one hadron, so it takes neither 'target' nor 'hadrons'")
    pids = list(term.hadrons or (own if pid == UNNAMED else pid for pid in grid.hadrons))
    fitted = [abs(pid) == own for pid in pids]
    if not (any(fitted) if term.target else all(fitted)):
        hint = "; name the other hadron's PDFs with 'target'" if any(fitted) else ""
        raise InputError(
            f"is for the hadrons {pids} (PDG numbers), but the fit is of a {hadron} ({own}){hint}"
        )
    different_beams = term.target or len(set(pids)) > 1
    if different_beams and len(set(grid.hadrons)) == 1 and grid.may_be_symmetrised():
        raise InputError(
            "looks symmetrised for identical beams, so it does not say which beam a parton comes from and "
            "cannot be used for different ones; make the grid anew with its real beams, or without optimising it"
        )
    if target and not all(fitted):
        other, kind = pids[fitted.index(False)], target.hadron()
        if (abs(other) < _FIRST_BARYON) != (kind in ("pion", "negative pion", "neutral meson")):
            raise InputError(f"has the hadron {other} (PDG number), but the target {target.name} is a {kind}")
    return pids


def _arrangement(pids: list[int], own: int, term: Grid, target: "PdfSet | None") -> Callable[[Block], Block]:
    """A function that reorders a block's axes, so that it acts on the PDFs that the fit has.

    The fitted hadron goes first. A beam that is an antiparticle needs its flavours charge-conjugated, and exactly once.
    So that is left out here if the setting `antiparticle` does it later, or if the target's set is of the antiparticle.
    """
    from pdfscan.pdfsets.pdfset import ANTIPARTICLES

    sides = (0, 1)[: len(pids)] if abs(pids[0]) == own else (1, 0)
    done = (term.antiparticle, target is not None and target.hadron() in ANTIPARTICLES)
    flipped = tuple(2 * side for side, already in zip(sides, done) if pids[side] < 0 and not already)

    def arrange(block: Block) -> Block:
        weights = np.flip(block.weights, flipped).copy() if flipped else block.weights
        if sides[0] == 0:
            return replace(block, weights=weights)
        return replace(block, x=block.x[::-1], weights=weights.transpose(2, 3, 0, 1))

    return arrange
