"""Combine PDF sets of one hadron into a set of symmetric directions at 68% CL."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdfscan.ensembles.evolved import Knots
from pdfscan.ensembles.pdfset import ONE_SIGMA, PdfSet
from pdfscan.ensembles.reduction import reduce
from pdfscan.ensembles.replicas import Replicas
from pdfscan.errors import InputError
from pdfscan.partons import flavours
from pdfscan.tensors import array, indices, tensor

#: The x range that the reduction looks at, and in which its loss is reported.
_FITTED_X, _REPORTED_X = (1e-5, 0.75), (1e-4, 0.6)
_COPIED = (
    "OrderQCD",
    "AlphaS_OrderQCD",
    "MZ",
    "MUp",
    "MDown",
    "MStrange",
    "MCharm",
    "MBottom",
    "MTop",
    "FlavorScheme",
    "NumFlavors",
)


@dataclass(frozen=True)
class Input:
    """``refits`` are other central fits, which displace the replicas as in the Letter's Eq. (4)."""

    pdf_set: PdfSet
    weight: float = 1.0
    refits: PdfSet | None = None

    @property
    def key(self) -> int:
        """Seeds the input's random numbers and orders the inputs, so that the given order does not matter."""
        return int.from_bytes(hashlib.sha256(self.pdf_set.name.encode()).digest()[:8])


@dataclass(frozen=True)
class Recipe:
    directions: int
    replicas: int
    sampling: str
    shift: bool
    seed: int
    scales: Sequence[float] | None = None
    recentre: bool = False


def common_knots(sets: Sequence[PdfSet], x_min: float, q_min: float, q_max: float) -> Knots:
    """Knots over the range that all sets cover, with every set's thresholds."""
    low, high = max(q_min, *(one.q_range[0] for one in sets)), min(q_max, *(one.q_range[1] for one in sets))
    if low * 1.001 >= high:
        raise InputError("the sets have no range of Q in common")
    thresholds = {float(f"{grid.q[0]:.7g}") for one in sets for grid in one.groups[0][1:]}
    inner = sorted(q for q in thresholds if low * 1.0001 < q < high / 1.0001)
    return Knots.covering(max(x_min, *(one.x_min for one in sets)), [low, *inner, high])


def common_hadron(sets: Sequence[PdfSet]) -> str:
    hadrons = {one.hadron(): one.name for one in sets}
    if len(hadrons) > 1:
        raise InputError(
            "the valence sums show different hadrons: "
            + ", ".join(f"{name} ({kind})" for kind, name in hadrons.items())
        )
    return next(iter(hadrons))


def differences(sets: Sequence[PdfSet]) -> list[str]:
    """Warnings about sets that were not made with the same QCD."""
    warnings = []
    for key, title in (("AlphaS_MZ", "alpha_s(MZ)"), ("OrderQCD", "perturbative order (0 is LO)")):
        values = {one.name: one.info[key] for one in sets if key in one.info}
        if values and np.ptp(list(values.values())) > 5e-5:
            warnings.append(
                f"the inputs differ in {title}: "
                + ", ".join(f"{name} has {value:g}" for name, value in values.items())
            )
    return warnings


def _metadata(inputs: Sequence[Input], knots: Knots) -> dict[str, Any]:
    """That of the first input, with the weighted mean of the couplings."""
    first = inputs[0].pdf_set.info
    info = {key: first[key] for key in _COPIED if isinstance(first.get(key), str | int | float)}
    info |= {key: int(info[key]) for key in ("OrderQCD",) if key in info}
    couplings, weights = [], []
    for one in inputs:
        with suppress(InputError):
            couplings.append(one.pdf_set.alpha_s(np.append(knots.inside, first.get("MZ", 91.1876))))
            weights.append(one.weight)
    if not couplings:
        return info | {key: value for key, value in first.items() if key.startswith("AlphaS")}
    mean = np.average(couplings, 0, weights)
    return info | {"AlphaS_MZ": round(float(mean[-1]), 6)} | knots.coupling(mean[:-1])


def _replicas(one: Input, knots: Knots, recipe: Recipe) -> Replicas:
    def on_knots(pdf_set: PdfSet) -> Any:
        return tensor(pdf_set.xf(knots.x, knots.inside)).flatten(1)

    source, generator = one.pdf_set, np.random.default_rng([recipe.seed, one.key])
    count = recipe.replicas if len(source) > 1 else 2
    drawn = Replicas.draw(
        source.name,
        on_knots(source),
        source.error_type,
        source.confidence,
        count,
        recipe.sampling,
        recipe.shift,
        generator,
    )
    if one.refits is None:
        return drawn
    # Opposite replicas share their refit, which keeps the two uncertainties exactly uncorrelated.
    picks = np.resize(generator.permutation(len(one.refits)), (count + 1) // 2)
    choice = np.eye(len(one.refits))[np.concatenate([picks[: count // 2], picks])]
    return replace(drawn, moved=(on_knots(one.refits), tensor(choice - recipe.recentre * choice.mean(0))))


def combine(inputs: Sequence[Input], knots: Knots, recipe: Recipe) -> tuple[PdfSet, dict[str, Any]]:
    """The combined set, still without a name, and what its reduction lost."""
    inputs = sorted(inputs, key=lambda one: one.key)
    shape, scales = (len(knots.x), len(knots.inside), len(flavours.PIDS)), knots.inside
    points = np.arange(np.prod(shape)).reshape(shape)
    nearest = sorted({int(np.abs(np.log(scales / q)).argmin()) for q in recipe.scales or (2.0, 100.0)})
    six = [flavours.INDEX[name] for name in flavours.SIX]

    def within(limits: tuple[float, float]) -> np.ndarray:
        return np.flatnonzero((limits[0] <= knots.x) & (knots.x <= limits[1]))

    fitted = points[within(_FITTED_X)[::2]][:, nearest][..., [*six, flavours.INDEX["sbar"]]].ravel()
    pool = [_replicas(one, knots, recipe) for one in inputs]
    result = reduce(pool, [one.weight for one in inputs], indices(fitted), recipe.directions)
    pooled, kept = array(result.pooled_std), array(result.kept_std)
    losses = {}
    for index in nearest:
        own = points[within(_REPORTED_X), index][:, six].ravel()
        loss = 1 - np.divide(kept[own], pooled[own], out=np.ones(len(own)), where=pooled[own] > 1e-12)
        losses[f"{scales[index]:.4g}"] = {"median": float(np.median(loss)), "max": float(loss.max())}
    members = knots.subgrids(array(result.members).reshape(-1, *shape))
    report = {
        "replicas": sum(len(one.weights) for one in pool),
        "directions": len(result.members) - 1,
        "variance_kept": result.variance_kept,
        "width_lost_at_q": losses,
    }
    return PdfSet("", [members], "symmhessian", ONE_SIGMA, _metadata(inputs, knots)), report
