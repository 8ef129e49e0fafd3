"""Compare a published set with its update by new data (see ``pdfsets/published_form.py``)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.results.profile import Chi2Change, Shift
from pdfscan.analysis.surface import Surface, hessian_ends
from pdfscan.confidence import exact_sigmas, sigmas
from pdfscan.dual import Dual
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.pdfsets.pdfset import gradients
from pdfscan.tensors import array
from pdfscan.theory.expressions import Formula

#: A warning names this many of the directions that are pulled too far.
_MOST_NAMED = 5


def range_warnings(shifts: Mapping[str, float], replicas: int | None = None) -> list[str]:
    """A warning if the data move a direction beyond the set's own members, where the set says nothing of its chi2.

    Those of a Hessian set are at z = 1. So many ``replicas`` reach as far as the Gaussian quantile beyond which one of
    them is expected: 2.6 standard deviations for 100.
    """
    reach = max(1.0, exact_sigmas(100 - 100 / replicas)) if replicas else 1.0
    limit = (
        f"the {reach:.2g} standard deviations that the replicas cover"
        if replicas
        else "the set's own members at -1 and 1"
    )
    beyond = sorted(
        (name for name, z in shifts.items() if abs(z) > reach), key=lambda name: -abs(shifts[name])
    )
    listed = ", ".join(f"{name} to {shifts[name]:.2f}" for name in beyond[:_MOST_NAMED])
    more = f" and {len(beyond) - _MOST_NAMED} more" * (len(beyond) > _MOST_NAMED)
    return [
        f"the data pull {listed}{more}, beyond {limit}; the update extrapolates there, "
        "and only a new fit can be trusted"
    ] * bool(beyond)


@dataclass(frozen=True)
class Update:
    """The parameters (member, par) of two Hessian sets, ``before`` and ``after`` the new data.

    Both are at the published set's own confidence level. Errors are quoted at the tolerance's, by multiplying them with
    ``scale``, as LHAPDF does.
    """

    surface: Surface
    directions: Sequence[str]
    before: Tensor
    after: Tensor
    scale: float

    @staticmethod
    def of(
        surface: Surface, after: Tensor, tolerance: Tolerance, directions: Sequence[str], confidence: float
    ) -> "Update":
        """``after`` is at ``tolerance``, and errors are to be quoted at ``confidence``.

        Before, each of the error ``directions`` reaches as far as its prior alone allows, to the set's own members.
        """
        free = surface.form.parameters
        places = [free.names.index(name) for name in directions]
        steps = torch.diag(tolerance.delta_chi2**0.5 / free.precision)[places]
        centre = free.start.clone()
        centre[places] = 0
        ends = centre + torch.stack([steps, -steps], 1).flatten(0, 1)
        scale = sigmas(confidence) / sigmas(tolerance.confidence)
        return Update(surface, directions, torch.cat([centre[None], ends]), after, scale)

    def ends(self, values: np.ndarray) -> np.ndarray:
        """(central, lower and upper; ...) from the ``values`` (member, ...) on either set."""
        return hessian_ends(values[0] + self.scale * (values - values[0]))

    def chi2(self) -> tuple[Chi2Change, dict[str, Chi2Change], float]:
        """That of all data and of each set, and the priors' chi2 after the update."""
        found, sets = self.surface.final.chi2(torch.stack([self.before[0], self.after[0]])), {}
        for (name, one), (before, after) in zip(
            self.surface.model.datasets.items(), found.datasets.T.tolist()
        ):
            sets[name] = Chi2Change(
                points=len(one.measurement), before=before, after=after, pseudodata=one.pseudodata
            )
        before, after = (found.total - found.priors - found.bounds).tolist()
        total = Chi2Change(points=sum(one.points for one in sets.values()), before=before, after=after)
        return total, sets, float(found.priors[1])

    def shifts(self) -> dict[str, Shift]:
        errors = [
            self.scale * np.linalg.norm(gradients(array(own), "hessian"), axis=0)
            for own in (self.before, self.after)
        ]
        names = self.surface.form.parameters.names
        return {
            name: Shift(value=value, error_before=float(before), error_after=float(after))
            for name, value, before, after in zip(names, self.after[0].tolist(), *errors)
            if name in self.directions
        }

    def intervals(self, formulas: Sequence[Formula]) -> list[np.ndarray]:
        """The central values and ends (3, formula), before and after."""
        observables, form = self.surface.model.observables(formulas), self.surface.form
        return [self.ends(array(observables(form.at(Dual(own))).value)) for own in (self.before, self.after)]
