"""Is there a lower valley of chi2 at the end of an interval? Refit the end from other starting points.

The starts are the points of the pool (``pool.py``) that promise most, the end's rival from earlier searches, and its
mirror image through the best fit. If X depends mostly on the square of the step from the best fit, the mirror image
reaches the same X at a similar chi2. The refits race each other on the scout (``races.py``), and the final likelihood
judges those that come close to the end.
"""

import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.crossing import BOUND_SHARE, BOUND_WINDOW
from pdfscan.inference.lagrange import LOOSER, Scanner
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.pool import Pool
from pdfscan.inference.races import Starts, lowest_of_each, race
from pdfscan.inference.rays import Ends, Rays

#: A valley counts as lower if it is so by this share of the tolerance, which is five times the fits' ``PRECISION``.
LOWER = 1e-3
#: A higher valley is kept as the end's rival if looser priors would bring it within this share of the tolerance.
#: The test of the priors then tries it, as it may become the lowest.
_RIVAL = 0.15
#: The final likelihood judges the lowest other valley if the scout puts it within this share of the tolerance of
#: the end. A surrogate is a scout only if it is right to a fraction of that.
_WORTH_JUDGING = 0.05
#: A start lies deep in a wall if that adds so many times the tolerance to chi2.
_DEEP = 1e3


def _starts(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, pool: Pool | None
) -> list[Starts]:
    """The groups of starts from the mirror images and from the pool."""
    every_end, mirrored = torch.arange(len(ends.t)), 2 * scanner.origins[rays.variant] - ends.parameters
    if pool is None:
        return [(every_end, mirrored)]
    # Most mirror images have moved X the other way. They are then mere random starts, and the pool has better ones.
    u = rays.coordinates(Dual(scanner.values(observables, mirrored, rays.which))).value
    alike = (u * rays.direction).sum(1) > 0
    # So they are if they lie deep in the wall of a bound.
    walls = scanner.change(scanner.scout, mirrored, rays.variant).bounds
    alike &= walls < _DEEP * scanner.tolerance.delta_chi2
    groups = [(every_end[alike], mirrored[alike])]
    groups += [choose(scanner, observables, rays, ends) for choose in (pool.minimum_starts, pool.far_starts)]
    return groups


def _with_spring(scanner: Scanner, rays: Rays, ends: Ends) -> Tensor:
    """chi2 plus the spring (row,) at ``ends``: the value that a fit on the final likelihood has to beat."""
    stretch = rays.coordinates(Dual(ends.values)).value - ends.t[:, None] * rays.direction
    chi2 = scanner.final.best[rays.variant].total + ends.change.total
    return chi2 + rays.stiffness**2 * stretch.square().sum(1)


def find_lower_valleys(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, pool: Pool | None
) -> Tensor:
    """Refit ``ends``, renew ``ends.rival`` in place, and say (row,) where that rival may be lower than the end.

    The spring stays anchored where it is. A valley that is lower at the end's own X then also has the lower sum of
    chi2 and spring, so this comparison overlooks none that a refit reaches. The reverse need not hold, and
    ``valleys.py`` checks it.

    The lowest refit below the end becomes its rival. With none, the one that would be lowest with looser priors does,
    if it comes close; but an end at a jump keeps the other side of its jump.
    """
    level, lower = scanner.tolerance.delta_chi2, torch.zeros_like(ends.jump)
    known = scanner.apart(ends.rival, ends.parameters).nonzero()[:, 0]
    starts = [(known, ends.rival[known]), *_starts(scanner, observables, rays, ends, pool)]
    found = race(scanner, observables, rays, ends.t, ends.parameters, starts, pool)
    rows, parameters = found.race, found.fits.parameters
    new = found.distinct & scanner.apart(parameters, ends.parameters[rows])
    # The two sides of a jump are equally low by construction. Only a third valley can change such an end.
    new &= ~(ends.jump & ends.has_value)[rows] | scanner.apart(parameters, ends.rival[rows])
    if not len(new := new.nonzero()[:, 0]):
        return lower
    rows, fits, own = rows[new], found.fits.take(new), rays.take(rows[new])
    both = scanner.change(
        scanner.scout, torch.cat([fits.parameters, ends.parameters[rows]]), own.variant.repeat(2)
    )
    change, at_end = both[: len(rows)], both[len(rows) :]
    goal = _with_spring(scanner, rays, ends)[rows]
    to_scout = (
        at_end.total - ends.change[rows].total + (scanner.scout.best - scanner.final.best)[own.variant].total
    )
    # A valley that reaches this X only by pressing into a bound has ended before it.
    allowed = change.bounds < BOUND_WINDOW * BOUND_SHARE * level
    excess = torch.where(allowed, (fits.value - goal - to_scout) / level, torch.inf)

    best = lowest_of_each(rows, excess)
    if scanner.scout is not scanner.final and len(close := best[excess[best].abs() < _WORTH_JUDGING]):
        judged = fits.take(close)
        scanner.confirm(observables, own.take(close), ends.t[rows[close]], judged.parameters, judged)
        fits.put(close, judged)
        elsewhere = scanner.apart(judged.parameters, ends.parameters[rows[close]])
        excess[close] = torch.where(elsewhere, (judged.value - goal[close]) / level, torch.inf)
    is_lower = torch.zeros_like(allowed)
    is_lower[best] = excess[best] < -LOWER

    # Priors that are LOOSER times wider keep 1 / LOOSER^2 of their chi2.
    loosened = excess - (1 - LOOSER**-2) * (change.priors - at_end.priors) / level
    best = lowest_of_each(rows, torch.where(is_lower, -1, loosened.clamp_min(0)))
    best = best[is_lower[best] | ((loosened[best] < _RIVAL) & ~ends.jump[rows[best]])]
    ends.rival[rows[best]], lower[rows[best]] = fits.parameters[best], is_lower[best]
    return lower
