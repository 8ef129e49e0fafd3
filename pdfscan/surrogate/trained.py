"""Trained networks as a likelihood and as observables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.likelihood.total import DataTerm, Likelihood
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import State
from pdfscan.surrogate.component_network import ComponentNetwork
from pdfscan.surrogate.expansion import Expansion
from pdfscan.surrogate.scalar_network import LearnedChi2, ScalarNetwork
from pdfscan.theory.predictor import Components, Predictor
from pdfscan.theory.strips import StripMatrix

#: From a batch of PDFs to the values (row, input) that a network reads.
Inputs = Callable[[State], Dual]
#: A point counts as surrounded by training points if this many of them lie further out in its direction.
#: With several, a single stray point does not count as coverage.
_FURTHER_OUT = 5


@dataclass(frozen=True)
class TrainingRegion:
    """Where in the form's parameters the networks have been trained.

    The training ``points`` (point, par) were drawn around ``members`` (1 + 2 direction, par): a centre, then the
    two ends of each direction.
    """

    members: Tensor
    points: Tensor

    @property
    def centre(self) -> Tensor:
        return self.members[0]

    def outside(self, parameters: Tensor) -> Tensor:
        """Whether the networks have to extrapolate to each row of ``parameters`` (row, par).

        Distances are measured in steps along the directions in which the training points were drawn.
        """
        to_steps = torch.linalg.pinv((self.members[1::2] - self.members[2::2]) / 2)
        trained, asked = ((own - self.centre) @ to_steps for own in (self.points, parameters))
        return (trained @ asked.T > asked.square().sum(1)).sum(0) < _FURTHER_OUT


@dataclass(frozen=True)
class Surrogate:
    """Networks that stand in for the theory of some data sets, whose numbers of ``points`` are given by name.

    chi2 comes either from ``components``, a network for the predictions, with the covariance at ``t0``, or from
    one network for each of the ``sets`` and one for the ``remainder`` of the total.
    """

    points: Mapping[str, int]
    #: Whether pdfscan can compute the same chi2 itself. It cannot if an outside program supplied the truth.
    exact_exists: bool
    #: The PDF values that the networks read, alone and with the free theory parameters after them.
    pdf_inputs: Inputs
    all_inputs: Inputs
    t0: np.ndarray
    components: ComponentNetwork | None = None
    sets: Sequence[ScalarNetwork] = ()
    remainder: ScalarNetwork | None = None
    observable_networks: Mapping[str, ScalarNetwork] = field(default_factory=dict)
    #: None if the training points were drawn from LHAPDF sets, which have no parameters.
    region: TrainingRegion | None = None
    #: What Newton steps use in place of ``components``, if the theory is pdfscan's own.
    expansion: Expansion | None = None

    def _predictor(self, model: FitModel, network: ComponentNetwork) -> Predictor:
        """The predictions from the network's components.

        pdfscan's own theory applies ratios and theory parameters after the network. An outside program's
        predictions already include them, so there the network reads the theory parameters too.
        """
        inputs = self.pdf_inputs if self.exact_exists else self.all_inputs
        components = Components(lambda state: network.hidden(inputs(state)), StripMatrix.of(network.readout))
        if self.exact_exists:
            return Predictor(components, [theory.operation for theory in model.theories.values()])
        return model.direct_predictor(components, list(self.points))

    def data_term(self, model: FitModel, weights: np.ndarray) -> DataTerm:
        """The learned chi2 of the data, with ``weights`` (variant, set)."""
        if self.components is None:
            return LearnedChi2(
                self.all_inputs, self.sets, self.remainder, list(self.points.values()), weights
            )
        covariance = model.covariance(self.t0, list(self.points))
        return model.data_term(covariance, weights, self._predictor(model, self.components))

    def likelihood(self, model: FitModel, weights: np.ndarray) -> Likelihood:
        return Likelihood(model.form, self.data_term(model, weights))

    @cached_property
    def observables(self) -> dict[str, Inputs]:
        """Each learned observable as a function of the PDFs."""

        def function(network: ScalarNetwork) -> Inputs:
            return lambda state: network(self.all_inputs(state))

        return {name: function(network) for name, network in self.observable_networks.items()}
