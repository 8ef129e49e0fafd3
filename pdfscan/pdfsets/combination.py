"""Combine PDF sets of one hadron into one set, in the way of the METAPDF combination of arXiv:2505.13594.

Each input is turned into Monte Carlo replicas on a common grid in x and Q. The replicas are pooled, so that their
spread holds both the inputs' own errors and the differences between them. The pool is then reduced to a few
symmetric Hessian directions at 68% CL.

If the inputs or their members differ in alpha_s, the coupling is pooled and reduced like one more PDF. Each member of
the result then has the alpha_s that its PDFs belong with, which a cross section needs to get the right error.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from pdfscan.confidence import ONE_SIGMA
from pdfscan.errors import InputError
from pdfscan.pdfsets.coupling import DEFAULTS, Coupling
from pdfscan.pdfsets.evolved import Knots
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.pdfsets.reduction import Reduction, reduce
from pdfscan.pdfsets.replicas import Sampler, Spread, target_spread
from pdfscan.pdfsets.results import ReductionReport, WidthLost
from pdfscan.qcd import flavours
from pdfscan.tensors import array, indices, tensor

#: The reduction chooses its directions from the PDFs in the first range of x. Its loss is reported in the second.
_FITTED_X, _REPORTED_X = (1e-5, 0.75), (1e-4, 0.6)
#: The scales in GeV at which it does both by default: one near the input, and one typical of colliders.
_SCALES = (2.0, 100.0)
#: A range in x or Q whose ends are within this factor is taken to be empty.
_NARROWEST_RANGE = 1.001
#: A threshold within this factor of an end of the range in Q is that end, rounded differently.
_SAME_THRESHOLD = 1.0001
#: A PDF with a smaller standard deviation does not vary, and so has no width to lose.
_NO_WIDTH = 1e-12
#: The heavy quarks. The reduction attends to one of them once it loses this much more of its width than any PDF that
#: is attended to.
_HEAVY, _MORE_LOST = ("c", "cbar", "b", "bbar"), 0.01
_MASSES = ("MUp", "MDown", "MStrange", "MCharm", "MBottom", "MTop")
#: Values of alpha_s(MZ), or masses in GeV, that differ by less agree to four decimals and need no warning.
_SAME = 5e-5


@dataclass(frozen=True)
class Input:
    """A set to be pooled. Its replicas together count for ``weight``, however many they are.

    The members of ``refits`` are central fits with other PDFs of a nuclear target. Each replica is then centred on
    one of them instead of the set's own centre, which adds that uncertainty (Eq. (4) of arXiv:2505.13594).

    A set that is itself the reduction of so many ``pooled`` replicas enters with its covariance, and none are drawn.
    """

    pdf_set: PdfSet
    weight: float = 1.0
    refits: PdfSet | None = None
    pooled: int = 0

    @property
    def key(self) -> int:
        """A number from the set's name. It seeds the replicas and sorts the inputs, so their order does not matter."""
        return int.from_bytes(hashlib.sha256(self.pdf_set.name.encode()).digest()[:8])

    def replicas(self, drawn: int) -> int:
        """How many replicas the set stands for, if so many are ``drawn`` from a Hessian set."""
        if self.pdf_set.error_type == "replicas" or len(self.pdf_set) == 1:
            return max(len(self.pdf_set) - 1, 1)
        return self.pooled or drawn


@dataclass(frozen=True)
class Recipe:
    """How to draw and reduce.

    The ``sampler`` draws the replicas of each input. ``recentre`` moves the mean of its refits onto its central
    member. The result has at most so many ``directions``, which are chosen from the PDFs at ``scales`` in GeV.
    """

    directions: int
    sampler: Sampler
    seed: int
    scales: Sequence[float] | None = None
    recentre: bool = False


def common_knots(sets: Sequence[PdfSet], x_min: float, q_min: float, q_max: float) -> Knots:
    """The grid of the result: the part of the given range that all sets cover, split at every set's thresholds."""
    low, high = max(q_min, *(one.q_range[0] for one in sets)), min(q_max, *(one.q_range[1] for one in sets))
    if low * _NARROWEST_RANGE >= high:
        raise InputError("the sets have no range of Q in common")
    thresholds = {float(f"{grid.q[0]:.7g}") for one in sets for grid in one.groups[0][1:]}
    inner = sorted(q for q in thresholds if low * _SAME_THRESHOLD < q < high / _SAME_THRESHOLD)
    x_min, x_max = max(x_min, *(one.x_min for one in sets)), min(one.x_max for one in sets)
    if x_min * _NARROWEST_RANGE >= x_max:
        raise InputError("the sets have no range of x in common")
    return Knots.covering(x_min, [low, *inner, high], x_max)


def common_hadron(sets: Sequence[PdfSet]) -> str:
    """The hadron that all sets describe, judged by their valence sums, since metadata are often wrong."""
    hadrons = {one.hadron(): one.name for one in sets}
    if len(hadrons) > 1:
        raise InputError(
            "the valence sums show different hadrons: "
            + ", ".join(f"{name} ({kind})" for kind, name in hadrons.items())
        )
    return next(iter(hadrons))


def particle(sets: Sequence[PdfSet], hadron: str, antiparticle: bool) -> int | None:
    """The PDG number for the result's ``Particle``.

    The valence sums identify a proton and a pion. For any other hadron, such as a nucleus, the inputs' own entry is
    taken if they all agree, unless it claims to be one of those two.
    """
    if hadron in flavours.HADRON_PIDS:
        return flavours.HADRON_PIDS[hadron] * (-1 if antiparticle else 1)
    first = sets[0].info.get("Particle")
    if not isinstance(first, int) or first in flavours.HADRON_PIDS.values():
        return None
    return first if all(one.info.get("Particle") == first for one in sets) else None


def other_partons(sets: Sequence[PdfSet]) -> tuple[int, ...]:
    """The PDG numbers of the partons that any set has besides the gluon and five quarks, such as the photon."""
    return tuple(sorted({pid for one in sets for pid in one.others}))


def differences(sets: Sequence[PdfSet]) -> list[str]:
    """Warnings about sets that were not made with the same QCD, or lack something that the result has."""
    warnings, couplings = [], {}
    for one in sets:
        try:
            at_mz = one.alpha_s(np.array([one.info.get("MZ", DEFAULTS["MZ"])]))[0]
            couplings[one.name] = one.info.get("AlphaS_MZ", at_mz)
        except InputError as error:
            warnings.append(f"{error}, so it does not enter the result's alpha_s")
        if variations := str(one.info.get("ErrorType", "")).partition("+")[2]:
            warnings.append(
                f"{one.name}'s members for parameter variations (+{variations}) are left out, "
                "so the result lacks that uncertainty"
            )
        if own := [key for key in _MASSES if len({info.get(key) for info in one.member_info}) > 1]:
            warnings.append(
                f"{one.name}'s members have their own {' and '.join(own)}: the PDFs keep that uncertainty, but all "
                "members of the result state one mass, so its correlation with a cross section's mass is lost"
            )
        if lacking := sorted(set(other_partons(sets)) - set(one.others)):
            warnings.append(
                f"{one.name} lacks the partons {lacking} (PDG numbers), which count as zero for it"
            )
    titles = {
        "OrderQCD": "perturbative order (0 is LO)",
        "MCharm": "the charm mass",
        "MBottom": "the bottom mass",
    }
    stated = {titles[key]: {one.name: one.info[key] for one in sets if key in one.info} for key in titles}
    for title, values in ({"alpha_s(MZ)": couplings} | stated).items():
        if values and np.ptp(list(values.values())) > _SAME:
            warnings.append(
                f"the inputs differ in {title}: "
                + ", ".join(f"{name} has {value:g}" for name, value in values.items())
            )
    return warnings


def _coupling_keys(alpha_s: np.ndarray, knots: Knots) -> dict[str, Any]:
    """The metadata for ``alpha_s``, which is given at the scales ``knots.inside`` and then at MZ."""
    return {"AlphaS_MZ": round(float(alpha_s[-1]), 6)} | knots.coupling(alpha_s[:-1])


def _metadata(inputs: Sequence[Input], knots: Knots) -> dict[str, Any]:
    """The result's YAML header: weighted means of masses and alpha_s, the lowest order, and the most flavours."""
    info: dict[str, Any] = {}

    def stated(key: str) -> list[tuple[Any, float]]:
        values = [(one.pdf_set.info.get(key), one.weight) for one in inputs]
        return [(value, weight) for value, weight in values if isinstance(value, int | float)]

    for key in ("MZ", *_MASSES):
        if found := stated(key):
            values, weights = zip(*found)
            info[key] = round(float(np.average(values, weights=weights)), 6)
    for key, choose in (("OrderQCD", min), ("AlphaS_OrderQCD", min), ("NumFlavors", max)):
        if found := stated(key):
            info[key] = int(choose(value for value, _ in found))
    schemes = {str(one.pdf_set.info.get("FlavorScheme")).lower() for one in inputs}
    info["FlavorScheme"] = "fixed" if schemes == {"fixed"} else "variable"

    scales, couplings = np.append(knots.inside, info.setdefault("MZ", DEFAULTS["MZ"])), []
    for one in inputs:
        with suppress(InputError):  # `differences` reports these.
            one.pdf_set.alpha_s(scales[-1:])
            couplings.append(one)
    if not couplings:
        return info
    mean = np.average(
        [one.pdf_set.alpha_s(scales) for one in couplings], 0, [one.weight for one in couplings]
    )
    return info | _coupling_keys(mean, knots)


def _spread(one: Input, values: Callable[[PdfSet], Tensor], recipe: Recipe) -> Spread:
    """That of one input's replicas, at the points at which ``values`` (member, point) evaluates a set."""
    pdf_set, members = one.pdf_set, values(one.pdf_set)
    if one.pooled:
        return Spread(members[0].clone(), lambda: [members[1:] - members[0]])
    seed = [recipe.seed, one.key]
    own = recipe.sampler.spread(pdf_set.name, members, pdf_set.error_type, pdf_set.confidence, seed)
    return (
        own if one.refits is None else own + target_spread(values(one.refits) - members[0], recipe.recentre)
    )


def _couplings(pdf_set: PdfSet, q: np.ndarray, mean: dict[str, Any]) -> np.ndarray:
    """alpha_s (member, Q) of each member. A set that has none gets that of the metadata ``mean``."""
    members = [pdf_set.with_qcd_of(k) for k in range(len(pdf_set.member_info))] or [pdf_set]
    try:
        values = np.array([one.alpha_s(q) for one in members])
    except InputError:  # `differences` reports these.
        values = Coupling(mean)(q)
    return np.broadcast_to(values, (len(pdf_set), len(q)))


def _alpha_s_varies(inputs: Sequence[Input], mean: dict[str, Any]) -> bool:
    """Whether any two members of the inputs differ in alpha_s(MZ). ``mean`` are the metadata of the result."""
    if "AlphaS_MZ" not in mean:
        return False
    at_mz = np.concatenate([_couplings(one.pdf_set, np.array([mean["MZ"]]), mean) for one in inputs])
    return bool(np.ptp(at_mz) > _SAME)


def _lost(result: Reduction, points: np.ndarray) -> np.ndarray:
    """The share of the width that the reduction has lost at those of the ``points`` that have one."""
    pooled, kept = (array(one)[points.ravel()] for one in (result.pooled_std, result.kept_std))
    varies = pooled > _NO_WIDTH
    return 1 - kept[varies] / pooled[varies] if varies.any() else np.zeros(1)


class _Layout:
    """The places of all values in a flattened replica: the PDFs, and then any alpha_s.

    The PDFs are those at ``x`` and ``q``, with the ``others`` after the eleven partons. If alpha_s varies, ``mean_qcd``
    has the metadata of its mean, and it is taken at ``q`` and then at MZ.
    """

    def __init__(
        self, x: np.ndarray, q: np.ndarray, others: Sequence[int], mean_qcd: dict[str, Any] | None
    ) -> None:
        self._x, self._q, self._others, self._mean_qcd = x, q, others, mean_qcd
        shape = (len(x), len(q), len(flavours.PIDS) + len(others))
        #: The places (x, Q, parton) of the PDFs, and those of alpha_s.
        self.pdfs = np.arange(np.prod(shape)).reshape(shape)
        self.alpha_s = self.pdfs.size + np.arange(len(q) + 1 if mean_qcd else 0)
        #: The places of the PDFs whose loss is reported.
        self.reported = self.pdfs[(_REPORTED_X[0] <= x) & (x <= _REPORTED_X[1])]

    def values(self, pdf_set: PdfSet) -> Tensor:
        """(member, place)."""
        xf = pdf_set.xf(self._x, self._q, self._others).reshape(len(pdf_set), -1)
        if (mean := self._mean_qcd) is None:
            return tensor(xf)
        return tensor(np.hstack([xf, _couplings(pdf_set, np.append(self._q, mean["MZ"]), mean)]))

    def watched(self, pdfs: np.ndarray) -> Tensor:
        """The places ``pdfs`` (x, Q, parton), and that of alpha_s(MZ) as often as makes it weigh like one parton."""
        return indices(np.append(pdfs, np.repeat(self.alpha_s[-1:], pdfs[..., 0].size)))


def _at(spreads: Sequence[Spread], points: Tensor) -> list[Spread]:
    """The same ``spreads`` at some of their ``points``."""

    def part(one: Spread) -> Spread:
        return Spread(one.mean[points], lambda: (block[:, points] for block in one.deviations()))

    return [part(one) for one in spreads]


def _watched_partons(
    spreads: Sequence[Spread], shares: Sequence[float], layout: _Layout, directions: int
) -> list[int]:
    """The partons whose errors the reduction tries to keep: all but the heavy quarks that need no attention.

    A heavy quark that QCD generates follows from the gluon, and keeps its errors when the gluon does. One that is
    fitted, or whose mass varies, has errors of its own. No metadata say so, but a trial reduction shows it.
    """
    watched = [flavours.INDEX[name] for name in (*flavours.SIX, "sbar")]
    watched += range(len(flavours.PIDS), layout.pdfs.shape[-1])
    while heavy := [flavours.INDEX[name] for name in _HEAVY if flavours.INDEX[name] not in watched]:
        points = layout.watched(layout.pdfs[..., watched])
        trial = reduce(_at(spreads, points), spreads, shares, points, directions)
        lost = [_lost(trial, layout.reported[..., parton]).max() for parton in heavy]
        if max(lost) < _lost(trial, layout.reported[..., watched]).max() + _MORE_LOST:
            break
        watched.append(heavy[int(np.argmax(lost))])
    return watched


def combine(inputs: Sequence[Input], knots: Knots, recipe: Recipe) -> tuple[PdfSet, ReductionReport]:
    """The combined set, still without a name, and what its reduction lost."""
    inputs = sorted(inputs, key=lambda one: one.key)
    others, shares = other_partons([one.pdf_set for one in inputs]), [one.weight for one in inputs]
    info, scales = _metadata(inputs, knots), knots.inside
    nearest = sorted({int(np.abs(np.log(scales / q)).argmin()) for q in recipe.scales or _SCALES})
    fitted_x = np.flatnonzero((_FITTED_X[0] <= knots.x) & (knots.x <= _FITTED_X[1]))[::2]
    mean_qcd = info if _alpha_s_varies(inputs, info) else None

    coarse = _Layout(knots.x[fitted_x], scales[nearest], others, mean_qcd)
    spreads = [_spread(one, coarse.values, recipe) for one in inputs]
    watched = _watched_partons(spreads, shares, coarse, recipe.directions)
    full = _Layout(knots.x, scales, others, mean_qcd)
    result = reduce(
        _at(spreads, coarse.watched(coarse.pdfs[..., watched])),
        (_spread(one, full.values, recipe) for one in inputs),
        shares,
        full.watched(full.pdfs[fitted_x][:, nearest][..., watched]),
        recipe.directions,
    )
    losses = {}
    for index in nearest:
        loss = _lost(result, np.append(full.reported[:, index][:, watched], full.alpha_s[index : index + 1]))
        losses[f"{scales[index]:.4g}"] = WidthLost(median=float(np.median(loss)), max=float(loss.max()))
    report = ReductionReport(
        replicas=sum(one.replicas(recipe.sampler.replicas) for one in inputs),
        directions=len(result.members) - 1,
        variance_kept=result.variance_kept,
        width_lost_at_q=losses,
    )
    xf, couplings = np.split(array(result.members), [full.pdfs.size], 1)
    members = knots.subgrids(xf.reshape(-1, *full.pdfs.shape), others)
    own = [info | _coupling_keys(row, knots) for row in couplings] if mean_qcd else []
    return PdfSet("", [members], "symmhessian", ONE_SIGMA, own[0] if own else info, member_info=own), report
