"""The evolution between two nearby scales, expanded to second order in the coupling.

This is where the logarithms of scale variations come from. With a = alpha_s / (2 pi) and t = ln mu^2,

    da / dt = -beta_0 a^2 - beta_1 a^3,        df / dt = (a P_0 + a^2 P_1) * f.

For L = ln(q^2 / mu^2), the coupling and the PDFs at q are series in those at mu:

    a(q) = a(mu) [1 - beta_0 L a(mu) + (beta_0^2 L^2 - beta_1 L) a(mu)^2]
    f(q) = [1 + a(q) L P_0 + a(q)^2 (L P_1 + L^2 (P_0 * P_0 + beta_0 P_0) / 2)] * f(mu).

If a heavy quark's threshold lies between the two scales, each stretch is expanded with its own number of flavours,
and the NNLO matching of the coupling and of the PDFs is applied at the threshold. The series then still agree with
the evolution itself up to terms of order a^3.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pdfscan.qcd.evolution import Qcd
from pdfscan.qcd.flavours import GLUON, INDEX, PIDS
from pdfscan.qcd.hoppet_tables import tabulate
from pdfscan.tensors import indices, tensor

#: Across the threshold at a pole mass, a grows by this times a^3, which is (7/24) (alpha_s / pi)^2 of itself.
_DECOUPLING = 7 / 6
#: The PDG number of the quark on each position of the flavour axis, without its sign; 0 for the gluon.
_QUARK = np.abs(np.arange(len(PIDS)) - GLUON)


def _betas(active: int) -> np.ndarray:
    return np.array([33 - 2 * active, 153 - 19 * active]) / 6


@cache
def _tables() -> dict[str, np.ndarray]:
    return tabulate("splittings")


@dataclass(frozen=True)
class _Kernel:
    """A matrix of splitting or matching functions on the x grid, stored by its few distinct entries.

    ``same`` (node, node) takes each light quark to itself, and ``conjugate``, which only the two-loop splitting has,
    to its antiquark. ``singlet`` (kind, node, 2 x node) takes the gluon and the sum of the light quarks to a gluon, a
    light quark, the quark that the matching creates, and an absent one. ``kinds`` (flavour,) says which of these four
    each flavour is.
    """

    light: Tensor
    same: Tensor
    conjugate: Tensor | None
    singlet: Tensor
    kinds: Tensor

    @staticmethod
    def of(response: np.ndarray, light: int, conjugates: bool = False) -> "_Kernel":
        """From the ``response`` (parent, flavour, node, parent node) to a gluon and a u quark, for ``light`` quarks."""
        gluon, up = response
        pairs = [np.hstack([gluon[INDEX[name]], up[INDEX[name]]]) for name in ("g", "d")]
        # Only the matching creates a quark beyond the light ones. It is tabulated at the bottom threshold.
        created = np.hstack([gluon[INDEX["b"]], up[INDEX["b"]]])
        is_light = (_QUARK > 0) & (light >= _QUARK)
        return _Kernel(
            indices(np.flatnonzero(is_light)),
            tensor(up[INDEX["u"]] - up[INDEX["d"]]),
            tensor(up[INDEX["ubar"]] - up[INDEX["d"]]) if conjugates else None,
            tensor(np.array([*pairs, created, 0 * created])),
            indices(np.select([_QUARK == 0, is_light, light + 1 == _QUARK], [0, 1, 2], 3)),
        )

    def __call__(self, xf: Tensor) -> Tensor:
        """The convolution with ``xf`` (flavour, node, n)."""
        quarks = xf[self.light]
        result = (self.singlet @ torch.cat([xf[GLUON], quarks.sum(0)]))[self.kinds]
        if self.conjugate is not None:
            result.index_add_(0, self.light.flip(0), self.conjugate @ quarks)
        return result.index_add_(0, self.light, self.same @ quarks)


class Expansion:
    """The series for the thresholds of ``qcd``. A quark that is active at its lowest scale stays active below it."""

    def __init__(self, qcd: Qcd) -> None:
        self._thresholds = qcd.edges[1:-1]
        #: Below its threshold a heavy quark vanishes, except for fitted charm.
        self._never_absent = 4 if qcd.frozen_charm else 3
        tables = _tables()
        self._splittings = {
            active: (_Kernel.of(one_loop, active), _Kernel.of(two_loops, active, True))
            for active, (one_loop, two_loops) in zip((3, 4, 5), tables["splitting"])
        }
        self._matching = {light: _Kernel.of(tables["matching"], light) for light in (3, 4)}

    def _present(self, active: int) -> np.ndarray:
        """The mask (flavour,) of the partons that have a PDF where so many flavours are ``active``."""
        return np.asarray(max(active, self._never_absent) >= _QUARK)

    def _stretches(self, start: float, end: float) -> list[tuple[int, float]]:
        """The way from one scale to another: the number of flavours and the signed step in ln mu^2 of each stretch."""
        crossed = [mass for mass in self._thresholds if (start > mass) != (end > mass)]
        stops = [start, *sorted(crossed, reverse=bool(end < start)), end]
        first, turn = 5 - sum(start <= mass for mass in self._thresholds), 1 if end > start else -1
        return [(first + turn * k, 2 * np.log(to / at)) for k, (at, to) in enumerate(pairwise(stops))]

    def coupling(self, q: float, mu: float) -> tuple[float, float]:
        """b_1 and b_2 of a(q) = a(mu) [1 + b_1 a(mu) + b_2 a(mu)^2]."""
        way = self._stretches(q, mu)
        first, second = np.sum([_betas(active) * step for active, step in way], 0)
        return first, first**2 + second - _DECOUPLING * (way[-1][0] - way[0][0])

    def pdfs(self, xf: Tensor, q: float, mu: float, depth: int) -> Tensor:
        """The terms F_k of xf(q) = sum_k a(q)^k F_k up to k = ``depth``, which is 1 or 2, from ``xf`` at ``mu``.

        Shapes: xf (flavour, node, n) -> (k, flavour, node, n).
        """
        terms = xf.new_zeros(depth + 1, *xf.shape)
        terms[0] = xf
        way = self._stretches(mu, q) if mu != q else []
        # On the way, the coupling is a(q) [1 + a(q) running].
        running = sum(_betas(active)[0] * step for active, step in way)
        for (active, step), following in zip(way, [*(active for active, _ in way[1:]), None]):
            leading, next_to_leading = self._splittings[active]
            change, run = step * leading(terms[0]), _betas(active)[0] * step
            if depth > 1:
                terms[2] += step * (leading(terms[1] + change / 2) + next_to_leading(terms[0]))
                terms[2] += (running - run / 2) * change
            terms[1] += change
            running -= run
            if following is not None:
                if depth > 1:
                    terms[2] += (following - active) * self._matching[min(active, following)](terms[0])
                terms[:, indices(np.flatnonzero(~self._present(following)))] = 0
        return terms

    def leading(self, xf: Tensor, q: float, mu: float) -> Tensor:
        """F_0, which is ``xf`` (flavour, x, n) at ``mu`` without the quarks whose threshold lies between q and mu."""
        way = self._stretches(mu, q)
        return xf if way[-1][0] >= way[0][0] else xf * tensor(self._present(way[-1][0]))[:, None, None]
