"""A PDF set in memory, whose values agree with those of LHAPDF 6.5, and the formulas for its uncertainties.

Member 0 of a set is the central one. What the others are depends on the set's ``error_type``:

    hessian       members 2k - 1 and 2k are the plus and the minus end of eigenvector k
    symmhessian   each member is one end of an eigenvector, and the other end is its mirror image
    replicas      each member is a Monte Carlo replica

Each further word, as in ``hessian+as``, stands for two last members that vary a parameter such as alpha_s. They
count as one more eigenvector. A set has them only if it was read ``with_variations``.

An axis of flavours runs over the eleven partons of ``qcd/flavours.py``, from bbar through the gluon to b. Any
further partons of a set, such as the photon and the top quark, are called ``others`` and follow those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pdfscan.confidence import exact_sigmas
from pdfscan.errors import InputError, naming
from pdfscan.pdfsets.coupling import Coupling
from pdfscan.pdfsets.interpolation import INTERPOLATORS, knot_weights, owner
from pdfscan.pdfsets.member_qcd import mixed_qcd
from pdfscan.qcd import flavours, xgrid

#: Files round their knots, so a point counts as inside a set's range if it is outside by less than this
#: fraction.
_ROUNDING = 1e-5
#: A scale on a threshold belongs to the subgrid above. Lowered by this fraction, it belongs to the one below.
_BELOW_THRESHOLD = 1e-12
#: The hadrons that :meth:`PdfSet.hadron` calls antiparticles.
ANTIPARTICLES = ("negative pion", "antibaryon")
#: The PDG numbers of the photon, the Z and the Higgs boson, which are their own antiparticles.
_SELF_CONJUGATE = (22, 23, 25)
#: Gauss-Legendre nodes for an integral over x: more than the intervals between a typical set's knots.
_MOMENT_NODES = 400
#: Below a set's range, xf is continued as x^p with p within these limits. At -1 the momentum integral diverges, and
#: the limits keep a PDF that changes sign near the first knot from giving an absurd power.
_POWERS = (-1, 2)
#: The scale in GeV at which the valence sums are taken. They do not depend on it, and at a low scale little of them
#: lies below a set's range in x.
_VALENCE_SCALE = 2.0
#: The numbers of valence quarks (u, d) are (2, 1) in a proton, (1, -1) in a pi+, (0, 0) in a pi0, and (1.5, 1.5) per
#: nucleon in a deuteron. These cuts lie well between those values, since a set's finite range in x spoils the sums:
#: on |u + d| of a meson, on |u| of a charged meson, and on u / d of a proton.
_MESON_SUM, _CHARGED_UP, _PROTON_RATIO = 0.5, 0.3, 1.6


@dataclass(frozen=True)
class Subgrid:
    """The values ``xf`` (member, x, Q, parton) on the knots ``x`` and ``q``, between two thresholds in Q.

    PDFs have a kink or a step at a heavy quark's threshold, so each subgrid is interpolated on its own.
    ``others`` are the PDG numbers of the partons after the first eleven. ``interpolator`` is a key of
    ``INTERPOLATORS``, and interpolated values are raised to at least ``floor``, which the set's
    ``ForcePositive`` chooses.
    """

    x: np.ndarray
    q: np.ndarray
    xf: np.ndarray
    others: tuple[int, ...] = ()
    interpolator: str = "logcubic"
    floor: float = -np.inf

    def at(self, x: np.ndarray, q: np.ndarray, others: Sequence[int]) -> np.ndarray:
        """Interpolate to xf (member, x, Q, parton), for the eleven partons and then ``others``, zero if absent."""
        logarithmic, cubic = INTERPOLATORS[self.interpolator]
        # With only two Q knots, LHAPDF's default interpolator falls back on straight lines in x as well.
        cubic = cubic and (len(self.q) > 2 or not logarithmic)
        in_q = knot_weights(self.q**2, q**2, logarithmic, cubic)
        used = np.flatnonzero(in_q.any(0))
        at_q = in_q[:, used] @ self.xf[:, :, used]
        at_x = knot_weights(self.x, x, logarithmic, cubic) @ at_q.reshape(*at_q.shape[:2], -1)
        values = np.maximum(at_x.reshape(len(at_q), len(x), *at_q.shape[2:]), self.floor)
        if tuple(others) == self.others:
            return values
        ours = len(flavours.PIDS)
        columns = [ours + self.others.index(pid) if pid in self.others else -1 for pid in others]
        return np.concatenate([values, 0 * values[..., :1]], -1)[..., [*range(ours), *columns]]

    def conjugate(self) -> "Subgrid":
        """The subgrid with each parton and its antiparton exchanged."""
        ours = len(flavours.PIDS)
        columns = [*range(ours - 1, -1, -1), *range(ours, self.xf.shape[-1])]
        others = tuple(pid if pid in _SELF_CONJUGATE else -pid for pid in self.others)
        return replace(self, xf=self.xf[..., columns], others=others)


@dataclass(frozen=True)
class PdfSet:
    """All members of a PDF set, and its metadata ``info`` as read from the YAML of its ``.info`` file.

    LHAPDF lets each member have its own knots. So ``groups`` has an entry for each run of consecutive members
    with the same knots, which is usually the whole set, and that entry lists their subgrids in ascending Q.

    ``confidence`` is the confidence level of the error members in per cent, taken literally. ``conjugated``
    says that this is the charge conjugate of what the files hold. If the members differ in alpha_s or
    the quark masses, ``member_info`` has each one's metadata on those, and ``info`` has those of the central member.
    """

    name: str
    groups: list[list[Subgrid]]
    error_type: str
    confidence: float
    info: dict[str, Any] = field(default_factory=dict)
    conjugated: bool = False
    member_info: Sequence[dict[str, Any]] = ()

    def __len__(self) -> int:
        return sum(len(group[0].xf) for group in self.groups)

    @property
    def x_min(self) -> float:
        """The lowest x that all members cover."""
        return max(grid.x[0] for group in self.groups for grid in group)

    @property
    def x_max(self) -> float:
        """The highest x that all members cover."""
        return min(1.0, *(grid.x[-1] for group in self.groups for grid in group))

    @property
    def sigmas(self) -> float:
        """How many standard deviations the set's uncertainties stand for: 1.645 at 90% CL."""
        return exact_sigmas(self.confidence)

    @property
    def others(self) -> tuple[int, ...]:
        """The PDG numbers of the partons beyond our eleven that are not zero throughout."""
        ours, grids = len(flavours.PIDS), [grid for group in self.groups for grid in group]
        filled = {pid for grid in grids for k, pid in enumerate(grid.others) if grid.xf[..., ours + k].any()}
        return tuple(sorted(filled))

    def conjugate(self) -> "PdfSet":
        """The set of the antiparticle."""
        groups = [[grid.conjugate() for grid in group] for group in self.groups]
        return replace(self, groups=groups, conjugated=not self.conjugated)

    def members(self, start: int, stop: int) -> "PdfSet":
        """The members from ``start`` up to, but without, ``stop``."""
        groups, first = [], 0
        for group in self.groups:
            own = slice(max(start - first, 0), max(stop - first, 0))
            groups += [[replace(grid, xf=grid.xf[own]) for grid in group]] * bool(len(group[0].xf[own]))
            first += len(group[0].xf)
        return replace(self, groups=groups, member_info=self.member_info[start:stop])

    def mixed(self, weights: np.ndarray) -> "PdfSet":
        """The set whose members are sums of these, with ``weights`` (new member, member), on member 0's knots.

        Any ``ForcePositive`` is applied to the members before they are summed, and not to the sums. Members with
        their own alpha_s and masses pass them on with the same weights.
        """
        grids, others = [], self.others
        for grid in self.groups[0]:
            inside = np.minimum(grid.q, grid.q[-1] * (1 - _BELOW_THRESHOLD))
            xf = np.tensordot(weights, self.xf(grid.x, inside, others), 1)
            grids.append(Subgrid(grid.x, grid.q, xf, others, grid.interpolator))
        with naming(self.name):
            own = mixed_qcd(self.member_info, weights) if self.member_info else []
        info = {key: value for key, value in self.info.items() if key != "ForcePositive"}
        return replace(self, groups=[grids], info=info | own[0] if own else info, member_info=own)

    def with_qcd_of(self, member: int) -> "PdfSet":
        """The same PDFs, all with the alpha_s and the masses of one ``member``."""
        return replace(self, info=self.info | self.member_info[member], member_info=())

    @property
    def q_range(self) -> tuple[float, float]:
        """The lowest and the highest Q in GeV that all members cover."""
        return max(group[0].q[0] for group in self.groups), min(group[-1].q[-1] for group in self.groups)

    def check_x(self, x_min: float) -> None:
        """Refuse a calculation that needs the PDFs down to ``x_min``, if the set does not reach there."""
        if x_min < self.x_min * (1 - _ROUNDING):
            raise InputError(f"x = {x_min:.3g} is needed, but {self.name} starts at x = {self.x_min:g}")

    def check_q(self, q: np.ndarray) -> None:
        """Refuse scales that the set does not cover."""
        low, high = self.q_range
        if len(bad := q[(q < low * (1 - _ROUNDING)) | (q > high * (1 + _ROUNDING))]):
            raise InputError(
                f"Q = {bad[0]:.4g} GeV is needed, but {self.name} covers {low:g} to {high:g} GeV"
            )

    def xf(self, x: np.ndarray, q: np.ndarray, others: Sequence[int] = ()) -> np.ndarray:
        """xf (member, x, Q, flavour) at every pair of ``x`` and ``q``, with the partons ``others`` after the
        eleven.

        Unlike LHAPDF, this never extrapolates: a point outside the set's range is an error.
        """
        self.check_x(np.min(x, initial=1))
        if len(bad := x[(x > self.x_max * (1 + _ROUNDING)) & (x < 1)]):
            raise InputError(f"x = {bad.max():.4g} is needed, but {self.name} ends at x = {self.x_max:g}")
        self.check_q(q)
        parts = []
        for group in self.groups:
            part = np.zeros((len(group[0].xf), len(x), len(q), len(flavours.PIDS) + len(others)))
            within = owner([grid.q[0] for grid in group], q)
            for index in np.unique(within):
                part[:, :, within == index] = group[index].at(x, q[within == index], others)
            # A set that stops short of x = 1 still has no partons there.
            part[:, (x >= 1) & (self.x_max < 1)] = 0
            parts.append(part)
        return np.concatenate(parts)

    def padded(self, x: np.ndarray, q: float) -> np.ndarray:
        """xf (member, flavour, x) at the scale ``q``, continued below the set's range as a power of x.

        The nodes of an FK table reach to lower x than many sets do, and interpolating near a set's lowest x
        involves a few nodes below it. The continuation serves only those. Callers use :meth:`check_x` for the x
        that they really need.
        """
        inside = np.concatenate([np.maximum(x, self.x_min), [self.x_min, 2 * self.x_min]])
        xf = self.xf(inside, np.array([q]))[:, :, 0].transpose(0, 2, 1)
        first, second = xf[..., -2:-1], xf[..., -1:]
        power = np.log2(np.divide(second, first, out=np.ones_like(first), where=first * second > 0))
        return xf[..., :-2] * np.minimum(x / self.x_min, 1) ** np.clip(power, *_POWERS)

    def moments(self, q: float, power: float, x_min: float = 0.0) -> np.ndarray:
        """The integrals (member, flavour) of x^power f(x, q) over the set's range in x, or the part above
        ``x_min``.

        The power 0 counts partons, and 1 gives their momentum. The nodes are those of t in x = x_max exp(-span
        t^2), which crowds them at large x, where PDFs fall fastest.
        """
        nodes, widths = xgrid.gauss_legendre(_MOMENT_NODES)
        span = np.log(self.x_max / max(x_min, self.x_min))
        x = self.x_max * np.exp(-span * nodes**2)
        measure = span * 2 * nodes * widths * x**power
        return measure @ self.xf(x, np.array([q]))[:, :, 0]

    @cached_property
    def _coupling(self) -> Coupling:
        return Coupling(self.info)

    def alpha_s(self, q: np.ndarray) -> np.ndarray:
        """The central member's coupling at the scales ``q``."""
        with naming(self.name):
            return self._coupling(q)

    def hadron(self) -> str:
        """Which hadron the set describes, judged by its valence sums. The key ``Particle`` is often missing or
        wrong.
        """
        low, high = self.q_range
        number = self.moments(float(np.clip(_VALENCE_SCALE, low, high)), 0)[0]
        up, down = (number @ flavours.COMBINATIONS[name] for name in ("uv", "dv"))
        if abs(up + down) < _MESON_SUM:
            return "pion" if up > _CHARGED_UP else "negative pion" if up < -_CHARGED_UP else "neutral meson"
        return "antibaryon" if up < 0 else "proton" if up > _PROTON_RATIO * down else "nucleus or neutron"


def split_variations(values: np.ndarray, error_type: str) -> tuple[np.ndarray, str, np.ndarray]:
    """The ``values`` (member, ...) without the members that vary a parameter, and the kind of those that are left.

    The third result has the central member and those pairs, which make a Hessian set of their own.
    """
    kind, *varied = error_type.split("+")
    count = len(values) - 2 * len(varied)
    return values[:count], kind, np.concatenate([values[:1], values[count:]])


def uncertainty(values: np.ndarray, error_type: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The central value of a quantity, and its errors down and up, from its ``values`` (member, ...) on a set.

    The errors are positive, and at the set's own confidence level. For a Hessian set they are those of Eq. (10)
    of arXiv:2201.06586: up^2 = sum_k max(X_k+ - X_0, X_k- - X_0, 0)^2, and likewise down. Replicas give their
    mean and standard deviation.
    """
    if "+" in error_type:
        own, kind, pairs = split_variations(values, error_type)
        central, *errors = uncertainty(own, kind)
        down, up = np.hypot(errors, uncertainty(pairs, "hessian")[1:])
        return central, down, up
    shifts = values[1:] - values[0]
    if error_type == "hessian":
        pairs = shifts.reshape(len(shifts) // 2, 2, *values.shape[1:])
        down, up = (np.sqrt((np.maximum(sign * pairs, 0).max(1) ** 2).sum(0)) for sign in (-1, 1))
        return values[0], down, up
    if error_type == "symmhessian" or len(shifts) < 2:
        error = np.sqrt((shifts**2).sum(0))
        return values[0], error, error
    error = values[1:].std(0, ddof=1)
    return values[1:].mean(0), error, error


def gradients(values: np.ndarray, error_type: str) -> np.ndarray:
    """Vectors g (direction, ...) such that sum_k g_ki g_kj is the covariance of the quantities i and j.

    ``values`` (member, ...) are the quantities on each member. For a Hessian set, g is half the difference
    between the two ends of each eigenvector. For N replicas, it is the deviation from their mean over sqrt(N -
    1).
    """
    if "+" in error_type:
        own, kind, pairs = split_variations(values, error_type)
        return np.concatenate([gradients(own, kind), gradients(pairs, "hessian")])
    if error_type == "hessian":
        return (values[1::2] - values[2::2]) / 2
    if error_type == "symmhessian":
        return values[1:] - values[0]
    return (values[1:] - values[1:].mean(0)) / np.sqrt(max(len(values) - 2, 1))


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The correlation cosines (i, j) between quantities with the gradients (direction, i) and (direction, j).

    A quantity without any uncertainty gets zero.
    """
    sizes = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return np.divide(first.T @ second, sizes, out=np.zeros_like(sizes), where=sizes > 0)
