"""The summaries of the PDF sets that pdfscan writes: a fit's Hessian set, and a combination of several sets."""

from dataclasses import field

from pdfscan.analysis.results.ensemble import Candidate, EnsembleSummary, RefitCounts
from pdfscan.analysis.results.notes import noted
from pdfscan.pdfsets.results import MomentumFractions, ReductionReport
from pdfscan.results import Number, Result, Table, optional


class DirectionEnd(Result):
    """One of the two members along an eigenvector."""

    #: ``ok``: at the tolerance. ``at_limit``: at a bound. ``flat``: cut off inside the tolerance. Or ``failed``.
    status: str
    delta_chi2: Number
    #: The quantity that the tolerance limits, such as Delta chi2 + P.
    measure: Number


class Direction(Result):
    """An eigenvector of the Hessian of chi2."""

    eigenvalue: Number
    plus: DirectionEnd
    minus: DirectionEnd


class QcdMember(Result):
    """A ``member`` of a written ``set`` with another ``value`` of alpha_s, mc or mb, its ``parameter``."""

    set: str
    member: int
    parameter: str
    value: float
    delta_chi2: Number


class HessianSummary(Result):
    """The LHAPDF ``set`` of a fit. Member 2k - 1 is the plus end of direction k, and member 2k its minus end."""

    set: str
    members: int
    tolerance: str
    #: The rise of chi2 over which the finite differences were taken.
    step: float
    #: Whether the ends were found on an exact likelihood.
    checked: bool
    directions: list[Direction]
    variations: list[QcdMember] | None = optional()
    failure: str | None
    warnings: list[str] = field(default_factory=list)
    approximations: list[str]

    def table(self) -> Table:
        rows = [
            [k, one.eigenvalue, one.plus.delta_chi2, one.plus.status, one.minus.delta_chi2, one.minus.status]
            for k, one in enumerate(self.directions, 1)
        ]
        ends = [f"{side}_{key}" for side in ("plus", "minus") for key in ("delta_chi2", "status")]
        return Table(["direction", "eigenvalue", *ends], rows)

    def __repr__(self) -> str:
        return noted(f"{self.set}, at {self.tolerance}\n{self.table()}", self.approximations, self.warnings)


class CombinedInput(Result):
    """One of the sets that were pooled."""

    name: str
    members: int
    weight: float


class CombinationSummary(Result):
    """The combined LHAPDF ``set``, whose errors are at 68% CL. Its table has a row for each momentum fraction."""

    #: If ``set`` includes the uncertainty of a nuclear target: the set without it, and the refits of each form.
    set_without_nuclear: str | None = optional()
    nuclear: dict[str, RefitCounts] | None = optional()
    set: str
    hadron: str
    inputs: list[CombinedInput]
    reduction: ReductionReport
    momentum_fractions: MomentumFractions
    #: The explored forms, and the ensemble of their fits.
    models: list[Candidate]
    ensemble: EnsembleSummary | None = optional()
    warnings: list[str]
    approximations: list[str]

    def table(self) -> Table:
        fractions = self.momentum_fractions
        rows = [[name, fractions.q, one.mean, one.std] for name, one in fractions.shares.items()]
        return Table(["momentum_fraction", "q", "mean", "std"], rows)

    def __repr__(self) -> str:
        return noted(f"{self.set}, at 68% CL\n{self.table()}", self.approximations, self.warnings)
