"""What a given PDF set predicts."""

from pdfscan.analysis.results.fit import marked
from pdfscan.analysis.results.pulls import Pulls
from pdfscan.results import Number, Result, Table, optional


class Ends(Result):
    """The lower and the upper end of a band, for each point or bin."""

    lower: list[Number]
    upper: list[Number]


class PredictionBands(Result):
    """A band for some of the observables and data sets, by name."""

    #: In per cent. A band from scale variations has none.
    confidence: float | None = optional()
    observables: dict[str, Ends]
    datasets: dict[str, Ends]


class DataSetPrediction(Result):
    """One data set's chi2 for a given PDF set, and the prediction for each point that passes the cuts."""

    chi2: Number
    #: With the covariance of the set's PDF errors, at 68% CL, added to that of the data.
    chi2_with_pdf_errors: Number | None = optional()
    points: int
    predictions: list[Number]
    pseudodata: bool


class Prediction(Result):
    """What one member of a PDF set predicts. Its table has a row for each point and for each bin of an observable."""

    #: The set and the member, as NAME/MEMBER.
    pdf: str
    #: That of the data alone, with their joint covariance.
    chi2: Number
    chi2_with_pdf_errors: Number | None = optional()
    points: int
    datasets: dict[str, DataSetPrediction]
    observables: dict[str, list[Number]]
    #: The PDF errors, unless a single member was asked for.
    uncertainties: PredictionBands | None = optional()
    #: The envelope of the seven-point scale variation, if it was asked for.
    scale_bands: PredictionBands | None = optional()
    #: The shifted data, pulls and nuisance parameters.
    pulls: Pulls | None = optional()
    warnings: list[str]
    approximations: list[str]

    def table(self) -> Table:
        series = [("dataset", name, one.predictions) for name, one in self.datasets.items()]
        series += [("observable", name, values) for name, values in self.observables.items()]
        bands = {key: one for key, one in (("", self.uncertainties), ("scale_", self.scale_bands)) if one}
        rows = []
        for kind, name, values in series:
            ends = [one[f"{kind}s"].get(name) for one in bands.values()]
            rows += [
                [kind, name, k, value, *(own and own[side][k] for own in ends for side in ("lower", "upper"))]
                for k, value in enumerate(values)
            ]
        sides = [key + side for key in bands for side in ("lower", "upper")]
        return Table(["kind", "name", "bin", "prediction", *sides], rows)

    def __repr__(self) -> str:
        sets = [[marked(name, one.pseudodata), one.points, one.chi2] for name, one in self.datasets.items()]
        values = [[name, len(own), own[0]] for name, own in self.observables.items()]
        tables = [
            Table(["data set", "points", "chi2"], sets),
            Table(["observable", "bins", "first value"], values),
        ]
        title = f"{self.pdf}: chi2 = {self.chi2:.1f} for {self.points} points"
        return "\n".join([title, *(str(table) for table in tables if table.rows)])
