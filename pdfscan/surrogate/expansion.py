"""The expansion: all predictions as a quadratic polynomial in a few numbers, on which Newton steps are cheap.

Let v be what the theory reads: xf on the x grid, and any theory parameters. DIS is linear in v and hadron collisions
are bilinear, so the second-order expansion around the best fit is exact for both, however far the form's parameters
move. That is why it holds in every valley of chi2, where a network that was trained near the best fit does not. Only
ratios and the dependence on theory parameters are approximated.

The expansion is cheap since thousands of predictions T can move in only a few ways that chi2 notices:

    T = T_best + hidden @ readout,    hidden_n = y_n + sum_ij y_i core_inj y_j,    y = (v - v_best) @ project.

The rows of ``readout`` are orthonormal under the data's inverse covariance, so chi2 is the sum of about a hundred
squares, whatever the number of data points. Only the leading y enter the quadratic term.

A ratio whose denominator is loosely known is no polynomial. For the few data sets that are worst in this, numerators
and denominators are therefore further hidden numbers, and are divided as in the exact theory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from torch import Tensor

from pdfscan.dual import Dual, quadratic
from pdfscan.likelihood.total import Likelihood
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import State
from pdfscan.tensors import zeros
from pdfscan.theory.operations import Quotient
from pdfscan.theory.predictor import Components, Operation, Predictor
from pdfscan.theory.strips import StripMatrix


def as_ratio(operation: Operation) -> Operation:
    """The same operation on its numerators and denominators, which may be far fewer than its components."""
    size = operation.steps[0].undivided.numel() if operation.steps else operation.components
    ratio = Quotient.named("ratio", [size, size], zeros(size))
    return replace(operation, components=2 * size, steps=[ratio, *operation.steps[1:]])


@dataclass(frozen=True)
class Expansion:
    """The polynomial of the module's equation, with y = grid @ ``by_grid`` + theory @ ``by_theory`` + ``bias``.

    ``theory`` are the free parameters at the positions ``reads`` (theory,). Each has a y of its own, ahead of the
    others, which serves only in the quadratic term. One hidden number is 1, and its read-out is T_best. The data
    sets that are ``divided`` (set,) have their numerators and denominators read out, and all others their predictions.
    """

    reads: Tensor
    divided: Tensor
    by_grid: Tensor
    by_theory: Tensor
    bias: Tensor
    core: Tensor
    readout: Tensor

    @cached_property
    def _rounded_core(self) -> Tensor:
        """The core in single precision. The quadratic term is small, so chi2 changes by about 1e-6."""
        return self.core.float()

    def hidden(self, names: Sequence[str], state: State) -> Dual:
        """The hidden numbers (row, hidden). ``names`` are those of the theory parameters."""
        y = state.grid @ self.by_grid + self.bias
        if names:
            y = y + state.parameter(names) @ self.by_theory
        return y[len(names) :] + quadratic(y[: len(self.core)], self._rounded_core)

    def predictor(self, model: FitModel) -> Predictor:
        """The predictions of all of the model's data sets."""
        hidden = partial(self.hidden, [model.form.parameters.names[k] for k in self.reads.long().tolist()])
        operations = [
            as_ratio(theory.operation) if divided else Operation(theory.operation.points)
            for theory, divided in zip(model.theories.values(), self.divided.tolist())
        ]
        return Predictor(Components(hidden, StripMatrix.of(self.readout)), operations)

    def likelihood(self, model: FitModel, t0: np.ndarray, weights: np.ndarray | None = None) -> Likelihood:
        """Like ``model.likelihood``, with these predictions."""
        return Likelihood(model.form, model.data_term(model.covariance(t0), weights, self.predictor(model)))
