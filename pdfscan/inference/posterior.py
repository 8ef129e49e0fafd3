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
from pdfscan.tensors import array, indices, threads_for, zeros

#: A valley is sampled if a Gaussian around its minimum holds this share of the largest such Gaussian's probability.
#: That estimate ignores bounds and tails, so the limit is a hundred times below a share that would matter.
_NEGLIGIBLE = 1e-4
#: The map of each valley is fitted to so many chains.
_TUNING_CHAINS = 32
#: The shares of the warm-up. After each but the last, the maps are fitted anew to the second part of its samples.
_WINDOWS, _UNSETTLED = (0.08, 0.08, 0.12, 0.2, 0.42, 0.1), 0.25
#: The leapfrog step starts at the first value, and is tuned so that the second share of trajectories is accepted. It
#: stays below the third, a quarter of the step that is unstable in a unit Gaussian, to allow for steeper tails.
#: That share is high since the tails are several times stiffer than the bulk. With 0.8, the step of the global fit
#: is twice as long, and chains stick in a tail for hundreds of draws.
_FIRST_STEP, _ACCEPTANCE, _LONGEST_STEP = 0.1, 0.93, 0.5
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
            while left := most_draws - samples.shape[1]:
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
    chains, (valleys, size) = (
        Chains(exact, guide or exact, temperature, transport, generator),
        transport.minima.shape,
    )
    valley, step = torch.arange(valleys).repeat_interleave(_TUNING_CHAINS), _FIRST_STEP
    position = chains.at(valley, zeros(len(valley), size))
    for window, share in enumerate(_WINDOWS, 1):
        visited = []
        for done in range(math.ceil(share * warmup)):
            position, accepted = chains.trajectory(position, step)
            # The changes shrink within a window, so that the step settles.
            step = min(step * math.exp(3 * (accepted - _ACCEPTANCE) / (1 + done) ** 0.5), _LONGEST_STEP)
            visited.append(position.parameters)
        if window < len(_WINDOWS):
            settled = torch.stack(visited[int(_UNSETTLED * len(visited)) :], 1)
            transport, z = transport.refitted(settled.view(valleys, -1, size))
            chains = replace(chains, transport=transport)
            position = chains.at(valley, z.view(settled.shape)[:, -1])
    return Sampler(chains, step, position)
