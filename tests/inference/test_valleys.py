"""Profiles with two valleys, against a search over a grid; and the test of the priors, against its closed form."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from toy_likelihoods import independent_sets, intervals, toy

from pdfscan.dual import concatenate
from pdfscan.inference.following import cross
from pdfscan.inference.intervals import find_ends
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import fit
from pdfscan.inference.pool import Pool, make_pool
from pdfscan.inference.prior_check import moved_by_priors
from pdfscan.inference.profiles import profile
from pdfscan.inference.rays import OK
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.parametrisations.parameters import Parameters, Prior
from pdfscan.tensors import indices, tensor, zeros

TIER2 = Tolerance("tier2", 100, 90)
POINTS = indices([[5000, 10]])


@dataclass
class TwoValleys:
    """The valley at b = 1 lies ``height`` above that at b = 0, but rises less with a. A ridge of 100 parts them.

    The height belongs to a set of ten points that starts at chi2 = 10, so it brings a penalty.
    """

    height: float
    points = POINTS

    def terms(self, state, _variant):
        a, b, c = (state.parameters[k : k + 1] for k in range(3))
        return [concatenate([a * 10.0 - b * 3.0, b * (b - 1.0) * 40.0, c, b * self.height**0.5])], None

    def chi2(self, state, variant):
        squares = self.terms(state, variant)[0][0].value.square()
        return squares.sum(1), torch.stack([squares[:, :3].sum(1) + 5000, squares[:, 3] + 10], 1)


def setting(height):
    likelihood, observables = toy(None, lambda p: p[0:1], lambda p: p[1:2], lambda p: p[2:3])
    likelihood = replace(likelihood, data=TwoValleys(height))
    pool = make_pool(likelihood, zeros(3), 300, observables)
    return Scanner(likelihood, zeros(1, 3), TIER2), observables, pool


def on_a_grid(height, a):
    """Delta chi2 and Delta chi2 + P along the global profile of ``a``."""
    b = np.linspace(-0.2, 1.2, 2801)
    large, small = (10 * a[:, None] - 3 * b) ** 2 + (40 * b * (b - 1)) ** 2, height * b**2
    lowest = (large + small).argmin(1)
    sets = np.column_stack([large[np.arange(len(a)), lowest], small[lowest]])
    return sets.sum(1), TIER2.measure(independent_sets([5000, 10]), independent_sets(sets), POINTS).numpy()


@pytest.mark.parametrize(("height", "jump"), [(2, False), (5.5, False), (12, True), (30, True), (70, False)])
def test_the_end_is_the_first_crossing_of_the_global_profile(height, jump):
    """A low second valley widens the interval. At a higher one the penalty jumps, and the highest is never lower."""
    scanner, observables, pool = setting(height)
    assert pool.minima[:, 1].tolist() == pytest.approx([1], abs=0.06)
    rays, ends = intervals(scanner, observables, pool)
    a = np.linspace(0, 1.5, 1501)
    assert float(ends.values[1]) == pytest.approx(a[(on_a_grid(height, a)[1] >= 100).argmax()], abs=2e-3)
    assert ends.status[1] == OK and bool(ends.jump[1]) == jump
    upper = indices([1])
    points = profile(
        scanner, observables, rays.take(upper), ends.take(upper), pool, tensor(np.linspace(0.1, 1.08, 10))
    )
    assert points.change.total.numpy() == pytest.approx(
        on_a_grid(height, points.values[:, 0].numpy())[0], abs=0.05
    )


@dataclass
class Detour(TwoValleys):
    """The valley at b = 1 has its floor at a = 0.5 and is narrow, so it is the lowest only around there."""

    def terms(self, state, _variant):
        a, b, c = (state.parameters[k : k + 1] for k in range(3))
        along = (a - b * 0.5) * (b * b * 20.0 + 10.0)
        return [concatenate([along, b * (b - 1.0) * 60.0, c, b * self.height**0.5])], None


@pytest.mark.parametrize(("height", "jump"), [(2, False), (14, True)])
def test_a_valley_that_is_lowest_only_on_the_way_ends_the_scan_if_its_penalty_is_large(height, jump):
    likelihood, observables = toy(None, lambda p: p[0:1])
    likelihood = replace(likelihood, data=Detour(height))
    floor = fit(likelihood, tensor([[0.5, 1, 0]]))
    pool = Pool(zeros(1, 3), tensor([1.0]), floor.parameters, floor.value)
    ends = intervals(Scanner(likelihood, zeros(1, 3), TIER2), observables, pool)[1]
    a, b = np.linspace(0, 1.2, 1201)[:, None], np.linspace(-0.2, 1.2, 1401)
    large, small = ((a - b / 2) * (20 * b**2 + 10)) ** 2 + (60 * b * (b - 1)) ** 2, height * b**2
    lowest = (large + small).argmin(1)
    sets = independent_sets(np.column_stack([large[np.arange(len(a)), lowest], small[lowest]]))
    first = (TIER2.measure(independent_sets([5000, 10]), sets, POINTS) >= 100).numpy().argmax()
    assert b[lowest[500]] > 0.9 > b[lowest[1000]]
    assert float(ends.values[1]) == pytest.approx(a[first, 0], abs=2e-3) and bool(ends.jump[1]) == jump


def test_without_the_pool_the_first_valley_is_followed():
    """So the test above does depend on the search."""
    scanner, observables, _ = setting(2)
    assert float(intervals(scanner, observables)[1].values[1]) == pytest.approx(1, abs=0.01)


def test_the_errors_of_a_surrogate_do_not_move_an_end_that_the_penalty_sets():
    """The surrogate has b off by 0.4%. That leaves chi2 as good as right, but would move the end by as much."""

    class Coupled(TwoValleys):
        def terms(self, state, _variant):
            a, b, c = (state.parameters[k : k + 1] for k in range(3))
            return [concatenate([a * 5.0, b - a * self.height, c, b])], None

    likelihood, observables = toy(None, lambda p: p[0:1])
    exact, surrogate = (replace(likelihood, data=Coupled(slope)) for slope in (5.0, 5.02))
    expected, found = (
        intervals(Scanner(exact, zeros(1, 3), TIER2, guide), observables)[1] for guide in (None, surrogate)
    )
    assert (expected.penalty > 30).all()
    assert found.values[:, 0].tolist() == pytest.approx(expected.values[:, 0].tolist(), rel=3e-4)


def test_a_contour_passes_through_the_lower_valley():
    scanner, observables, pool = setting(2)
    rays = scanner.rays(observables, indices([[0, 2]]), tensor([[1.0, 0.0]]), indices([0]))
    expected = float(intervals(scanner, observables, pool)[1].values[1, 0])
    assert find_ends(scanner, observables, rays, pool).values[0].tolist() == pytest.approx(
        [expected, 0], abs=2e-3
    )


def test_each_end_chooses_far_points_in_its_own_coordinates():
    """Four ends, of two observables whose errors differ fivefold, each have three far points of their own.

    A point at the share s of the way in ln X is guessed at its rise / s^2. That is 60 for the point at s = 1, and 120
    for that at s = 0.5. The third would be guessed lowest, but at s = 0.2 it has not gone far enough to count.
    """
    best = tensor([1.0, 1.0, 0.0])
    likelihood, observables = toy(
        lambda p: (p - best) * tensor([100.0, 20.0, 1.0]), lambda p: p[0:1], lambda p: p[1:2], signed=False
    )
    scanner = Scanner(likelihood, best[None], Tolerance("fixed", 100, 90))
    rays, ends = intervals(scanner, observables)
    assert ends.values[:, 0].tolist() == pytest.approx([0.9, 1.1, 0.5, 1.5], abs=1e-3)
    far = ends.parameters[:, None] ** tensor([0.2, 0.5, 1.0])[:, None]
    # The third parameter puts each in a valley of its own.
    far[:, :, 2] = tensor([10.0, 20.0, 30.0])
    pool = Pool(far.flatten(0, 1), tensor([1.0, 30.0, 60.0]).repeat(4), zeros(0, 3), zeros(0))
    rows, starts = pool.far_starts(scanner, observables, rays, ends)
    assert rows.tolist() == [0, 1, 2, 3] * 2
    assert torch.equal(starts, torch.cat([far[:, 2], far[:, 1]]))


@pytest.mark.parametrize(("width", "moved"), [(0.5, True), (1.9, True), (2.3, False), (30, False)])
def test_an_end_is_flagged_if_looser_priors_move_it(width, moved):
    """With a unit error and a prior of width w, an end is at 10 / sqrt(1 + 1 / w^2).

    Tripling w moves it by a tenth, which is 5% of the interval, at w = 2.03.
    """
    likelihood, observables = toy(lambda p: p * 1.0, lambda p: p[0:1], prior_width=width)
    scanner = Scanner(likelihood, zeros(1, 3), Tolerance("fixed", 100, 90))
    rays, ends = intervals(scanner, observables)
    assert moved_by_priors(scanner, observables, rays, ends, 2 * ends.values, None).tolist() == [moved] * 2


def with_a_prior_on_b(data, width):
    """A likelihood of ``data``, the observable a, and a pool whose far points lie in the valley at b = 1."""
    likelihood, observables = toy(None, lambda p: p[0:1])
    parameters = Parameters(dict.fromkeys("abc", 0.0), priors={"b": Prior(0.0, width)})
    own = replace(likelihood, data=data, form=replace(likelihood.form, parameters=parameters))
    far = tensor([[0.3 * k, 1, 0] for k in range(5)])
    return own, observables, Pool(far, zeros(5) + 300, far[:0], zeros(0))


def test_an_end_is_flagged_if_looser_priors_open_another_valley():
    """The prior tilts the valley at b = 1 so that it has no floor. Only the pool's far points show where it lies."""
    narrow, observables, pool = with_a_prior_on_b(TwoValleys(0), 1 / 16)
    wide = with_a_prior_on_b(TwoValleys(0), 3 / 16)[0]

    def scan(own):
        scanner = Scanner(own, zeros(1, 3), Tolerance("fixed", 100, 90))
        return scanner, *intervals(scanner, observables, pool)

    (scanner, rays, ends), refitted = scan(narrow), scan(wide)[2]
    widths = 2 * ends.values
    assert ((refitted.values - ends.values) / widths > 0.05)[:, 0].tolist() == [False, True]
    assert moved_by_priors(scanner, observables, rays, ends, widths, pool).tolist() == [False, True]
    assert not moved_by_priors(scanner, observables, rays, ends, widths, None).any()


class ShiftedValley(TwoValleys):
    """The set of ten points has its minimum at a = 0 in the valley at b = 0, and at a = 0.5 in that at b = 1."""

    def terms(self, state, _variant):
        a, b, c = (state.parameters[k : k + 1] for k in range(3))
        return [concatenate([a * 0.0, b * (b - 1.0) * 40.0, c, (a - b * 0.5) * 4.0])], None


@pytest.mark.parametrize(("height", "moved"), [(5.5, True), (6.5, False)])
def test_a_valley_that_opens_only_beyond_an_end_does_not_move_it(height, moved):
    """With looser priors, the second valley lies ``height`` higher, and is the lower from a = (4 + height) / 16.

    That is 0.594 or 0.656. Both lie before a = 0.69, where the test looks, but only the first before the end.
    """
    own, observables, pool = with_a_prior_on_b(ShiftedValley(0), (9 * height) ** -0.5)
    scanner = Scanner(own, zeros(1, 3), TIER2)
    rays, ends = intervals(scanner, observables, pool)
    assert 0.6 < ends.values[1] < 0.65
    assert moved_by_priors(scanner, observables, rays, ends, 2 * ends.values, pool).tolist() == [False, moved]


def test_a_peak_of_the_penalty_between_two_points_of_a_profile_ends_it():
    """The penalty ends the first valley at a = 0.628. From a = 0.656 on the second is lower, and has none until 1.1."""
    own, observables, _ = with_a_prior_on_b(ShiftedValley(0), 6.5**-0.5)
    scanner, upper = Scanner(own, zeros(1, 3), TIER2), indices([1])
    rays, first = (one.take(upper) for one in intervals(scanner, observables))
    rays, t = rays.pinned_through(tensor([[0.9]]))
    # This is what a scan finds if one of its moves steps over the peak.
    ends = cross(scanner, observables, rays, (t, tensor([[0.9, 1, 0]])))[0]
    ends.rival[:] = first.parameters
    assert ends.values > 1.1
    points = profile(scanner, observables, rays, ends, None, tensor([0.2, 0.35, 0.5, 0.65, 0.8]))
    assert (points.change.total + points.penalty < 100).all()
    assert float(ends.values) == pytest.approx(float(first.values), abs=1e-3)
