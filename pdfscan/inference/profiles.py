"""The profile of chi2 between the best fit and the ends of an interval, as plots show it.

The ends are known by now, so all points can be fitted at once, each from the straight line between the best fit and
its end. Such a fit may land in a valley that is not the lowest at its X, so doubtful points are refitted from the
other valleys that are known. The scout does all this, and the final likelihood then corrects each point.
A *side* is the row of points that belongs to one end.
"""

from dataclasses import replace

import torch
from torch import Tensor

from pdfscan.inference.following import cross
from pdfscan.inference.lagrange import PRECISION, Scanner
from pdfscan.inference.minimise import Solution
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.pool import Pool
from pdfscan.inference.races import Results, lowest_of_each, race
from pdfscan.inference.rays import AT_LIMIT, FAILED, OK, PINNED, Ends, Rays
from pdfscan.inference.refits import LOWER
from pdfscan.inference.valleys import follow_lowest_valleys, stop_at_switches
from pdfscan.likelihood.chi2 import Chi2

#: A side may have changed valleys between two points whose parameters differ this many times more than its median.
_LEAP = 3.0
#: The further Newton steps for a point that has not converged, as when it creeps along a bound.
_PATIENCE = 100
#: A point shows an earlier crossing if it exceeds the tolerance by the first factor, at less than the second share
#: of the way to the end. The margins keep a point at the end itself from counting, whatever the noise of its fit.
_CLEARLY_BEYOND, _CLEARLY_BEFORE = 1.01, 0.99


def _mend_leaps(
    scanner: Scanner, observables: ObservableSet, rays: Rays, t: Tensor, fits: Solution, count: int
) -> None:
    """Where a side of ``count`` fits leaps between two valleys, extend the lower valley in place.

    The points on either side of a leap are refitted from each other. If one is lower, the leap has moved by one
    point, and the same is tried there.
    """
    tried = torch.zeros(len(t) // count, count - 1, dtype=torch.bool)
    for _ in range(count - 1):
        steps = fits.parameters.unflatten(0, (-1, count)).diff(dim=1).norm(dim=2)
        side, inner = ((steps > _LEAP * steps.median(1, keepdim=True).values) & ~tried).nonzero().T
        if not len(side):
            return
        tried[side, inner] = True
        before = side * count + inner
        rows, neighbours = torch.cat([before, before + 1]), torch.cat([before + 1, before])
        others = [(torch.arange(len(rows)), fits.parameters[neighbours])]
        again = _lowest(
            scanner, race(scanner, observables, rays.take(rows), t[rows], fits.parameters[rows], others)
        )
        # A point between two leaps has been in two races.
        best = lowest_of_each(rows, again.value)
        moved = scanner.apart(again.parameters, fits.parameters[rows]).any()
        fits.put(rows[best], again.take(best))
        if not moved:
            return


def _lowest(scanner: Scanner, found: Results) -> Solution:
    """The winner of each race: the favourite, unless another fit has converged and is clearly lower."""
    fits, is_other = found.fits, torch.arange(len(found.race)) > found.race.max()
    handicap = torch.where(fits.converged, LOWER * scanner.tolerance.delta_chi2, torch.inf)
    return fits.take(lowest_of_each(found.race, torch.where(is_other, fits.value + handicap, fits.value)))


def _finish_slow_fits(
    scanner: Scanner, observables: ObservableSet, rays: Rays, t: Tensor, fits: Solution
) -> None:
    """Give the ``fits`` that have not converged more steps, in place.

    One that gains nothing by them is accepted too. It is at its minimum, at a kink of chi2 where the quadratic model
    keeps promising a decrease.
    """
    if len(rows := (~fits.converged).nonzero()[:, 0]):
        again = scanner.pull(
            scanner.scout, observables, rays.take(rows), t[rows], fits.parameters[rows], iterations=_PATIENCE
        )
        stuck = (fits.value[rows] - again.value).abs() < PRECISION * scanner.tolerance.delta_chi2
        fits.put(rows, replace(again, converged=again.converged | stuck))


def _last_anchors(rays: Rays, ends: Ends) -> Tensor:
    """The anchors (row,) of ``ends``, without any stretch that only presses a fit into a bound.

    Most points of a profile would otherwise lie on that bound. On a parabola, a spring of the stiffness k holds a fit
    at u from the anchor t = u + Delta chi2 / (k^2 u).
    """
    u = rays.pinned_through(ends.values)[1]
    touching = u + (ends.change.total - ends.change.bounds).clamp_min(0) / (rays.stiffness**2 * u)
    return torch.where((ends.status == AT_LIMIT) & (touching < ends.t), touching, ends.t)


def _points(scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, fractions: Tensor) -> Ends:
    """The lowest fit that can be found at each of the ``fractions`` of each end's anchor."""
    side, share = torch.arange(len(ends.t)).repeat_interleave(len(fractions)), fractions.repeat(len(ends.t))
    own, t = rays.take(side), _last_anchors(rays, ends)[side] * share
    origins, at_end, rival = scanner.origins[own.variant], ends.parameters[side], ends.rival[side]
    # The rival's valley may be the lower one beyond the end, and anywhere on a side that has changed valleys, which its
    # pinned spring shows. Of the two, the one that is nearer to the best fit is the more likely to begin there.
    changed = own.stiffness == PINNED
    swapped = (changed & (scanner.distance(rival, origins) < scanner.distance(at_end, origins)))[:, None]
    near, far = torch.where(swapped, rival, at_end), torch.where(swapped, at_end, rival)
    start = torch.lerp(origins, near, share.clamp_max(1)[:, None])
    if scanner.guide is not scanner.scout:
        start = scanner.pull(scanner.guide, observables, own, t, start).parameters
    contested = changed | (scanner.apart(rival, at_end) & (share > 1))
    others = [(contested.nonzero()[:, 0], far[contested])]
    fits = _lowest(scanner, race(scanner, observables, own, t, start, others))
    _mend_leaps(scanner, observables, own, t, fits, len(fractions))
    _finish_slow_fits(scanner, observables, own, t, fits)
    if scanner.scout is scanner.final:
        change = scanner.change(scanner.final, fits.parameters, own.variant)
    else:
        tilt = scanner.tilt(fits.parameters, own.variant)
        settled, change = scanner.settle(observables, own, t, fits.parameters, tilt=tilt)
        fits = replace(settled, converged=settled.converged | fits.converged)
    points = scanner.describe(observables, own, t, fits.parameters, change)
    points.status[~fits.converged] = FAILED
    return points


def _after_peaks(scanner: Scanner, rays: Rays, points: Ends, measure: Tensor, fractions: Tensor) -> Tensor:
    """Those ``points`` (k,) just before which the measure may have passed the tolerance and fallen again.

    That takes a penalty that rises steeply in one valley, and is gone in the next. So the penalty must have fallen
    since the last point, and each set's chi2, continued straight on from the last two, must exceed the tolerance.
    """
    count, level = len(fractions), scanner.tolerance.delta_chi2
    rows = torch.arange(len(measure)).view(-1, count)[:, 2:].flatten()
    place, columns, from_sets = rows % count, points.change.columns, measure - points.change.total
    onwards = (fractions[place] - fractions[place - 2]) / (fractions[place - 1] - fractions[place - 2])
    expected = Chi2(torch.lerp(columns[rows - 2], columns[rows - 1], onwards[:, None]))
    peaked = (scanner.measure(expected, rays.variant[rows // count]) > level) & (fractions[place - 1] < 1)
    peaked &= (from_sets[rows] < from_sets[rows - 1]) & (measure[rows - 1] < level)
    return rows[peaked & (points.status[rows] == OK) & (points.status[rows - 1] == OK)]


def profile(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, pool: Pool | None, fractions: Tensor
) -> Ends:
    """The profile at ``fractions`` of the way to each end: rows run over (end, fraction).

    P can rise above the tolerance and fall again, and the root finder may have stepped over that. If a point shows
    such an earlier crossing, or two points hint at one between them, the end is found anew from there, and replaced
    in ``ends``.
    """
    points = _points(scanner, observables, rays, ends, fractions)
    measure = scanner.measure(points.change, rays.variant.repeat_interleave(len(fractions)))
    beyond = (points.status == OK) & (measure > _CLEARLY_BEYOND * scanner.tolerance.delta_chi2)
    early = beyond.view(len(ends.t), -1) & (fractions < _CLEARLY_BEFORE)
    if len(again := early.any(1).nonzero()[:, 0]):
        first = points.take(again * len(fractions) + early[again].byte().argmax(1))
        ends.put(again, cross(scanner, observables, rays.take(again), (first.t, first.parameters))[0])
        follow_lowest_valleys(scanner, observables, rays, ends, pool, again)
    if scanner.tolerance.kind != "fixed" and len(
        rows := _after_peaks(scanner, rays, points, measure, fractions)
    ):
        passed = replace(points.take(rows), parameters=points.parameters[rows - 1])
        stop_at_switches(scanner, observables, rays, ends, pool, rows // len(fractions), passed)
    return points
