"""The results that the Python interface returns. They add a figure to what an analysis found."""

from pathlib import Path
from typing import TYPE_CHECKING

from pdfscan.analysis.results import fit, prediction, sampling, scans, surveys
from pdfscan.analysis.results.notes import noted, pseudodata_notes
from pdfscan.analysis.results.scans import LowerMinimum
from pdfscan.report.stamp import marking_pseudodata
from pdfscan.results import Array, Result, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Noted(Result):
    """What qualifies a result: ``warnings``, and the ``approximations`` of the theory behind it."""

    warnings: list[str]
    approximations: list[str]

    @property
    def uses_pseudodata(self) -> bool:
        return bool(pseudodata_notes(self.approximations))

    def __repr__(self) -> str:
        return noted(super().__repr__(), self.approximations, self.warnings)


class Scan(_Noted, scans.Scan):
    """The scan of one quantity: its ``central`` value, its ``lower`` and ``upper`` end, and its ``profile``.

    >>> scan = fit.scan("d / u", x=0.3, q=100)
    >>> scan.lower.value < scan.central < scan.upper.value
    True
    >>> scan["upper"]["status"]
    'ok'
    >>> list(scan.to_frame().columns[:4])
    ['value', 'delta_chi2', 'penalty', 'priors']
    >>> scan.figure().savefig("d_over_u.png")
    """

    #: A point below the best fit, if the scan came upon one.
    lower_minimum: LowerMinimum | None

    def figure(self) -> "Figure":
        """Delta chi2 against the quantity, in total and for each data set."""
        from pdfscan.report.scan_plots import scan_figure

        with marking_pseudodata(self.uses_pseudodata):
            return scan_figure(self)


class Bands(_Noted, surveys.Bands):
    """Uncertainty bands of PDFs by both methods. ``scan`` and ``hessian`` are (central, lower, upper; flavour; x).

    >>> bands = fit.bands("g", q=100, points=3)
    >>> bands.scan.shape
    (3, 1, 3)
    >>> list(bands.to_frame().columns[:6])
    ['flavour', 'x', 'q', 'central', 'lower', 'upper']
    >>> bands.figure().savefig("gluon.png")
    """

    #: A point below the best fit, if a scan came upon one.
    lower_minimum: LowerMinimum | None

    def figure(self) -> "Figure":
        """A panel for each flavour, with the bands relative to the best fit."""
        from pdfscan.report.survey_plots import bands_figure

        with marking_pseudodata(self.uses_pseudodata):
            return bands_figure(self)


class Comparison(sampling.Comparison):
    """The interval of each of the ``observables`` by the Hessian, a scan, replicas and the posterior.

    >>> compared = pdfscan.run("default", settings={"replicas.count": 10}, until="replicas").compare("gluon")
    >>> list(compared.to_frame()["method"])
    ['hessian', 'scan', 'replicas']
    """

    def figure(self) -> "Figure":
        """A panel for each observable, with the distributions of the samples."""
        from pdfscan.report.method_plots import comparison_figure

        with marking_pseudodata(bool(pseudodata_notes(self.approximations))):
            return comparison_figure(self)


class BestFit(_Noted, fit.BestFit):
    """The minimum of chi2: its ``parameters``, and ``chi2`` in total and for each of the ``datasets``.

    >>> best = fit.best_fit
    >>> best.points == best.to_frame()["points"].sum().item()
    True
    >>> best.figure().savefig("chi2.png")
    """

    def figure(self) -> "Figure":
        """chi2 per point of each data set."""
        from pdfscan.report.fit_plots import chi2_figure

        with marking_pseudodata(self.uses_pseudodata):
            return chi2_figure(self.datasets)


class Prediction(prediction.Prediction):
    """What a PDF set predicts: ``chi2`` and ``predictions`` of each of the ``datasets``, and the ``observables``.

    >>> result = pdfscan.predict("default", "runs/default/hessian/current/default_hessian", evolve=True)
    >>> len(result.datasets["HERA"].predictions) == result["datasets"]["HERA"]["points"]
    True
    >>> result.figure().savefig("chi2.png")
    """

    def figure(self) -> "Figure":
        """chi2 per point of each data set."""
        from pdfscan.report.fit_plots import chi2_figure

        with marking_pseudodata(any(one.pseudodata for one in self.datasets.values())):
            return chi2_figure(self.datasets)

    def write(self, folder: str | Path) -> None:
        """Write the predictions as CSV into ``folder``, with the tables and figures of data against theory.

        >>> pdfscan.predict({"observables": {"g": {"pdf": "g", "x": 0.1, "q": 10}}}, "runs/default").write("out")
        """
        from pdfscan.report import pull_figures
        from pdfscan.report.drawings import draw_into
        from pdfscan.report.tables_out import write_csv, write_pulls

        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
        write_csv(folder / "predictions.csv", self.table())
        if self.pulls:
            write_pulls(folder, self.pulls)
            figures = pull_figures.overview(self.pulls) | pull_figures.each_set(
                self.pulls, [self.pdf.removesuffix("/0")]
            )
            draw_into(folder, figures, any(one.pseudodata for one in self.datasets.values()))


class Chi2(Result):
    """chi2 at some parameters. Each array has one entry for each row of parameters.

    >>> chi2 = fit.chi2()
    >>> chi2.total.shape, chi2.datasets["HERA"].shape
    ((1,), (1,))
    """

    #: That of all data with their joint covariance, plus the priors and the bounds.
    total: Array
    priors: Array
    #: The Tier-2 penalty, which is no part of ``total``.
    penalty: Array
    #: Each set's own chi2.
    datasets: dict[str, Array]

    def table(self) -> Table:
        columns = [self.total, self.priors, self.penalty, *self.datasets.values()]
        return Table(
            ["total", "priors", "penalty", *self.datasets], list(zip(*(one.tolist() for one in columns)))
        )

    def __repr__(self) -> str:
        """The parts run down the page, since there are many, and the first rows of parameters across it."""
        header, rows = self.table()
        shown = rows[:5]
        return str(Table(["part", *(f"row {k}" for k in range(len(shown)))], list(zip(header, *shown))))
