"""Posterior samples, fits to pseudo-experiments and their profiles, on likelihoods whose answers are known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from scipy.stats import truncnorm
from toy_likelihoods import Toy, intervals, toy

from pdfscan.dual import concatenate
from pdfscan.inference.experiments import fit_experiments, profiles_at
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import fit
from pdfscan.inference.posterior import Convergence, tuned_sampler
from pdfscan.inference.transport import Transport
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.tensors import eye, indices, tensor, zeros

MATRIX = tensor(np.random.default_rng(0).normal(size=(3, 12)) * [[300], [10], [1]])
DATA = tensor(np.random.default_rng(1).normal(size=12))


def sampled(exact, starts, guide=None, temperature=1.0, draws=150):
    """Converged samples (row, par), and the error of a mean over them in units of the standard deviation."""
    minima, generator = fit(exact, tensor(starts)).parameters, np.random.default_rng(2)
    sampler = tuned_sampler(exact, guide, minima, temperature, 60, generator)
    chains, _ = sampler.sample(32, draws, np.inf, 1.01, generator)
    found = Convergence.of(chains)
    assert found.reaches(1000, 1.02)
    return chains.reshape(-1, 3), found.ess.min() ** -0.5


def test_the_posterior_of_a_linear_model_is_the_closed_form_even_with_a_wrong_surrogate():
    exact, _ = toy(lambda p: p @ MATRIX - DATA, prior_width=0.5)
    # Its minimum is off by about one standard deviation, and its errors are a quarter too large.
    guide, _ = toy(lambda p: ((p + tensor([1e-3, 0, 0])) @ MATRIX - DATA) * 0.8, prior_width=0.5)
    samples, error = sampled(exact, [[0, 0, 0]], guide, temperature=4)
    covariance = (MATRIX @ MATRIX.T + 4 * eye(3)).inverse().numpy()
    white = (samples - covariance @ (MATRIX @ DATA).numpy()) @ np.linalg.inv(
        np.linalg.cholesky(4 * covariance)
    ).T
    assert np.abs(white.mean(0)).max() < 4 * error
    assert np.cov(white.T) == pytest.approx(np.eye(3), abs=5 * error)


def test_bounds_truncate_the_posterior_also_where_the_best_fit_leans_on_one():
    limits = {"a": (0.5, 9.0), "b": (-0.5, 1.0)}
    samples, error = sampled(toy(lambda p: p * 1.0, limits=limits)[0], [[1, 0, 0]], draws=100)
    for values, (low, high) in zip(samples.T, limits.values()):
        expected = truncnorm(low, high)
        assert low - 2e-3 < values.min() and values.max() < high + 2e-3
        assert [values.mean(), values.std()] == pytest.approx(
            [expected.mean(), expected.std()], abs=4 * error * expected.std()
        )


def test_two_curved_valleys_get_the_shares_that_quadrature_gives():
    """a has a ridge of Delta chi2 = 100 between two unlike valleys, and c follows b^2 within 0.01."""

    def residuals(p):
        a, b, c = p[:1], p[1:2], p[2:]
        return concatenate([(a * a - 1) * 10.0, a - 0.6, b * (a + 2), (c - b * b) * 100.0])

    samples, error = sampled(toy(residuals)[0], [[1, 0, 0], [-1, 0, 0]])
    a = np.linspace(-1.5, 1.5, 30001)
    density = np.exp(-(100 * (a**2 - 1) ** 2 + (a - 0.6) ** 2) / 2) / (a + 2)
    share = np.average(a < 0, weights=density)
    assert (samples[:, 0] < 0).mean() == pytest.approx(share, abs=4 * error * 0.5)
    mean = np.average((a + 2) ** -2, weights=density)
    assert samples[:, 2].mean() == pytest.approx(mean, abs=4 * error * samples[:, 2].std())


def test_chains_that_disagree_or_stand_still_have_not_converged():
    chains = np.random.default_rng(0).normal(size=(8, 500, 2))
    assert Convergence.of(chains).reaches(1000, 1.01)
    chains[0, :, 1] += 1
    assert not Convergence.of(chains).reaches(10, 1.01)
    chains[:, :, 1] = 1
    assert not Convergence.of(chains).reaches(10, 1.2)


def test_the_map_has_the_jacobian_that_it_states():
    normals = tensor(np.random.default_rng(0).normal(size=(1, 500, 3)))
    samples = normals + normals.roll(1, 2) ** 2
    transport, z = Transport.linear(zeros(1, 3), eye(3)[None]).refitted(samples)
    valley, at = indices([0] * 3), z[0, :1].expand(3, 3)
    assert torch.allclose(transport.parameters(z[0, :3], valley), samples[0, :3])
    slopes = (
        transport.parameters(at + 1e-5 * eye(3), valley) - transport.parameters(at - 1e-5 * eye(3), valley)
    ) / 2e-5
    assert torch.allclose(transport.pulled_back(at, valley, eye(3)), slopes.T, atol=1e-7)
    assert float(slopes.det().abs().log()) == pytest.approx(float(transport.log_jacobian), abs=1e-7)


@dataclass
class Drawn(Toy):
    """Each variant has its own ``values`` (variant, residual), which are subtracted from the residuals."""

    values: torch.Tensor

    def terms(self, state, variant):
        return [self.residuals(state.parameters) - self.values[variant]], None

    def chi2(self, state, variant):
        total = self.terms(state, variant)[0][0].value.square().sum(1)
        return total, total[:, None]


def experiments(model, observable, values, prior_width=1.0):
    likelihood, observables = toy(model, observable, prior_width=prior_width)
    centres = prior_width * tensor(np.random.default_rng(3).normal(size=(len(values), 3)))
    return replace(likelihood, data=Drawn(model, values), centres=centres), observables


def test_fits_and_profiles_of_linear_experiments_are_the_closed_form():
    slope, values = tensor([[5.0], [-1.0], [0.3]]), tensor(np.random.default_rng(4).normal(size=(40, 12)))
    exact, observables = experiments(lambda p: p @ MATRIX, lambda p: p @ slope, values)
    guide = replace(exact, data=Drawn(lambda p: p @ MATRIX * 1.1, values))
    covariance = (MATRIX @ MATRIX.T + eye(3)).inverse()
    best = (values @ MATRIX.T + exact.centres) @ covariance
    fits = fit_experiments(exact, guide, zeros(1, 3), 40)
    assert torch.allclose(fits.best, best, atol=1e-7) and fits.converged.all()
    rise = profiles_at(exact, guide, fits, observables, zeros(1)).total
    assert torch.allclose(rise, (best @ slope) ** 2 / (slope.T @ covariance @ slope), rtol=2e-3)


def test_the_profile_at_the_truth_is_within_the_tolerance_just_if_the_scanned_interval_holds_it():
    def model(p):
        return concatenate([(p[:1] + p[1:2] * p[1:2] * 0.3) * 4.0, p[1:2].exp() * 2.0, p[2:] * 3.0 + p[:1]])

    values = tensor(np.random.default_rng(5).normal(size=(60, 3))) + tensor([0, 2, 0])
    exact, observables = experiments(model, lambda p: p[:1] + p[1:2], values)
    fits = fit_experiments(exact, None, zeros(1, 3), 60)
    rise = profiles_at(exact, None, fits, observables, zeros(1)).total[:, 0]
    lower, upper = (
        intervals(Scanner(exact, fits.best, Tolerance("fixed", 1, 68)), observables)[1].values.view(-1, 2).T
    )
    assert torch.equal(rise < 1, (lower < 0) & (upper > 0)) and 30 < (rise < 1).sum() < 50


def test_each_experiment_and_each_profile_takes_its_lowest_valley():
    """The valleys are at a = 1 and at a = -1, where b follows a. The second datum prefers one by Delta chi2 = 1."""

    def model(p):
        return concatenate([(p[:1] * p[:1] - 1) * 1000.0, p[:1], (p[1:2] - p[:1]) * 2.0, p[2:]])

    values = tensor([[0, 0.25, 0, 0], [0, -0.25, 0, 0]])
    exact, observables = experiments(model, lambda p: p[1:2], values, prior_width=1e6)
    fits = fit_experiments(exact, None, tensor([[1, 1, 0], [-1, -1, 0]]), 2)
    assert fits.best[:, 0].tolist() == pytest.approx([1, -1], abs=1e-3) and fits.elsewhere.tolist() == [
        False,
        True,
    ]
    rise = profiles_at(exact, None, fits, observables, tensor([-0.5])).total[:, 0]
    assert rise.tolist() == pytest.approx([2, 1], rel=5e-3)
