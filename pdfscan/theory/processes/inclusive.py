"""Total cross sections of pp -> hh and pp -> t tbar H at leading order, in pb.

With M the invariant mass of the final state and x1, x2 = (M / sqrt(s)) e^(+-y),

    sigma = sum over channels of  int 2 dln(M) dy  xf(x1) xf(x2)  sigma_partonic(M).

``higgs_pair`` and ``top_pair_higgs`` give the partonic cross sections. The scale is ``scale`` times M for hh. For ttH
it is ``scale`` times H_T / 2, with H_T averaged over the phase space at each M.
"""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from pdfscan.errors import InputError
from pdfscan.qcd import xgrid
from pdfscan.sections import NonNegative, Positive
from pdfscan.theory.blocks import Block, luminosity_block
from pdfscan.theory.constants import MTOP, PB_GEV2
from pdfscan.theory.process import Bins, Points, Process, Theory
from pdfscan.theory.processes.luminosity import PAIRS, rapidity_integral

#: (channel, flavour, flavour) for gg and q qbar. Higgs pairs use only the first.
_CHANNELS = np.array([PAIRS["gg"], PAIRS["qqbar"]])
#: The integral ends at this multiple of the lowest mass, if sqrt(s) allows it. Luminosities fall steeply with M.
_MASS_RANGE = 40


def _masses(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Integration points M, and their weights for an integral over ln M.

    The range is split at the top-pair threshold, where the loops of gg -> hh are not smooth. In each part the points
    crowd towards the lower end.
    """
    edges = np.log([low, *([2 * MTOP] if low < 2 * MTOP < high else []), high])
    u, du = xgrid.gauss_legendre(20)
    steps = np.diff(edges)[:, None]
    return np.exp(edges[:-1, None] + steps * u**2).ravel(), (steps * 2 * u * du).ravel()


class Inclusive(Process):
    """The total cross section of pp -> hh or pp -> t tbar H at leading order, above the mass `mass_min`."""

    unit: ClassVar[str] = "pb"
    uses_dis_settings: ClassVar[bool] = False

    process: Literal["hh", "tth"]
    sqrt_s: Positive
    mass_min: NonNegative = 0.0
    scale: Positive = 1.0
    """mu over the pair's mass (hh), or over H_T / 2 (tth)."""

    def approximations(self, theory: Theory) -> list[str]:
        if self.process == "hh":
            return ["pp -> hh: LO with full top-quark loops"]
        return ["pp -> ttH: LO, with the scale averaged at each invariant mass"]

    def own_bins(self) -> Bins:
        return Bins.total()

    def blocks(self, points: Points, theory: Theory) -> Iterator[Block]:
        from pdfscan.theory.processes import higgs_pair, top_pair_higgs

        low = max(self.mass_min, higgs_pair.THRESHOLD if self.process == "hh" else top_pair_higgs.THRESHOLD)
        if low >= self.sqrt_s:
            raise InputError(
                f"sqrt_s = {self.sqrt_s:g} GeV is below the lowest mass, {low:g} GeV; energies are in GeV"
            )
        for mass, step in zip(*_masses(low, min(self.sqrt_s, _MASS_RANGE * low))):
            luminosity = 2 * step * rapidity_integral(mass, self.sqrt_s)[None]
            if self.process == "hh":
                rates, scales = np.array([higgs_pair.partonic(mass)]), np.array([self.scale * mass])
            else:
                rates, transverse_masses = top_pair_higgs.partonic(mass)
                scales = self.scale * transverse_masses / 2
            for rate, mu, coupling, channel in zip(rates, scales, theory.alpha_s(scales), _CHANNELS):
                yield luminosity_block(0, mu, PB_GEV2 * coupling**2 * rate * luminosity, channel[None], 2)
