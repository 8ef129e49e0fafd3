"""A pool of points in the other valleys of chi2, from which the ends of scans are refitted.

A fit that starts in another valley finds it far more surely than one from a random point. The pool is made once for
each best fit. Rough scans of many observables go far out in many directions, and some cross a ridge on their way.
Their ends are the *far points*. Released from its spring, a fit from there falls into the nearest local minimum.

A refit is costly, so for each end the pool guesses which of its points could lead to a lower chi2 at that X.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.following import cross
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import fit, local_curvature
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.rays import Ends, Rays
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import Likelihood
from pdfscan.tensors import tensor, zeros

#: Each end is refitted from so many far points. They lie at least the given ``Scanner.distance`` from the end and
#: from each other, since points that are closer would lead into the same valley.
_RESTARTS, _APART = 2, 0.4
#: A far point that has gone less than the first share of the way to an end says too little about chi2 there. One
#: that has overshot counts as having gone the second share, since its valley may not reach back any further.
_LEAST_SHARE, _MOST_SHARE = 0.3, 1.2
#: A further minimum or a far point is tried if its guess of Delta chi2 is below this multiple of the end's own.
#: For random ends of the global fit, those that led to a lower valley had been guessed at up to 1.3 and 2.
_MINIMUM_PROMISE, _FAR_PROMISE = 1.45, 4.0
#: The valleys of the minima are also guessed at so many places on the way to an end. One is tried there if its guess
#: is above that for the end's own valley by less than this share of the end's Delta chi2.
_PLACES, _DETOUR_PROMISE = 8, 0.03
#: A landmark lies beyond this ``Scanner.distance`` from the best fit, where a parabola would allow at most 1, and at
#: least so many far points lie around it.
_DISTANT, _SEVERAL = 1.5, 4
#: Far points are only starting points. So they are found to this share of the tolerance, and a path that needs more
#: than so many moves is used as far as it got.
_ACCURACY, _MOVES = 0.3, 4
#: How many far points are released to find minima, and how many minima are kept. Both limit the cost: the first
#: that of the pool, and the second that of every later scan.
_RELEASED, _MOST_MINIMA = 40, 4
#: A released fit needs only to tell its minimum from others. It stops at this share of the tolerance, or after so
#: many Newton steps.
_RELEASE_PRECISION, _RELEASE_ITERATIONS = 1e-4, 30
#: The Delta chi2 of a far point counts as at least this share of the tolerance, so that every guess is positive.
_LEAST_RISE = 1e-3
#: A surrogate may look for valleys if, at this share of the far points, its Delta chi2 is off by less than the second
#: share of their typical one.
_MOST_POINTS, _SCOUT_ERROR = 0.9, 0.02


@dataclass(frozen=True)
class Pool:
    """The ``far`` points (point, par), and the local ``minima`` (minimum, par) other than the best fit.

    ``far_rise`` and ``minima_rise`` are their Delta chi2, and the minima are in ascending order of it. The methods
    that choose starts return the row (start,) of the end that each belongs to, and its parameters (start, par).
    """

    far: Tensor
    far_rise: Tensor
    minima: Tensor
    minima_rise: Tensor

    def _guesses_from_minima(
        self, scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends, shares: Tensor
    ) -> Tensor:
        """A guess (share, end, minimum) of Delta chi2 in each minimum's valley, at ``shares`` of the way to each end.

        Around a minimum, chi2 rises by (distance in X / error of X)^2. The same parabola around the best fit misses
        the end's true Delta chi2 by some factor, and we assume that the others miss by as much. If the likelihood
        has several variants, the heights of the minima are unknown, and the guess is minus infinity.
        """
        if len(scanner.origins) > 1 or not len(self.minima):
            return zeros(len(shares), len(ends.t), len(self.minima)) - torch.inf
        points, goal = torch.cat([scanner.origins, self.minima]), rays.coordinates(Dual(ends.values)).value
        goals = torch.cat([goal[None], shares[:, None, None] * goal])
        roots = torch.linalg.cholesky_ex(local_curvature(scanner.scout.likelihood, points)).L
        at = observables(scanner.form.at(Dual.variables(points)))
        parabolas = []
        for value, slope, root in zip(at.value, at.slope, roots):
            # In parameters whose covariance is the unit matrix, the length of a gradient is the error.
            whitened = torch.linalg.solve_triangular(root, slope, upper=False)
            u = rays.coordinates(Dual(value[rays.which], whitened[:, rays.which].transpose(0, 1)))
            parabolas.append((goals - u.value).square().sum(2) / u.slope.square().sum((1, 2)))
        around_best, *others = parabolas
        scale = ends.change.total / around_best[0]
        return (self.minima_rise + torch.stack(others, 2)[1:] * scale[:, None]).nan_to_num(0)

    def minimum_starts(
        self, scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends
    ) -> tuple[Tensor, Tensor]:
        """The minima from which ``ends`` are worth refitting."""
        guess = self._guesses_from_minima(scanner, observables, rays, ends, tensor([1.0]))[0]
        # The lowest minimum is judged by its height alone. Fits from it have reached lower valleys at ends for
        # which its parabola had ruled it out.
        guess[:, :1] = guess[:, :1].minimum(self.minima_rise[:1])
        rows, minimum = (guess < _MINIMUM_PROMISE * ends.change.total[:, None]).nonzero().T
        return rows, self.minima[minimum]

    def detours(
        self, scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The minima whose valleys may be the lowest on the way to ``ends``, and less so at the ends themselves.

        Besides the rows and the starts, it returns the share (start,) of the way at which each promises most.
        """
        shares = tensor(range(1, _PLACES + 1)) / _PLACES
        guess = self._guesses_from_minima(scanner, observables, rays, ends, shares)
        least, place = (guess - (shares[:, None] ** 2 * ends.change.total)[..., None]).min(0)
        promising = least.isfinite() & (least < _DETOUR_PROMISE * ends.change.total[:, None])
        rows, minimum = (promising & (place < _PLACES - 1)).nonzero().T
        return rows, self.minima[minimum], shares[place[rows, minimum]]

    def landmark(self, scanner: Scanner) -> Tensor:
        """The distant far point (1, par) with the most others around it, or none (0, par) if there is no cluster.

        A valley in which many of the pool's scans end is likely to matter for other observables too, so every end
        is refitted from it. It need not have a minimum of its own, since the priors may tilt it towards the best fit.
        """
        out = scanner.distance(self.far, scanner.origins[0])
        distant = out > _DISTANT
        around = scanner.distance(self.far[:, None], self.far) < out[:, None] / 2
        count, index = ((around & distant).sum(1) * distant).max(0)
        return self.far[index, None] if count >= _SEVERAL else self.far[:0]

    def _guesses_from_far(
        self, scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends
    ) -> Tensor:
        """A guess (end, point) of Delta chi2 at each end's X, in the valley of each far point.

        Let the far point have gone the share s of the way from the best fit to that X, in the coordinates of the
        end's ray. If chi2 rises like a parabola in its valley, it gets there at its own Delta chi2 / s^2.
        """
        goal = rays.coordinates(Dual(ends.values)).value
        values = scanner.values(observables, self.far)[:, rays.which]
        moved = rays.coordinates(Dual(values)).value.transpose(0, 1)
        share = (moved @ goal[:, :, None])[:, :, 0] / goal.square().sum(1, keepdim=True)
        return torch.where(share > _LEAST_SHARE, self.far_rise / share.clamp_max(_MOST_SHARE) ** 2, torch.inf)

    def far_starts(
        self, scanner: Scanner, observables: ObservableSet, rays: Rays, ends: Ends
    ) -> tuple[Tensor, Tensor]:
        """The far points from which ``ends`` are worth refitting: those with the lowest guesses, if well apart."""
        guess = self._guesses_from_far(scanner, observables, rays, ends)
        guess = guess.masked_fill(guess > _FAR_PROMISE * ends.change.total[:, None], torch.inf)
        rows, starts, last = [], [], ends.parameters
        for _ in range(_RESTARTS):
            guess = guess.masked_fill(scanner.distance(last[:, None], self.far) < _APART, torch.inf)
            lowest, index = guess.min(1)
            last = self.far[index]
            rows.append(lowest.isfinite().nonzero()[:, 0])
            starts.append(last[rows[-1]])
        return torch.cat(rows), torch.cat(starts)


def rises(likelihood: Likelihood, far: Tensor) -> Tensor:
    """Delta chi2 (point,) at a pool's ``far`` points, of which the first is the best fit."""
    chi2 = likelihood.chi2(far).total
    return chi2 - chi2[0]


def is_right_at(surrogate: Likelihood, far: Tensor, rise: Tensor) -> bool:
    """Whether ``surrogate`` has the true ``rise`` of a pool's ``far`` points well enough to search the valleys."""
    right = (rises(surrogate, far) - rise).abs() <= _SCOUT_ERROR * rise.median()
    return bool(right.double().mean() >= _MOST_POINTS)


def _far_points(scanner: Scanner, observables: ObservableSet) -> tuple[Tensor, Tensor]:
    """The ends (point, par) of scans of ``observables``, and their Delta chi2.

    Paths that no free parameter can follow stay at the best fit. It is kept once, so that the pool is never empty.
    """
    ends = cross(scanner, observables, scanner.both_sides(observables))[0]
    rise = ends.change.total
    kept = rise.isfinite() & scanner.apart(ends.parameters, scanner.origins[0])
    return torch.cat([scanner.origins, ends.parameters[kept]]), torch.cat([zeros(1), rise[kept]])


def _beyond_ridges(scanner: Scanner, far: Tensor, rise: Tensor) -> Tensor:
    """Those of the ``far`` points that are most likely to lie beyond a ridge.

    Most lie in the valley of the best fit, where chi2 halfway to them has a quarter of their ``rise``. A ridge in
    between makes it much higher.
    """
    halfway = scanner.change(
        scanner.guide, (far + scanner.origins[0]) / 2, torch.zeros_like(rise).long()
    ).total
    return far[(halfway / rise).nan_to_num(torch.inf).argsort(descending=True)[:_RELEASED]]


def _other_minima(scanner: Scanner, likelihood: Likelihood, starts: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct minima within the tolerance that fits from ``starts`` reach, lowest first, and their Delta chi2."""
    level = scanner.tolerance.delta_chi2
    found = fit(likelihood, starts, precision=_RELEASE_PRECISION * level, iterations=_RELEASE_ITERATIONS)
    height, kept = found.value - likelihood.chi2(scanner.origins).total, list[int]()
    for row in height.argsort().tolist():
        known = torch.cat([scanner.origins, found.parameters[kept]])
        if found.converged[row] and height[row] < level and scanner.apart(found.parameters[row], known).all():
            kept.append(row)
    kept = kept[:_MOST_MINIMA]
    return found.parameters[kept], height[kept]


def make_pool(
    likelihood: Likelihood,
    best: Tensor,
    delta_chi2: float,
    observables: ObservableSet,
    surrogate: Likelihood | None = None,
) -> Pool:
    """The pool around the fit ``best`` (par,), from scans of ``observables`` to about ``delta_chi2``.

    A ``surrogate`` does the scans, unless it proves to be wrong at their ends. The minima and all heights are those
    of ``likelihood``. One of the minima may turn out to be lower than ``best``. Its ``minima_rise`` is then negative.
    """
    # A fixed tolerance has no penalty, so its confidence level plays no part.
    tolerance, scout = Tolerance("fixed", delta_chi2, 90), surrogate or likelihood
    scanner = Scanner(scout, best[None], tolerance, None, _ACCURACY, _MOVES)
    far, rise = _far_points(scanner, observables)
    starts = _beyond_ridges(scanner, far, rise)
    if surrogate:
        if not is_right_at(surrogate, far, rise := rises(likelihood, far)):
            return make_pool(likelihood, best, delta_chi2, observables)
        starts = _other_minima(scanner, surrogate, starts)[0]
    minima, heights = _other_minima(scanner, likelihood, starts) if len(starts) else (far[:0], rise[:0])
    return Pool(far, rise.clamp_min(_LEAST_RISE * delta_chi2), minima, heights)
