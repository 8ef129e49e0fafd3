"""A batch of Markov chains whose stationary density is exp(-E), with the energy E = chi2 / (2 T).

T is the square of the factor by which the errors are inflated. A chain's state is a valley of chi2 and a point z in
that valley's coordinates (``transport.py``). There are three kinds of move, each with its own Metropolis test:

- A *trajectory* of Hamiltonian Monte Carlo gives z a random momentum, and follows the force -dE/dz by leapfrog steps.
- A *jump* goes to a random valley, with the signs of z drawn anew. No trajectory would cross the ridge in between.
- A *draw* makes several such moves on the surrogate. It accepts their outcome with the probability
  min(1, exp(-change of [E(exact) - E(surrogate)])), so the chain samples the exact likelihood, however wrong the
  surrogate is. This needs the moves in between to be reversible as a whole, so their order reads the same backwards.

The walls of the bounds are far too steep for a leapfrog step, so they exert no force. A trajectory that finds itself
beyond one has its momentum mirrored in it instead, which keeps the kinetic energy and the volume in phase space.
The Metropolis test includes the walls.
"""

import math
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual, go_back
from pdfscan.inference.transport import Transport
from pdfscan.likelihood.total import Likelihood
from pdfscan.tensors import indices, tensor

#: The duration of a trajectory is drawn from this range. In a unit Gaussian, pi / 2 gives an independent sample, and
#: longer ones serve the tails that the map has not straightened.
_DURATION = (1.0, 3.0)
#: The most leapfrog steps of a trajectory, which bounds the time spent on a posterior that cannot be sampled.
_MOST_STEPS = 40
#: Each chain's step is shortened by exp(-this * u^3), with u uniform in (0, 1). Most steps are then nearly full, and
#: the occasional short one frees a chain from a narrow corner in which full steps are always rejected.
_STEP_SPREAD = 1.5
#: A draw has so many trajectories, so that its one exact evaluation is a small part of its time. So many jumps are
#: tried before, between and after them; each costs less than a leapfrog step.
_TRAJECTORIES, _JUMPS = 3, 2
#: A trajectory that ends beyond a wall is rejected, but its step was not at fault. In tuning the step it counts with
#: this probability, so that the step shrinks only if most trajectories end there.
_AT_A_WALL = 0.8


@dataclass(frozen=True)
class Position:
    """Where each chain is: its ``valley`` (row,), its ``z`` and ``parameters`` (row, par), and its ``energy`` (row,).

    That energy is the surrogate's. It includes -ln(Jacobian) of the map, which differs between valleys.
    """

    valley: Tensor
    z: Tensor
    parameters: Tensor
    energy: Tensor

    def where(self, moved: Tensor, other: "Position") -> "Position":
        """``other`` for the chains that have ``moved`` (row,), and this position for the rest."""
        pairs = ((getattr(other, one.name), getattr(self, one.name)) for one in fields(self))
        return Position(
            *(torch.where(moved if new.ndim == 1 else moved[:, None], new, old) for new, old in pairs)
        )


@dataclass(frozen=True)
class Chains:
    """The moves on the ``exact`` likelihood at a ``temperature`` T, led by ``guide``, which may be the same object."""

    exact: Likelihood
    guide: Likelihood
    temperature: float
    transport: Transport
    generator: np.random.Generator

    def _energy(self, likelihood: Likelihood, parameters: Tensor) -> Tensor:
        """E (row,), which is infinite where chi2 does not exist."""
        terms = likelihood.terms(likelihood.form.at(Dual(parameters)))
        squared = torch.cat([*(part.value for part in terms.residuals), terms.slack.value.clamp_max(0)], 1)
        chi2 = squared.square().sum(1) + (0 if terms.offset is None else terms.offset.value[:, 0])
        return chi2.nan_to_num(torch.inf, torch.inf, torch.inf) / (2 * self.temperature)

    def at(self, valley: Tensor, z: Tensor) -> Position:
        parameters = self.transport.parameters(z, valley)
        energy = self._energy(self.guide, parameters) - self.transport.log_jacobian[valley]
        return Position(valley, z, parameters, energy)

    def _slopes(self, valley: Tensor, z: Tensor) -> tuple[Tensor, Tensor | None]:
        """dE/dz (row, par) without the walls, and the unit normal of the walls, if any row is beyond one.

        That normal is zero for the other rows. Beyond several walls it is the gradient of their sum.
        """
        parameters = Dual.for_gradient(self.transport.parameters(z, valley))
        terms = self.guide.terms(self.guide.form.at(parameters))
        parts, weights = list(terms.residuals), [part.value for part in terms.residuals]
        if terms.offset is not None:
            parts, weights = [*parts, terms.offset], [*weights, torch.full_like(terms.offset.value, 0.5)]
        gradient = self.transport.pulled_back(z, valley, go_back(parts, weights)[0] / self.temperature)
        if not (beyond := terms.slack.value.clamp_max(0).nan_to_num(0)).any():
            return gradient, None
        normal = self.transport.pulled_back(z, valley, go_back([terms.slack], [beyond])[0])
        return gradient, (normal / normal.norm(dim=1, keepdim=True)).nan_to_num(0, 0, 0)

    def _accepted(self, rise: Tensor) -> Tensor:
        """The Metropolis test: true (row,) with the probability min(1, exp(-``rise``)), and never for NaN."""
        return rise < tensor(self.generator.standard_exponential(len(rise)))

    def _moved(self, start: Position, end: Position, rise: Tensor) -> Position:
        """Each point belongs to one valley alone, so a move that has left its own is rejected."""
        return start.where(
            self._accepted(rise) & (self.transport.valley_of(end.parameters) == end.valley), end
        )

    def trajectory(self, start: Position, step: float) -> tuple[Position, float]:
        """The chains after one trajectory with the leapfrog ``step``, and the mean probability of its test."""
        count = min(math.ceil(self.generator.uniform(*_DURATION) / step), _MOST_STEPS)
        steps = tensor(step * np.exp(-_STEP_SPREAD * self.generator.random((len(start.z), 1)) ** 3))
        first = tensor(self.generator.standard_normal(start.z.shape))
        z, momentum = start.z, first - steps / 2 * self._slopes(start.valley, start.z)[0]
        for left in reversed(range(count)):
            z = z + steps * momentum
            gradient, normal = self._slopes(start.valley, z)
            momentum = momentum - steps / 2 * gradient
            if not left:
                break
            if normal is not None:
                momentum = momentum - 2 * normal * (normal * momentum).sum(1, keepdim=True)
            momentum = momentum - steps / 2 * gradient
        end = self.at(start.valley, z)
        rise = end.energy - start.energy + (momentum.square() - first.square()).sum(1) / 2
        probability = (-rise).clamp_max(0).exp().nan_to_num(0)
        if normal is not None:
            probability[normal.any(1)] = _AT_A_WALL
        return self._moved(start, end, rise), float(probability.mean())

    def _jumps(self, position: Position) -> Position:
        for _ in range(_JUMPS):
            valley = indices(self.generator.integers(len(self.transport.minima), size=len(position.z)))
            end = self.at(valley, position.z * tensor(self.generator.choice([-1.0, 1.0], position.z.shape)))
            position = self._moved(position, end, end.energy - position.energy)
        return position

    def _correction(self, position: Position) -> Tensor:
        """E(exact) - E(surrogate), (row,)."""
        if self.exact is self.guide:
            return torch.zeros_like(position.energy)
        guided = position.energy + self.transport.log_jacobian[position.valley]
        return self._energy(self.exact, position.parameters) - guided

    def draws(self, position: Position, step: float, count: int) -> tuple[Position, Tensor, Tensor]:
        """The last position after ``count`` draws, their parameters, and whether the exact likelihood accepted them.

        Shapes: (chain, draw, par) and (chain, draw).
        """
        correction, samples, accepted = self._correction(position), [], []
        for _ in range(count):
            end = self._jumps(position)
            for _ in range(_TRAJECTORIES):
                end = self._jumps(self.trajectory(end, step)[0])
            new = self._correction(end)
            accepted.append(self._accepted(new - correction))
            position, correction = (
                position.where(accepted[-1], end),
                torch.where(accepted[-1], new, correction),
            )
            samples.append(position.parameters)
        return position, torch.stack(samples, 1), torch.stack(accepted, 1)
