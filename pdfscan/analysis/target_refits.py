"""Carry the uncertainty of a fixed target, such as tungsten, into a fit: steps 2 and 3 of arXiv:2505.13594.

The fit is repeated with each of many Monte Carlo replicas of the target's PDFs. The spread of these *refits* is
the uncertainty that the target adds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.exploration import FittedForm, FixedData, chi2_window
from pdfscan.analysis.results.ensemble import RefitCounts
from pdfscan.errors import InputError
from pdfscan.inference.minimise import fit
from pdfscan.model import FitModel
from pdfscan.pdfsets import replicas
from pdfscan.pdfsets.moments import check_sum_rules
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.tensors import array, indices, tensor
from pdfscan.theory.fk_tables import FkTable
from pdfscan.theory.predictor import FoldedTheory, Predictor, exact_components, table_mixing
from pdfscan.theory.strips import StripMatrix

#: A refit has converged once a step gains less than this in chi2, which is far below any tolerance. It starts at
#: the central fit, and counts as not converged if it needs more than so many steps.
_PRECISION, _ITERATIONS = 1e-3, 100
#: arXiv:2505.13594 refits five forms with every replica. More forms share that many refits, since only the pooled
#: spread of all enters the result. Each gets at least the second number, so that it has a spread of its own.
_FULLY_REFITTED, _LEAST_REFITS = 5, 4


def target_replicas(target: PdfSet, count: int, generator: np.random.Generator) -> np.ndarray:
    """Replicas as weights (replica, member) on the target's members.

    A Monte Carlo set gives its own. A Hessian set gives random ones by Eqs. (2)-(3), shifted so that their mean is
    its central member.
    """
    if len(target) < 3:
        raise InputError(f"{target.name} has no error members")
    if target.error_type == "replicas":
        return np.eye(len(target))[1 : count + 1]
    normals = replicas.balanced_normals(generator, count, replicas.directions(target.error_type, len(target)))
    weights = replicas.member_weights(target.error_type, target.confidence, normals, "asymmetric")
    return weights - weights.mean(0) + np.eye(len(target))[0]


def share_replicas(count: int, forms: int) -> np.ndarray:
    """Which of ``count`` replicas each of so many ``forms`` is refitted with, (form, refit). They take turns."""
    each = min(count, max(_LEAST_REFITS, -(-_FULLY_REFITTED * count // max(forms, 1))))
    return np.arange(forms * each).reshape(forms, each) % count


def with_varied_target(
    model: FitModel, t0: np.ndarray, theories: Sequence[FoldedTheory], weights: np.ndarray, name: str
) -> FixedData:
    """The model's data, with one variant of the likelihood for each replica of the target ``name``.

    The FK tables of ``theories`` have a leading axis over the target's members. Predictions are linear in the
    target's PDFs, so the ``weights`` (replica, member) turn that axis into one over replicas.
    """
    table = FkTable.concatenate([one.table for one in theories])

    def predictor_for(mixing: Tensor) -> Predictor:
        components = exact_components(table, table_mixing(model.evolution, mixing))
        if not components.readout.varies:
            raise InputError(f"meta_combine.nuclear.target: no data set uses '{name}'")
        readout = StripMatrix.of(torch.tensordot(tensor(weights), components.readout.dense(), 1))
        return Predictor(replace(components, readout=readout), [one.operation for one in theories])

    return FixedData(model, t0, predictor_for)


def refit(central: FittedForm, data: FixedData, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parameters (refit, par) and the data's chi2 (refit,) for the target's replicas ``numbers``.

    chi2 is infinite where the fit did not converge.
    """
    likelihood, variant = data.likelihood(central.form), indices(numbers)
    starts = central.best.expand(len(variant), -1)
    solution = fit(likelihood, starts, variant, precision=_PRECISION, iterations=_ITERATIONS)
    chi2 = torch.where(solution.converged, likelihood.chi2(solution.parameters, variant).data, torch.inf)
    return array(solution.parameters), array(chi2)


@dataclass(frozen=True)
class Refits:
    """All refits of one form: their ``parameters`` (refit, par) and ``chi2`` (refit,).

    ``lowest_chi2`` is that of the best of all forms with the central target, for so many data ``points``.
    """

    central: FittedForm
    parameters: np.ndarray
    chi2: np.ndarray
    lowest_chi2: float
    points: int

    @property
    def kept(self) -> Tensor:
        """The parameters (refit, par) of those within the ``chi2_window`` of the lowest chi2."""
        limit = self.lowest_chi2 + chi2_window(self.points, len(self.central.best))
        return tensor(self.parameters[self.chi2 < limit])

    def counts(self) -> RefitCounts:
        kept = self.kept
        return RefitCounts(
            refits=len(self.chi2),
            kept=len(kept),
            not_converged=int(np.isinf(self.chi2).sum()),
            median_chi2=float(np.median(self.chi2)),
            sum_rules=check_sum_rules([(self.central.form, kept)]) if len(kept) else None,
        )
