"""Scans of single observables, and what is built on them: the removal of data sets, and contours.

Figure numbers are those of arXiv:2201.06586.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from pdfscan.analysis.ends import both_ends, endpoints, judge, lower_minimum
from pdfscan.analysis.results.findings import Findings
from pdfscan.analysis.results.scans import (
    Contour,
    ContourLevel,
    HessianInterval,
    Interval,
    Profile,
    Removal,
    Scan,
)
from pdfscan.analysis.surface import Surface
from pdfscan.confidence import sigmas
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.inference import profiles
from pdfscan.inference.intervals import find_ends
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.rays import FAILED, OK, Ends
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.tensors import array, indices, tensor, threads_for
from pdfscan.theory.expressions import Formula, leaves
from pdfscan.theory.observables import Function, Observables

#: An observable whose gradient is below this share of its value is constant up to rounding, as a sum rule is.
_CONSTANT = 1e-11
#: The outermost point of a profile lies this many steps beyond the end, so that a plot shows the crossing.
_BEYOND_THE_END = 0.75
#: A contour gets a second line at 68% CL if its own confidence is more than so many standard deviations.
_WIDER_THAN_68 = 1.1


@dataclass(frozen=True)
class Quantity:
    """One number to scan. ``name`` is its key in results, and ``label`` its title in figures."""

    name: str
    label: str
    formula: Formula


def _is_checked(surface: Surface, quantity: Quantity) -> bool:
    """Whether both chi2 and the quantity itself are known exactly, and not only through a network."""
    learned = surface.surrogate.observables.values() if surface.surrogate else ()
    return surface.checked and not any(
        isinstance(leaf, Function) and leaf.evaluate in learned for leaf in leaves(quantity.formula)
    )


def scannable(surface: Surface, quantities: Sequence[Quantity]) -> Observables:
    """The quantities as observables, after refusing any that has no value or no slope at the best fit."""
    observables = surface.model.observables([one.formula for one in quantities])
    at_best = observables(surface.form.at(Dual.variables(surface.best[None])))
    for one, value, slope in zip(
        quantities, at_best.value[0].tolist(), at_best.slope[0].norm(dim=0).tolist()
    ):
        if not np.isfinite([value, slope]).all():
            raise InputError(
                f"observables.{one.name}: is not finite at the best fit; "
                "is a denominator zero, or a logarithm or root negative?"
            )
        if slope <= _CONSTANT * abs(value):
            raise InputError(
                f"observables.{one.name}: is {value:g} whatever the parameters, so it cannot be scanned"
            )
    return observables


def _hessian_interval(ends: np.ndarray) -> HessianInterval:
    """From (central, lower, upper). An observable such as a logarithm may have no value on an eigenvector set."""
    lower, upper = (float(end) if np.isfinite(end) else None for end in ends[1:])
    return HessianInterval(lower=lower, upper=upper)


def _profile(surface: Surface, points: Ends, central: float) -> Profile:
    """The ``points`` of one scan that converged, with the best fit among them, in ascending order."""
    points = points.take((points.status == OK) & points.change.total.isfinite())
    values = np.append(array(points.values[:, 0]), central)
    order = values.argsort()

    def curve(changes: Tensor) -> list[float]:
        return list(np.append(array(changes), 0.0)[order].tolist())

    sets = zip(surface.names, points.change.datasets.T, surface.weights[0])
    return Profile(
        observable_values=values[order].tolist(),
        delta_chi2=curve(points.change.total),
        penalty=curve(points.penalty),
        priors=curve(points.change.priors),
        datasets={name: curve(own) for name, own, weight in sets if weight},
    )


def scan(surface: Surface, quantities: Sequence[Quantity], points: int, tolerance: Tolerance) -> Findings:
    """The interval of each quantity, and its profile on about ``points`` points (Figs. 7 and 10).

    All quantities are scanned in one batch, which is much quicker than one after the other.
    """
    scanner, observables = surface.scanner(tolerance), scannable(surface, quantities)
    hessian, side = surface.hessian_intervals(observables, tolerance).T, points // 2
    fractions = tensor(np.arange(1, side + 1) / max(side - _BEYOND_THE_END, 1))
    checked = [_is_checked(surface, one) for one in quantities for _side in range(2)]
    with threads_for(len(checked)):
        rays = scanner.both_sides(observables)
        ends = find_ends(scanner, observables, rays, surface.pool)
        profile = profiles.profile(scanner, observables, rays, ends, surface.pool, fractions)
        described = endpoints(surface, judged := judge(surface, scanner, observables, rays, ends), checked)
    scans = {}
    for k, quantity in enumerate(quantities):
        central, rows = float(hessian[k, 0]), indices(range(2 * side * k, 2 * side * (k + 1)))
        scans[quantity.name] = Scan(
            label=quantity.label,
            central=central,
            lower=described[2 * k],
            upper=described[2 * k + 1],
            hessian=_hessian_interval(hessian[k]),
            tolerance=str(tolerance),
            profile=_profile(surface, profile.take(rows), central),
        )
    return Findings(scans=scans, lower_minimum=lower_minimum(scanner), cut_by_range=judged.cutting)


def removal(surface: Surface, quantities: Sequence[Quantity], tolerance: Tolerance) -> Findings:
    """The intervals without each data set in turn, each around its own minimum (Figs. 11-13).

    The full fit and all reduced ones are variants of one likelihood, so they are fitted and scanned together.
    """
    present = np.flatnonzero(surface.weights[0])
    if len(present) < 2:
        raise InputError("lm_scan.removal: needs at least two data sets")
    count = len(surface.names)
    weights = surface.weights * np.vstack([np.ones(count), 1 - np.eye(count)[present]])
    likelihood, guide = surface.final_for(weights), surface.guide_for(weights)
    origins, converged = surface.minima(likelihood, surface.best, guide)
    scanner = Scanner(likelihood, origins, tolerance, guide, local=surface.local_at(tolerance))
    studies, cutting = {}, []
    for quantity in quantities:
        observables = scannable(surface, [quantity])
        judged = both_ends(surface, scanner, observables, weights=weights)
        judged.ends.status[~converged.repeat_interleave(2)] = FAILED
        cutting += judged.cutting
        checked = [_is_checked(surface, quantity)] * 2 * len(weights)
        ends = [replace(end, parameters=None) for end in endpoints(surface, judged, checked)]
        centres = scanner.values(observables, origins)[:, 0].tolist()
        whole, *reduced = (
            Interval(central=central, lower=lower, upper=upper)
            for central, lower, upper in zip(centres, ends[::2], ends[1::2])
        )
        studies[quantity.name] = Removal(
            **whole,
            label=quantity.label,
            hessian=_hessian_interval(surface.hessian_intervals(observables, tolerance)[:, 0]),
            without=dict(zip((surface.names[k] for k in present), reduced)),
        )
    return Findings(removal=studies, cut_by_range=cutting)


def _contour_level(
    surface: Surface, observables: Observables, tolerance: Tolerance, count: int
) -> tuple[ContourLevel, list[str]]:
    """Follow ``count`` rays from the best fit, evenly spaced in angle, until each meets the tolerance.

    Also returns the parameters whose range has cut a ray short.
    """
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    directions = tensor(np.column_stack([np.cos(angles), np.sin(angles)]))
    scanner = surface.scanner(tolerance)
    rays = scanner.rays(observables, indices([[0, 1]] * count), directions, indices([0] * count))
    ends = find_ends(scanner, observables, rays, surface.pool)
    judged = judge(surface, scanner, observables, rays, ends)
    level = ContourLevel(
        tolerance=str(tolerance),
        # A two-dimensional Gaussian has 1 - exp(-z^2 / 2) of its probability within z standard deviations.
        coverage=1 - float(np.exp(-(sigmas(tolerance.confidence) ** 2) / 2)),
        observable_values=ends.values.tolist(),
        status=judged.statuses,
        prior_dominated=judged.prior_dominated,
        constrained_by=judged.constrained_by,
        delta_chi2_plus_penalty=(ends.change.total + ends.penalty).tolist(),
    )
    return level, judged.cutting


def contour(surface: Surface, pair: Sequence[Quantity], rays: int, tolerance: Tolerance) -> Findings:
    """The region of two quantities at the tolerance and, if that is wider, at 68% CL (Fig. 14)."""
    observables = scannable(surface, pair)
    levels = [tolerance.at(68.0), tolerance] if sigmas(tolerance.confidence) > _WIDER_THAN_68 else [tolerance]
    lines = [_contour_level(surface, observables, level, rays) for level in levels]
    found = Contour(
        observables=[one.name for one in pair],
        labels=[one.label for one in pair],
        central=surface.member_values(observables, tolerance)[0].tolist(),
        levels=[line for line, _ in lines],
    )
    return Findings(contours=[found], cut_by_range=[name for _, names in lines for name in names])
