"""The summaries of the four steps from a best fit to a validated surrogate.

Their keys ``replicas``, ``training_replicas`` and ``test_replicas`` count training points, which
arXiv:2201.06586 calls replicas.
"""

from pdfscan.analysis.results.fit import BestFit
from pdfscan.analysis.results.notes import noted
from pdfscan.results import Number, Result, Table, optional


class SampleSummary(Result):
    """The best fit, and how many training points were drawn. Its table is that of the best fit, if there is one."""

    #: None if chi2 is known only to an outside program.
    best_fit: BestFit | None
    warnings: list[str] | None = optional()
    #: The number of points with each role: train, test and check.
    replicas: dict[str, int]
    #: The numbers of the points that were dropped because a sum-rule integral diverges there.
    not_integrable: list[int]
    approximations: list[str]

    def table(self) -> Table:
        if self.best_fit is None:
            return Table(["role", "training_points"], list(self.replicas.items()))
        return self.best_fit.table()

    def __repr__(self) -> str:
        return noted(str(self.best_fit or self.table()), self.approximations, self.warnings or [])


class TruthSummary(Result):
    """What was computed exactly at the training points. Its table has a row for each quantity to be learned."""

    replicas: int
    #: Whether pdfscan computed chi2 itself, and so can check scans. If not, it came from an outside program.
    exact_likelihood: bool
    #: The number of data points of each set.
    datasets: dict[str, int]
    observables: list[str]
    #: The files that hold the predictions. There are none if those are not known, or were not stored.
    parts: list[str]
    #: The numbers of the training points at which a value is not finite.
    not_finite: list[int]

    def table(self) -> Table:
        sets = [["dataset", name, points] for name, points in self.datasets.items()]
        return Table(
            ["kind", "name", "points"], [*sets, *(["observable", one, 1] for one in self.observables)]
        )


class LeftOut(Result):
    """The drawn points that the surrogate neither learns from nor is tested on: why, how many, and which share."""

    rule: str
    replicas: int
    fraction: float


class TrainingSummary(Result):
    """The networks that were trained. Its table has a row for each."""

    #: "components" for one network of all predictions, or "paper" for one network of each set's chi2.
    architecture: str
    exact_likelihood: bool
    datasets: dict[str, int]
    observables: list[str]
    #: The number of weights of each network, and the training time of those that are trained by iteration.
    network_parameters: dict[str, int]
    network_seconds: dict[str, float]
    training_replicas: int
    left_out: LeftOut

    def table(self) -> Table:
        rows = [
            [name, size, self.network_seconds.get(name)] for name, size in self.network_parameters.items()
        ]
        return Table(["network", "parameters", "seconds"], rows)


class RelativeErrors(Result):
    """|surrogate - truth| / |truth| on the test points: the 95th percentile, and the largest.

    A chi2 below its number of data points is divided by that number instead.
    """

    relative_error_p95: Number
    relative_error_max: Number


class Accuracy(Result):
    """The surrogate's errors in the total chi2, in each data set's chi2 and in each learned observable."""

    total: RelativeErrors
    datasets: dict[str, RelativeErrors]
    observables: dict[str, RelativeErrors]
    #: The largest absolute error of Delta chi2 at the eigenvector sets and halfway to them.
    eigenvector_delta_chi2_error_max: Number

    @property
    def errors(self) -> list[tuple[str, RelativeErrors]]:
        return [("total", self.total), *self.datasets.items(), *self.observables.items()]

    def table(self) -> Table:
        rows = [[name, one.relative_error_p95, one.relative_error_max] for name, one in self.errors]
        return Table(["quantity", "relative_error_p95", "relative_error_max"], rows)


class ValidationSummary(Accuracy):
    """The accuracy on all test points, and whether it meets the ``thresholds``."""

    #: If the points were drawn from LHAPDF sets: the accuracy on those of each set, which must all pass.
    pdf_sets: dict[str, Accuracy] | None = optional()
    passed: bool
    #: The first threshold that was missed, in words.
    failure: str | None
    thresholds: dict[str, float]
    test_replicas: int
    #: How far above the centre the test points lie, which is the range that the errors speak for.
    median_test_delta_chi2: Number
    left_out: LeftOut

    def __repr__(self) -> str:
        return f"{self.failure or 'the surrogate passed validation'}\n{self.table()}"
