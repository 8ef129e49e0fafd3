"""What is reported about explored forms, the ensemble of their fits, and their refits with another target."""

from dataclasses import field

from pdfscan.pdfsets.results import SumRuleCheck
from pdfscan.results import Array, Number, Result, Table, optional

#: The ensemble has not settled if the median error of its widths is above this. Two seeds then differ by about 20%.
_UNSETTLED = 0.15
#: Forms with up to this share of the weight may lack the target's uncertainty, which narrows that by 5%.
_WITHOUT_REFITS = 0.1


class CandidateShape(Result):
    """What sets one metamorph apart: the power of x in its polynomial, and the x of its control points."""

    stretch: float
    free: list[float]
    fixed: list[float] = field(default_factory=list)


class Candidate(Result):
    """One explored form, at its best fit."""

    name: str
    #: That of the data alone. It is None, and there are no ``parameters``, if its fit or its errors failed.
    chi2: float | None
    shapes: dict[str, CandidateShape]
    free_parameters: int
    parameters: dict[str, float] | None = optional()
    #: The lowest and the highest momentum fraction that its scans reach, within Eq. (1) of its own best fit.
    gluon_range: list[float] | None = optional()
    sea_range: list[float] | None = optional()
    #: Whether its chi2 passes Eq. (1) of arXiv:2505.13594, and whether it entered the combination.
    accepted: bool = False
    selected: bool = False
    #: The share of all its fits in the ensemble.
    weight: float | None = optional()


def candidates_table(candidates: list[Candidate]) -> Table:
    keys = ["name", "chi2", "free_parameters", "accepted", "selected", "weight"]
    return Table(keys, [[one.get(key) for key in keys] for one in candidates])


class EnsembleFits(Result):
    """Every fit of every explored form. Each field but ``q`` has one entry for each fit."""

    #: The scale in GeV of the momentum fractions ``valence``, ``sea`` and ``gluon``.
    q: float
    name: list[str]
    #: ``gluon`` or ``sea`` for a fit along the scan of that momentum, and ``nothing`` for a form's best fit.
    held: list[str]
    valence: Array
    sea: Array
    gluon: Array
    #: That of the data alone, and the fit's share in the ensemble.
    chi2: Array
    weight: Array

    def table(self) -> Table:
        keys = ["name", "held", "valence", "sea", "gluon", "chi2", "weight"]
        return Table(keys, list(zip(*(self[key] for key in keys))))


class WidthError(Result):
    """The relative error of the ensemble's widths at Q0, over all shapes and many x, from having only so many forms."""

    median: Number
    max: Number


class EnsembleSummary(Result):
    """The ``fits`` of explored forms that were pooled."""

    fits: int
    lowest_chi2: Number
    #: The number of equally weighted forms that would give as precise a mean, 1 / sum(weight^2).
    effective_forms: Number
    #: None for forms that were picked, and so are no random sample.
    width_error: WidthError | None
    sum_rules: SumRuleCheck


class RefitCounts(Result):
    """What became of one form's ``refits``, each with another replica of the target's PDFs."""

    refits: int
    kept: int
    not_converged: int
    median_chi2: Number
    #: Of the refits that were kept, if any were.
    sum_rules: SumRuleCheck | None


def ensemble_warnings(
    candidates: list[Candidate], ensemble: EnsembleSummary | None, refits: dict[str, RefitCounts]
) -> list[str]:
    """Warnings if more forms are needed, or if much of the result lacks the uncertainty of the target."""
    warnings = []
    if ensemble and ensemble.width_error and ensemble.width_error.median > _UNSETTLED:
        warnings.append(
            f"the explored forms' widths have not settled, and are uncertain by {ensemble.width_error.median:.0%}; "
            "raise meta_combine.explore.candidates"
        )
    lacking = [name for name, one in refits.items() if not one.kept]
    if "self" in lacking:
        warnings.append("no refit of self passes the chi2 selection, so it has no nuclear uncertainty")
    if (share := sum(one.weight or 0 for one in candidates if one.name in lacking)) > _WITHOUT_REFITS:
        warnings.append(
            f"forms with {share:.0%} of the weight have no refit that passes the chi2 selection, and so no nuclear "
            "uncertainty"
        )
    return warnings
