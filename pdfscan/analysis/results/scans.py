"""The results of Lagrange-multiplier scans of single observables: intervals, profiles, removals and contours."""

import math
from dataclasses import field
from typing import Any, Literal

from pdfscan.results import Number, Result, Table, optional

#: How an end came about. ``ok``: the profile reaches the tolerance there. ``at_limit``: a physical bound came first,
#: or alpha_s or a mass is at the end of its tables.
#: ``unbounded``: the observable runs away inside the tolerance. ``failed``: the fits did not converge.
Status = Literal["ok", "at_limit", "unbounded", "failed"]
SIDES = ("lower", "upper")
#: The columns with which every table gives an interval, and those that qualify it.
INTERVAL_COLUMNS = ["central", "lower", "upper", "lower_status", "upper_status"]
REMARK_COLUMNS = [f"{side}_{key}" for key in ("prior_dominated", "constrained_by") for side in SIDES]
HESSIAN_COLUMNS = ["hessian_lower", "hessian_upper"]
_SETS_NAMED = 3


def with_errors(central: float, low: float, high: float) -> str:
    """A value and the distances to its two ends, as 0.564 +0.425 -0.490, with three digits in the larger."""
    size = max(abs(high - central), abs(low - central), 1e-300)
    digits = 2 - math.floor(math.log10(size))
    if not -3 <= digits <= 7:
        return f"{central:.4g} {high - central:+.3g} {low - central:+.3g}"
    digits = max(digits, 0)
    return f"{central:.{digits}f} {high - central:+.{digits}f} {low - central:+.{digits}f}"


class Endpoint(Result):
    """One end of an interval."""

    #: The observable there; None unless the status is ``ok`` or ``at_limit``.
    value: float | None
    status: Status
    delta_chi2_plus_penalty: Number
    delta_chi2: Number
    #: The Tier-2 penalty P.
    penalty: Number
    #: Whether the profile changes valleys here, and P jumps over the tolerance as it does.
    jump: bool = False
    #: The data sets that stop the scan, strongest first.
    constrained_by: list[str] = field(default_factory=list)
    #: The priors' share of ``delta_chi2``.
    prior_delta_chi2: Number
    #: Whether priors three times as wide move this end by more than 5% of the interval.
    prior_dominated: bool
    #: Whether an exact likelihood had the last word, and not a network alone.
    checked: bool
    #: How far the observable got, also where there is no ``value``.
    reached: Number
    #: The free parameters there. A removal study does not keep them.
    parameters: dict[str, Number] | None = optional()
    #: For an end that is not ``checked``: whether the networks had to extrapolate to it.
    outside_training_region: bool | None = optional()
    #: Those of alpha_s, mc and mb that are at an end of their tables here, if any. The status is then ``at_limit``.
    cut_by_range: list[str] | None = optional()


class Interval(Result):
    """The value of an observable at the best fit, and the two ends of its scan."""

    central: Number
    lower: Endpoint
    upper: Endpoint

    @property
    def ends(self) -> dict[str, Endpoint]:
        return {"lower": self.lower, "upper": self.upper}

    @property
    def in_words(self) -> str:
        low, high = self.lower.value, self.upper.value
        if low is not None and high is not None:
            return with_errors(self.central, low, high)
        ends = [end.status if end.value is None else f"{end.value:.4g}" for end in self.ends.values()]
        return f"{self.central:.4g} (lower end {ends[0]}, upper end {ends[1]})"

    @property
    def stopped_by(self) -> list[str]:
        """A phrase for each end that data sets stop."""
        phrases = []
        for side, end in self.ends.items():
            if names := end.constrained_by:
                more = f" and {len(names) - _SETS_NAMED} more" if len(names) > _SETS_NAMED else ""
                phrases.append(f"{side} end stopped by {', '.join(names[:_SETS_NAMED])}{more}")
        return phrases

    @property
    def remarks(self) -> str:
        """What a reader must know before quoting the interval; empty if there is nothing."""
        notes = []
        for side, end in self.ends.items():
            flags = {
                "at a bound, or at zero": end.status == "at_limit" and not end.cut_by_range,
                f"cut short by the range of {' and '.join(end.cut_by_range or ())}": end.cut_by_range,
                "at a jump between two valleys": end.jump,
                "set by the priors": end.prior_dominated and end.value is not None,
                "outside the training region": end.outside_training_region,
            }
            notes += [f"{side} end {note}" for note, raised in flags.items() if raised]
        return "; ".join(notes + ["not checked on an exact likelihood"] * (not self.lower.checked))

    def interval_cells(self) -> list[Any]:
        """The cells under INTERVAL_COLUMNS."""
        return [self.central, self.lower.value, self.upper.value, self.lower.status, self.upper.status]

    def remark_cells(self) -> list[Any]:
        """The cells under REMARK_COLUMNS."""
        ends = self.ends.values()
        return [*(end.prior_dominated for end in ends), *("; ".join(end.constrained_by) for end in ends)]


class HessianInterval(Result):
    """The ends by the Hessian method. They are None if the observable is undefined on an eigenvector set."""

    lower: float | None
    upper: float | None


class Profile(Result):
    """Delta chi2 and its parts at the points of a scan, in ascending order of the observable."""

    #: The observable at each point. Its key is ``values``.
    observable_values: list[Number]
    delta_chi2: list[Number]
    penalty: list[Number]
    priors: list[Number]
    datasets: dict[str, list[Number]]

    def table(self) -> Table:
        columns = [
            self.observable_values,
            self.delta_chi2,
            self.penalty,
            self.priors,
            *self.datasets.values(),
        ]
        return Table(["value", "delta_chi2", "penalty", "priors", *self.datasets], list(zip(*columns)))


class Scan(Interval):
    """The scan of one observable. It prints its interval, and its table is that of its profile."""

    label: str
    hessian: HessianInterval
    #: The rule that ends the interval, in words.
    tolerance: str
    profile: Profile
    #: The LHAPDF set with the PDFs at both ends, if it was asked for and both have a value.
    set: str | None = optional()

    @property
    def hessian_in_words(self) -> str:
        low, high = self.hessian.lower, self.hessian.upper
        return "-" if low is None or high is None else with_errors(self.central, low, high)

    def table(self) -> Table:
        return self.profile.table()

    def __repr__(self) -> str:
        rows = [
            [side, end.value, end.status, self.hessian[side], ", ".join(end.constrained_by[:_SETS_NAMED])]
            for side, end in self.ends.items()
        ]
        table = Table(["end", "scan", "status", "Hessian", "stopped by"], rows)
        lines = [f"{self.label}: {self.in_words} ({self.tolerance})", str(table), self.remarks]
        return "\n".join(filter(None, lines))


class Removal(Interval):
    """An observable's interval with all data, and ``without`` each data set in turn."""

    label: str
    hessian: HessianInterval
    without: dict[str, Interval]

    def table(self) -> Table:
        intervals: dict[str, Interval] = {"": self, **self.without}
        rows = [[name, *one.interval_cells(), *one.remark_cells()] for name, one in intervals.items()]
        return Table(["without", *INTERVAL_COLUMNS, *REMARK_COLUMNS], rows)


class ContourLevel(Result):
    """One closed line, with an entry in each list for each ray from the best fit."""

    tolerance: str
    #: The probability inside the line for a Gaussian, which is less than that of the interval in one dimension.
    coverage: float
    #: The two observables at the end of each ray. Its key is ``values``.
    observable_values: list[list[Number]]
    status: list[Status]
    prior_dominated: list[bool] = field(default_factory=list)
    constrained_by: list[list[str]] = field(default_factory=list)
    delta_chi2_plus_penalty: list[Number]


class Contour(Result):
    """The region that two observables may take together."""

    observables: list[str]
    labels: list[str]
    central: list[Number]
    levels: list[ContourLevel]

    def table(self) -> Table:
        rows = [
            [*self.observables, level.tolerance, *values, status]
            for level in self.levels
            for values, status in zip(level.observable_values, level.status)
        ]
        return Table(["first", "second", "tolerance", "first_value", "second_value", "status"], rows)


class LowerMinimum(Result):
    """A point that a scan came upon, whose chi2 lies below that of the best fit."""

    delta_chi2: float
    parameters: dict[str, float]
