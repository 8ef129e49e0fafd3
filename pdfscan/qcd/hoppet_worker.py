"""Tabulate HOPPET's evolution, splitting functions and DIS coefficient functions as matrices on our x grid.

All are linear in the PDFs. So it is enough to give HOPPET each interpolating function of the grid in turn, as the
PDF of one *parent* parton, and to record what comes out at every node.

HOPPET has global state, prints from Fortran and ends the process on an error. This module therefore runs as a process
of its own, and nothing imports it: ``python -m pdfscan.qcd.hoppet_worker REQUEST_JSON OUT.npz``.
"""

import json
import sys
from collections.abc import Callable
from functools import cache
from itertools import product

import hoppet
import numpy as np
from numpy.typing import ArrayLike

from pdfscan.qcd import xgrid

#: The spacing of HOPPET's own grid in ln(1/x).
DY = 0.1
#: A top mass in GeV that no scale reaches, so that at most five flavours are active.
_NO_TOP = 1e10


@cache
def _weights(x: float) -> list[float]:
    return list(xgrid.weights(np.array(x)).tolist())


def _basis_function(flavour: int, node: int) -> Callable[[float, float], list[float]]:
    """A PDF for HOPPET in which one parton has xf = 1 at one node and 0 at the others, and all other partons vanish."""

    def xf(x: float, _q: float) -> list[float]:
        values = [0.0] * 13
        values[flavour] = _weights(x)[node]
        return values

    return xf


def _start(mc: float, mb: float, q_min: float, q_max: float, step: float, loops: int) -> None:
    hoppet.SetPoleMassVFN(mc, mb, _NO_TOP)
    y_max = np.ceil(-np.log(xgrid.X_MIN))
    hoppet.StartExtended(y_max, DY, q_min, q_max, step, loops, -6, hoppet.factscheme_MSbar)


def evolution(
    loops: int, q0: float, alpha_s: float, mz: float, mc: float, mb: float, q_min: float, scales: list[float]
) -> dict[str, ArrayLike]:
    """The evolution from Q0 to each of ``scales``, and ``alpha_s`` (scale,) there.

    ``response`` (scale, parent, flavour, node, parent node) is xf at that scale for a unit xf at one node at Q0. The
    two parents are the gluon and the u quark.
    """
    _start(mc, mb, min(1.0, 0.99 * q_min), 2 * max(scales), DY / 4, loops)
    hoppet.PreEvolve(alpha_s, mz, loops, 1.0, q0)
    response = np.empty((len(scales), 2, 11, xgrid.SIZE, xgrid.SIZE))
    nodes = xgrid.NODES.tolist()
    for parent, flavour in enumerate((hoppet.iflv_g, hoppet.iflv_u)):
        for node in range(xgrid.SIZE):
            hoppet.CachedEvolve(_basis_function(flavour, node))
            values = np.array([[hoppet.Eval(x, q) for x in nodes] for q in scales])
            response[:, parent, :, :, node] = values[:, :, 1:12].transpose(0, 2, 1)
    return {"response": response, "alpha_s": [hoppet.AlphaS(q) for q in scales]}


def splittings() -> dict[str, ArrayLike]:
    """The kernels of the evolution, as responses (parent, flavour, node, parent node) like those of ``evolution``.

    ``splitting`` (nf - 3, loops - 1, ...) has the coefficients of (alpha_s / 2 pi)^loops in d xf / d ln Q^2, at one and
    two loops. ``matching`` is the coefficient of (alpha_s / 2 pi)^2 in the jump of xf at the bottom quark's pole mass,
    and is the same at the charm's. It is read off from the evolution over a tiny step across that threshold.
    """
    mb, alpha_s, step = 4.0, 0.1, 1e-7
    _start(2.0, mb, 3.0, 5.0, 0.1, 3)
    hoppet.PreEvolve(alpha_s, mb * (1 + step), 3, 1.0, mb * (1 - step))
    shape = (2, 11, xgrid.SIZE, xgrid.SIZE)
    splitting, matching, nodes = np.empty((3, 2, *shape)), np.empty(shape), xgrid.NODES.tolist()

    def on_nodes(read: Callable[..., list[float]], *arguments: float) -> np.ndarray:
        return np.array([read(x, *arguments) for x in nodes])[:, 1:12].T

    for parent, flavour in enumerate((hoppet.iflv_g, hoppet.iflv_u)):
        for node in range(xgrid.SIZE):
            hoppet.CachedEvolve(_basis_function(flavour, node))
            above, below = (on_nodes(hoppet.Eval, mb * (1 + sign * step)) for sign in (1, -1))
            matching[parent, :, :, node] = (above - below) / (alpha_s / (2 * np.pi)) ** 2
            for nf, loops in product((3, 4, 5), (1, 2)):
                own = on_nodes(hoppet.EvalSplit, mb * (1 - step), loops, nf)
                splitting[nf - 3, loops - 1, parent, :, :, node] = own
    return {"splitting": splitting, "matching": matching}


def coefficients() -> dict[str, ArrayLike]:
    """The massless DIS coefficient functions at NLO and NNLO, as matrices from xf on the nodes to F on the nodes.

    Each array is (nf - 3, order - 1, structure function, node, parent node), for F2, FL and xF3, and is the coefficient
    of (alpha_s / 2 pi)^order. The non-singlet ``plus`` acts on q + qbar of the struck flavour, and ``minus`` on
    q - qbar. The pure ``singlet`` acts on the sum of all quarks and ``gluon`` on the gluon; both are for one struck
    flavour of unit charge.

    HOPPET gives whole structure functions, and not these pieces. They are solved for from its photon and W structure
    functions of a lone u quark and a lone gluon. The coupling is set so small that it barely runs, which makes HOPPET's
    interpolation in Q exact.
    """
    # One scale in GeV for each number of flavours, with the thresholds put at 2 and 4 GeV.
    scales = {3: 1.4, 4: 2.8, 5: 5.6}
    _start(2.0, 4.0, 1.0, 8.0, 0.1, 3)
    hoppet.SetCoupling(0.001, 2.8, 1)
    hoppet.StartStrFctExtended(3, -5, hoppet.scale_choice_Q, 1.0, True, 80.377, 91.1876)
    raw = np.empty((2, 3, 2, 14, xgrid.SIZE, xgrid.SIZE))
    nodes = xgrid.NODES.tolist()
    for parent, flavour in enumerate((hoppet.iflv_g, hoppet.iflv_u)):
        for node in range(xgrid.SIZE):
            hoppet.Assign(_basis_function(flavour, node))
            hoppet.InitStrFct(3, True, 1.0, 1.0)
            for nf, q in scales.items():
                for order, read in enumerate((hoppet.StrFctNLO, hoppet.StrFctNNLO)):
                    coupling = (hoppet.AlphaS(q) / (2 * np.pi)) ** (order + 1)
                    raw[parent, nf - 3, order, :, :, node] = np.transpose([read(x, q, q, q) for x in nodes])
                    raw[parent, nf - 3, order, :, :, node] /= coupling

    def functions(f1: int, f2: int, f3: int) -> np.ndarray:
        x = xgrid.NODES[:, None]
        return np.stack(
            [raw[:, :, :, f2], raw[:, :, :, f2] - 2 * x * raw[:, :, :, f1], x * raw[:, :, :, f3]], 3
        )

    photon = functions(hoppet.iF1EM, hoppet.iF2EM, hoppet.iF2EM)
    w_minus = functions(hoppet.iF1Wm, hoppet.iF2Wm, hoppet.iF3Wm)[1]
    w_plus = functions(hoppet.iF1Wp, hoppet.iF2Wp, hoppet.iF3Wp)[1]
    # For nf = 3, 4 and 5: the sum of the squared charges, and the number of flavours in complete generations.
    charges = np.array([6, 10, 11]).reshape(3, 1, 1, 1, 1) / 9
    w_flavours = np.array([2, 4, 4]).reshape(3, 1, 1, 1, 1)
    gluon = photon[0] / charges
    singlet = (photon[1] - 4 / 9 * (w_minus + w_plus)) / (charges - 4 / 9 * w_flavours)
    gluon[:, :, 2] = singlet[:, :, 2] = 0
    plus, minus = w_minus + w_plus - w_flavours * singlet, w_minus - w_plus
    plus[:, :, 2], minus[:, :, 2] = minus[:, :, 2].copy(), plus[:, :, 2].copy()
    return {"plus": plus, "minus": minus, "singlet": singlet, "gluon": gluon}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    jobs: list[Callable[..., dict[str, ArrayLike]]] = [evolution, splittings, coefficients]
    job = {one.__name__: one for one in jobs}[request.pop("job")]
    np.savez(sys.argv[2], allow_pickle=False, **job(**request))
