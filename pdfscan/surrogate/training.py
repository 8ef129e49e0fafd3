"""From the truth to trained networks: which points are learned from, and what each network has to learn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.errors import StageError
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.surrogate import component_network, scalar_training
from pdfscan.surrogate.component_network import ComponentNetwork
from pdfscan.surrogate.roles import CHECK, TRAIN
from pdfscan.surrogate.scalar_network import ScalarNetwork, remainder
from pdfscan.surrogate.trained import Inputs
from pdfscan.surrogate.training_points import POINTS_AT_ONCE, TrainingPoints
from pdfscan.surrogate.truth import Truth, split_into_parts
from pdfscan.tensors import indices, tensor

#: The fewest training points that the settings allow, and so also the fewest that may be left.
_FEWEST_POINTS = 10
#: A network of a chi2, or of an observable, stops training at this relative error. That is half of what validation
#: asks of the total chi2 by default, and a tenth of what it asks of an observable.
_CHI2_GOAL, _OBSERVABLE_GOAL = 3e-4, 1e-4
#: The goals are divided by this for a truth from outside, where no exact result will correct the ends of scans.
_UNCHECKED = 6


@dataclass(frozen=True)
class Target:
    """The ``values`` (row,) that one network learns: the chi2 of so many data ``points``, or else an observable."""

    name: str
    values: np.ndarray
    points: int | None = None


def scalar_targets(truth: Truth, with_chi2: bool) -> list[Target]:
    """One for each observable. ``with_chi2`` adds those of arXiv:2201.06586 for each set's chi2 and for the total."""
    targets = []
    if with_chi2:
        if (rest := remainder(truth.total, truth.sets)) is not None:
            targets.append(Target("remainder", rest, sum(truth.points.values())))
        targets += [
            Target(f"set-{k}", truth.sets[:, k], size) for k, size in enumerate(truth.points.values())
        ]
    return targets + [Target(f"observable-{k}", column) for k, column in enumerate(truth.observables.T)]


class Training:
    """The training of networks on the ``truth`` at the points ``drawn`` for ``form``.

    A point is left out if its truth is not finite, or if it lies more than ``max_delta_chi2`` above the centre.
    Such points are far outside any interval, and fitting them would cost accuracy where it matters.
    """

    def __init__(self, form: Parametrisation, drawn: TrainingPoints, truth: Truth, max_delta_chi2: float):
        self._form, self._drawn, self._truth = form, drawn, truth
        chi2 = truth.total + drawn.prior_chi2(form)
        #: For every point: its chi2 above the centre, priors included, and whether it is used in its role.
        self.delta_chi2 = chi2 - chi2[drawn.centre]
        finite = truth.finite & np.isfinite(self.delta_chi2)
        self.kept = finite & ((self.delta_chi2 <= max_delta_chi2) | (drawn.role == CHECK))
        self._learned = self.kept & (drawn.role == TRAIN)
        #: The rows that the networks learn from.
        self.rows = np.flatnonzero(self._learned)
        if len(self.rows) < _FEWEST_POINTS:
            raise StageError(
                f"only {len(self.rows)} training points are left; "
                "lower sample.delta_chi2 or raise train.max_delta_chi2"
            )

    def _inputs(self, inputs: Inputs) -> Tensor:
        batches = np.array_split(self.rows, len(self.rows) // POINTS_AT_ONCE + 1)
        return torch.cat([inputs(self._drawn.state(self._form, rows)).value for rows in batches])

    def scalar_network(self, target: Target, inputs: Inputs, iterations: int, checked: bool) -> ScalarNetwork:
        """``checked`` says whether the truth is pdfscan's own, so that scans will end on the exact values."""
        goal = (_CHI2_GOAL if target.points else _OBSERVABLE_GOAL) / (1 if checked else _UNCHECKED)
        values = tensor(target.values[self.rows])
        return scalar_training.train(self._inputs(inputs), values, target.points, iterations, goal)

    def component_network(
        self, components: Callable[[np.ndarray], Tensor], inputs: Inputs, quadratic: int
    ) -> ComponentNetwork:
        """One network for all data sets, whose ``components`` (row, component) are asked for part by part."""

        def batches() -> Iterator[tuple[Tensor, Tensor]]:
            for part in split_into_parts(self._drawn):
                if len(rows := part[self._learned[part]]):
                    yield indices(np.searchsorted(self.rows, rows)), components(rows)

        return component_network.train(
            self._inputs(inputs), batches(), quadratic, len(self._form.parameters.qcd)
        )

    def left_out(self, not_integrable: int) -> tuple[int, float]:
        """The number and the share of the training and test points that are not used, with those dropped before."""
        random = self._drawn.role != CHECK
        count = not_integrable + int((random & ~self.kept).sum())
        return count, count / (not_integrable + int(random.sum()))
