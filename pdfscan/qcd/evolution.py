"""DGLAP evolution as a linear operator, from xf on the x grid at Q0 to xf at any x and scale.

HOPPET tabulates how a gluon and a u quark at Q0 evolve, at a few scales called *knots*. Flavour symmetry and charge
conjugation give the other quarks. Between two heavy-quark thresholds the operator is smooth, and is interpolated
between the knots by a Chebyshev series in ln ln Q.

Fitted charm is an input even if Q0 lies below its threshold. With three active flavours nothing radiates charm, so
it then stays as it is up to the threshold. There it is added to the charm that the NNLO matching makes from the light
partons, and evolves with them. Without any fitted charm, the result is thus that of three flavours at Q0.

In shapes, ``input`` is the vector that the operator acts on: the flavours that are given at Q0, each with its xf at
all nodes. ``flavour`` always runs over all eleven partons.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebpts1, chebvander
from torch import Tensor

from pdfscan.errors import InputError
from pdfscan.qcd import flavours, xgrid
from pdfscan.qcd.hoppet_tables import tabulate
from pdfscan.tensors import indices, tensor

#: The highest scale in GeV.
Q_MAX = 1e5
#: No evolution goes below this scale in GeV, where alpha_s approaches 1.
LOWEST_SCALE = 0.8
#: Scales closer than this, relatively, are the same scale.
SAME_SCALE = 1e-6
#: Fitted charm starts to evolve this far above its threshold, relatively, since the threshold counts as below it.
_ABOVE_THRESHOLD = 1e-7
#: The values of ``mz``, in GeV, that can stand for the Z's mass.
_Z_MASSES = (70.0, 120.0)
#: Roughly Lambda_QCD in GeV. It only defines the variable of interpolation, and does not enter alpha_s.
_LAMBDA = 0.25
#: The smallest weight that ``typical`` gives to any direction, relative to the size of the PDFs. Without it the
#: square root would be singular, and the compression of tables could not undo it.
_ROUGH_WEIGHT = 1e-5


def log_log(q: np.ndarray | float) -> np.ndarray:
    """ln ln(Q / Lambda), in which PDFs change at a nearly constant rate, since alpha_s falls as 1 / ln(Q / Lambda)."""
    return np.log(np.log(np.asarray(q) / _LAMBDA))


def from_log_log(t: np.ndarray) -> np.ndarray:
    return _LAMBDA * np.exp(np.exp(t))


@dataclass(frozen=True)
class Qcd:
    """All that the evolution depends on. Scales and the pole masses are in GeV, and at most five flavours are active.

    ``loops`` is 1 at LO and 3 at NNLO. ``alpha_s`` is given at the scale ``mz``. ``q_min`` is the lowest scale; if it
    lies below ``q0``, it is reached by backward evolution. With ``fitted_charm``, charm is an input at any Q0.
    """

    loops: int
    q0: float
    alpha_s: float
    mz: float
    mc: float
    mb: float
    q_min: float
    fitted_charm: bool = False

    @property
    def frozen_charm(self) -> bool:
        """Whether charm is an input although it is not yet active at Q0."""
        return self.fitted_charm and self.q0 <= self.mc

    def active_flavours(self, q: np.ndarray | float) -> np.ndarray:
        """The number of active flavours at ``q``. A scale exactly on a threshold counts as below it."""
        return 3 + (np.asarray(q) > self.mc).astype(int) + (np.asarray(q) > self.mb)

    @property
    def z_mass(self) -> float:
        """``mz`` for a Z propagator. A value far from the Z's mass can only be meant for alpha_s, and is refused."""
        if not _Z_MASSES[0] <= self.mz <= _Z_MASSES[1]:
            raise InputError(
                f"theory.mz = {self.mz:g} GeV is also the mass of the Z that is exchanged here; "
                "give alpha_s at the Z mass"
            )
        return self.mz

    def require_three_flavours(self) -> None:
        """A parametrisation without fitted charm is right only up to the charm threshold."""
        if self.q0 > self.mc and not self.fitted_charm:
            raise InputError(
                f"theory.q0: {self.q0:g} GeV lies above mc = {self.mc:g} GeV, but the parametrisation has no charm; "
                "set parametrisation.fitted_charm, or lower q0 to mc (an FK table then needs 'evolve: true')"
            )

    @property
    def inputs(self) -> slice:
        """The flavours that are given at Q0, on the axis of all eleven."""
        active = int(self.active_flavours(self.q0)) + self.frozen_charm
        return slice(flavours.GLUON - active, flavours.GLUON + active + 1)

    @property
    def edges(self) -> list[float]:
        """The lowest scale, the thresholds above it, and the highest scale."""
        return [self.q_min, *(mass for mass in (self.mc, self.mb) if mass > self.q_min), Q_MAX]


class PdfBasis(Protocol):
    """PDFs at every x and scale as a linear function of an ``input`` vector, with the alpha_s that goes with them.

    FK tables are folded with a basis, and then act on its input. For ``Evolution`` the input is xf at Q0. For a
    published set that is read from its own grid (``SetBasis``), it is one weight for each member.
    """

    @property
    def qcd(self) -> Qcd: ...

    @property
    def key(self) -> object:
        """What identifies this basis in the cache keys of tables."""

    def typical(self) -> tuple[Tensor, Tensor]:
        """A typical input (input,), and a matrix (input, input) whose columns span the likely ones.

        The matrix is block-diagonal, with full blocks of equal size, such as one for each flavour.
        """

    def alpha_s(self, q: np.ndarray) -> np.ndarray: ...

    def operator(self, q: float, x: np.ndarray) -> Tensor:
        """The matrix (flavour, x, input) that gives xf(x, q)."""

    def pull_back(self, weights: Tensor, q: np.ndarray) -> Tensor:
        """Turn weights (row, flavour, node) on xf at the scales ``q`` (row,) into weights (row, input)."""


class Evolution:
    """The evolution operator and alpha_s from ``qcd.q_min`` to ``q_max``. HOPPET runs when they are first needed."""

    def __init__(self, qcd: Qcd, q_max: float = Q_MAX) -> None:
        self.qcd, self._edges = qcd, np.array([*(edge for edge in qcd.edges if edge < q_max), q_max])
        ends = log_log(self._edges)
        self._middles, self._halves = (ends[1:] + ends[:-1]) / 2, np.diff(ends) / 2
        # Each segment between thresholds gets three knots, and nine more for each unit of ln ln Q that it spans.
        self._nodes = [chebpts1(3 + round(18 * half)) for half in self._halves]
        self._to_series = [np.linalg.inv(chebvander(nodes, len(nodes) - 1)) for nodes in self._nodes]
        self.knots = from_log_log(np.concatenate([m + h * t for m, h, t in self._segments()]))

    @property
    def key(self) -> object:
        """What identifies the tables that are folded with this evolution."""
        return self._for_hoppet | ({"frozen_charm": True} if self.qcd.frozen_charm else {})

    @property
    def _for_hoppet(self) -> dict[str, float]:
        return {key: value for key, value in asdict(self.qcd).items() if key != "fitted_charm"}

    def typical(self) -> tuple[Tensor, Tensor]:
        """A typical xf (input,), and a matrix R (input, input) such that R R^T is the mean of xf xf^T over smooth PDFs.

        Tables of two hadrons are compressed so as to stay accurate for such PDFs. The mean runs over the shapes
        x^a (1 - x)^b, with ranges of a and b far wider than any fit allows. Directions outside this family keep a small
        weight, so that R can be inverted and a rough input is not amplified.
        """
        x = xgrid.NODES
        means, roots = [], []
        for name in flavours.NAMES[self.qcd.inputs]:
            size, hardest, softest = {"u": (1.0, 2, 6), "d": (0.5, 2, 7), "g": (1.5, 2, 9)}.get(
                name, (0.15, 4, 13)
            )
            powers = [(a, b) for a in np.linspace(-0.25, 1.25, 13) for b in np.linspace(hardest, softest, 12)]
            family = np.array([size * (x / 0.1) ** a * (1 - x) ** b for a, b in powers]).T / np.sqrt(
                len(powers)
            )
            envelope = np.linalg.norm(family, axis=1)[:, None]
            directions, sizes, _ = np.linalg.svd(family / envelope, full_matrices=False)
            roots.append(tensor(envelope * directions * np.maximum(sizes, _ROUGH_WEIGHT)))
            means.append(size * (1 - x) ** ((hardest + softest) / 2))
        return tensor(np.concatenate(means)), torch.block_diag(*roots)

    def _segments(self) -> list[tuple[float, float, np.ndarray]]:
        return list(zip(self._middles, self._halves, self._nodes))

    @cached_property
    def _tables(self) -> dict[str, np.ndarray]:
        return tabulate("evolution", **self._for_hoppet, scales=self.knots.tolist())

    @cached_property
    def _response(self) -> Tensor:
        """(knot, parent * flavour, node, parent node). Frozen charm is a third parent, after the gluon and u."""
        response = tensor(self._tables["response"]).flatten(1, 2)
        return torch.cat([response, self._frozen_response()], 1) if self.qcd.frozen_charm else response

    def _frozen_response(self) -> Tensor:
        """That of a u quark which starts to evolve just above the charm threshold, (knot, flavour, node, node)."""
        start = self.qcd.mc * (1 + _ABOVE_THRESHOLD)
        response = np.zeros((len(self.knots), len(flavours.PIDS), xgrid.SIZE, xgrid.SIZE))
        above = self.knots > start
        response[~above, flavours.INDEX["u"]] = np.eye(xgrid.SIZE)
        if above.any():
            settings = self._for_hoppet | {"q0": start, "q_min": start}
            response[above] = tabulate("evolution", **settings, scales=self.knots[above].tolist())[
                "response"
            ][:, 1]
        return tensor(response)

    @cached_property
    def _symmetry(self) -> Tensor:
        """Indices (flavour, input flavour) into the tabulated (parent, flavour) pairs.

        Any quark at Q0 evolves as the u quark does, with the two flavours exchanged. An antiquark is the charge
        conjugate.
        """
        columns = []
        for pid in list(flavours.PIDS)[self.qcd.inputs]:
            if pid == 21:
                columns.append(np.arange(11))
            else:
                parent = 2 if abs(pid) == 4 and self.qcd.frozen_charm else 1
                columns.append(11 * parent + flavours.swap(abs(pid), 2)[:: 1 if pid > 0 else -1])
        return indices(np.transpose(columns))

    def check_range(self, q: np.ndarray) -> None:
        low, high = self._edges[[0, -1]]
        if len(bad := q[(q < low * (1 - SAME_SCALE)) | (q > high * (1 + SAME_SCALE))]):
            raise InputError(f"Q = {bad[0]:.4g} GeV is outside the evolution's {low:g} to {high:g} GeV")

    def knot_weights(self, q: np.ndarray) -> np.ndarray:
        """The weights (scale, knot) that interpolate to the scales ``q``. Each uses one segment's knots."""
        self.check_range(q)
        segment = np.searchsorted(self._edges[1:-1], q)
        blocks = [np.zeros((len(q), len(nodes))) for nodes in self._nodes]
        for index in set(segment.tolist()):
            own, to_series = segment == index, self._to_series[index]
            position = np.clip((log_log(q[own]) - self._middles[index]) / self._halves[index], -1, 1)
            blocks[index][own] = chebvander(position, len(to_series) - 1) @ to_series
        return np.concatenate(blocks, 1)

    def alpha_s(self, q: np.ndarray) -> np.ndarray:
        """alpha_s at the scales ``q`` (scale,). It is 1 / alpha_s that is interpolated."""
        return 1 / (self.knot_weights(q) @ (1 / self._tables["alpha_s"]))

    def _expand(self, response: Tensor) -> Tensor:
        """From the parents to all inputs: (parent * flavour, x, parent node) -> (flavour, x, input)."""
        return response[self._symmetry].transpose(1, 2).flatten(2)

    def operator(self, q: float, x: np.ndarray) -> Tensor:
        """The matrix (flavour, x, input) that gives xf(x, q) from xf at Q0."""
        weights = self.knot_weights(np.array([q]))[0]
        used = np.flatnonzero(weights)
        response = torch.tensordot(
            tensor(weights[used[0] : used[-1] + 1]), self._response[used[0] : used[-1] + 1], 1
        )
        return self._expand(tensor(xgrid.weights(x)) @ response)

    def pull_back(self, weights: Tensor, q: np.ndarray) -> Tensor:
        """Turn weights (row, flavour, node) on xf at each row's scale into weights (row, input) at Q0."""
        mix = tensor(self.knot_weights(q))
        total = weights.new_zeros(len(q), self._symmetry.shape[1] * xgrid.SIZE)
        # The value at one x needs only a few of the nodes.
        weights = weights[:, :, nodes := weights.flatten(0, 1).any(0).nonzero()[:, 0]]
        for knot, response in enumerate(self._response):
            if len(rows := mix[:, knot].nonzero()[:, 0]):
                own = self._expand(response[:, nodes]).flatten(0, 1)
                total[rows] += mix[rows, knot, None] * weights[rows].flatten(1) @ own
        return total

    def at_knots(self, xf: Tensor, weights: Tensor) -> Tensor:
        """One sum of flavours, given by ``weights`` (flavour,), at all knots and nodes.

        Shapes: xf at Q0 (row, input) -> (row, knot, node).
        """
        return torch.stack(
            [xf @ torch.tensordot(weights, self._expand(one), 1).T for one in self._response], 1
        )

    def of_input(self, xf: Tensor) -> Callable[[float, np.ndarray], Tensor]:
        """The function (q, x) -> xf (flavour, x) of a single PDF, which is ``xf`` (input,) at Q0."""
        at_knots = torch.stack([self._expand(response) @ xf for response in self._response], -1)
        return lambda q, x: (
            at_knots @ tensor(self.knot_weights(np.array([q]))[0]) @ tensor(xgrid.weights(x)).T
        )

    def evolve(self, xf: Tensor, x: np.ndarray, q: np.ndarray) -> Tensor:
        """All flavours at every pair of ``x`` and ``q``. Shapes: xf at Q0 (row, input) -> (row, x, Q, flavour)."""
        at_knots = torch.stack([self._expand(response) @ xf.T for response in self._response])
        at_scales = torch.tensordot(tensor(self.knot_weights(q)), at_knots, 1)
        return (tensor(xgrid.weights(x)) @ at_scales).permute(3, 2, 0, 1)
