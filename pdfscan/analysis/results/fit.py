"""The best fit."""

from dataclasses import field

from pdfscan.results import Number, Result, Table


def marked(name: str, pseudodata: bool) -> str:
    return name + " (pseudo-data)" * pseudodata


class DataSetFit(Result):
    """How well the best fit describes one data set."""

    chi2: Number
    points: int
    #: The number of Gaussian standard deviations that has the same tail probability as this chi2.
    s: Number
    pseudodata: bool


class BestFit(Result):
    """The minimum of chi2. Its table has a row for each data set."""

    #: The total: that of the data with their joint covariance, plus ``prior_chi2`` and ``bound_chi2``.
    chi2: float
    points: int
    prior_chi2: float
    bound_chi2: float = 0.0
    #: The free parameters.
    parameters: dict[str, float]
    datasets: dict[str, DataSetFit]
    #: How far above the best fit each other local minimum of chi2 lies.
    other_minima: list[float] = field(default_factory=list)
    seconds: float

    def table(self) -> Table:
        rows = [[name, one.points, one.chi2, one.s, one.pseudodata] for name, one in self.datasets.items()]
        return Table(["dataset", "points", "chi2", "s", "pseudodata"], rows)

    def __repr__(self) -> str:
        rows = [[marked(name, one.pseudodata), one.points, one.chi2] for name, one in self.datasets.items()]
        total = f"chi2 = {self.chi2:.1f} for {self.points} points, with {self.prior_chi2:.1f} from the priors"
        return f"{total}\n{Table(['data set', 'points', 'chi2'], rows)}"
