"""The total cross section of gg -> H at NLO for an infinitely heavy top quark, rescaled by the exact top loop at LO.

Let z = m_H^2 / (x1 x2 s), and let Phi_c(M) be the integral of xf(x1) xf(x2) over the rapidity at the partonic energy
M, for the pairs of partons of the channel c. With mu_R = mu_F = mu,

    sigma = sigma_0 [Phi_gg(m_H) + (alpha_s / pi) sum_c int dz / z  C_c(z) Phi_c(m_H / sqrt(z))],
    sigma_0 = G_F alpha_s^2 A^2 / (288 sqrt(2) pi),

where the top loop A tends to 1 for a heavy top quark. With L = ln(m_H^2 / (z mu^2)) and R = z (2 - z + z^2),

    C_gg = (pi^2 + 11/2) delta(1 - z) + 6 L ([1 / (1 - z)]_+ - R) + 12 ([ln(1 - z) / (1 - z)]_+ - R ln(1 - z))
           - 11/2 (1 - z)^3
    C_qg = 2/3 (1 + (1 - z)^2) (L + 2 ln(1 - z)) + 2/3 z^2 - (1 - z)^2
    C_qqbar = 32/27 (1 - z)^3.

The tests compare the result with the program n3loxs, at three scales.
"""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pdfscan.qcd import xgrid
from pdfscan.sections import Positive, refuse
from pdfscan.theory.blocks import Block, luminosity_block
from pdfscan.theory.constants import FERMI, MHIGGS, MTOP, PB_GEV2
from pdfscan.theory.process import Bins, Points, Process, Theory
from pdfscan.theory.processes.luminosity import PAIRS, rapidity_integral

#: Gauss-Legendre points in z. Twice as many change the cross section by less than 1e-5.
_Z_POINTS = 48
_CHANNELS = np.array([PAIRS[name] for name in ("gg", "qg", "qqbar")])


class GluonFusion(Process):
    """The total cross section of pp -> H through gluon fusion, up to NLO."""

    unit: ClassVar[str] = "pb"
    uses_dis_settings: ClassVar[bool] = False

    process: Literal["ggh"]
    sqrt_s: Positive
    mass: Annotated[float, Field(ge=10, le=2 * MTOP)] = MHIGGS
    """The Higgs boson's mass. The heavy-top limit fails above the threshold for top pairs."""
    scale: Positive = 1.0
    """mu over half the Higgs boson's mass."""
    order: Literal["lo", "nlo"] | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.sqrt_s <= self.mass:
            raise refuse("sqrt_s", f"must lie above the Higgs boson's mass, {self.mass:g}; both are in GeV")
        return self

    def default_label(self, name: str) -> str:
        if self.model_fields_set <= {"process", "sqrt_s"}:
            return f"sigma(gg -> H) [pb] at sqrt(s) = {self.sqrt_s / 1000:g} TeV"
        return super().default_label(name)

    def approximations(self, theory: Theory) -> list[str]:
        order = "LO with" if self.order == "lo" else "NLO for a heavy top quark, rescaled at LO by"
        return [
            f"gg -> H: {order} the exact top loop, m_t = {MTOP:g} GeV, mu = {self.scale / 2:g} m_H; "
            "no bottom or charm loops and no electroweak corrections"
        ]

    def own_bins(self) -> Bins:
        return Bins.total()

    def _lowest_x(self) -> float:
        return (self.mass / self.sqrt_s) ** 2

    def blocks(self, points: Points, theory: Theory) -> Iterator[Block]:
        mu = self.scale * self.mass / 2
        coupling = float(theory.alpha_s(mu))
        born = FERMI * (coupling * top_loop(self.mass)) ** 2 / (288 * np.sqrt(2) * np.pi) * PB_GEV2
        yield luminosity_block(
            0, mu, born * rapidity_integral(self.mass, self.sqrt_s)[None], _CHANNELS[:1], 2
        )
        if self.order != "lo":
            z, weights = coefficients((self.mass / self.sqrt_s) ** 2, 2 * np.log(self.mass / mu))
            integrals = [rapidity_integral(mass, self.sqrt_s) for mass in self.mass / np.sqrt(z)]
            correction = born * coupling / np.pi * np.tensordot(weights / z, integrals, 1)
            yield luminosity_block(0, mu, correction, _CHANNELS, 3)


def top_loop(mass: float) -> float:
    """A = 3/2 r [1 + (1 - r) arcsin^2(1 / sqrt(r))], with r = 4 m_t^2 / m_H^2 >= 1."""
    r = (2 * MTOP / mass) ** 2
    return float(1.5 * r * (1 + (1 - r) * np.arcsin(r**-0.5) ** 2))


def coefficients(z_min: float, log: float) -> tuple[np.ndarray, np.ndarray]:
    """The integration points z (z,) and C_c dz (channel, z) for gg, qg and q qbar. ``log`` is ln(m_H^2 / mu^2).

    The points crowd towards z = 1. That value is added as the last point, and carries the delta function and the
    subtractions of the plus distributions.
    """
    u, du = xgrid.gauss_legendre(_Z_POINTS)
    log_z = np.log(z_min) * u**4
    z, rest = np.exp(log_z), -np.expm1(log_z)
    dz, logs = -np.log(z_min) * 4 * u**3 * du * z, log - log_z + 2 * np.log(rest)
    gg = 6 * logs * (1 / rest - z * (2 - z + z**2)) - 11 / 2 * rest**3
    qg = 2 / 3 * (1 + rest**2) * logs + 2 / 3 * z**2 - rest**2
    # The plus distributions subtract their integrals from 0 to 1: the part above z_min, and the part below it.
    below = np.log1p(-z_min)
    subtracted = 6 * dz @ ((log + 2 * np.log(rest)) / rest) - 6 * below * (log + below)
    at_one = [np.pi**2 + 11 / 2 - subtracted, 0, 0]
    return np.append(z, 1), np.column_stack([dz * np.array([gg, qg, 32 / 27 * rest**3]), at_one])
