"""F2, FL and xF3 as weights (point, structure function, flavour, node) on xf at each point's scale.

Massless coefficients come from HOPPET. With ``massive``, charm and bottom follow S-ACOT-chi (Guzzi et al.,
arXiv:1108.5112): exact massive terms, less what the heavy-quark PDF resums, and all other terms massless but
evaluated at the rescaled variable chi. Masses are exact to order alpha_s^2 in neutral currents, and to order
alpha_s in charged ones. Here mu_R = mu_F = Q. As in the CTEQ-TEA program, it is F / x that is rescaled in
neutral currents, while the charged current's leading term is exact: F2 = 2 chi s(chi).
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import PdfBasis
from pdfscan.qcd.flavours import CHARGES, GLUON, PIDS
from pdfscan.qcd.hoppet_tables import tabulate
from pdfscan.theory.constants import SIN2_CABIBBO, SIN2_THETA_W
from pdfscan.theory.processes import heavy_pairs, massive

F2_FL, F3 = slice(0, 2), 2
CHARM, BOTTOM = 4, 5
_QUARKS = (np.array(PIDS) != 21)[:, None]
#: (down-type quark, up-type quark, |V|^2)
_PAIRS = ((1, 2, 1 - SIN2_CABIBBO), (3, 2, SIN2_CABIBBO), (1, 4, SIN2_CABIBBO), (3, 4, 1 - SIN2_CABIBBO))


@cache
def _coefficients() -> dict[str, np.ndarray]:
    return tabulate("coefficients")


@dataclass(frozen=True)
class StructureFunctions:
    """Points (x, q), with PDFs and alpha_s taken at ``scale``. ``order`` is 0 for LO and 2 for NNLO."""

    basis: PdfBasis
    x: np.ndarray
    q: np.ndarray
    scale: np.ndarray
    order: int
    massive: bool

    @cached_property
    def _active(self) -> np.ndarray:
        return self.basis.qcd.active_flavours(self.scale)

    @cached_property
    def _powers(self) -> np.ndarray:
        """(alpha_s / 2 pi)^k, (order, point, 1, 1), and zero beyond the order asked for."""
        coupling = self.basis.alpha_s(self.scale) / (2 * np.pi)
        return np.array([coupling**k * (k <= self.order) for k in range(3)])[:, :, None, None]

    def _massless(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """The massless functions of ``hoppet_worker.coefficients`` at ``x``, times their powers of the coupling.

        Each is (order, point, structure function, node), where order 0 is the parton model.
        """
        at_x = xgrid.weights(x)
        kernels = {}
        for name, matrices in _coefficients().items():
            kernel = np.zeros((3, len(x), 3, xgrid.SIZE))
            if name in ("plus", "minus"):
                kernel[0, :, ::2] = at_x[:, None]
            for active in np.unique(self._active):
                rows = self._active == active
                kernel[1:, rows] = (at_x[rows] @ matrices[active - 3]).transpose(0, 2, 1, 3)
            kernels[name] = kernel * self._powers
        return kernels

    def _mass2(self, quark: int) -> np.ndarray:
        return ((self.basis.qcd.mc if quark == CHARM else self.basis.qcd.mb) / self.q) ** 2

    def _resummed(self, quark: int, chi: np.ndarray) -> np.ndarray:
        """The heavy-quark PDF at ``chi`` to first order, (alpha_s / 2 pi) ln(mu^2 / m^2) P_qg * g.

        Both the evolved PDF and the exact massive term hold this part, so it is subtracted once.
        The result is weights (point, node) on the gluon.
        """
        log = np.log((self.scale / self.q) ** 2 / self._mass2(quark)) * (self._active >= quark)
        return self._powers[1, :, 0] * log[:, None] * massive.gluon_splitting(np.minimum(chi, 1 - 1e-9))

    def _empty(self) -> np.ndarray:
        return np.zeros((len(self.x), 3, len(PIDS), xgrid.SIZE))

    def _couplings(self, quark: int, with_z: bool) -> np.ndarray:
        """A quark's effective squared charge (point, structure function, 1), for an unpolarised electron.

        It is e_q^2 for a photon alone, where xF3 vanishes. ``with_z`` adds the Z and its interference with the photon.
        """
        propagator = self.q**2 / (self.q**2 + self.basis.qcd.z_mass**2) if with_z else 0 * self.q
        propagator = propagator / (4 * SIN2_THETA_W * (1 - SIN2_THETA_W))
        v_e, a_e = -0.5 + 2 * SIN2_THETA_W, -0.5
        charge = CHARGES[GLUON + quark]
        a_q = np.sign(charge) / 2
        v_q = a_q - 2 * charge * SIN2_THETA_W
        even = (
            charge**2
            - 2 * charge * v_e * v_q * propagator
            + (v_e**2 + a_e**2) * (v_q**2 + a_q**2) * propagator**2
        )
        odd = -2 * charge * a_e * a_q * propagator + 4 * v_e * a_e * v_q * a_q * propagator**2
        return np.stack([even, even, odd], 1)[:, :, None]

    def neutral(self, quarks: tuple[int, ...], with_z: bool) -> np.ndarray:
        """The neutral current's terms in which the photon, and any Z, couples to ``quarks`` (PDG numbers)."""
        total, light = self._empty(), self._massless(self.x)
        for quark in quarks:
            coupling = self._couplings(quark, with_z)
            on = coupling * (self._active >= quark)[:, None, None]
            kernels = light
            if self.massive and quark >= CHARM:
                mass2 = self._mass2(quark)
                chi = self.x * (1 + 4 * mass2)
                # The scheme rescales F / x: the leading term is x c(chi), and our weights act on chi c(chi).
                on = on * (self.x / chi)[:, None, None]
                kernels = self._massless(chi)
                kernels["gluon"][1] = 0
                kernels["gluon"][1, :, 0] = -2 * self._resummed(quark, chi)
                total[:, :, GLUON] += coupling * self._powers[1] * massive.pair_production(self.x, mass2)
                if self.order > 1:
                    second = coupling * heavy_pairs.exact(self.x, mass2) - on * heavy_pairs.limit(chi, mass2)
                    total[:, :, GLUON] += self._powers[2] * second[0]
                    total += (self._powers[2] * second[1])[:, :, None] * _QUARKS
            plus, minus, singlet, gluon = (
                on * kernels[name].sum(0) for name in ("plus", "minus", "singlet", "gluon")
            )
            for sign in (1, -1):
                total[:, F2_FL, GLUON + sign * quark] += plus[:, F2_FL]
                total[:, F3, GLUON + sign * quark] += sign * minus[:, F3]
            total += singlet[:, :, None] * _QUARKS
            total[:, :, GLUON] += gluon
        return total

    def tagged(self, heavy: int, with_z: bool) -> np.ndarray:
        """Events with the quark ``heavy`` in the final state, which is what experiments count.

        Beside the boson's coupling to that quark, a struck lighter quark can radiate the pair at order
        alpha_s^2. That term has no massless limit, so the massless scheme leaves it out.
        """
        total = self.neutral((heavy,), with_z)
        if self.massive and self.order > 1:
            radiated = self._powers[2] * heavy_pairs.radiated(self.x, self._mass2(heavy))
            for quark in range(1, heavy):
                share = self._couplings(quark, with_z) * radiated
                total[:, :, [GLUON - quark, GLUON + quark]] += share[:, :, None]
        return total

    def charged(self, charge: int, charm_only: bool) -> np.ndarray:
        """Absorption of a W of ``charge`` by the first two generations.

        At LO F2 = 2x (d + s + ubar + cbar) for a W+.
        """
        light, charm = self._massless(self.x), self._massless(self.x)
        down_share = gluon_share = 0.0 * light["gluon"][0]
        if self.massive:
            mass2 = self._mass2(CHARM)
            chi = self.x * (1 + mass2)
            charm = {
                name: np.stack(
                    [massive.slow_rescaling(k[:, 0] - k[:, 1], k[:, 0], k[:, 2], mass2) for k in kernel]
                )
                for name, kernel in self._massless(chi).items()
            }
            quark, gluon = massive.single_production(self.x, mass2)
            resummed = self._resummed(CHARM, chi)
            down_share = self._powers[1] * quark - charm["plus"][1]
            gluon_share = self._powers[1] * gluon - charm["gluon"][1]
            gluon_share -= massive.slow_rescaling(resummed, resummed, -resummed, mass2)
        total = self._empty()
        for down, up, mixing in _PAIRS[2:] if charm_only else _PAIRS:
            kernels = {name: kernel.sum(0) for name, kernel in (charm if up == CHARM else light).items()}
            part = kernels["singlet"][:, :, None] * _QUARKS
            part[:, :, GLUON] += kernels["gluon"]
            same, opposite = (
                (kernels["plus"] + kernels["minus"]) / 2,
                (kernels["plus"] - kernels["minus"]) / 2,
            )
            antiquark = np.array([1, 1, -1])[:, None]
            part[:, :, GLUON + down] += same
            part[:, :, GLUON - down] += opposite
            part[:, :, GLUON - up] += antiquark * same
            part[:, :, GLUON + up] += antiquark * opposite
            if up == CHARM:
                part[:, :, GLUON + down] += down_share
                part[:, :, GLUON] += gluon_share
            total += 2 * mixing * part
        return total if charge > 0 else total[:, :, ::-1] * np.array([1, 1, -1])[:, None, None]
