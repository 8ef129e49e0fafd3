"""PDFs at Q0 that are given by their values, and by no functional form.

The parameters of different forms cannot be averaged, but their PDFs can. This parametrisation holds such averages,
so that they can be evolved and written like any fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.parametrisations.parameters import Parameters
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.qcd import flavours, xgrid
from pdfscan.tensors import eye, indices


class TabulatedForm(Parametrisation):
    """Its parameters are the ``theory`` parameters, and then xf of each parton at the nodes and at ``x``.

    Each parton is a shape of its own. There are no bounds, and nothing is known at any other x.
    """

    def __init__(self, hadron: str, x: np.ndarray, theory: Sequence[str]) -> None:
        self.hadron, self.positive, self.bound_names = hadron, False, []
        self.mixing, self.theory, self.x = eye(len(flavours.PIDS)), list(theory), np.union1d(xgrid.NODES, x)
        names = [*theory, *(f"xf({pid}, {at})" for pid in flavours.PIDS for at in self.x)]
        self.parameters = Parameters(dict.fromkeys(names, 0.0))

    def values(self, form: Parametrisation, parameters: Tensor) -> Tensor:
        """The parameters (row, value) with which this form equals another ``form`` at its ``parameters`` (row, par)."""
        theory = form.at(Dual(parameters)).parameter(self.theory).value
        return torch.cat([theory, form.xf(parameters, self.x).flatten(1)], 1)

    def at(self, parameters: Dual) -> "TabulatedPoint":
        return TabulatedPoint(self, parameters)


@dataclass(frozen=True)
class TabulatedPoint:
    """The ``Point`` of a tabulated form."""

    form: TabulatedForm
    parameters: Dual

    @property
    def grid(self) -> Dual:
        return self.shapes(tuple(xgrid.NODES))

    def shapes(self, x: tuple[float, ...]) -> Dual:
        known = self.form.x.tolist()
        starts = len(self.form.theory) + len(known) * np.arange(len(flavours.PIDS))
        return self.parameters[indices(np.add.outer(starts, [known.index(at) for at in x]).ravel())]

    def parameter(self, names: Sequence[str]) -> Dual:
        return self.form.parameters.select(self.parameters, names)

    def slack(self) -> Dual:
        return self.parameters[:0]

    def integrable(self) -> Tensor:
        return self.parameters.value.isfinite().all(1)
