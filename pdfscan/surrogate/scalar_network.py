"""The networks of Table 1 of arXiv:2201.06586, and the likelihood that they make up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.jet import Jet
from pdfscan.partons.form import State
from pdfscan.tensors import indices, tensor


@dataclass(frozen=True)
class ScalarNetwork:
    """``layers`` are (weights, biases). Three make a chi2 network: tanh, x^2 + 2, and positive output weights.

    Two make an observable's: tanh, and a linear output.
    """

    layers: Sequence[tuple[Tensor, Tensor]]

    @property
    def size(self) -> int:
        return sum(weights.numel() + biases.numel() for weights, biases in self.layers)

    def squares(self, inputs: Jet) -> tuple[Jet, Tensor]:
        """A chi2 network as residuals, whose squares add up to it but for a constant."""
        (first, shift), (second, offset), (output, bias) = self.layers
        residuals = ((inputs @ first + shift).tanh() @ second + offset) * output[:, 0].sqrt()
        return residuals, bias + 2 * output.sum()

    def __call__(self, inputs: Jet) -> Jet:
        """Shapes: (row, input) -> (row, 1)."""
        if len(self.layers) == 3:
            residuals, constant = self.squares(inputs)
            return (residuals * residuals).sum() + constant
        (first, shift), (output, bias) = self.layers
        return (inputs @ first + shift).tanh() @ output + bias


class LearnedChi2:
    """The data's chi2 from a network for the total and one for each set.

    A weight w adds (w - 1) times the set's own chi2, so correlations with other sets stay in the total.
    """

    def __init__(
        self,
        inputs: Callable[[State], Jet],
        total: ScalarNetwork,
        sets: Sequence[ScalarNetwork],
        points: Sequence[int],
        weights: np.ndarray,
    ) -> None:
        self._inputs, self._total, self._sets, self._extra = inputs, total, sets, tensor(weights - 1)
        self._changed = np.flatnonzero((weights != 1).any(0)).tolist()
        self.points = indices(points) * indices(weights > 0)

    def _terms(self, inputs: Jet, variant: Tensor | None) -> tuple[list[Jet], Jet]:
        residuals, constant = self._total.squares(inputs)
        offset = residuals[:1] * 0.0 + constant
        extra = self._extra if len(self._extra) == 1 else self._extra[variant]
        for k in self._changed:
            offset = offset + self._sets[k](inputs) * extra[:, k, None]
        return [residuals], offset

    def terms(self, state: State, variant: Tensor | None) -> tuple[list[Jet], Jet | None]:
        return self._terms(self._inputs(state), variant)

    def chi2(self, state: State, variant: Tensor | None) -> tuple[Tensor, Tensor]:
        inputs = self._inputs(state)
        (residuals,), offset = self._terms(inputs, variant)
        total = residuals.value.square().sum(1) + offset.value[:, 0]
        return total, torch.cat([network(inputs).value for network in self._sets], 1)
