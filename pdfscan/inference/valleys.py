"""Move the ends of scans into the lowest valley of chi2.

A profile is the *global* minimum of chi2 at fixed X, so following the valley of the best fit is not enough. A ratio
such as u / ubar can often be lowered in two ways, and the way that costs more at first may be the cheaper one
further out. ``refits.py`` looks for such a valley at each end.

If there is one, the profile passes from the *inner* valley to that *outer* one at the X where their chi2 are equal.
Delta chi2 is continuous there, but the data sets share it differently, so the penalty P jumps. If it jumps over the
tolerance, that X is the end. Otherwise the outer valley is followed on, and its end is refitted in turn.

A narrow valley may be the lowest only over a stretch on the way to the end. Its penalty can still stop the scan there,
so the valleys of the known minima are tried wherever they promise to be lower.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.following import cross
from pdfscan.inference.lagrange import Level, Scanner
from pdfscan.inference.minimise import Rows
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.pool import Pool
from pdfscan.inference.races import lowest_of_each, race
from pdfscan.inference.rays import AT_LIMIT, FAILED, UNBOUNDED, Ends, Rays
from pdfscan.inference.refits import LOWER, find_lower_valleys
from pdfscan.likelihood.chi2 import Chi2

#: The X at which two valleys are equally low is found to this share of its distance from the best fit. A pinned
#: spring holds X no better than that.
_SWITCH_ACCURACY = 1e-3
#: The most steps to find that X. Bisection alone would need ten.
_SWITCH_STEPS = 14
#: The most changes of valley along one profile, so that the search always ends.
_ROUNDS = 4
#: A crossing replaces an end if it lies before this share of the way there. Otherwise it is the end itself.
_EARLIER = 0.99


@dataclass(frozen=True)
class _Switch(Rows):
    """The fits (row, par) in the ``inner`` and the ``outer`` valley, at the ``t`` (row,) where they are equally low."""

    t: Tensor
    inner: Tensor
    outer: Tensor


def _fit_both(
    scanner: Scanner,
    level: Level,
    observables: ObservableSet,
    rays: Rays,
    rows: Tensor,
    t: Tensor,
    starts: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Fit two valleys for each of ``rows`` at ``t``, from ``starts`` (valley, row, par).

    Returns the fits, their chi2 (valley, row) with the spring, and its derivative in t.
    """
    both, anchors = rays.take(rows.repeat(2)), t.repeat(2)
    found = scanner.pull(scanner.scout, observables, both, anchors, starts.flatten(0, 1))
    if level is not scanner.scout:
        scanner.confirm(observables, both, anchors, starts.flatten(0, 1), found)
    slopes = scanner.force(observables, both, anchors, found.parameters)
    return found.parameters.unflatten(0, (2, -1)), found.value.view(2, -1), slopes.view(2, -1)


def _find_switch(
    scanner: Scanner, level: Level, observables: ObservableSet, rays: Rays, start: _Switch, high: Tensor
) -> _Switch:
    """Where the two valleys of ``start`` are equally low on ``level``, for anchors between zero and ``high``.

    This is Newton's method on the difference of the two chi2, with pinned ``rays``. A valley exists only
    over some range of X, beyond which its fit slides into the other valley. The step then bisects, and the lost
    valley keeps its last parameters. If the outer valley is nowhere lower, the result is ``high``.
    """
    t, high, low = start.t.clone(), high.clone(), torch.zeros_like(high)
    valleys, rows, reached = torch.stack([start.inner, start.outer]), torch.arange(len(t)), t.clone()
    for _ in range(_SWITCH_STEPS):
        at, last = t[rows], valleys[:, rows]
        fits, chi2, slopes = _fit_both(scanner, level, observables, rays, rows, at, last)
        distinct = scanner.apart(*fits)
        # If both fits fell into one valley, it is the one whose last parameters are nearer.
        is_outer = torch.where(distinct, chi2[1] < chi2[0], scanner.distance(fits[0], last).argmin(0) == 1)
        renewed = torch.stack([distinct | ~is_outer, distinct | is_outer]) & chi2.isfinite()
        valleys[:, rows], reached[rows] = torch.where(renewed[..., None], fits, last), at
        low[rows], high[rows] = torch.where(is_outer, low[rows], at), torch.where(is_outer, at, high[rows])
        newton = at - (chi2[0] - chi2[1]) / (slopes[0] - slopes[1])
        usable = distinct & (low[rows] < newton) & (newton < high[rows])
        t[rows] = torch.where(usable, newton, (low[rows] + high[rows]) / 2)
        rows = rows[(t[rows] - at).abs() > _SWITCH_ACCURACY * at]
        if not len(rows):
            break
    return _Switch(reached, *valleys)


def _both_sides(scanner: Scanner, level: Level, rays: Rays, switch: _Switch) -> tuple[Chi2, Tensor]:
    """Delta chi2 (row,) in the inner valley, and whether (valley, row) each valley is within the tolerance."""
    variant = rays.variant.repeat(2)
    change = scanner.change(level, torch.cat([switch.inner, switch.outer]), variant)
    return change[: len(switch.t)], (scanner.measure(change, variant) < scanner.tolerance.delta_chi2).view(
        2, -1
    )


def _cross_from(
    scanner: Scanner, observables: ObservableSet, rays: Rays, t: Tensor, start: Tensor, other: Tensor
) -> Ends:
    """The crossing in the valley of ``start``. Its rival is ``other``, unless the path leaps into a new valley."""
    found = cross(scanner, observables, rays, (t, start))[0]
    return replace(found, rival=torch.where(found.jump[:, None], found.rival, other))


def _change_valleys(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends
) -> tuple[Rays, Ends, Tensor]:
    """The new ends of profiles that may pass from the valley of ``ends`` to that of their rivals.

    At the switch there are three cases. If the inner valley is already beyond the tolerance, the end lies in it,
    further in. If only the outer one is, the switch is the end, and a jump. If neither is, the end lies in the outer
    valley. Returns pinned rays, their ends, and whether (row,) there was a switch; with none, the old end stands.
    """
    pinned, t = rays.pinned_through(ends.values)
    # A path that leapt has not reached the tolerance yet, so its switch may lie as far out as its rival.
    beyond = pinned.coordinates(Dual(scanner.values(observables, ends.rival, rays.which))).value.norm(dim=1)
    unfinished = ends.status == FAILED
    high = torch.where(unfinished, t.maximum(beyond), t)
    switch = _find_switch(
        scanner, scanner.scout, observables, pinned, _Switch(t, ends.parameters, ends.rival), high
    )
    # The scout's switch will do as a place to go on from. It will not if it is itself the end, or if there is none.
    inside = _both_sides(scanner, scanner.scout, rays, switch)[1]
    decisive = (inside[0] != inside[1]) | (switch.t >= high)
    if scanner.scout is not scanner.final and len(rows := decisive.nonzero()[:, 0]):
        own = pinned.take(rows)
        switch.put(
            rows, _find_switch(scanner, scanner.final, observables, own, switch.take(rows), high[rows])
        )
    change, (inner_inside, outer_inside) = _both_sides(scanner, scanner.final, rays, switch)
    inner = scanner.describe(observables, pinned, switch.t, switch.inner, change)
    result = replace(inner, rival=switch.outer, jump=inner_inside & ~outer_inside)
    changed = unfinished | (switch.t < t)
    if len(rows := (changed & ~result.jump).nonzero()[:, 0]):
        outwards, near, far = inner_inside[rows, None], switch.inner[rows], switch.outer[rows]
        start, other = torch.where(outwards, far, near), torch.where(outwards, near, far)
        result.put(rows, _cross_from(scanner, observables, pinned.take(rows), switch.t[rows], start, other))
    # The outer valley may touch a bound on its way, or its path may overshoot and fall back into the inner one.
    # But it is known to reach the old end, and goes on from there.
    stopped = (result.status == AT_LIMIT) & (result.t < t)
    fell_back = inner_inside & outer_inside & ~unfinished & ~scanner.apart(result.parameters, ends.parameters)
    if len(rows := (changed & (stopped | fell_back)).nonzero()[:, 0]):
        start, other = ends.rival[rows], ends.parameters[rows]
        result.put(rows, _cross_from(scanner, observables, pinned.take(rows), t[rows], start, other))
    return pinned, result, changed


def follow_lowest_valleys(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, pool: Pool | None, rows: Tensor
) -> None:
    """Replace the ``rows`` of ``ends``, and of their ``rays``, in place by the crossings of the global profile.

    Ends that are unbounded, or that never left the minimum, are left alone. One that still has a lower valley
    after ``_ROUNDS`` changes has failed.
    """
    for attempt in range(_ROUNDS + 1):
        moved = (ends.parameters[rows] != scanner.origins[rays.variant[rows]]).any(1)
        if not len(rows := rows[moved & (ends.status[rows] != UNBOUNDED)]):
            return
        own = ends.take(rows)
        leapt = own.jump & (own.status == FAILED)
        lower = find_lower_valleys(scanner, observables, rays.take(rows), own, pool)
        ends.rival[rows] = own.rival
        rows = rows[lower | leapt]
        if attempt == _ROUNDS or not len(rows):
            ends.status[rows], ends.jump[rows] = FAILED, False
            return
        pinned, found, changed = _change_valleys(scanner, observables, rays.take(rows), ends.take(rows))
        rows = rows[changed]
        rays.put(rows, pinned.take(changed))
        ends.put(rows, found.take(changed))


def stop_at_earlier_crossings(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, pool: Pool
) -> None:
    """Replace in place those ``ends``, and their ``rays``, whose profile meets the tolerance in a valley on the way.

    A lower valley has a lower Delta chi2, so only the penalty or a single set's limit can do that.
    """
    if scanner.tolerance.kind == "fixed":
        return
    rows, starts, share = pool.detours(scanner, observables, rays, ends)
    if not len(rows):
        return
    own, t, every = rays.take(rows), ends.t[rows] * share, torch.arange(len(rows))
    start = torch.lerp(scanner.origins[own.variant], ends.parameters[rows], share[:, None])
    fits = race(scanner, observables, own, t, start, [(every, starts)]).fits
    direct, other = fits.take(every), fits.take(every + len(rows))
    lower = other.value < direct.value - LOWER * scanner.tolerance.delta_chi2
    if not (lower := lower & scanner.apart(direct.parameters, other.parameters)).any():
        return
    rows, own = rows[lower], own.take(lower)
    passed = replace(
        scanner.describe(observables, own, t[lower], direct.parameters[lower]), rival=other.parameters[lower]
    )
    stop_at_switches(scanner, observables, rays, ends, pool, rows, passed)


def stop_at_switches(
    scanner: Scanner,
    observables: ObservableSet,
    rays: Rays,
    ends: Ends,
    pool: Pool | None,
    rows: Tensor,
    passed: Ends,
) -> None:
    """Replace in place ``ends`` and ``rays`` whose profile meets the tolerance at an earlier change of valleys.

    For each of ``rows``, which may repeat, ``passed`` is a place just after such a change. Its parameters lie in the
    inner valley, and its rival in the outer one.
    """
    own = rays.take(rows)
    pinned, found, changed = _change_valleys(scanner, observables, own, passed)
    earlier = changed & found.has_value & (found.t < _EARLIER * own.pinned_through(ends.values[rows])[1])
    # The path may have stayed in the narrow valley after that had ceased to be the lowest.
    if len(doubt := (earlier & ~found.jump).nonzero()[:, 0]):
        earlier[doubt] = ~find_lower_valleys(
            scanner, observables, pinned.take(doubt), found.take(doubt), pool
        )
    if len(kept := earlier.nonzero()[:, 0]):
        first = kept[lowest_of_each(rows[kept], found.t[kept])]
        rays.put(rows[first], pinned.take(first))
        ends.put(rows[first], found.take(first))
