"""Follow one valley of chi2 from the minimum to the tolerance, and say how the path ended.

The root finder (``crossing.py``) chooses where to anchor the spring next, and a constrained fit (``lagrange.py``)
gives chi2 there. This module joins the two: it starts each fit from the earlier ones, and keeps the last good point.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.crossing import ACCURACY, Crossings, Probe, first_crossings
from pdfscan.inference.lagrange import Level, Scanner, Tilt
from pdfscan.inference.minimise import Solution
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.rays import AT_LIMIT, FAILED, RUNAWAY, UNBOUNDED, Ends, Rays
from pdfscan.likelihood.chi2 import Chi2

#: The first anchor lies at this share of the expected distance. With the lag of a soft spring, Delta chi2 is then
#: about 0.4 of the tolerance, which leaves room for the penalty and for a profile that is steeper than a parabola.
_FIRST_ANCHOR = 0.7
#: One move takes the anchor at most the first number times t further, and changes ln X by at most the second (half
#: of that for the first anchor). Each fit thus starts near its goal, and tends to stay in its valley.
_LONGEST_MOVE, _LONGEST_STRIDE = 2, 1.5
#: Where the fit lags behind its anchor, most of a move only stretches the spring. It may then be longer by this
#: multiple of the lag.
_LAG_ALLOWANCE = 3
#: For a move below this share of t, the fit starts on the straight line through the last two fits.
_SHORT_MOVE = 0.1
#: That line is dropped if it would move the parameters by more than this over the whole path. Parameters are of
#: order one, so the two fits then lie on either side of a leap.
_WILDEST_SECANT = 30
#: After a move of more than this share of t the end is probably not reached yet, so a rough fit will do.
_LONG_MOVE = 0.05
#: Two fits are one point, to their precision, below this ``Scanner.distance``. Each can be off by sqrt(PRECISION).
_SAME_POINT = 0.02
#: A path that never had a good point inside the tolerance is handed on at this share of its first anchor.
_FALLBACK_ANCHOR = 0.3
#: If a bound stops an observable after it has grown by this factor, it is taken to have a pole there, as a ratio
#: does whose denominator is kept positive. Only the margin of the bound kept it finite.
_POLE = 10.0
#: A path that is lost where its observable has become this many times steeper has met a singularity inside the
#: tolerance. A logarithm diverges there too slowly to be followed to ``RUNAWAY``.
_SINGULAR = 1e3
#: A surrogate takes a path to within this share of the tolerance. The final likelihood has to move it anyway.
_GUIDE_ACCURACY = 5e-3
#: A penalty below this share of the tolerance is still so flat that the surrogate's small errors do not move an end.
_PENALISED = 0.03


class _Paths:
    """The fits along ``rays`` on one ``level``, from ``parameters`` (row, par) with the anchors at ``t`` (row,)."""

    def __init__(
        self,
        scanner: Scanner,
        level: Level,
        observables: ObservableSet,
        rays: Rays,
        t: Tensor,
        parameters: Tensor,
        tilt: Tilt | None,
    ) -> None:
        self._scanner, self._level, self._observables, self._rays = scanner, level, observables, rays
        self._tilt = tilt
        #: The latest fit and its anchor, whether it failed to converge, and d(parameters)/dt up to it.
        self._latest, self._latest_t = parameters.clone(), t.clone()
        self._troubled, self._velocity = torch.zeros_like(t).bool(), torch.zeros_like(parameters)
        #: The last converged fit inside the tolerance with its anchor, and the last fit that was not.
        self._safe, self._safe_t = scanner.origins[rays.variant], torch.zeros_like(t)
        self._beyond = parameters.clone()

    def _remember(self, inside: Tensor, outside: Tensor) -> None:
        """File the latest fit as safe for the rows ``inside``, and as beyond for the rows ``outside``."""
        self._safe[inside], self._safe_t[inside] = self._latest[inside], self._latest_t[inside]
        self._beyond[outside] = self._latest[outside]

    def _refit(self, t: Tensor, rows: Tensor, rays: Rays) -> tuple[Solution, Chi2]:
        """Move the anchors of ``rows`` to ``t``. Returns the new fits and their Delta chi2.

        A fit starts from the latest one, extrapolated if the move is short. If that had not converged, it may be
        anywhere, so a fit at a new anchor starts from the last safe point.
        """
        scanner, troubled = self._scanner, self._troubled[rows, None]
        last, advance = self._latest[rows], (t - self._latest_t[rows])[:, None]
        start = last + advance * self._velocity[rows] * (advance.abs() < _SHORT_MOVE * t[:, None])
        start = torch.where((advance != 0) & troubled, self._safe[rows], start)
        far = (advance[:, 0].abs() > _LONG_MOVE * t) | (start == scanner.origins[rays.variant]).all(1)
        if self._level is scanner.final:
            # Any of these fits may turn out to be the end, so it is rough only if the whole scan is.
            rough = far & (scanner.accuracy > ACCURACY)
            tilt = None if self._tilt is None else self._tilt.take(rows)
            found, change = scanner.settle(self._observables, rays, t, start, rough, tilt)
        else:
            found = scanner.pull(self._level, self._observables, rays, t, start, far)
            change = scanner.change(self._level, found.parameters, rays.variant)
        secant = (found.parameters - last) / advance
        smooth = (secant.norm(dim=1) * t < _WILDEST_SECANT)[:, None] & ~troubled
        self._velocity[rows] = torch.where(smooth, secant, 0)
        self._latest[rows], self._latest_t[rows], self._troubled[rows] = found.parameters, t, ~found.converged
        return found, change

    def probe(self, t: Tensor, rows: Tensor, was_inside: Tensor) -> Probe:
        """What the root finder asks for: Delta chi2 of ``rows`` at ``t``, and how far the next move may go."""
        self._remember(rows[was_inside], rows[~was_inside])
        rays = self._rays.take(rows)
        found, change = self._refit(t, rows, rays)
        moved = rays.displacement(self._scanner.values(self._observables, found.parameters, rays.which))
        lag = t - (rays.whitened(Dual(moved)).value * rays.direction).sum(1)
        stride = torch.minimum(_LONGEST_MOVE * t, _LONGEST_STRIDE / rays.unit)
        stride = stride + _LAG_ALLOWANCE * lag.nan_to_num(0).clamp_min(0)
        return Probe(change, found.converged, moved.abs().amax(1) > np.log(RUNAWAY), t + stride)

    def follow(self, bend: Tensor | None) -> tuple[Crossings, Tensor, Tensor]:
        """Go to the tolerance. ``bend`` is that of the same paths on an earlier level, if there was one.

        Returns the crossings, their parameters and their rivals. A path that found no crossing is left at its last
        safe point. The rival of one that leapt is the fit beyond the leap, and that of any other is its own fit.
        """
        scanner, tolerance, first_t = self._scanner, self._scanner.tolerance, self._latest_t.clone()
        best, points = self._level.best[self._rays.variant], scanner.points[self._rays.variant]
        accuracy = (
            scanner.accuracy if self._level is scanner.final else max(scanner.accuracy, _GUIDE_ACCURACY)
        )
        found = first_crossings(self.probe, tolerance, best, points, first_t, bend, scanner.moves, accuracy)
        inside = (tolerance.measure(best, found.change, points) < tolerance.delta_chi2) & ~self._troubled
        self._remember(inside, ~inside)
        parameters, lost = self._latest, ~found.resolved
        parameters[lost], found.bend[lost] = self._safe[lost], 0
        found.t[lost] = torch.where(self._safe_t > 0, self._safe_t, _FALLBACK_ANCHOR * first_t)[lost]
        if lost.any():
            found.change[lost] = scanner.change(self._level, parameters[lost], self._rays.variant[lost])
        # chi2 is at a minimum in a fit but P is not, so P jitters with the fit's imprecision. A leap between two
        # fits that are one point is such jitter, and counts as a crossing.
        jitter = found.jumped & (scanner.distance(self._safe, self._beyond) < _SAME_POINT)
        found.crossed[jitter], found.jumped[jitter] = True, False
        return found, parameters, torch.where(found.jumped[:, None], self._beyond, parameters)


def _tilt(scanner: Scanner, rays: Rays, parameters: Tensor, change: Chi2) -> Tilt | None:
    """The ``Scanner.tilt`` of the ends at which single sets matter, and zero for the others. None if there are none.

    With a free alpha_s or mass all ends get one, since the predictions are no quadratic polynomial in those.
    """
    from_sets = (scanner.measure(change, rays.variant) - change.total).abs() / scanner.tolerance.delta_chi2
    wanted = (from_sets > _PENALISED) | bool(scanner.form.parameters.qcd)
    if scanner.scout is scanner.final or not len(rows := wanted.nonzero()[:, 0]):
        return None
    tilt = Tilt.none(parameters)
    tilt.put(rows, scanner.tilt(parameters[rows], rays.variant[rows]))
    return tilt


def _first_anchors(scanner: Scanner, rays: Rays) -> Tensor:
    """Where (row,) to anchor the spring for the first fit from the minimum."""
    expected = _FIRST_ANCHOR * scanner.tolerance.delta_chi2**0.5 * rays.expected
    return expected.minimum(0.5 * _LONGEST_STRIDE / rays.unit)


def _steepening(scanner: Scanner, observables: ObservableSet, rays: Rays, parameters: Tensor) -> Tensor:
    """How many times faster (row,) the observables change at ``parameters`` than at the minimum."""

    def steepness(at: Tensor) -> Tensor:
        slope = observables(scanner.form.at(Dual.variables(at)), rays.which).slope
        return (slope * scanner.reach[:, None]).norm(dim=(1, 2))

    return steepness(parameters) / steepness(scanner.origins[rays.variant])


def _set_status(
    scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, found: Crossings, growth: Tensor
) -> None:
    """Give those ``ends`` that are no plain crossing their status, in place.

    A path that a bound stopped, or that ran to zero, is at a limit. It is unbounded if X has grown greatly by then,
    or if it was lost at a singularity of X. Any other lost path has failed.
    """
    ends.status[found.at_limit | found.runaway] = AT_LIMIT
    ends.status[(ends.status == AT_LIMIT) & (growth > np.log(_POLE))] = UNBOUNDED
    ends.status[~found.resolved] = FAILED
    if len(rows := (~found.resolved & ~found.jumped & (growth > 0)).nonzero()[:, 0]):
        diverges = _steepening(scanner, observables, rays.take(rows), ends.parameters[rows]) > _SINGULAR
        ends.status[rows[diverges]] = UNBOUNDED


def cross(
    scanner: Scanner, observables: ObservableSet, rays: Rays, start: tuple[Tensor, Tensor] | None = None
) -> tuple[Ends, Tensor]:
    """Where one valley reaches the tolerance on each ray, and whether (row,) the observable ran to zero instead.

    The valley is that of the minimum, and is followed on the surrogate first. With a ``start`` (t, parameters), it
    is the valley of those fits, which a local surrogate does not know. A path that leaps over the tolerance comes
    back as failed with ``jump`` set, for ``valleys.py`` to settle.
    """
    t, parameters = start or (_first_anchors(scanner, rays), scanner.origins[rays.variant])
    bend, tilt, first = None, None, scanner.scout if start else scanner.guide
    if first is not scanner.final:
        found, parameters, _ = _Paths(scanner, first, observables, rays, t, parameters, None).follow(None)
        t, bend, tilt = found.t, found.bend, _tilt(scanner, rays, parameters, found.change)
    found, parameters, rival = _Paths(scanner, scanner.final, observables, rays, t, parameters, tilt).follow(
        bend
    )
    ends = replace(
        scanner.describe(observables, rays, found.t, parameters, found.change), rival=rival, jump=found.jumped
    )
    growth = rays.growth(ends.values)
    _set_status(scanner, observables, rays, ends, found, growth)
    return ends, found.runaway & (growth < 0)
