"""The constrained fits of Lagrange-multiplier scans (Section 4 of arXiv:2201.06586), for many observables at once.

The paper minimises chi2 + lambda X for a series of multipliers lambda, its Eq. (9). That reaches only the convex
parts of a profile, and does not say which X a given lambda will give. We attach a spring to the observable instead,
and minimise

    chi2(a) + k^2 |u(X(a)) - t d|^2,

with the coordinate u and the direction d of a ray (``rays.py``). The spring depends on the parameters only through
X, so the result is a minimum of chi2 at whatever X it has, just as with a multiplier. The spring's force is that
multiplier. Moving the *anchor* t outwards traces the profile, also where it is not convex. A spring on two observables
takes the place of the two multipliers of Eq. (12), for contours.

A fit stays in the valley of chi2 in which it starts. ``following.py`` moves the anchor to the tolerance within one
valley, ``valleys.py`` changes to lower ones, and ``intervals.py`` does both.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate, go_back
from pdfscan.inference.active_set import solve
from pdfscan.inference.crossing import ACCURACY
from pdfscan.inference.minimise import GiveUp, Rows, Solution, fit, local_curvature, minimise
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.rays import OK, RUNAWAY, SOFT, Ends, Rays, choose_scale, choose_whitening
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import Likelihood, Terms
from pdfscan.tensors import indices, tensor, zeros

#: A fit has converged once a step promises less than this share of the tolerance. It is below the root finder's
#: ``ACCURACY``, which would otherwise chase the noise of the fits.
PRECISION = 2e-4
#: Fits far from the end only guide the next move of the anchor, so they may be this many times less precise.
_ROUGH = 30.0
#: Two fits lie in one valley if their ``Scanner.distance`` is below this. A fit that stops ``PRECISION`` above its
#: minimum can be off by sqrt(PRECISION) = 0.014, so this is about twice what two fits of one minimum can differ by.
_SAME_VALLEY = 0.06
#: A fit on the surrogate stands if the final likelihood agrees with it there to this share of the tolerance T, in
#: total and for every set. An error e that has grown like the cube of the distance leaves the fit (3 e / 2)^2 / T
#: above the true minimum, which is a quarter of ``PRECISION``.
_AGREEMENT = 5e-3
#: A ``tilt`` removes that error to first order, so the two may then differ by this much.
_TILTED_AGREEMENT = 5e-2
#: A tilt is right only where it predicts the surrogate's error to this share of the tolerance. Elsewhere it is a
#: force of its own, which can hold a fit far above the minimum even where the two likelihoods agree.
_TILT_HOLDS = 2e-3
#: A surrogate that is off by less than this share of the tolerance has still led a fit close to its goal.
_STILL_A_GUIDE = 0.25
#: Gradients are taken for so many rows at once, which bounds the memory.
_GRADIENTS_AT_ONCE = 64
#: The priors are tested by making them this many times wider, which leaves them a ninth of their chi2.
LOOSER = 3.0
#: For that test it matters only on which side of the tolerance a fit lies, so this share of it is accurate enough.
#: With more, fits stop early on the long, flat slopes that loose priors leave.
#: The minimum, from which Delta chi2 is counted, is found to the second number in chi2.
_LOOSE_ACCURACY, _LOOSE_MINIMUM_PRECISION = 2e-3, 1e-3
#: The Newton steps for one position of the anchor. The root finder lets a fit that needs more go on, or retreats.
_ITERATIONS = 15


@dataclass(frozen=True)
class Level:
    """The exact likelihood or its surrogate, with its own chi2 ``best`` (variant,) at the minima.

    Delta chi2 is counted from ``best``, so a constant error of the surrogate drops out.
    """

    likelihood: Likelihood
    best: Chi2


@dataclass(frozen=True)
class Tilt(Rows):
    """What the scout lacks of the final chi2, to first order: ``error`` (row,) at ``point``, and its ``slope``.

    Both of the latter are (row, par). A row whose slope is zero has no tilt.
    """

    point: Tensor
    error: Tensor
    slope: Tensor

    @staticmethod
    def none(point: Tensor) -> "Tilt":
        return Tilt(point.clone(), zeros(len(point)), torch.zeros_like(point))

    def rise(self, parameters: Tensor) -> Tensor:
        """The predicted change (row,) of the error on the way to ``parameters`` (row, par)."""
        return ((parameters - self.point) * self.slope).sum(1)


class Scanner:
    """Constrained fits of ``likelihood`` around ``origins`` (variant, par), the minimum of each of its variants.

    If there is a ``surrogate``, it takes the Newton steps, and ``likelihood`` checks and corrects each result. One
    that is ``local`` holds only in the valley of the best fit, and is not used to look for others. Ends are found to
    the share ``accuracy`` of the tolerance, in at most so many ``moves`` of the anchor.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        origins: Tensor,
        tolerance: Tolerance,
        surrogate: Likelihood | None = None,
        accuracy: float = ACCURACY,
        moves: int = 40,
        local: bool = False,
    ) -> None:
        self.surrogate, self.origins, self.tolerance = surrogate, origins, tolerance
        self.accuracy, self.moves = accuracy, moves
        self.form, variants = likelihood.form, torch.arange(len(origins))
        #: The likelihood that results are reported on, and the one that is tried first. They are the same object
        #: if there is no surrogate.
        self.final = Level(likelihood, likelihood.chi2(origins, variants))
        self.guide = Level(surrogate, surrogate.chi2(origins, variants)) if surrogate else self.final
        #: The one that fits use in any valley.
        self.scout = self.final if local else self.guide
        #: The number of points of each data set, (variant, set).
        self.points = likelihood.points(variants).expand(len(origins), -1)
        self._roots = torch.linalg.cholesky(local_curvature(self.guide.likelihood, origins, variants))
        #: The error (par,) of each parameter at the tolerance, by the curvature at the first minimum.
        self.reach = (tolerance.delta_chi2 * torch.cholesky_inverse(self._roots[0]).diagonal()).sqrt()
        #: The lowest Delta chi2 seen on the final likelihood, and its parameters. If that is negative, a scan has
        #: passed below the supposed best fit.
        self.lowest: tuple[float, Tensor] = (0.0, origins[0])

    @cached_property
    def loosened(self) -> "Scanner":
        """The same with priors that are ``LOOSER`` times wider, around the minima that it then has."""
        final, scout = (replace(one.likelihood, prior_scale=LOOSER) for one in (self.final, self.scout))
        variants = torch.arange(len(self.origins))
        minima = fit(scout, self.origins, variants, _LOOSE_MINIMUM_PRECISION).parameters
        surrogate = None if self.scout is self.final else scout
        return Scanner(final, minima, self.tolerance, surrogate, _LOOSE_ACCURACY)

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        """The largest difference in any parameter between fits (..., par), in units of its ``reach``."""
        return ((first - second) / self.reach).abs().amax(-1)

    def apart(self, first: Tensor, second: Tensor) -> Tensor:
        """Whether fits (..., par) at the same X lie in different valleys."""
        return self.distance(first, second) > _SAME_VALLEY

    def values(self, observables: ObservableSet, parameters: Tensor, which: Tensor | None = None) -> Tensor:
        """All observables at ``parameters`` (row, par), or those that ``which`` (row, k) names for each row."""
        return observables(self.form.at(Dual(parameters)), which).value

    def rays(
        self,
        observables: ObservableSet,
        which: Tensor,
        direction: Tensor,
        variant: Tensor,
        retry: bool = False,
    ) -> Rays:
        """Rays with coordinates from linear error propagation at the minima. See ``Rays`` for the arguments.

        For a ``retry``, linear and logarithmic coordinates change places, and the spring is stiffer.
        """
        at_origins, own = observables(self.form.at(Dual.variables(self.origins))), (variant[:, None], which)
        value, level = at_origins.value[own], self.tolerance.delta_chi2
        slopes = torch.linalg.solve_triangular(self._roots, at_origins.slope, upper=False).mT[own]
        scale, logarithmic = choose_scale(value, slopes, observables.signed[which] == retry, level)
        whiten, unit, expected = choose_whitening(value, slopes, scale, level, retry)
        centre, stiffness = (value / scale).asinh(), torch.full_like(unit, SOFT)
        return Rays(which, direction, variant, scale, centre, whiten, unit, expected, stiffness, logarithmic)

    def both_sides(self, observables: ObservableSet) -> Rays:
        """Rays to both ends of every interval: rows run over (variant, observable, lower and upper)."""
        grid = torch.cartesian_prod(
            torch.arange(len(self.origins)), torch.arange(len(observables)), indices([-1, 1])
        )
        return self.rays(observables, grid[:, 1:2].clone(), tensor(grid[:, 2:]), grid[:, 0].clone())

    def pull(
        self,
        level: Level,
        observables: ObservableSet,
        rays: Rays,
        t: Tensor,
        start: Tensor,
        rough: Tensor | bool = False,
        iterations: int = _ITERATIONS,
        give_up: GiveUp | None = None,
        tilt: Tilt | None = None,
        sharp: bool = False,
    ) -> Solution:
        """Minimise the chi2 of ``level`` plus each row's spring, anchored at ``t`` (row,), from ``start`` (row, par).

        Rows that are ``rough`` stop earlier. ``sharp`` fits take a step more, so that not only the total is precise but
        also the chi2 of single sets. The value of the solution includes the spring. The slope of a ``tilt`` is added
        to the gradient of chi2, and is no part of that value.
        """
        # The stiffness is folded into the coordinates, so that their distance from the anchor is the residual.
        stiffness = rays.stiffness[:, None]
        springs, anchors = replace(rays, whiten=rays.whiten * stiffness[:, None]), t[:, None] * rays.direction
        anchors = -stiffness * anchors

        def objective(parameters: Dual, rows: Tensor) -> Terms:
            point, own = self.form.at(parameters), springs if len(rows) == len(t) else springs.take(rows)
            terms = level.likelihood.terms(point, own.variant)
            stretch = own.coordinates(observables(point, own.which)) + anchors[rows]
            residuals, offset = [*terms.residuals, stretch], terms.offset
            if tilt is not None:
                slope = (parameters - tilt.point[rows]) @ tilt.slope[rows, :, None]
                offset = slope if offset is None else offset + slope
            return Terms(residuals, terms.slack, offset)

        share = PRECISION * self.accuracy / ACCURACY
        precision = self.tolerance.delta_chi2 * (share + max(_ROUGH * PRECISION - share, 0) * rough)
        found = minimise(
            objective, start, precision, iterations, give_up, precision * (not sharp), level.likelihood.size
        )
        if tilt is not None:
            found.value.sub_(tilt.rise(found.parameters))
        return found

    def force(self, observables: ObservableSet, rays: Rays, t: Tensor, parameters: Tensor) -> Tensor:
        """The derivative (row,) in t of chi2 plus the spring, for the results ``parameters`` (row, par) of a ``pull``.

        A fit is at a minimum in the parameters, so only the spring k^2 (u - t)^2 contributes, with 2 k^2 (t - u).
        """
        u = rays.coordinates(Dual(self.values(observables, parameters, rays.which))).value
        return 2 * rays.stiffness**2 * (t - (u * rays.direction).sum(1))

    def tilt(self, parameters: Tensor, variant: Tensor) -> Tilt:
        """What the scout lacks of the final likelihood and its gradient at ``parameters`` (row, par).

        With this added, a fit on the scout ends where one on the final likelihood would. That hardly changes the
        total, which is at a minimum. But the chi2 of single sets, and so the penalty, change in first order.
        """
        found = Tilt.none(parameters)
        for rows in torch.arange(len(parameters)).split(_GRADIENTS_AT_ONCE):
            point, results, weights = self.form.at(Dual.for_gradient(parameters[rows])), [], []
            for level, sign in ((self.final, 1.0), (self.scout, -1.0)):
                residuals, offset = level.likelihood.data.terms(point, variant[rows])
                results.append(whole := concatenate(residuals))
                weights.append(2 * sign * whole.value)
                found.error[rows] += sign * whole.value.square().sum(1)
                if offset is not None:
                    results.append(offset)
                    weights.append(torch.full_like(offset.value, sign))
                    found.error[rows] += sign * offset.value[:, 0]
            found.slope[rows] = go_back(results, weights)[0].nan_to_num(0, 0, 0)
        return found

    def settle(
        self,
        observables: ObservableSet,
        rays: Rays,
        t: Tensor,
        start: Tensor,
        rough: Tensor | bool = False,
        tilt: Tilt | None = None,
    ) -> tuple[Solution, Chi2]:
        """A ``pull`` on the final likelihood in which the scout takes the steps, and Delta chi2 (row,) there."""
        found = self.pull(self.scout, observables, rays, t, start, rough, tilt=tilt, sharp=True)
        return found, self.confirm(observables, rays, t, start, found, tilt)

    def confirm(
        self,
        observables: ObservableSet,
        rays: Rays,
        t: Tensor,
        start: Tensor,
        found: Solution,
        tilt: Tilt | None = None,
    ) -> Chi2:
        """Turn the scout's fits from ``start`` into fits of the final likelihood, in place. Returns their Delta chi2.

        Where the two disagree, the fit goes on with the final likelihood: from where it is, or from its ``start``
        if the scout may have led it astray. ``tilt`` is that with which the fits were made.
        """
        change = self.change(self.final, found.parameters, rays.variant)
        if self.scout is self.final:
            return change
        error = change - self.change(self.scout, found.parameters, rays.variant)
        found.value.add_(lack := error.total + (self.final.best - self.scout.best)[rays.variant].total)
        share = error.largest() / self.tolerance.delta_chi2
        agrees, led_close = share < _AGREEMENT, share < _STILL_A_GUIDE
        if tilt is not None:
            tilted, near = tilt.slope.any(1), ~self.apart(tilt.point, found.parameters)
            missed = (lack - tilt.error - tilt.rise(found.parameters)).abs() / self.tolerance.delta_chi2
            agrees |= tilted & near & (share < _TILTED_AGREEMENT)
            agrees &= ~tilted | (missed < _TILT_HOLDS)
            led_close &= ~tilted | (missed < _TILTED_AGREEMENT)
        if len(rows := (~agrees).nonzero()[:, 0]):
            start = torch.where(led_close[:, None], found.parameters, start)[rows]
            found.put(rows, self.pull(self.final, observables, rays.take(rows), t[rows], start, sharp=True))
            change[rows] = self.change(self.final, found.parameters[rows], rays.variant[rows])
        return change

    def change(self, level: Level, parameters: Tensor, variant: Tensor) -> Chi2:
        """Delta chi2 (row,) from the minimum of each row's ``variant``. This also keeps ``lowest`` up to date."""
        change = level.likelihood.chi2(parameters, variant) - level.best[variant]
        if level is self.final:
            lowest, row = change.total.nan_to_num(0).min(0)
            if lowest < self.lowest[0]:
                self.lowest = (float(lowest), parameters[row].clone())
        return change

    def measure(self, change: Chi2, variant: Tensor) -> Tensor:
        """What is compared with the tolerance, such as Delta chi2 + P, for a ``change`` of the final likelihood."""
        return self.tolerance.measure(self.final.best[variant], change, self.points[variant])

    def describe(
        self,
        observables: ObservableSet,
        rays: Rays,
        t: Tensor,
        parameters: Tensor,
        change: Chi2 | None = None,
    ) -> Ends:
        """Fits (row, par) with the status ``ok``, no rival and no jump.

        ``change`` is their Delta chi2 on the final likelihood, if that is known already.
        """
        change = change or self.change(self.final, parameters, rays.variant)
        penalty = self.tolerance.penalty(self.final.best[rays.variant], change, self.points[rays.variant])
        values, status = self.values(observables, parameters, rays.which), indices([OK] * len(t))
        return Ends(t, parameters, values, change, penalty, status, parameters.clone(), status != OK)

    def far_out(self, observables: ObservableSet, rays: Rays) -> Tensor:
        """Points (row, par) on the tangent with which each path leaves the minimum, ``RUNAWAY`` away from it.

        The cheapest way to change X is along H^-1 dX/da, with the curvature H of chi2.
        """
        origins = self.origins[rays.variant]
        u = rays.coordinates(observables(self.form.at(Dual.variables(origins)), rays.which))
        step = solve(self._roots[rays.variant], (u.slope @ rays.direction[:, :, None])[:, :, 0])
        return origins + RUNAWAY * step / step.abs().amax(1, keepdim=True)
