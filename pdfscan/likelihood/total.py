"""The whole figure of merit that fits minimise, as a function of the parameters a:

    chi2 = chi2_data + sum_j ((a_j - centre_j) / width_j)^2 + sum_b (min(0, slack_b) / WALL_WIDTH)^2.

The second term holds the Gaussian priors. The third keeps the bounds of the form, such as positivity: it is zero
inside them, and a steep wall outside. Every term is a square, which the minimiser makes use of.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.parametrisations.protocol import Parametrisation, Point, State

#: A fit that oversteps a bound by this much pays 1 in chi2. Positivity bounds keep a margin of five such widths
#: (``BOUND_MARGIN``), so a fit that leans on one is still positive.
WALL_WIDTH = 4e-4
#: Larger batches are evaluated in parts, which limits the memory.
_ROWS_AT_ONCE = 512


class DataTerm(Protocol):
    """The chi2 of the data, whether computed exactly or by a surrogate.

    It may have several variants, which differ in the weights of the sets or in their FK tables. ``variant`` (row,)
    then says which one each row of ``state`` is evaluated with.
    """

    #: The number of points of each set, (variant, set). It is zero for a set that the variant leaves out.
    points: Tensor

    def terms(self, state: State, variant: Tensor | None) -> tuple[list[Dual], Dual | None]:
        """For the minimiser: blocks (row, n) of residuals whose squares add up to chi2, and any offset (row, 1)."""

    def chi2(self, state: State, variant: Tensor | None) -> tuple[Tensor, Tensor]:
        """For results: the total (row,) with the joint covariance, and each set's own chi2 (row, set)."""


@runtime_checkable
class TakesValues(Protocol):
    """A ``DataTerm`` that compares predictions with data, and so can do that for other data too."""

    def with_values(self, values: Tensor) -> DataTerm:
        """The same errors and weights, with one variant for each row of central ``values`` (variant, point)."""


@dataclass(frozen=True)
class Terms:
    """A function as the minimiser takes it: sum(residuals^2) + sum(min(0, slack)^2) + offset.

    ``residuals`` come in blocks (row, n), and ``slack`` is (row, bound). ``offset`` (row, 1) is for a term that is
    no square, such as the logarithm in xFitter's chi2.
    """

    residuals: list[Dual]
    slack: Dual
    offset: Dual | None


def walls(point: Point) -> Dual:
    """The slack (row, bound) of the bounds in units of ``WALL_WIDTH``. Where negative, its square adds to chi2."""
    return point.slack() / WALL_WIDTH


@dataclass(frozen=True)
class Likelihood:
    """chi2 as a function of the parameters of ``form``: that of the ``data``, the priors and the bounds.

    Every prior that is only an assumption is ``prior_scale`` times as wide as the form's parameters state.
    In pseudo-experiments each variant has its own ``centres`` (variant, par) of the priors.
    """

    form: Parametrisation
    data: DataTerm
    prior_scale: float = 1.0
    centres: Tensor | None = None

    @cached_property
    def _precision(self) -> Tensor:
        return self.form.parameters.loosened(self.prior_scale)

    @cached_property
    def size(self) -> int:
        """The number of data points, in the variant that has most."""
        return int(self.data.points.sum(1).max())

    def _prior_pulls(self, parameters: Dual, variant: Tensor | None) -> Dual:
        """(parameter - centre) / width, (row, par)."""
        centre = self.form.parameters.centre if self.centres is None else self.centres[variant]
        return (parameters - centre) * self._precision

    def terms(self, point: Point, variant: Tensor | None = None) -> Terms:
        """chi2 at ``point`` term by term, with derivatives if its parameters carry them."""
        residuals, offset = self.data.terms(point, variant)
        return Terms([*residuals, self._prior_pulls(point.parameters, variant)], walls(point), offset)

    def points(self, variant: Tensor | None) -> Tensor:
        """The number of points of each set, (row or 1, set)."""
        return self.data.points if len(self.data.points) == 1 else self.data.points[variant]

    def chi2(self, parameters: Tensor, variant: Tensor | None = None) -> Chi2:
        """chi2 and its parts for each row of ``parameters`` (row, par)."""
        parts = []
        for rows in torch.arange(len(parameters)).split(_ROWS_AT_ONCE):
            point = self.form.at(Dual(parameters[rows]))
            own = None if variant is None else variant[rows]
            data, sets = self.data.chi2(point, own)
            priors = self._prior_pulls(point.parameters, own).value.square().sum(1)
            bounds = (point.slack().value.clamp_max(0) / WALL_WIDTH).square().sum(1)
            parts.append(Chi2.of(data, priors, bounds, sets))
        return Chi2.concatenate(parts)

    def smooth(self, parameters: Tensor) -> Tensor:
        """chi2 (row,) of the data and the priors alone. The walls of the bounds would spoil finite differences."""
        parts = []
        for chunk in parameters.split(_ROWS_AT_ONCE):
            terms = self.terms(self.form.at(Dual(chunk)))
            total = torch.cat([part.value for part in terms.residuals], 1).square_().sum(1)
            parts.append(total if terms.offset is None else total + terms.offset.value[:, 0])
        return torch.cat(parts)
