"""Which value of alpha_s or of a quark mass each data set prefers."""

from pdfscan.results import Number, Result, Table


class Preference(Result):
    """One set's own ``chi2`` at each value, its minimum, and where it has risen by 1. None is beyond the range."""

    points: int
    value: float | None
    lower: float | None
    upper: float | None
    chi2: list[Number]


class Preferences(Result):
    """The global fit over the whole range of a ``parameter``. Its table has a row for each data set."""

    parameter: str
    #: The value in the global fit.
    best: float
    #: The values of the parameter. The key is ``values``.
    observable_values: list[float]
    #: The total chi2 above its minimum at each, and whether the fit there converged.
    delta_chi2: list[Number]
    converged: list[bool]
    datasets: dict[str, Preference]

    def table(self) -> Table:
        rows = [
            [self.parameter, name, one.points, one.value, one.lower, one.upper, one.chi2[-1] - one.chi2[0]]
            for name, one in self.datasets.items()
        ]
        return Table(
            ["parameter", "dataset", "points", "preferred", "lower", "upper", "rise_over_range"], rows
        )

    def curves(self) -> Table:
        columns = [self.observable_values, self.delta_chi2, *(one.chi2 for one in self.datasets.values())]
        return Table([self.parameter, "delta_chi2", *self.datasets], list(zip(*columns)))
