"""The ends of scans as every analysis reports them: with what stops them, and whether the priors move them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.range_ends import range_ends
from pdfscan.analysis.results.scans import Endpoint, LowerMinimum, Status
from pdfscan.analysis.surface import Surface
from pdfscan.inference.intervals import find_ends
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.prior_check import moved_by_priors
from pdfscan.inference.rays import AT_LIMIT, STATUSES, Ends, Rays
from pdfscan.tensors import array, tensor
from pdfscan.theory.observables import Observables

#: A set is named as stopping an end if it adds at least this share of what the strongest set adds to
#: Delta chi2 + P, and at least this share of the tolerance. Weaker ones would only lengthen the list.
_OF_STRONGEST, _OF_TOLERANCE = 0.2, 0.01
#: A scan has found a lower minimum if Delta chi2 is below minus this share of the tolerance. Anything smaller
#: is within the precision of the fits.
_LOWER = 1e-3


@dataclass(frozen=True)
class JudgedEnds:
    """``ends`` with, for each, whether looser priors move it and the data sets that stop it, strongest first.

    ``cut_by_range`` names those of alpha_s, mc and mb that are at an end of their tables there.
    """

    ends: Ends
    prior_dominated: list[bool]
    constrained_by: list[list[str]]
    cut_by_range: list[list[str]]

    @property
    def cutting(self) -> list[str]:
        """The names of ``cut_by_range`` at any end."""
        return list(dict.fromkeys(name for own in self.cut_by_range for name in own))

    @property
    def values(self) -> np.ndarray:
        """The observable at each end, and NaN where the end has no value."""
        return array(torch.where(self.ends.has_value, self.ends.values[:, 0], torch.nan))

    @property
    def statuses(self) -> list[Status]:
        return [STATUSES[status] for status in self.ends.status.tolist()]


def _widths(scanner: Scanner, observables: Observables, rays: Rays, ends: Ends) -> Tensor:
    """The width (row, k) of the interval that each end belongs to, signed so that it points outwards.

    Ends of one observable come in pairs, as ``Scanner.both_sides`` makes them. For a contour, and where the other
    end has no value, twice the distance from the best fit stands in for the width.
    """
    doubled = 2 * (ends.values - scanner.values(observables, scanner.origins[rays.variant], rays.which))
    if rays.which.shape[1] > 1:
        return doubled
    other = ends.take(torch.arange(len(ends.t)) ^ 1)
    return torch.where(other.has_value[:, None], ends.values - other.values, doubled)


def _stopping_sets(
    scanner: Scanner, rays: Rays, ends: Ends, names: Sequence[str], weights: np.ndarray
) -> list[list[str]]:
    """The sets that add most to Delta chi2 + P at each end. At a jump they are taken just beyond it."""
    change, variant = ends.change.clone(), rays.variant
    if ends.jump.any():
        change[ends.jump] = scanner.change(scanner.final, ends.rival[ends.jump], variant[ends.jump])
    shares = scanner.tolerance.shares(
        scanner.final.best[variant], change, scanner.points[variant], tensor(weights)[variant]
    )
    least = (_OF_STRONGEST * shares.amax(1, keepdim=True)).clamp_min(
        _OF_TOLERANCE * scanner.tolerance.delta_chi2
    )
    counts = ((shares >= least).sum(1) * ends.has_value).tolist()
    orders = shares.argsort(1, descending=True).tolist()
    return [[names[k] for k in order[:count]] for order, count in zip(orders, counts)]


def judge(
    surface: Surface,
    scanner: Scanner,
    observables: Observables,
    rays: Rays,
    ends: Ends,
    weights: np.ndarray | None = None,
) -> JudgedEnds:
    """Find what sets each of ``ends``. ``weights`` (variant, set) are the scanner's, if not those of ``surface``."""
    widths = _widths(scanner, observables, rays, ends)
    moved = moved_by_priors(scanner, observables, rays, ends, widths, surface.pool)
    sets = _stopping_sets(scanner, rays, ends, surface.names, surface.weights if weights is None else weights)
    at_ends = zip(range_ends(surface.model, ends.parameters), ends.has_value.tolist())
    cut = [names if has_value else [] for names, has_value in at_ends]
    status = ends.status.masked_fill(tensor([len(names) for names in cut]) > 0, AT_LIMIT)
    return JudgedEnds(replace(ends, status=status), moved.tolist(), sets, cut)


def both_ends(
    surface: Surface,
    scanner: Scanner,
    observables: Observables,
    positive: bool = False,
    weights: np.ndarray | None = None,
) -> JudgedEnds:
    """The interval of every observable for every variant: rows run over (variant, observable, lower and upper).

    ``positive`` says that the observables cannot pass through zero, which saves looking beyond it.
    """
    rays = scanner.both_sides(observables)
    ends = find_ends(scanner, observables, rays, surface.pool, positive)
    return judge(surface, scanner, observables, rays, ends, weights)


def endpoints(surface: Surface, judged: JudgedEnds, checked: Sequence[bool]) -> list[Endpoint]:
    """The ends as results. ``checked`` says for each whether an exact likelihood had the last word."""
    ends, found = judged.ends, []
    region = None if all(checked) or surface.surrogate is None else surface.surrogate.region
    outside = region.outside(ends.parameters).tolist() if region else [None] * len(checked)
    for row, (value, status) in enumerate(zip(judged.values.tolist(), judged.statuses)):
        change, penalty = ends.change[row], float(ends.penalty[row])
        found.append(
            Endpoint(
                value=value if ends.has_value[row] else None,
                status=status,
                delta_chi2_plus_penalty=float(change.total) + penalty,
                delta_chi2=float(change.total),
                penalty=penalty,
                jump=bool(ends.jump[row]),
                constrained_by=judged.constrained_by[row],
                prior_delta_chi2=float(change.priors),
                prior_dominated=judged.prior_dominated[row],
                checked=checked[row],
                reached=float(ends.values[row, 0]),
                parameters=surface.form.parameters.named(ends.parameters[row]),
                outside_training_region=outside[row],
                cut_by_range=judged.cut_by_range[row] or None,
            )
        )
    return found


def lower_minimum(scanner: Scanner) -> LowerMinimum | None:
    """The lowest point that a scanner has seen, if that lies below its minimum."""
    delta, parameters = scanner.lowest
    if delta > -_LOWER * scanner.tolerance.delta_chi2:
        return None
    return LowerMinimum(delta_chi2=delta, parameters=scanner.form.parameters.named(parameters))
