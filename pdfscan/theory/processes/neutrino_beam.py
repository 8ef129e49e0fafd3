"""Charged-current cross sections integrated over a bin and a neutrino spectrum, as NOMAD measures them.

The dimuon rate is charm production times Br = a / (1 + b / E), Eq. (19) of arXiv:2201.06586.
Below the lowest scale of the evolution, PDFs and alpha_s are frozen at that scale. A lowered scale stops there too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from pdfscan.data.measurement import NUCLEON_MASS
from pdfscan.data.tables import read_flux
from pdfscan.errors import InputError
from pdfscan.qcd import xgrid
from pdfscan.sections import Arithmetic, Edges, File, NonNegative, Order, Positive, Range
from pdfscan.theory.blocks import check_points
from pdfscan.theory.process import Bins, Hadrons, Points, Process, Theory
from pdfscan.theory.processes import dis

if TYPE_CHECKING:
    from pdfscan.qcd.evolution import PdfBasis
    from pdfscan.theory.fk_tables import FkTable

#: The numbers of integration points: in energy for each bin of the flux, and in ln Q^2 at each x.
_STEPS_PER_FLUX_BIN, _Q2_POINTS = 8, 24


class NeutrinoBeam(Process):
    """Charged-current scattering of a neutrino beam, integrated over its spectrum and over each bin."""

    process: Literal["neutrino_beam"]
    flux: File
    variable: Literal["x", "energy"] = "x"
    edges: Edges
    dimuon: bool = False
    branching: tuple[Positive, NonNegative] = (0.094, 6.6)
    """a and b/GeV of Br = a / (1 + b / E)."""
    q2_min: Positive = 1.0
    energy: Range = (6.0, 300.0)
    proton_fraction: Annotated[float, Field(ge=0, le=1)] = 26 / 55.85
    nuclear: Arithmetic | None = None
    """A nuclear correction: an expression in x that multiplies the cross section before it is integrated."""
    order: Order | None = None

    def _scattering(self) -> dis.Dis:
        """The differential cross section that is integrated."""
        fixed = {"process": "dis", "current": "cc", "quantity": "neutrino", "lepton": "nu"}
        own = {"heavy": "charm" if self.dimuon else None, "proton_fraction": self.proton_fraction}
        return dis.Dis.model_validate({**fixed, **own, "nuclear": self.nuclear, "order": self.order})

    def approximations(self, theory: Theory) -> list[str]:
        frozen = "Flux-integrated neutrino cross sections: PDFs and alpha_s are frozen below the lowest scale"
        return [*self._scattering().approximations(theory), frozen]

    def own_bins(self) -> Bins:
        """The predictions are integrals over their bins already, so every width is 1."""
        return replace(Bins.between(self.edges, self.variable), widths=np.ones(len(self.edges) - 1))

    def fk_table(self, points: Points, theory: Theory, hadrons: Hadrons) -> "FkTable":
        from pdfscan.theory.varied_tables import fold_varied

        beam = Beam(*read_flux(self.locate(self.flux)), self.q2_min, self.branching)
        bins = np.array(list(pairwise(self.edges)))[points.keep]
        other = np.tile(self.energy if self.variable == "x" else (0.0, 1.0), (len(bins), 1))
        x_bins, energy_bins = (bins, other) if self.variable == "x" else (other, bins)
        reaction, basis = self._scattering().reaction(theory), theory.basis
        if theory.variation is None:
            return table(reaction, basis, beam, x_bins, energy_bins, self.nuclear)
        lowest, integrals = zip(*_integrals(reaction, basis, beam, x_bins, energy_bins, self.nuclear))
        blocks = chain.from_iterable(
            dis.blocks(reaction, basis, np.full(len(own[0]), row), *own) for row, own in enumerate(integrals)
        )
        return replace(
            fold_varied(blocks, points, basis, theory.variation, hadrons, frozen=True), x_min=min(lowest)
        )

    def default_scale_group(self) -> str:
        return self._scattering().default_scale_group()


@dataclass(frozen=True)
class Beam:
    """The ``flux`` in equal bins between the two ``energies`` in GeV, the cut on Q^2, and a and b of Br."""

    flux: np.ndarray
    energies: tuple[float, float]
    q2_min: float
    branching: tuple[float, float]


def table(
    reaction: dis.Reaction,
    basis: "PdfBasis",
    beam: Beam,
    x_bins: np.ndarray,
    energy_bins: np.ndarray,
    nuclear: str | None = None,
) -> "FkTable":
    """The cross section in 1e-38 cm^2, averaged over the whole beam, with one row for each bin.

    A bin is a range in x and a range in the neutrino's energy: ``x_bins`` and ``energy_bins`` are both (row, 2).
    """
    import torch

    from pdfscan.theory.fk_tables import FkTable, Linear

    lowest, integrals = zip(*_integrals(reaction, basis, beam, x_bins, energy_bins, nuclear))
    rows = [dis.fold(reaction, basis, *own).sum(0) for own in integrals]
    return FkTable([Linear(torch.stack(rows))], min(lowest))


def _integrals(
    reaction: dis.Reaction,
    basis: "PdfBasis",
    beam: Beam,
    x_bins: np.ndarray,
    energy_bins: np.ndarray,
    nuclear: str | None,
) -> Iterator[tuple[float, tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]]:
    """For each bin: its smallest x, and x, Q^2, the scale and the factors of F2, FL and xF3 at its integration points.

    The structure functions depend only on x and Q^2. So their factors are summed over the energy first, and they are
    then integrated over ln x and ln Q^2, times any ``nuclear`` correction.
    """
    flux = np.repeat(beam.flux, _STEPS_PER_FLUX_BIN)
    energy = beam.energies[0] + np.diff(beam.energies) * (np.arange(len(flux)) + 0.5) / len(flux)
    rate = flux / flux.sum()
    if reaction.heavy:
        rate = rate * beam.branching[0] / (1 + beam.branching[1] / energy)
    for (x_low, x_high), (low, high) in zip(x_bins, energy_bins):
        inside = (low <= energy) & (energy < high)
        s = 2 * NUCLEON_MASS * energy[inside]
        x_low = max(x_low, beam.q2_min / s.max(initial=1e-9))
        if not x_low < x_high <= 1:
            raise InputError(f"the bin that ends at x = {x_high:g}, E = {high:g} GeV has no phase space")
        lowest = check_points(x_low)
        u, du = xgrid.gauss_legendre(int(4 + 3 * np.log(x_high / x_low)))
        v, dv = xgrid.gauss_legendre(_Q2_POINTS)
        x = np.repeat(x_low * (x_high / x_low) ** u, len(v))
        span = np.log(s.max() * x / beam.q2_min)
        q2 = beam.q2_min * np.exp(span * np.tile(v, len(u)))
        measure = np.outer(du, dv).ravel() * np.log(x_high / x_low) * x * span
        measure *= dis.nuclear_correction(nuclear, x)
        y = (q2 / x)[:, None] / s
        allowed = y * (1 + (NUCLEON_MASS**2 * x)[:, None] / s) < 1
        factors = dis.mixture(reaction, np.repeat(x, len(s)), np.repeat(q2, len(s)), y.ravel()).reshape(
            *y.shape, 3
        )
        factors = np.einsum("p,pe,pes->ps", measure, allowed * y * (rate * energy)[inside], factors)
        yield lowest, (x, q2, np.maximum(np.sqrt(q2), basis.qcd.q_min), factors)
