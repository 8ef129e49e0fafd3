"""The ends of intervals on the global profile."""

from pdfscan.inference.lagrange import PRECISION, Scanner
from pdfscan.inference.pool import Pool
from pdfscan.inference.rays import FAILED, UNBOUNDED, Ends, Rays
from pdfscan.inference.valleys import follow_lowest_valleys
from pdfscan.theory.observables import Observables


def find_ends(
    scanner: Scanner, observables: Observables, rays: Rays, pool: Pool | None, positive: bool = False
) -> Ends:
    """The first crossing of the global profile on each ray. Rays that had to be changed are replaced in place.

    A path that fails gets a second attempt in other coordinates. So does one that runs to zero, since the
    observable may pass through it, unless it is known to be ``positive``.
    """
    ends, vanished = scanner.cross(observables, rays)
    if len(rows := ((ends.status == FAILED) & ~ends.jump | (vanished & (not positive))).nonzero()[:, 0]):
        own = rays.take(rows)
        other_rays = scanner.rays(observables, own.which, own.direction, own.variant, retry=True)
        other, other_vanished = scanner.cross(observables, other_rays)
        crossed_zero = (other.values * ends.values[rows] < 0).any(1)
        better = ((other.status != FAILED) | other.jump) & (crossed_zero | ~vanished[rows])
        # A signed observable that runs to zero in logarithmic coordinates has not met a limit.
        better &= ~other_vanished
        rays.put(rows[better], other_rays.take(better))
        ends.put(rows[better], other.take(better))
        vanished[rows[better]] = False
    if len(rows := ((ends.status == FAILED) & ~ends.jump).nonzero()[:, 0]):
        # Along a parameter that nothing constrains, a fit never reaches its anchor.
        own = rays.take(rows)
        far = scanner.describe(observables, own, ends.t[rows], scanner.far_out(observables, own))
        free = scanner.measure(far.change, own.variant).abs() < PRECISION * scanner.tolerance.delta_chi2
        far.status[:] = UNBOUNDED
        ends.put(rows[free], far.take(free))
    follow_lowest_valleys(scanner, observables, rays, ends, pool, (~vanished).nonzero()[:, 0])
    return ends
