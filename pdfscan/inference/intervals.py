"""The ends of intervals: the first X at which the global profile of chi2 reaches the tolerance."""

from torch import Tensor

from pdfscan.inference.following import cross
from pdfscan.inference.lagrange import PRECISION, Scanner
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.pool import Pool
from pdfscan.inference.rays import FAILED, UNBOUNDED, Ends, Rays
from pdfscan.inference.valleys import follow_lowest_valleys, stop_at_earlier_crossings


def _retry(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, vanished: Tensor, rows: Tensor
) -> None:
    """Scan the ``rows`` again in the other kind of coordinates, and keep in place the results that are better.

    A path that had ``vanished``, that is run to zero in ln X, is replaced only if the new one gets through zero.
    """
    own = rays.take(rows)
    other_rays = scanner.rays(observables, own.which, own.direction, own.variant, retry=True)
    other, other_vanished = cross(scanner, observables, other_rays)
    crossed_zero = (other.values * ends.values[rows] < 0).any(1)
    better = ((other.status != FAILED) | other.jump) & (crossed_zero | ~vanished[rows])
    # A signed observable that runs to zero has met the limit of its logarithmic coordinate, not one of the fit.
    better &= ~other_vanished
    rays.put(rows[better], other_rays.take(better))
    ends.put(rows[better], other.take(better))
    vanished[rows[better]] = False


def _mark_unconstrained(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, rows: Tensor
) -> None:
    """Of the failed ``rows``, mark in place as unbounded those along which chi2 does not change at all.

    If nothing constrains a parameter, the expected error is huge, and a fit never reaches its anchor. A point far
    out at which chi2 is still that of the minimum shows this, and is kept as the end.
    """
    own = rays.take(rows)
    far = scanner.describe(observables, own, ends.t[rows], scanner.far_out(observables, own))
    free = scanner.measure(far.change, own.variant).abs() < PRECISION * scanner.tolerance.delta_chi2
    far.status[:] = UNBOUNDED
    ends.put(rows[free], far.take(free))


def find_ends(
    scanner: Scanner, observables: ObservableSet, rays: Rays, pool: Pool | None, positive: bool = False
) -> Ends:
    """The end of each ray. Where it was found in other coordinates or with a stiffer spring, ``rays`` is updated.

    The valley of the best fit is followed first. A path that fails gets a second attempt. So does one that runs to
    zero, since the observable may pass through zero, unless it is known to be ``positive``. Then lower valleys are
    sought, with the help of the ``pool``.
    """
    ends, vanished = cross(scanner, observables, rays)
    if len(rows := ((ends.status == FAILED) & ~ends.jump | (vanished & (not positive))).nonzero()[:, 0]):
        _retry(scanner, observables, rays, ends, vanished, rows)
    if len(rows := ((ends.status == FAILED) & ~ends.jump).nonzero()[:, 0]):
        _mark_unconstrained(scanner, observables, rays, ends, rows)
    follow_lowest_valleys(scanner, observables, rays, ends, pool, (~vanished).nonzero()[:, 0])
    if pool is not None:
        stop_at_earlier_crossings(scanner, observables, rays, ends, pool)
    return ends
