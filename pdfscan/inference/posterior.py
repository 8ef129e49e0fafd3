"""Sample the posterior: choose the valleys, tune the chains of ``chains.py``, and run them until they agree.

Convergence is judged by the rank-normalised split R-hat and the bulk effective sample size of arXiv:1903.08008, as
ArviZ computes them. R-hat compares the spread of all chains with that within each half of a chain, and is 1 if they
are alike. Chains start in equal numbers in every valley, so R-hat also shows it if they fail to pass between those.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from arviz_stats.base import array_stats
from torch import Tensor

from pdfscan.inference.chains import Chains, Position
from pdfscan.inference.minimise import local_curvature
from pdfscan.inference.transport import Transport
from pdfscan.likelihood.total import Likelihood
from pdfscan.progress import progress
from pdfscan.tensors import array, indices, threads_for, zeros

#: A valley is sampled if a Gaussian around its minimum holds this share of the largest such Gaussian's probability.
#: That estimate ignores bounds and tails, so the limit is a hundred times below a share that would matter.
_NEGLIGIBLE = 1e-4
#: The map of each valley is fitted to so many chains.
_TUNING_CHAINS = 32
#: The shares of the warm-up. After each but the last, the maps are fitted anew to the samples so far, without the
#: given share of the earliest.
_WINDOWS, _UNSETTLED = (0.06, 0.08, 0.14, 0.24, 0.4, 0.08), 0.3
#: While the maps are learned, the temperature is this much higher, so that the samples reach into the tails.
_HEATING = 1.15
#: The leapfrog step starts at the first value. It stays below the second, a quarter of the step that is unstable in
#: a unit Gaussian, to allow for steeper tails.
_FIRST_STEP, _LONGEST_STEP = 0.1, 0.5
#: It is tuned so that these shares of the trajectories are accepted: while the maps are learned, and in the end. The
#: latter is high since the tails are several times stiffer than the bulk. With 0.8 the step of the global fit is
#: twice as long, and chains stick in a tail for hundreds of draws.
_EARLY_ACCEPTANCE, _ACCEPTANCE = 0.8, 0.93
#: Chains are checked after every so many draws. The first ones, in which they settle among the valleys, are discarded.
_DRAWS_AT_ONCE, _DISCARDED = 50, 10
#: A batch of chains stops once R-hat - 1 is below this share of what is allowed. The final test, which also compares
#: the batches with each other, then seldom fails by chance.
_MARGIN = 0.9


@dataclass(frozen=True)
class Convergence:
    """The effective sample size ``ess`` and ``r_hat`` of each parameter, (par,)."""

    ess: np.ndarray
    r_hat: np.ndarray

    @staticmethod
    def of(samples: np.ndarray) -> "Convergence":
        """For ``samples`` (chain, draw, par). Chains that never moved have an infinite R-hat, and no ESS."""
        with np.errstate(all="ignore"):
            ess, r_hat = (
                test(samples, chain_axis=0, draw_axis=1) for test in (array_stats.ess, array_stats.rhat)
            )
        return Convergence(
            np.where(np.isfinite(r_hat), ess, 0.0), np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf)
        )

    def reaches(self, ess: float, r_hat: float) -> bool:
        return bool(self.ess.min() >= ess and self.r_hat.max() < r_hat)


@dataclass(frozen=True)
class Sampler:
    """Tuned ``chains`` with their leapfrog ``step``, and the ``position`` in which the warm-up has ended."""

    chains: Chains
    step: float
    position: Position

    def sample(
        self, count: int, most_draws: int, ess: float, r_hat: float, generator: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Run ``count`` chains until they reach ``ess`` and ``r_hat``, or for ``most_draws``.

        Returns the samples (chain, draw, par), and the share of draws that the exact likelihood accepted.
        """
        chains, valleys = replace(self.chains, generator=generator), len(self.chains.transport.minima)
        rows = indices(
            np.arange(count) % valleys * _TUNING_CHAINS + generator.permutation(_TUNING_CHAINS)[:count]
        )
        samples, accepted = np.zeros((count, 0, self.position.z.shape[1])), 0
        with threads_for(count):
            position = chains.draws(
                chains.at(self.position.valley[rows], self.position.z[rows]), self.step, _DISCARDED
            )[0]
            for left in progress(range(most_draws, 0, -_DRAWS_AT_ONCE), "draws"):
                position, new, passed = chains.draws(position, self.step, min(left, _DRAWS_AT_ONCE))
                samples, accepted = np.concatenate([samples, array(new)], 1), accepted + int(passed.sum())
                if Convergence.of(samples).reaches(ess, 1 + _MARGIN * (r_hat - 1)):
                    break
        return samples, accepted / samples[..., 0].size


def _first_transport(likelihood: Likelihood, minima: Tensor, temperature: float) -> Transport:
    """Linear maps for those ``minima`` (valley, par) that hold any probability to speak of."""
    curvature = local_curvature(likelihood, minima) / temperature
    log_share = -likelihood.chi2(minima).total / (2 * temperature) - curvature.logdet() / 2
    kept = log_share > log_share.max() + math.log(_NEGLIGIBLE)
    return Transport.linear(minima[kept], curvature[kept])


def _window(
    chains: Chains, start: Position, step: float, length: float, goal: float
) -> tuple[list[Position], float]:
    """The positions after each of about ``length`` trajectories, and the step at which ``goal`` of them pass."""
    positions = [start]
    for done in range(math.ceil(length)):
        position, accepted = chains.trajectory(positions[-1], step)
        positions.append(position)
        # The changes shrink, so that the step settles.
        step = min(step * math.exp(3 * (accepted - goal) / (1 + done) ** 0.5), _LONGEST_STEP)
    return positions[1:], step


def tuned_sampler(
    exact: Likelihood,
    guide: Likelihood | None,
    minima: Tensor,
    temperature: float,
    warmup: int,
    generator: np.random.Generator,
) -> Sampler:
    """A sampler of exp(-chi2 / (2 ``temperature``)) around the local ``minima`` (valley, par) of ``exact``.

    It is tuned on ``guide``, if there is one, over ``warmup`` trajectories in which each chain keeps to its valley.
    """
    transport = _first_transport(exact, minima, temperature)
    chains = Chains(exact, guide or exact, _HEATING * temperature, transport, generator)
    valleys, size = transport.minima.shape
    valley, step, visited = torch.arange(valleys).repeat_interleave(_TUNING_CHAINS), _FIRST_STEP, []
    z = zeros(len(valley), size)
    for share in progress(_WINDOWS[:-1], "warm-up"):
        positions, step = _window(chains, chains.at(valley, z), step, share * warmup, _EARLY_ACCEPTANCE)
        visited += [one.parameters for one in positions]
        settled = torch.stack(visited[int(_UNSETTLED * len(visited)) :], 1)
        transport, z = transport.refitted(settled.view(valleys, -1, size))
        chains, z = replace(chains, transport=transport), z.view(settled.shape)[:, -1]
    chains = replace(chains, temperature=temperature)
    positions, step = _window(chains, chains.at(valley, z), step, _WINDOWS[-1] * warmup, _ACCEPTANCE)
    return Sampler(chains, step, positions[-1])
