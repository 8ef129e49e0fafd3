"""Combine PDF sets of one hadron into one set, in the way of the METAPDF combination of arXiv:2505.13594.

Each input is turned into Monte Carlo replicas on a common grid in x and Q. The replicas are pooled, so that their
spread holds both the inputs' own errors and the differences between them. The pool is then reduced to a few
symmetric Hessian directions at 68% CL.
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
from pdfscan.pdfsets.coupling import DEFAULTS
from pdfscan.pdfsets.evolved import Knots
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.pdfsets.reduction import reduce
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
    Charm is among those only if it is ``fitted_charm``, since otherwise it follows from the gluon.
    """

    directions: int
    sampler: Sampler
    seed: int
    scales: Sequence[float] | None = None
    recentre: bool = False
    fitted_charm: bool = False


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
            warnings.append(f"{one.name}'s members for parameter variations (+{variations}) are left out")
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
    return info | {"AlphaS_MZ": round(float(mean[-1]), 6)} | knots.coupling(mean[:-1])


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


def combine(inputs: Sequence[Input], knots: Knots, recipe: Recipe) -> tuple[PdfSet, ReductionReport]:
    """The combined set, still without a name, and what its reduction lost."""
    inputs = sorted(inputs, key=lambda one: one.key)
    others = other_partons([one.pdf_set for one in inputs])
    shape, scales = (len(knots.x), len(knots.inside), len(flavours.PIDS) + len(others)), knots.inside
    # The place of each (x, Q, parton) in a flattened replica.
    points = np.arange(np.prod(shape)).reshape(shape)
    nearest = sorted({int(np.abs(np.log(scales / q)).argmin()) for q in recipe.scales or _SCALES})
    six = [flavours.INDEX[name] for name in flavours.SIX]

    def within(limits: tuple[float, float]) -> np.ndarray:
        return np.flatnonzero((limits[0] <= knots.x) & (knots.x <= limits[1]))

    watched = [*six, flavours.INDEX["sbar"], *range(len(flavours.PIDS), shape[-1])]
    watched += [flavours.INDEX["c"]] * recipe.fitted_charm
    fitted_x = within(_FITTED_X)[::2]

    def at_fitted(pdf_set: PdfSet) -> Tensor:
        return tensor(pdf_set.xf(knots.x[fitted_x], scales[nearest], others)[..., watched]).flatten(1)

    def everywhere(pdf_set: PdfSet) -> Tensor:
        return tensor(pdf_set.xf(knots.x, scales, others)).flatten(1)

    result = reduce(
        (_spread(one, at_fitted, recipe) for one in inputs),
        (_spread(one, everywhere, recipe) for one in inputs),
        [one.weight for one in inputs],
        indices(points[fitted_x][:, nearest][..., watched].ravel()),
        recipe.directions,
    )
    pooled, kept = array(result.pooled_std), array(result.kept_std)
    losses = {}
    for index in nearest:
        own = points[within(_REPORTED_X), index][:, six].ravel()
        loss = 1 - np.divide(kept[own], pooled[own], out=np.ones(len(own)), where=pooled[own] > _NO_WIDTH)
        losses[f"{scales[index]:.4g}"] = WidthLost(median=float(np.median(loss)), max=float(loss.max()))
    members = knots.subgrids(array(result.members).reshape(-1, *shape), others)
    report = ReductionReport(
        replicas=sum(one.replicas(recipe.sampler.replicas) for one in inputs),
        directions=len(result.members) - 1,
        variance_kept=result.variance_kept,
        width_lost_at_q=losses,
    )
    return PdfSet("", [members], "symmhessian", ONE_SIGMA, _metadata(inputs, knots)), report
