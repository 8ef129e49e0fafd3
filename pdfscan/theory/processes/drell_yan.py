"""Drell-Yan pair production through a photon at NLO in MSbar, with mu = M.

Let tau = M^2 / s and z = M^2 / (x1 x2 s). A variable t between 0 and 1 gives the direction of the emitted parton,
which is collinear with one of the beams at either end. For v = y or x_F,

    d2sigma / dM dv = 8 pi alpha^2 / (9 M s)  sum_c  int dz dt  C_c(z, t) L_c(x1, x2) / (z J).

The channels c are q qbar, g q and q g, and L_c sums e_q^2 f(x1) f(x2) over their partons. ``fractions`` gives x1, x2
and the Jacobian J, and ``coefficients`` gives C_c. At LO only q qbar contributes, at z = 1.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from pdfscan.errors import InputError
from pdfscan.qcd import flavours, xgrid
from pdfscan.sections import NonNegative, Positive
from pdfscan.theory.blocks import Block, check_points, node_weights, order_blocks
from pdfscan.theory.constants import PB_GEV2
from pdfscan.theory.process import Points, Theory, TwoHadronProcess

CF, TR = 4 / 3, 1 / 2
#: The numbers of Gauss-Legendre points in z, in t, and across a bin in each of M and x_F.
_Z_POINTS, _T_POINTS, _BIN_POINTS = 40, 16, 3
#: alpha_s as a function of the scale in GeV.
Coupling = Callable[[np.ndarray], np.ndarray]

_SQUARES = flavours.CHARGES**2
_GLUON = flavours.vector(g=1)
#: The squared charges (channel, beam flavour, target flavour) in the channels q qbar, g q and q g.
CHANNELS = np.array([np.diag(_SQUARES)[::-1], np.outer(_GLUON, _SQUARES), np.outer(_SQUARES, _GLUON)])


class DrellYan(TwoHadronProcess):
    """Lepton pairs from a virtual photon, at the data's points or in their bins, up to NLO."""

    uses_dis_settings: ClassVar[bool] = False

    process: Literal["drell_yan"]
    quantity: Literal["m_y", "s_tau_y", "m3_y", "tau_xf_bins"] = "m_y"
    sqrt_s: Positive | None = None
    """In GeV. By default the data's column `sqrts`."""
    proton_fraction: Annotated[float, Field(ge=0, le=1)] = 1.0
    inverse_alpha: Positive = 137.036
    mean_pt: NonNegative = 0.0
    """In GeV, for data whose y was derived from x_F as if the pair had no transverse momentum."""
    mass_min: NonNegative = 0.0
    order: Literal["lo", "nlo"] | None = None

    def approximations(self, theory: Theory) -> list[str]:
        return [f"Built-in Drell-Yan: {str(self.order).upper()}, photon exchange only, mu = M"]

    def blocks(self, points: Points, theory: Theory) -> Iterator[Block]:
        channels = CHANNELS @ flavours.nucleon(self.proton_fraction)
        alpha_s: Coupling = np.zeros_like if self.order == "lo" else theory.alpha_s
        binned = self.quantity == "tau_xf_bins"
        names = ("sqrt_tau_low", "sqrt_tau_high", "xf_low", "xf_high") if binned else ("m2", "y")
        columns = [points[name] for name in names]
        energies = np.full(len(points), self.sqrt_s) if self.sqrt_s else points["sqrts"]
        for row, (sqrt_s, *point) in enumerate(zip(energies, *columns)):
            shares = partial(self._bin, sqrt_s, point) if binned else partial(self._point, row, sqrt_s, point)
            born = (weights for _, weights in shares(np.zeros_like)) if theory.variation else repeat(None)
            for (q, weights), lowest in zip(shares(alpha_s), born):
                yield from order_blocks(row, q, weights, lowest, channels)

    def _bin(
        self, sqrt_s: float, limits: list[float], alpha_s: Coupling
    ) -> Iterator[tuple[float, np.ndarray]]:
        """The mean of d2sigma/dsqrt(tau) dx_F over a bin, to which masses below ``mass_min`` add nothing."""
        low, high, first_x_f, last_x_f = limits
        masses = (max(low * sqrt_s, self.mass_min), high * sqrt_s)
        unit = (masses[1] - masses[0]) / (high - low)
        for q, weights in bin_blocks(masses, (first_x_f, last_x_f), sqrt_s, 1 / self.inverse_alpha, alpha_s):
            yield q, unit * weights

    def _point(
        self, row: int, sqrt_s: float, point: list[float], alpha_s: Coupling
    ) -> Iterator[tuple[float, np.ndarray]]:
        """d2sigma/dM dy at one M^2 and y, times the power of sqrt(s) or M that ``quantity`` asks for."""
        mass = np.sqrt(point[0])
        # The same longitudinal momentum, M sinh(y), for a pair whose transverse mass includes `mean_pt`.
        y = np.arcsinh(np.sinh(point[1]) * mass / np.hypot(mass, self.mean_pt))
        if not 0 < mass * np.exp(abs(y)) < sqrt_s:
            raise InputError(
                f"point {row} (counted from 0) lies outside the phase space at sqrt_s = {sqrt_s:g} GeV"
            )
        check_points(mass * np.exp(abs(y)) / sqrt_s)
        unit = {"m_y": 1, "s_tau_y": sqrt_s**3, "m3_y": mass**3}[self.quantity]
        coupling = alpha_s(np.array([mass]))[0]
        yield mass, unit * channel_weights(mass, sqrt_s, y, False, 1 / self.inverse_alpha, coupling)


def fractions(tau: float, v: float, feynman: bool, z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, ...]:
    """x1, x2 and the Jacobian J at the points (z, t). ``v`` is x_F if ``feynman``, and otherwise the rapidity."""
    a, b = 1 - (1 - t) * (1 - z), 1 - t * (1 - z)
    if feynman:
        jacobian = np.sqrt(v**2 + 4 * tau * a * b / z)
        return (jacobian + v) / (2 * a), (jacobian - v) / (2 * b), jacobian
    boost = np.exp(v) * np.sqrt(b / a)
    return np.sqrt(tau / z) * boost, np.sqrt(tau / z) / boost, np.ones_like(boost)


def coefficients(z_min: float, coupling: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The integration points z (z, 1) and t (t,), and C_c dz dt (channel, z, t). ``coupling`` is alpha_s / pi.

    The coefficient functions hold delta functions and plus distributions at z = 1, t = 0 and t = 1. Those values are
    therefore added to the Gauss-Legendre points, as the last z and the first and last t. They carry the delta
    functions, and the subtractions of the plus distributions.
    """
    u, du = xgrid.gauss_legendre(_Z_POINTS)
    rest, dz = ((1 - z_min) * u**3)[:, None], ((1 - z_min) * 3 * u**2 * du)[:, None]
    z = 1 - rest
    s, ds = xgrid.gauss_legendre(_T_POINTS)
    inner, widths = s * s * (3 - 2 * s), 6 * s * (1 - s) * ds
    t, dt = np.concatenate([[0], inner, [1]]), np.pad(widths, 1)
    delta = (t == 0).astype(float)
    pole = np.pad(widths / inner, 1) - delta * (widths / inner).sum()
    ends = delta + delta[::-1]

    quark = ends * ((1 + z**2) * (2 * np.log(rest) - np.log(z)) / rest + rest)
    quark = coupling * CF / 2 * dz * (quark + (1 + z**2) / rest * (pole + pole[::-1]) - 2 * rest * dt)
    soft = np.log(1 - z_min) ** 2 / 2 - (dz * np.log(rest) / rest).sum()
    born = 1 + coupling * CF * (np.pi**2 / 3 - 4 + 4 * soft)
    p = z**2 + rest**2
    gluon = delta * (p * np.log(rest**2 / z) + 2 * z * rest) + p * pole + (2 * z * rest + rest**2 * t) * dt
    gluon = np.vstack([coupling * TR / 2 * dz * gluon, 0 * t])
    return np.vstack([z, [[1]]]), t, np.array([np.vstack([quark, born * delta]), gluon, gluon[:, ::-1]])


def channel_weights(
    mass: float, sqrt_s: float, v: float, feynman: bool, alpha: float, alpha_s: float
) -> np.ndarray:
    """d2sigma/dM dv in nb/GeV as weights (channel, node, node) on xf of the two hadrons.

    ``v`` is x_F = 2 p_L / sqrt(s) if ``feynman``, and otherwise the rapidity.
    """
    tau = (mass / sqrt_s) ** 2
    z, t, weight = coefficients(tau, alpha_s / np.pi)
    x1, x2, jacobian = fractions(tau, v, feynman, z, t)
    spread = node_weights(x1.ravel(), x2.ravel(), (weight / (z * jacobian * x1 * x2)).reshape(3, -1))
    return 8 * np.pi * alpha**2 / (9 * mass * sqrt_s**2) * PB_GEV2 / 1000 * spread


def bin_blocks(
    masses: tuple[float, float], x_f: tuple[float, float], sqrt_s: float, alpha: float, alpha_s: Coupling
) -> Iterator[tuple[float, np.ndarray]]:
    """The mean of d2sigma/dM dx_F in nb/GeV over a bin in ``masses`` and ``x_f``, as terms to be summed.

    Each term is one mass, which is its scale, with its weights (channel, node, node).
    """
    nodes, widths = xgrid.gauss_legendre(_BIN_POINTS)
    mass = masses[0] + (masses[1] - masses[0]) * nodes
    for m, share, coupling in zip(mass, widths, alpha_s(mass)):
        # The bin may reach beyond the kinematic limit, |x_F| < 1 - tau.
        low, high = np.clip(x_f, (m / sqrt_s) ** 2 - 1, 1 - (m / sqrt_s) ** 2)
        parts = [
            channel_weights(m, sqrt_s, low + (high - low) * node, True, alpha, coupling) for node in nodes
        ]
        yield m, share * (high - low) / (x_f[1] - x_f[0]) * np.tensordot(widths, parts, 1)
