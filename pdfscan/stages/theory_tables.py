"""Turn the theory settings of a data set or an observable into a table and an operation, through the cache."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pdfscan.data.k_factors import read_factors
from pdfscan.data.tables import read_flux
from pdfscan.errors import InputError, naming
from pdfscan.partons import flavours
from pdfscan.partons.evolution import Source
from pdfscan.stages.config import Config, terms
from pdfscan.stages.config.fit import PdfInput
from pdfscan.stages.config.references import first_present, locate, plain
from pdfscan.stages.grid_tables import grid_blocks, grid_widths, open_grid
from pdfscan.stages.pdf_sets import load_set
from pdfscan.storage import cached
from pdfscan.tensors import tensor
from pdfscan.theory import dis, drell_yan, leptons, neutrino_beam, prompt_photon
from pdfscan.theory.model import Operation
from pdfscan.theory.tables import Block, Table, fold_two_hadrons, fold_with_target, luminosity_block

ORDERS = ("lo", "nlo", "nnlo")
Kinematics = Mapping[str, np.ndarray]
#: Settings that only rescale or name a term's rows, and so are no part of its cache key.
_COSMETIC = {"k_factors", "factor", "label", "bin", "bins", "widths", "grid"}


@dataclass(frozen=True)
class Rows:
    """The data rows that a theory describes: ``keep`` is true for those that pass the cuts.

    ``kinematics`` cover all rows, and ``parts`` are the sizes of the files that they came from.
    """

    keep: np.ndarray
    kinematics: Kinematics
    parts: Sequence[int]


@dataclass(frozen=True)
class Built:
    """``widths`` (point,) turn the predictions into integrals over their bins."""

    table: Table
    operation: Operation
    widths: np.ndarray


def _columns(kinematics: Kinematics, *names: str) -> list[np.ndarray]:
    if missing := [name for name in names if name not in kinematics]:
        raise InputError(
            f"needs data with the kinematic column '{missing[0]}'; they have {sorted(kinematics)}"
        )
    return [kinematics[name] for name in names]


@dataclass(frozen=True)
class TableBuilder:
    """Tables of the target ``varied`` get one variant for each of its members."""

    config: Config
    source: Source
    varied: str | None = None

    def build(self, theory: terms.AnyTerm | terms.Combined, rows: Rows | None = None) -> Built:
        name = theory.operation if isinstance(theory, terms.Combined) else "concatenate"
        operands = terms.operands(theory)
        widths = [self._widths(term) for term in operands]
        joined = name in ("concatenate", "normalised")
        if rows is None:
            if any(own is None for own in widths):
                raise InputError("this process takes its kinematics from data, so it needs a data set")
            count = sum(len(own) for own in (widths if joined else widths[:1]) if own is not None)
            rows = Rows(np.ones(count, dtype=bool), {}, [count])
        parts = (
            rows.parts if joined and len(rows.parts) == len(operands) else [len(rows.keep)] * len(operands)
        )
        full = [np.ones(size) if own is None else own for own, size in zip(widths, parts)]
        sizes = [len(own) for own in full]
        total = sum(sizes) if joined else sizes[0]
        if total != len(rows.keep):
            if total != rows.keep.sum():
                cut = f" ({rows.keep.sum()} after cuts)" if not rows.keep.all() else ""
                raise InputError(
                    f"the theory has {total} bins, but the data have {len(rows.keep)} points{cut}"
                )
            rows = Rows(
                rows.keep[rows.keep],
                {key: column[rows.keep] for key, column in rows.kinematics.items()},
                [total],
            )
        if not joined and any(
            size != total for size in (sizes[:1] if name == "ratio" and sizes[1] == 1 else sizes)
        ):
            raise InputError(f"the operands have different numbers of bins: {sizes}")

        tables = []
        for term, start, size in zip(operands, np.cumsum([0, *sizes]) * joined, sizes):
            span = slice(start, start + size)
            keep = (
                np.ones(size, dtype=bool)
                if name == "normalised" or (size < total and not joined)
                else rows.keep[span]
            )
            if keep.any():
                tables.append(
                    self._scaled(term, keep, {key: column[span] for key, column in rows.kinematics.items()})
                )
        own = np.concatenate(full) if joined else full[0]
        operation = Operation.named(name, [len(table) for table in tables], tensor(own))
        if name == "normalised" and operation.numerator is not None and operation.denominator is not None:
            kept = np.flatnonzero(rows.keep).tolist()
            operation = replace(
                operation, numerator=operation.numerator[:, kept], denominator=operation.denominator[:, kept]
            )
        return Built(Table.concatenate(tables), operation, own[rows.keep])

    def _widths(self, term: terms.AnyTerm) -> np.ndarray | None:
        """The widths of a term's own bins; None if its rows are those of the data."""
        if isinstance(term, terms.Grid):
            own = grid_widths(term)
            if len(term.widths or own) != len(own):
                raise InputError("'widths' needs one number for each grid")
            widths = np.concatenate(
                [bins * extra for bins, extra in zip(own, term.widths or [1.0] * len(own))]
            )
            if term.bins and term.bins[-1] >= len(widths):
                raise InputError(
                    f"'bins' has {term.bins[-1]}, but the grid's bins are 0 to {len(widths) - 1}"
                )
            return widths[term.bins or slice(None)]
        if isinstance(term, terms.Leptons):
            return np.diff(term.edges)
        if isinstance(term, terms.NeutrinoBeam):
            return np.ones(len(term.edges) - 1)
        return np.ones(1) if isinstance(term, terms.Inclusive) else None

    def _scaled(self, term: terms.AnyTerm, keep: np.ndarray, kinematics: Kinematics) -> Table:
        factors = np.full(int(keep.sum()), term.factor)
        every = keep
        if isinstance(term, terms.Grid):
            sizes = [len(own) for own in grid_widths(term)]
            every = np.isin(np.arange(sum(sizes)), np.array(term.bins or range(sum(sizes)))[keep])
            factors /= np.repeat(term.widths or [1.0] * len(sizes), sizes)[every]
            parts = zip(term.grid, np.split(every, np.cumsum(sizes)[:-1]))
            table = Table.concatenate([self._grid(term, name, own) for name, own in parts if own.any()])
        else:
            needed = {key: column[keep] for key, column in kinematics.items()}
            table = self._cached(term, [needed, keep], lambda: self._process(term, keep, needed))
        for name in term.k_factors:
            values = read_factors(locate(name))
            if len(keep) == 1 < len(values) and np.ptp(values) == 0:
                values = values[:1]
            masks = [mask for mask in (every, keep, keep[keep]) if len(mask) == len(values)]
            if not masks:
                raise InputError(f"{name} has {len(values)} factors for {len(keep)} bins")
            if not values[masks[0]].all():
                raise InputError(f"{name} has no factor (zero) for a point that passes the cuts")
            factors *= values[masks[0]]
        return table.scaled(factors)

    def _target(self, term: terms.AnyTerm) -> PdfInput | None:
        name = term.target if isinstance(term, terms.TwoHadrons) else None
        return first_present(self.config.targets[name]) if name else None

    def _varies(self, term: terms.AnyTerm) -> bool:
        return isinstance(term, terms.TwoHadrons) and term.target is not None and term.target == self.varied

    def _cached(self, term: terms.AnyTerm, rows: object, compute: Callable[[], Table]) -> Table:
        settings = {key: value for key, value in plain(term, True).items() if key not in _COSMETIC}
        scheme = self.config.theory.heavy_quarks if isinstance(term, terms.Dis | terms.NeutrinoBeam) else None
        hadrons = [self.config.parametrisation.hadron, plain(self._target(term), True), self._varies(term)]
        key = [settings, rows, self.source.key, scheme, self.config.theory.order, hadrons]
        return Table.from_arrays(cached("tables", key, lambda: compute().to_arrays()))

    def _grid(self, term: terms.Grid, name: str, keep: np.ndarray) -> Table:
        def compute() -> Table:
            with naming(name):
                grid = open_grid(name, term)
                target = load_set(entry, 0) if (entry := self._target(term)) else None
                blocks = grid_blocks(
                    grid, term, keep, self.source, self.config.parametrisation.hadron, target
                )
                return self._fold(term, blocks, int(keep.sum()), len(grid.hadrons) == 1)

        return self._cached(term, [plain(name, True), keep], compute)

    def _fold(
        self, term: terms.AnyTerm, blocks: Iterable[Block], rows: int, one_hadron: bool = False
    ) -> Table:
        if one_hadron:
            return fold_with_target(blocks, rows, self.source, None)
        if (entry := self._target(term)) is None:
            return fold_two_hadrons(blocks, rows, self.source)
        target = load_set(entry, None if self._varies(term) else 0)
        if isinstance(term, terms.TwoHadrons) and term.antiparticle:
            blocks = (replace(block, weights=block.weights[::-1].copy()) for block in blocks)

        def xf(x: np.ndarray, q: float) -> np.ndarray:
            return target.xf(x, np.array([q]))[:, :, 0].transpose(0, 2, 1)

        return fold_with_target(blocks, rows, self.source, xf)

    def _reaction(self, term: terms.Dis | terms.NeutrinoBeam) -> dis.Reaction:
        order = ORDERS.index(term.order or self.config.theory.order)
        massive = self.config.theory.heavy_quarks != "massless"
        if isinstance(term, terms.Dis):
            return dis.Reaction(
                term.current, term.quantity, term.lepton, term.heavy, term.proton_fraction, order, massive
            )
        return dis.Reaction(
            "cc", "neutrino", "nu", "charm" if term.dimuon else None, term.proton_fraction, order, massive
        )

    def _process(self, term: terms.AnyTerm, keep: np.ndarray, kinematics: Kinematics) -> Table:
        source = self.source
        if isinstance(term, terms.Dis):
            x, q2, y = _columns(kinematics, "x", "q2", "x" if term.quantity in ("f2", "fl", "xf3") else "y")
            return dis.table(self._reaction(term), source, x, q2, y)
        if isinstance(term, terms.NeutrinoBeam):
            beam = neutrino_beam.Beam(*read_flux(locate(term.flux)), term.q2_min, term.branching)
            bins = np.array(list(pairwise(term.edges)))[keep]
            other = np.tile(term.energy if term.variable == "x" else (0.0, 1.0), (len(bins), 1))
            return neutrino_beam.table(
                self._reaction(term),
                source,
                beam,
                *((bins, other) if term.variable == "x" else (other, bins)),
            )
        if isinstance(term, terms.Leptons):
            selection = leptons.Selection(
                term.process, term.sqrt_s, term.variable, term.pt_min, term.eta, term.mass
            )
            return self._fold(term, leptons.blocks(selection, term.edges), len(keep)).select(keep)
        if isinstance(term, terms.Inclusive):
            from pdfscan.theory import inclusive

            return self._fold(
                term,
                inclusive.blocks(term.process, term.sqrt_s, term.mass_min, term.scale, source.alpha_s),
                1,
            )
        assert isinstance(term, terms.DrellYan | terms.PromptPhoton)
        return self._fold(term, _fixed_target_blocks(term, kinematics, source), int(keep.sum()))


def _fixed_target_blocks(
    term: terms.DrellYan | terms.PromptPhoton, kinematics: Kinematics, source: Source
) -> Iterator[Block]:
    channels = drell_yan.CHANNELS
    if isinstance(term, terms.PromptPhoton):
        channels = (
            channels
            * np.array({"all": [1, 1, 1], "quarks": [1, 0, 1], "gluon": [0, 1, 0]}[term.partons])[
                :, None, None
            ]
        )
        for row, (low, high, *x_f) in enumerate(
            zip(*_columns(kinematics, "pt_low", "pt_high", "xf_low", "xf_high"))
        ):
            for q, weights in prompt_photon.bin_blocks(
                (low, high), (x_f[0], x_f[1]), term.sqrt_s, source.alpha_s
            ):
                yield luminosity_block(row, q, weights, channels)
        return
    channels, alpha = channels @ flavours.nucleon(term.proton_fraction), 1 / term.inverse_alpha
    binned = term.quantity == "tau_xf_bins"
    columns = _columns(
        kinematics, *(("sqrt_tau_low", "sqrt_tau_high", "xf_low", "xf_high") if binned else ("m2", "y"))
    )
    energies = np.full(len(columns[0]), term.sqrt_s) if term.sqrt_s else _columns(kinematics, "sqrts")[0]
    for row, (sqrt_s, *point) in enumerate(zip(energies, *columns)):
        if binned:
            masses = (max(point[0] * sqrt_s, term.mass_min), point[1] * sqrt_s)
            unit = (masses[1] - masses[0]) / (point[1] - point[0])
            for q, weights in drell_yan.bin_blocks(
                masses, (point[2], point[3]), sqrt_s, alpha, source.alpha_s
            ):
                yield luminosity_block(row, q, unit * weights, channels)
        else:
            mass = np.sqrt(point[0])
            y = np.arcsinh(np.sinh(point[1]) * mass / np.hypot(mass, term.mean_pt))
            if not 0 < mass * np.exp(abs(y)) < sqrt_s:
                raise InputError(f"point {row} (counted from 0) lies outside the phase space")
            unit = {"m_y": 1, "s_tau_y": sqrt_s**3, "m3_y": mass**3}[term.quantity]
            weights = drell_yan.channel_weights(
                mass, sqrt_s, y, False, alpha, source.alpha_s(np.array([mass]))[0]
            )
            yield luminosity_block(row, mass, unit * weights, channels)
