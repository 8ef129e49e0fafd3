"""Compare a published set with its update by new data (see ``pdfsets/published_form.py``)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.results.profile import Chi2Change, Shift
from pdfscan.analysis.surface import Surface, hessian_ends
from pdfscan.dual import Dual
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.pdfsets.pdfset import gradients
from pdfscan.tensors import array
from pdfscan.theory.expressions import Formula

#: A warning names this many of the directions that are pulled too far.
_MOST_NAMED = 5


def range_warnings(shifts: Mapping[str, float]) -> list[str]:
    """A warning if the data move a direction beyond the set's own member, where the set says nothing of its chi2."""
    beyond = sorted((name for name, z in shifts.items() if abs(z) > 1), key=lambda name: -abs(shifts[name]))
    listed = ", ".join(f"{name} to {shifts[name]:.2f}" for name in beyond[:_MOST_NAMED])
    more = f" and {len(beyond) - _MOST_NAMED} more" * (len(beyond) > _MOST_NAMED)
    return [
        f"the data pull {listed}{more}, beyond the set's own members at -1 and 1; the update extrapolates there, "
        "and only a new fit can be trusted"
    ] * bool(beyond)


@dataclass(frozen=True)
class Update:
    """The parameters (member, par) of two Hessian sets at one tolerance, ``before`` and ``after`` the new data."""

    surface: Surface
    directions: Sequence[str]
    before: Tensor
    after: Tensor

    @staticmethod
    def of(surface: Surface, after: Tensor, tolerance: Tolerance, directions: Sequence[str]) -> "Update":
        """Before, each of the error ``directions`` reaches as far as its prior alone allows.

        If the set has the tolerance's confidence level, those are its own members.
        """
        free = surface.form.parameters
        places = [free.names.index(name) for name in directions]
        steps = torch.diag(tolerance.delta_chi2**0.5 / free.precision)[places]
        centre = free.start.clone()
        centre[places] = 0
        ends = centre + torch.stack([steps, -steps], 1).flatten(0, 1)
        return Update(surface, directions, torch.cat([centre[None], ends]), after)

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
            np.linalg.norm(gradients(array(own), "hessian"), axis=0) for own in (self.before, self.after)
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
        return [
            hessian_ends(array(observables(form.at(Dual(own))).value)) for own in (self.before, self.after)
        ]
