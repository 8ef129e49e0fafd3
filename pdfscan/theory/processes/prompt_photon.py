"""Prompt photons at leading order, without fragmentation, with mu = pT.

The subprocesses are annihilation, q qbar -> photon g, and Compton scattering, q g -> photon q. With the partonic
variables v = 1 + t / s and w = 1 - v, their squared amplitudes are proportional to (8/9) (v/w + w/v), and to
(v + 1/v) / 3 or (w + 1/w) / 3 for a gluon from the beam or from the target. At fixed pT and x_F, one integral over v
remains.
"""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from pdfscan.qcd import xgrid
from pdfscan.sections import Positive
from pdfscan.theory.blocks import Block, luminosity_block, node_weights
from pdfscan.theory.constants import PB_GEV2
from pdfscan.theory.process import Points, Theory, TwoHadronProcess
from pdfscan.theory.processes.drell_yan import CHANNELS, Coupling

_ALPHA = 1 / 137.036
#: Which of the ``CHANNELS`` each choice of the beam's partons keeps.
_BEAM_PARTONS = {"all": [1, 1, 1], "quarks": [1, 0, 1], "gluon": [0, 1, 0]}


class PromptPhoton(TwoHadronProcess):
    """Prompt photons at leading order, in the data's bins of pT and x_F."""

    uses_dis_settings: ClassVar[bool] = False

    process: Literal["prompt_photon"]
    sqrt_s: Positive
    partons: Literal["all", "quarks", "gluon"] = "all"
    """Which partons of the beam take part."""

    def approximations(self, theory: Theory) -> list[str]:
        return ["Prompt photons: LO without fragmentation; any K-factors are a calibration, not NLO"]

    def blocks(self, points: Points, theory: Theory) -> Iterator[Block]:
        channels = CHANNELS * np.array(_BEAM_PARTONS[self.partons])[:, None, None]
        bins = zip(zip(points["pt_low"], points["pt_high"]), zip(points["xf_low"], points["xf_high"]))
        for row, (pt, x_f) in enumerate(bins):
            for q, weights in bin_blocks(pt, x_f, self.sqrt_s, theory.alpha_s):
                yield luminosity_block(row, q, weights, channels, 1)


def bin_blocks(
    pt: tuple[float, float], x_f: tuple[float, float], sqrt_s: float, alpha_s: Coupling
) -> Iterator[tuple[float, np.ndarray]]:
    """The mean of E d3sigma/d3p in pb/GeV^2 over a bin in ``pt`` and ``x_f``, as terms to be summed.

    Each term is one pT, which is its scale, with its weights (channel, node, node) for ``drell_yan.CHANNELS``.
    """
    nodes, widths = xgrid.gauss_legendre(3)
    u, du = xgrid.gauss_legendre(32)
    momenta, feynman = pt[0] + (pt[1] - pt[0]) * nodes, (x_f[0] + (x_f[1] - x_f[0]) * nodes)[:, None]
    for momentum, share, coupling in zip(momenta, widths, alpha_s(momenta)):
        energy = np.sqrt(feynman**2 + 4 * (momentum / sqrt_s) ** 2)
        forward, backward, room = (energy + feynman) / 2, (energy - feynman) / 2, np.maximum(1 - energy, 0)
        v = np.clip(forward + room * u, 1e-9, 1 - 1e-9)
        w = 1 - v
        x1, x2 = forward / v, backward / w
        measure = share * widths[:, None] * room * du / (v * w * (x1 * x2 * sqrt_s**2) ** 2)
        kernels = np.array([8 / 9 * (v / w + w / v), (v + 1 / v) / 3, (w + 1 / w) / 3]) * measure
        yield (
            momentum,
            _ALPHA * coupling * PB_GEV2 * node_weights(x1.ravel(), x2.ravel(), kernels.reshape(3, -1)),
        )
