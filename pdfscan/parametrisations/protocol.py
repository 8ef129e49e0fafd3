"""What the rest of pdfscan needs to know of a parametrisation.

A parametrisation, or form, turns parameters into xf(x, Q0). It does so through a few *shapes*, such as the
u valence or the gluon, of which each flavour is a fixed sum. FK tables are folded with those sums once, so a fit
only ever evaluates the shapes.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.parametrisations.parameters import Affine, Parameters
from pdfscan.qcd import flavours


class State(Protocol):
    """A batch of PDFs at Q0, as predictions and observables see it. Each row is one PDF."""

    @property
    def grid(self) -> Dual:
        """What FK tables act on: xf of every shape on the x grid, (row, shape * node).

        For a published set, whose tables are folded with its own grid, it is the weight of each member.
        """

    def shapes(self, x: tuple[float, ...]) -> Dual:
        """xf of every shape at other x, (row, shape * x)."""

    def parameter(self, names: Sequence[str]) -> Dual:
        """Parameters by name, whether free, fixed or tied, (row, name)."""


class Point(State, Protocol):
    """A parametrisation at a batch of parameter values: the state of a fit."""

    @property
    def parameters(self) -> Dual:
        """The free parameters, (row, par)."""

    def slack(self) -> Dual:
        """The distance (row, bound) from each of the form's bounds; negative beyond it."""

    def integrable(self) -> Tensor:
        """Whether the sum-rule integrals exist, (row,)."""


class Parametrisation(Protocol):
    """From parameters to xf at Q0. An implementation sets the attributes and provides ``at``."""

    parameters: Parameters
    #: "proton" or "pion".
    hadron: str
    #: (flavour, shape): how much of each shape each parton holds.
    mixing: Tensor
    #: Whether the bounds keep every shape positive at Q0.
    positive: bool
    #: What each column of ``Point.slack`` keeps, in words.
    bound_names: Sequence[str]
    #: The flavours whose values at Q0 tell this form's PDFs apart. They are the surrogate's inputs.
    surrogate_inputs: Sequence[str] = flavours.SIX
    #: Whether the parameters are error directions already, which the Hessian's should then stay close to.
    error_directions: bool = False

    @abstractmethod
    def at(self, parameters: Dual) -> Point:
        """The PDFs for the free ``parameters`` (row, par), with the sum rules applied."""

    def require_unchanged(self) -> None:
        """Refuse to go on if the form is no longer the function that it was. Only a user's code can change."""
        return

    def require_accurate(self, best: Tensor) -> None:
        """Refuse a ``best`` fit (par,) whose sum rules are inaccurate. Only a user's shapes can be that rough."""
        return

    def check_x(self, x_min: float) -> None:
        """Refuse a calculation that needs PDFs down to ``x_min``, if there are none. Only a published set ends."""
        return

    def at_start(self) -> Point:
        return self.at(Dual(self.parameters.start[None]))

    def xf(self, parameters: Tensor, x: np.ndarray) -> Tensor:
        """xf at Q0. Shapes: parameters (row, par) -> (row, flavour, x)."""
        shapes = self.at(Dual(parameters)).shapes(tuple(x)).value
        return self.mixing @ shapes.view(len(parameters), -1, len(x))


class Declaration(Protocol):
    """A form as its author defines it, before the settings change, fix, tie or limit any of its parameters."""

    @property
    def start(self) -> Mapping[str, float]:
        """Every parameter with its starting value, on which its default prior is centred."""

    @property
    def fixed(self) -> Mapping[str, float]:
        """The parameters that are fixed unless the settings free them."""

    @property
    def tied(self) -> Mapping[str, str]:
        """The parameters that equal another unless the settings free them."""

    @property
    def bounds(self) -> Mapping[str, Affine]:
        """Sums of parameters that must not turn negative. Each key says in words what it keeps."""

    def form(self, parameters: Parameters, positive: bool) -> Parametrisation:
        """The form with the final ``parameters``, which may include some that only the theory uses."""
