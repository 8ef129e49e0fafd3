"""Parton luminosities: the part of a cross section at the mass M that comes from the PDFs.

With tau = M^2 / s and x1, x2 = sqrt(tau) e^(+-y),

    dL / dM^2 = (1 / s) sum_ab int_tau^1 dx / x  f_a(x, M) f_b(tau / x, M) = (1 / M^2) sum_ab int dy  xf_a(x1) xf_b(x2).

The sums over the partons a and b are those of NNPDF's validphys. They run over ordered pairs, so both (u, ubar) and
(ubar, u) count.
"""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pdfscan.qcd import flavours, xgrid
from pdfscan.sections import Many, Positive, refuse
from pdfscan.theory.blocks import Block, luminosity_block, node_weights
from pdfscan.theory.process import Bins, Points, Process, Theory

#: Gauss-Legendre points in rapidity. Twice as many change a luminosity by less than 1e-5.
_RAPIDITY_POINTS = 96
_GLUON = flavours.vector(g=1)
_QUARKS = 1 - _GLUON
#: The pairs of partons (flavour, flavour) in each luminosity. Reversing a flavour axis turns quarks into antiquarks.
PAIRS = {
    "gg": np.outer(_GLUON, _GLUON),
    "qg": np.outer(_QUARKS, _GLUON) + np.outer(_GLUON, _QUARKS),
    "qqbar": np.diag(_QUARKS)[::-1],
    "qq": np.outer(_QUARKS, _QUARKS),
}


def rapidity_integral(mass: float, sqrt_s: float) -> np.ndarray:
    """The integral of xf(x1) xf(x2) over the rapidity of a pair of this ``mass``, as weights (node, node)."""
    nodes, widths = xgrid.gauss_legendre(_RAPIDITY_POINTS)
    reach = np.log(sqrt_s / mass)
    y = reach * (2 * nodes - 1)
    return np.asarray(node_weights(np.exp(y - reach), np.exp(-y - reach), 2 * reach * widths[None])[0])


class Luminosity(Process):
    """The parton luminosity dL/dM^2 of two beams of the fitted hadron, in GeV^-2, with the PDFs at Q = M."""

    unit: ClassVar[str] = "GeV^-2"
    uses_dis_settings: ClassVar[bool] = False

    luminosity: Literal["gg", "qg", "qqbar", "qq"]
    """qqbar pairs each quark with its own antiquark; qq pairs any two quarks or antiquarks."""
    mass: Annotated[Many[Positive], Field(min_length=1, max_length=1000)]
    """M in GeV, or a list for a curve against the mass."""
    sqrt_s: Positive
    vary_scales: Literal[False] = False
    """Like a PDF value, a luminosity is defined at its own scale."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if max(self.mass) >= self.sqrt_s:
            raise refuse("mass", f"must lie below sqrt_s = {self.sqrt_s:g}; both are in GeV")
        return self

    def default_name(self) -> str:
        return f"{self.luminosity} luminosity"

    def default_label(self, name: str) -> str:
        mass = f"M = {self.mass[0]:g} GeV, " if len(self.mass) == 1 else ""
        if self.factor != 1 or self.k_factors or self.bin is not None:
            return name
        return f"{self.default_name()} [{self.unit}] at {mass}sqrt(s) = {self.sqrt_s / 1000:g} TeV"

    def approximations(self, theory: Theory) -> list[str]:
        return ["Parton luminosities: dL/dM^2 with the PDFs at Q = M, summed over five flavours"]

    def own_bins(self) -> Bins:
        return Bins(np.full(len(self.mass), np.nan), "mass", np.array(self.mass))

    def _lowest_x(self) -> float:
        return (min(self.mass) / self.sqrt_s) ** 2

    def blocks(self, points: Points, theory: Theory) -> Iterator[Block]:
        for row, mass in enumerate(self.mass):
            weights = rapidity_integral(mass, self.sqrt_s) / mass**2
            yield luminosity_block(row, mass, weights[None], PAIRS[self.luminosity][None])
