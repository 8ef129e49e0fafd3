"""The minimiser, scans and eigenvector sets on likelihoods whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from toy_likelihoods import intervals, toy

from pdfscan.dual import concatenate
from pdfscan.inference.hessian import eigenvector_sets
from pdfscan.inference.intervals import find_ends
from pdfscan.inference.lagrange import Scanner, Tilt
from pdfscan.inference.minimise import fit, minimise
from pdfscan.inference.profiles import profile as profile_of
from pdfscan.inference.rays import AT_LIMIT, OK, UNBOUNDED
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import Terms
from pdfscan.pdfsets.pdfset import uncertainty
from pdfscan.tensors import indices, tensor, zeros

FIXED = Tolerance("fixed", 100, 90)
MATRIX = tensor(np.random.default_rng(0).normal(size=(3, 12)) * [[300], [10], [1]])
DATA = tensor(np.random.default_rng(1).normal(size=12))
COVARIANCE = (MATRIX @ MATRIX.T).inverse()
BEST = COVARIANCE @ MATRIX @ DATA


def linear(p):
    return p @ MATRIX - DATA


def scan(likelihood, observables, start=None):
    scanner = Scanner(likelihood, fit(likelihood, zeros(1, 3) if start is None else start).parameters, FIXED)
    return scanner, *intervals(scanner, observables)


def test_linear_gaussian_intervals_equal_the_closed_form():
    slope = tensor([[5.0], [-1.0], [0.3]])
    likelihood, observables = toy(linear, lambda p: p @ slope, lambda p: (p @ slope).exp())
    scanner, rays, found = scan(likelihood, observables)
    assert torch.allclose(scanner.origins[0], BEST, atol=1e-7)
    centre, width = float(BEST @ slope), float(10 * (slope.T @ COVARIANCE @ slope).sqrt())
    expected = np.array([centre - width, centre + width])
    assert found.values[:, 0].tolist() == pytest.approx([*expected, *np.exp(expected)], rel=1e-3)
    assert (found.status == OK).all()
    profile = profile_of(
        scanner,
        observables,
        rays.take(indices([0, 1])),
        found.take(indices([0, 1])),
        None,
        tensor([0.3, 0.6]),
    )
    assert profile.change.total.numpy() == pytest.approx(
        100 * ((profile.values[:, 0].numpy() - centre) / width) ** 2, rel=1e-5
    )
    members = eigenvector_sets(likelihood, likelihood, BEST, FIXED, 10).members
    assert uncertainty((members @ slope).numpy()[:, 0], "hessian")[1:] == pytest.approx(
        (width, width), rel=5e-4
    )


def test_a_contour_is_the_gaussian_ellipse():
    likelihood, observables = toy(linear, lambda p: p[0:1] + p[1:2], lambda p: p[1:2])
    scanner, angles = scan(likelihood, observables)[0], torch.linspace(0, 6, 9, dtype=torch.float64)
    rays = scanner.rays(
        observables, indices([[0, 1]] * 9), torch.stack([angles.cos(), angles.sin()], 1), indices([0] * 9)
    )
    found = find_ends(scanner, observables, rays, None)
    mixing = tensor([[1, 0], [1, 1], [0, 0]])
    offsets = found.values - BEST @ mixing
    assert ((offsets @ (mixing.T @ COVARIANCE @ mixing).inverse()) * offsets).sum(
        1
    ).tolist() == pytest.approx([100] * 9, abs=0.1)


def test_a_ratio_whose_denominator_may_vanish_is_unbounded():
    likelihood, observables = toy(
        lambda p: (p - tensor([1.0, 1.0, 0.0])) * tensor([100.0, 5.0, 1.0]), lambda p: p[0:1] / p[1:2]
    )
    _, _, found = scan(likelihood, observables)
    assert found.status.tolist() == [OK, UNBOUNDED]
    assert found.values[1] > 100 and likelihood.chi2(found.parameters).total[1] < 100


def test_a_bound_that_comes_first_is_reported():
    likelihood, observables = toy(lambda p: (p - 1.0) * 2.0, lambda p: p[0:1], limits={"a": [0.25, 100]})
    _, _, found = scan(likelihood, observables)
    assert found.status.tolist() == [AT_LIMIT, OK]
    assert found.values[:, 0].tolist() == pytest.approx([0.25, 6], abs=2e-3)
    sets = eigenvector_sets(likelihood, likelihood, tensor([1.0] * 3), FIXED, 10)
    assert sorted(sets.status) == ["at_limit"] + ["ok"] * 5 and sets.members[:, 0].min() > 0.24


def test_a_profile_is_spread_over_the_way_to_a_bound():
    likelihood, observables = toy(lambda p: (p - 1.0) * 2.0, lambda p: p[0:1], limits={"a": [0.25, 100]})
    scanner, rays, found = scan(likelihood, observables)
    points = profile_of(scanner, observables, rays, found, None, tensor([0.25, 0.5, 0.75, 1.0]))
    a = points.values[:4, 0]
    assert a.diff().max() < -0.05 and float(a[-1]) == pytest.approx(0.25, abs=0.02)
    assert points.change.total[:3] == pytest.approx(4 * (a[:3] - 1) ** 2)


def test_a_profile_that_is_not_convex_is_followed():
    """chi2 = 120 tanh(a)^2 reaches 100 where it is concave, which no fixed multiplier can reach."""
    likelihood, observables = toy(lambda p: p.tanh() * 120**0.5, lambda p: p[0:1])
    assert scan(likelihood, observables)[2].values[:, 0].tolist() == pytest.approx(
        np.arctanh((100 / 120) ** 0.5) * np.array([-1, 1]), rel=2e-3
    )


def test_a_lower_minimum_is_noticed():
    def double_well(p):
        return (p * p - 1.0) @ tensor([[4.0, 0, 0, 0], [0, 9, 0, 0], [0, 0, 9, 0]]) + (p[0:1] + 1.0) @ tensor(
            [[0, 0, 0, 2.0]]
        )

    likelihood, observables = toy(double_well, lambda p: p[0:1])
    scanner, rays, found = scan(likelihood, observables, tensor([[1.0] * 3]))
    profile_of(scanner, observables, rays, found, None, torch.linspace(0.1, 1, 10, dtype=torch.float64))
    assert scanner.origins[0, 0] > 0 and scanner.lowest[0] < -5 and scanner.lowest[1][0] < 0


def test_a_profile_is_refitted_where_the_surrogate_is_off():
    exact, observables = toy(lambda p: concatenate([p[0:1], p[1:2] - p[0:1], p[2:3]]), lambda p: p[0:1])
    wrong, _ = toy(lambda p: concatenate([p[0:1], p[1:2] - p[0:1] * 0.7, p[2:3]]), lambda p: p[0:1])
    scanner = Scanner(exact, zeros(1, 3), FIXED, wrong)
    profile = profile_of(scanner, observables, *intervals(scanner, observables), None, tensor([0.3, 0.6]))
    assert profile.change.total.numpy() == pytest.approx(profile.values[:, 0].numpy() ** 2, abs=1e-3)


def test_a_flat_direction_is_capped():
    likelihood, _ = toy(lambda p: p * tensor([3.0, 2.0, 0.0]), lambda p: p[0:1])
    found = eigenvector_sets(likelihood, likelihood, zeros(3), FIXED, 10)
    assert found.status == ["ok"] * 4 + ["flat"] * 2 and found.members.isfinite().all()


def test_an_eigenvector_ends_on_a_very_steep_wall():
    """Along a, chi2 = a^2 + exp(2 k (a - 7)). It passes from 49 to 100 within a few millionths of a."""
    k = 1e5

    def residuals(p):
        wall = (p[0:1] - 7.0) * k
        # Beyond an exponent of 20 the wall is flat, so that chi2 stays finite.
        wall = wall.chain(wall.value.clamp_max(20), lambda: ((wall.value < 20).double(), 0 * wall.value))
        return concatenate([p * tensor([1.0, 2.0, 3.0]), wall.exp()])

    likelihood, _ = toy(residuals, lambda p: p[0:1])
    found = eigenvector_sets(likelihood, likelihood, zeros(3), FIXED, 10)
    assert found.status == ["ok"] * 6
    assert float(found.members[:, 0].max()) == pytest.approx(7 + np.log(51) / (2 * k), abs=1e-7)


def test_a_tilt_that_is_wrong_where_it_leads_is_not_believed():
    """The surrogate is exact there, so the two chi2 agree although the fit lies far above the minimum."""
    likelihood, observables = toy(lambda p: p - 1.0, lambda p: p[0:1])
    scanner = Scanner(likelihood, tensor([[1.0] * 3]), FIXED, replace(likelihood))
    rays, t, start = scanner.both_sides(observables), tensor([5.0, 5.0]), tensor([[1.0] * 3] * 2)
    tilt = Tilt(start, zeros(2), tensor([[0.0, 8.0, 0.0]] * 2))
    found, _ = scanner.settle(observables, rays, t, start, tilt=tilt)
    assert found.parameters[:, 1].tolist() == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize(("points", "most"), [(5000, 24), (25_000, 7)])
def test_a_very_large_fit_takes_fewer_rows_at_once(points, most):
    sizes = []

    def objective(parameters, rows):
        sizes.append(len(rows))
        return Terms(
            [(parameters - 1.0) @ zeros(28, points).add(torch.eye(28, points))], parameters + 9.0, None
        )

    found = minimise(objective, zeros(48, 28), 1e-6, 5, points=points)
    assert max(sizes) == most and torch.allclose(found.parameters, tensor(1.0))
