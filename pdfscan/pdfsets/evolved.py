"""The two directions between a fit and an LHAPDF set.

``tabulate`` evolves a parametrisation onto the ``Knots`` of a set that is to be written. In the other
direction, a published set can be put through the theory of a fit in two ways:

- ``SetState`` takes the set's values at Q0 only, and pdfscan's own evolution does the rest.
- ``SetBasis`` takes the set's own values and coupling at every scale, and nothing is evolved. The FK tables
  then act on one weight for each member, which a ``Mixture`` holds.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.pdfsets.member_qcd import QCD_KEYS, spanning_members
from pdfscan.pdfsets.pdfset import PdfSet, Subgrid
from pdfscan.qcd import flavours, xgrid
from pdfscan.qcd.evolution import Evolution, Qcd, from_log_log, log_log
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.tensors import array, eye, tensor, zeros

#: A written set has this many knots in x, evenly spaced in ln(1/x) + stretch (1 - x). The second term adds knots at
#: large x, where PDFs fall steeply and LHAPDF's cubic interpolation in ln x needs them.
_X_KNOTS, _X_STRETCH = 170, 14.0
#: Its knots in Q are at most this far apart in ln ln Q (see ``log_log``), in which evolution is nearly uniform.
_Q_STEP = 0.06
#: Even a short subgrid gets this many knots in Q, so that the cubic interpolation has inner knots for its
#: slopes.
_LEAST_Q_KNOTS = 4
#: A knot on a threshold is moved by this fraction, to choose the side. That is far below the nine digits written.
_OFF_THRESHOLD = 1e-11
#: A set's metadata need a top mass. The top is never active in our evolution; this is its mass in GeV in the
#: built-in processes.
_TOP_MASS = 173.0
#: Fitted values of alpha_s and the masses are written with this many decimals.
_QCD_DIGITS = 8
#: The keys of a published set's metadata that still hold for sums of its members.
_PHYSICS = re.compile(rf"{QCD_KEYS.pattern}|OrderQCD|FlavorScheme|NumFlavors|Interpolator|Extrapolator")
#: The scale in GeV at which the members' couplings are compared.
_COUPLING_SCALE = 91.0


def _q_knots(low: float, high: float, count: int) -> np.ndarray:
    q = from_log_log(np.linspace(log_log(low), log_log(high), count))
    q[0], q[-1] = low, high
    return q


@dataclass(frozen=True)
class Knots:
    """The x knots of a set to be written, and the Q knots of each of its subgrids."""

    x: np.ndarray
    q: list[np.ndarray]

    @staticmethod
    def covering(x_min: float, edges: Sequence[float], x_max: float = 1.0) -> "Knots":
        """Knots from ``x_min`` to ``x_max``. ``edges`` are the lowest scale, the thresholds and the highest scale."""
        x = xgrid.spaced(x_min, x_max, _X_KNOTS, _X_STRETCH)
        x[0], x[-1] = x_min, x_max
        counts = np.maximum(_LEAST_Q_KNOTS, np.ceil(np.diff(log_log(np.array(edges))) / _Q_STEP) + 1)
        return Knots(x, [_q_knots(*ends, int(count)) for ends, count in zip(pairwise(edges), counts)])

    def moved(self, old: Qcd, new: Qcd) -> "Knots":
        """As many knots, with the thresholds of ``old`` moved to those of ``new``."""
        to = {old.mc: new.mc, old.mb: new.mb}
        ends = [self.q[0][0], *(to.get(q[-1], q[-1]) for q in self.q)]
        if (np.diff(ends) <= 0).any():
            raise InputError(f"a threshold has reached the end of the set's range in Q: {ends}")
        return Knots(self.x, [_q_knots(*own, len(q)) for own, q in zip(pairwise(ends), self.q)])

    @property
    def inside(self) -> np.ndarray:
        """The scales at which to evaluate the PDFs: the Q knots of all subgrids, one after another.

        A threshold is a knot of two subgrids, and PDFs may jump there. So each subgrid's end knots are moved
        just inside it.
        """
        return np.concatenate(
            [np.clip(q, q[0] * (1 + _OFF_THRESHOLD), q[-1] * (1 - _OFF_THRESHOLD)) for q in self.q]
        )

    def subgrids(self, xf: np.ndarray, others: tuple[int, ...] = ()) -> list[Subgrid]:
        """Split ``xf`` (member, x, Q, parton), given at the scales ``inside``, into subgrids.

        ``others`` are the PDG numbers of any partons after the first eleven.
        """
        parts = np.split(xf, np.cumsum([len(q) for q in self.q])[:-1], 2)
        return [Subgrid(self.x, q, part, others) for q, part in zip(self.q, parts)]

    def coupling(self, alpha_s: np.ndarray) -> dict[str, Any]:
        """The keys of an ``.info`` file that tabulate ``alpha_s``, which is given at the scales ``inside``."""
        knots = [float(f"{q:.8e}") for q in np.concatenate(self.q)]
        return {"AlphaS_Type": "ipol", "AlphaS_Qs": knots, "AlphaS_Vals": alpha_s.round(9).tolist()}


def _evolved(form: Parametrisation, parameters: Tensor, evolution: Evolution, knots: Knots) -> np.ndarray:
    """xf (member, x, Q, flavour) at the scales ``knots.inside``."""
    qcd = evolution.qcd
    xf = array(
        evolution.evolve(form.xf(parameters, xgrid.NODES)[:, qcd.inputs].flatten(1), knots.x, knots.inside)
    )
    if knots.q[0][0] == qcd.q0:  # At Q0 the form itself is exact, whereas the evolution interpolates in x.
        xf[:, :-1, 0] = array(form.xf(parameters, knots.x[:-1]).mT)
    return xf


def _metadata(qcd: Qcd, hadron: str) -> dict[str, Any]:
    return {
        "Particle": flavours.HADRON_PIDS[hadron],
        "OrderQCD": qcd.loops - 1,
        "FlavorScheme": "variable",
        "NumFlavors": 5,
        "MZ": qcd.mz,
        "MUp": 0.0,
        "MDown": 0.0,
        "MStrange": 0.0,
        "MCharm": qcd.mc,
        "MBottom": qcd.mb,
        "MTop": _TOP_MASS,
        "AlphaS_MZ": qcd.alpha_s,
        "AlphaS_OrderQCD": qcd.loops - 1,
    }


def _with_own_qcd(
    form: Parametrisation, parameters: Tensor, varied: VariedEvolution, knots: Knots, hadron: str
) -> PdfSet:
    """Each member with its own alpha_s and masses, and with its thresholds among its knots.

    At a fixed Q, the PDFs have a kink in the mass where the threshold passes. At a knot that moves with the
    threshold they are smooth, so it is those values that are interpolated between the nodes.
    """
    varied.require_inside(values := form.at(Dual(parameters)).parameter(varied.names).value)
    weights = array(varied.node_weights(values := varied.clamped(values)))
    xf, coupling = np.zeros(1), np.zeros(1)
    for weight, node in zip(weights.T, varied.nodes):
        own = knots.moved(varied.qcd, node.qcd)
        xf = xf + weight[:, None, None, None] * _evolved(form, parameters, node, own)
        coupling = coupling + weight[:, None] / node.alpha_s(own.inside)
    groups, infos = [], []
    for member, own_values in enumerate(array(values).round(_QCD_DIGITS)):
        own = knots.moved(varied.qcd, qcd := varied.qcd_at(own_values))
        groups.append(own.subgrids(xf[member : member + 1]))
        infos.append(_metadata(qcd, hadron) | own.coupling(1 / coupling[member]))
    if all(info == infos[0] for info in infos):
        return PdfSet("", [own.subgrids(xf)], "hessian", 90.0, infos[0])
    return PdfSet("", groups, "hessian", 90.0, infos[0], member_info=infos)


def tabulate(
    form: Parametrisation, parameters: Tensor, evolution: "Evolution | SetBasis", knots: Knots, hadron: str
) -> PdfSet:
    """The PDFs of ``form`` for each row of ``parameters`` (member, par), evolved to ``knots``, as a set.

    The metadata describe the evolution. The set's name, kind of errors and confidence level are placeholders,
    for the caller to replace. A published set is not evolved, and keeps its own knots and physics.
    """
    match evolution:
        case SetBasis(pdf_set=published):
            mixed = published.mixed(array(form.at(Dual(parameters)).grid.value))
            info = {key: value for key, value in mixed.info.items() if _PHYSICS.fullmatch(key)}
            info["Particle"] = flavours.HADRON_PIDS[hadron]
            return PdfSet("", mixed.groups, "hessian", 90.0, info, member_info=mixed.member_info)
        case VariedEvolution():
            return _with_own_qcd(form, parameters, evolution, knots, hadron)
    info = _metadata(evolution.qcd, hadron) | knots.coupling(evolution.alpha_s(knots.inside))
    return PdfSet("", [knots.subgrids(_evolved(form, parameters, evolution, knots))], "hessian", 90.0, info)


@dataclass(frozen=True)
class SetState:
    """The members of a set at Q0, which stand in for a parametrisation at a batch of parameter values.

    Each flavour that is an input of the evolution counts as one of its shapes. Theory parameters are all zero.
    """

    pdf_set: PdfSet
    qcd: Qcd

    @property
    def mixing(self) -> Tensor:
        """The matrix (flavour, shape) that makes up the eleven partons from the shapes."""
        return eye(len(flavours.PIDS))[:, self.qcd.inputs]

    @cached_property
    def grid(self) -> Dual:
        """xf on the nodes in x of the FK tables: (member, shape x node)."""
        return Dual(tensor(self.pdf_set.padded(xgrid.NODES, self.qcd.q0)[:, self.qcd.inputs]).flatten(1))

    def shapes(self, x: tuple[float, ...]) -> Dual:
        """xf at any values of ``x``: (member, shape x point)."""
        xf = self.pdf_set.xf(np.array(x), np.array([self.qcd.q0]))[:, :, 0, self.qcd.inputs]
        return Dual(tensor(xf).mT.flatten(1))

    def parameter(self, names: Sequence[str]) -> Dual:
        return Dual(zeros(len(self.pdf_set), len(names)))


@dataclass(frozen=True)
class Mixture:
    """A batch of inputs to FK tables or networks that come from no parametrisation, and so have no PDFs at Q0.

    With a :class:`SetBasis`, ``grid`` (row, member) holds the weights with which the members of a set are
    summed.
    """

    grid: Dual

    def shapes(self, x: tuple[float, ...]) -> Dual:
        raise InputError("replicas of LHAPDF sets have no PDFs at Q0; use a scale that the sets reach")

    def parameter(self, names: Sequence[str]) -> Dual:
        return Dual(zeros(len(self.grid.value), len(names)))


class SetBasis:
    """The PDFs at every scale as a weighted sum of a set's members, with the set's own alpha_s.

    This is a ``PdfBasis``, like the evolution, but its input is one weight for each member. ``key`` identifies
    the set's content, for the cache of FK tables. alpha_s and the masses are the central member's; ``qcd_nodes``
    provides for members that have their own.
    """

    def __init__(self, pdf_set: PdfSet, qcd: Qcd, key: object) -> None:
        self.pdf_set, self.key = pdf_set, [key, qcd.mc, qcd.mb]
        low, high = pdf_set.q_range
        self.qcd = replace(qcd, q_min=low, q0=float(np.clip(qcd.q0, low, high)))

    @cached_property
    def qcd_nodes(self) -> tuple[list["SetBasis"], np.ndarray]:
        """The same PDFs with a few members' alpha_s and masses, and weights (member, node) that give each member's.

        The first node is this basis. It is the only one if all members have the same settings.
        """
        if not self.pdf_set.member_info:
            return [self], np.ones((len(self.pdf_set), 1))
        sets = [self.pdf_set, *map(self.pdf_set.with_qcd_of, range(len(self.pdf_set)))]
        scale, masses = np.array([_COUPLING_SCALE]), ("MCharm", "MBottom")
        values = np.array(
            [[*one.alpha_s(scale), *(one.info.get(key) or 1.0 for key in masses)] for one in sets]
        )
        ratios = values[1:] / values[0]
        members, weights = spanning_members(ratios - 1)
        nodes = [self]
        for member in members:
            mc, mb = (ratios[member, 1:] * [self.qcd.mc, self.qcd.mb]).tolist()
            nodes.append(SetBasis(sets[1 + member], replace(self.qcd, mc=mc, mb=mb), [self.key, member]))
        return nodes, weights

    def check_range(self, q: np.ndarray) -> None:
        self.pdf_set.check_q(q)

    def typical(self) -> tuple[Tensor, Tensor]:
        """A typical input (member,), which is the central member, and a spread that is equal for all members."""
        identity = eye(len(self.pdf_set))
        return identity[0], identity * torch.sqrt(identity.sum())

    def alpha_s(self, q: np.ndarray) -> np.ndarray:
        return self.pdf_set.alpha_s(q)

    def operator(self, q: float, x: np.ndarray) -> Tensor:
        """The map (flavour, x, member) from the weights to xf at the scale ``q``."""
        return tensor(self.pdf_set.padded(x, q)).permute(1, 2, 0)

    def pull_back(self, weights: Tensor, q: np.ndarray) -> Tensor:
        """Turn coefficients (row, flavour, node) of xf at each row's scale ``q`` into coefficients (row, member)."""
        return torch.stack(
            [torch.tensordot(row, self.operator(at, xgrid.NODES), 2) for row, at in zip(weights, q)]
        )
