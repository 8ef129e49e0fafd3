"""What new data do to a published PDF set."""

from pdfscan.analysis.results.fit import marked
from pdfscan.analysis.results.notes import noted
from pdfscan.results import Array, Number, Result, Table


class Chi2Change(Result):
    """chi2 of the data for the published central member and for the updated one, with the same covariance."""

    points: int
    before: Number
    after: Number
    pseudodata: bool = False


class Shift(Result):
    """One error direction after the update, in units of the step to the set's own member."""

    value: float
    #: Its uncertainty before and after, at the confidence level of the tolerance.
    error_before: float
    error_after: float


class ObservableChange(Result):
    """The central value and the two ends, (3, bin), for the published set and for the updated one."""

    label: str
    before: Array
    after: Array


class Profile(Result):
    """The update of the set ``pdf``. Its table has a row for each bin of each observable."""

    pdf: str
    #: The folder of the updated LHAPDF set.
    set: str
    tolerance: str
    chi2: Chi2Change
    #: What moving along the error directions costs: the rise of chi2 for the set's own data.
    penalty: float
    datasets: dict[str, Chi2Change]
    shifts: dict[str, Shift]
    #: The fitted values of any theory parameters.
    theory_parameters: dict[str, float]
    observables: dict[str, ObservableChange]
    warnings: list[str]
    approximations: list[str]

    def table(self) -> Table:
        rows = [
            [name, k, *before, *after, self.tolerance]
            for name, one in self.observables.items()
            for k, (before, after) in enumerate(zip(one.before.T.tolist(), one.after.T.tolist()))
        ]
        values = [f"{when}_{key}" for when in ("before", "after") for key in ("central", "lower", "upper")]
        return Table(["observable", "bin", *values, "tolerance"], rows)

    def shifts_table(self) -> Table:
        rows = [[name, *one.values(), self.tolerance] for name, one in self.shifts.items()]
        return Table(["direction", "value", "error_before", "error_after", "tolerance"], rows)

    def __repr__(self) -> str:
        sets = {**self.datasets, "total": self.chi2}
        chi2 = [
            [marked(name, one.pseudodata), one.points, one.before, one.after] for name, one in sets.items()
        ]
        lines = [
            f"{self.pdf}, profiled at {self.tolerance}",
            Table(["data set", "points", "chi2 before", "after"], chi2),
            f"the shifts of the error directions add {self.penalty:.3g}",
        ]
        return noted("\n".join(map(str, lines)), self.approximations, self.warnings)
