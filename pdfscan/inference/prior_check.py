"""Is the end of an interval set by the data, or by the priors on the parameters?

An end that the priors set says more about the form than about the data, so it is flagged. The test is whether the
end would move if all priors were wider. A second scan would tell, but we need only a yes or no. One constrained fit
a little beyond the end, and in doubt one a little inside it, give that at a fraction of the cost. Only
where the first of these changes valleys is the end scanned again.
"""

import torch
from torch import Tensor

from pdfscan.inference.following import cross
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.pool import Pool
from pdfscan.inference.races import Results, lowest_of_each, race
from pdfscan.inference.rays import Ends, Rays
from pdfscan.inference.valleys import follow_lowest_valleys

#: An end depends on the priors if looser ones move it by this share of the interval. If neither end does, the width
#: of the interval changes by less than 10%.
PRIOR_SHIFT = 0.05
#: A valley is tried inside an end if beyond the end it lies less than this share of the tolerance above the lowest.
#: Between those two places, the profile itself rises by only 0.4 of the tolerance.
_COMPETITIVE = 0.2
#: It must also be able to catch up on the way in. The gap between the two is extrapolated with their slopes, as if it
#: closed the first number of times as fast, and must then be below the second share of the tolerance.
_SAFETY, _NEAR = 2.0, 0.01
#: The final likelihood decides wherever the scout puts a fit within this share of the tolerance of it.
_CLOSE_CALL = 0.05
#: A fit beyond an end that exceeds the tolerance this many times is no start for the fit inside it. The end itself is.
_ASTRAY = 2.0


def _measure(loose: Scanner, observables: ObservableSet, rays: Rays, t: Tensor, found: Results) -> Tensor:
    """What is compared with the tolerance, and in units of it, for the lowest fit of each race (race,)."""
    best, level = lowest_of_each(found.race, found.fits.value), loose.tolerance.delta_chi2
    fits = found.fits.take(best)
    change = loose.change(loose.scout, fits.parameters, rays.variant)
    # A bound may hold the fit back from its anchor. The stretched spring then counts as chi2.
    spring = fits.value - loose.scout.best[rays.variant].total - change.total
    measure = loose.measure(change, rays.variant) + spring
    close = ~((measure / level - 1).abs() > _CLOSE_CALL)
    if loose.scout is not loose.final and len(rows := close.nonzero()[:, 0]):
        own, fits = rays.take(rows), fits.take(rows)
        change = loose.confirm(observables, own, t[rows], found.start[best[rows]], fits)
        spring = fits.value - loose.final.best[own.variant].total - change.total
        measure[rows] = loose.measure(change, own.variant) + spring
    return measure / level


def _only_elsewhere(
    loose: Scanner, rays: Rays, allowed: Tensor, favourites: Tensor, winners: Tensor
) -> Tensor:
    """Which of the ``allowed`` (row,) places beyond the ends are within the tolerance only in another valley.

    ``favourites`` (row, par) are the fits there in the ends' own valleys, and ``winners`` the lowest of all.
    """
    if not (elsewhere := allowed & loose.apart(winners, favourites)).any():
        return elsewhere
    own = loose.measure(loose.change(loose.scout, favourites, rays.variant), rays.variant)
    return elsewhere & ~(own < loose.tolerance.delta_chi2)


def _stays(
    loose: Scanner,
    observables: ObservableSet,
    rays: Rays,
    ends: Ends,
    rivals: Tensor,
    widths: Tensor,
    pool: Pool | None,
) -> Tensor:
    """Whether (row,) ends stay where they are with looser priors, although those allow the ``rivals`` beyond them.

    An end is the first crossing of the tolerance. Its own valley may still cross it before that of the rival
    (row, par) has become the lowest, which only a scan can tell.
    """
    looser = cross(loose, observables, rays, (ends.t, ends.parameters))[0]
    looser.rival[:] = rivals
    follow_lowest_valleys(loose, observables, rays, looser, pool, torch.arange(len(rivals)))
    return looser.has_value & ((looser.values - ends.values).norm(dim=1) < PRIOR_SHIFT * widths.norm(dim=1))


def moved_by_priors(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, widths: Tensor, pool: Pool | None
) -> Tensor:
    """Whether looser priors move each end (row,) by more than ``PRIOR_SHIFT`` of its interval.

    ``widths`` (row, k) are those of the intervals, signed so that they point outwards. An end has moved out if the
    looser profile is still within the tolerance that far beyond it. It has moved in, as it can when the minimum
    shifts or a valley with a larger penalty becomes the lowest, if that profile is already beyond the tolerance that
    far inside it.
    """
    moved = torch.zeros_like(ends.jump)
    if not scanner.form.parameters.assumed.any():
        return moved
    beyond, within = (ends.values + sign * PRIOR_SHIFT * widths for sign in (1, -1))
    # A scan in ln X does not pass through zero.
    goes_out, goes_in = (((one * ends.values > 0) | ~rays.logarithmic).all(1) for one in (beyond, within))
    if not len(rows := (ends.has_value & widths.any(1)).nonzero()[:, 0]):
        return moved
    loose, own = scanner.loosened, rays.take(rows)
    pinned, t = own.pinned_through(torch.where(goes_out[:, None], beyond, ends.values)[rows])
    start, rival = ends.parameters[rows], ends.rival[rows]
    known = loose.apart(rival, start).nonzero()[:, 0]
    # A valley that the priors tilt may have no floor until they are loosened, and so is no end's rival. The pool's
    # landmark lies in such a one.
    found = race(loose, observables, pinned, t, start, [(known, rival[known])], pool, _COMPETITIVE)
    measure = _measure(loose, observables, pinned, t, found)
    moved[rows], fits = (measure < 1) & goes_out[rows], found.fits
    favourites = fits.parameters[: len(rows)]
    winners = fits.parameters[lowest_of_each(found.race, fits.value)]
    leapt = _only_elsewhere(loose, own, moved[rows], favourites, winners)
    if len(at := rows[leapt]):
        moved[at] = ~_stays(
            loose, observables, rays.take(at), ends.take(at), winners[leapt], widths[at], pool
        )

    # Within one valley the measure falls inwards at least in proportion to t, which mostly settles the second test.
    force = loose.force(observables, pinned.take(found.race), t[found.race], fits.parameters)
    pinned, t_within = own.pinned_through(within[rows])
    contends = found.distinct & loose.apart(fits.parameters, fits.parameters[found.race])
    gap = fits.value - fits.value[found.race]
    closing = (force - force[found.race]) * (t - t_within)[found.race]
    contends &= gap < _COMPETITIVE * loose.tolerance.delta_chi2
    contends &= gap - _SAFETY * closing.clamp_min(0) < _NEAR * loose.tolerance.delta_chi2
    doubtful = ~(measure * t_within < t)
    doubtful[found.race[contends]] = True
    doubtful &= goes_in[rows] & ~moved[rows]
    if len(again := doubtful.nonzero()[:, 0]):
        contends &= doubtful[found.race]
        others = [(torch.searchsorted(again, found.race[contends]), fits.parameters[contends])]
        pinned, t = pinned.take(again), t_within[again]
        start = torch.where((measure < _ASTRAY)[:, None], favourites, start)[again]
        found = race(loose, observables, pinned, t, start, others)
        moved[rows[again]] = ~(_measure(loose, observables, pinned, t, found) < 1)
    return moved
