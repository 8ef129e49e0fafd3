"""The settings of the stage `lm-scan`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pdfscan.config import fit
from pdfscan.sections import (
    Confidence,
    Flavour,
    Fraction,
    Index,
    Many,
    Name,
    NonNegative,
    Positive,
    Section,
    refuse,
)

MAX_SCAN_POINTS = 1001
Flavours = Annotated[Many[Flavour], Field(min_length=1)]
SIX: list[Flavour] = ["g", "u", "d", "ubar", "dbar", "s"]


class Curves(Section):
    """The PDFs xf(x, Q) of some flavours at one scale, over a range of x."""

    flavours: Flavours = SIX
    q: Positive | None = None
    """The scale in GeV. By default it is the starting scale Q0."""
    x_min: Fraction = 1e-5
    x_max: Fraction = 0.8
    points: Annotated[int, Field(ge=2, le=MAX_SCAN_POINTS)] = 50
    """The number of values of x from `x_min` to `x_max`."""

    @model_validator(mode="after")
    def _range(self) -> Self:
        if self.x_min >= self.x_max:
            raise refuse("x_min", "must be below x_max")
        return self


class Bands(Curves):
    """Uncertainty bands of the PDFs, from one Lagrange-multiplier scan for each flavour and value of x."""

    confidence: Confidence | None = None
    """The confidence level of these bands in per cent. By default it is that of the other scans."""
    overlay: Many[fit.PdfSource] = []
    """LHAPDF sets whose bands are drawn for comparison, rescaled to the same confidence level."""
    ends_of: Many[Name] = []
    """Observables for which the PDFs at the two ends of the scan are drawn as well."""


class RatioMap(Section):
    """The uncertainties of all ratios f_i(x1) / f_j(x2), by scans and by the Hessian (Fig. 9 of arXiv:2201.06586)."""

    flavours: Flavours = SIX
    x: Annotated[list[Fraction], Field(min_length=2, max_length=40)] = [
        3e-5, 7e-5, 3e-4, 7e-4, 3e-3, 7e-3, 0.01, 0.02, 0.06, 0.1, 0.2, 0.6,
    ]  # fmt: skip
    """The values that x1 and x2 each run through."""
    q: Positive | None = None
    """The scale in GeV. By default it is the starting scale Q0."""


class LmScan(Section):
    """The stage `lm-scan`: Lagrange-multiplier scans, and the analyses that are built on them.

    A scan finds the lowest chi2 at each fixed value of an observable. Its interval ends where the rise of chi2,
    with any penalty, reaches the tolerance.
    """

    observables: Many[Name] | None = None
    """The names of the observables to scan. By default, all that are a single number."""
    likelihood: Literal["surrogate", "exact"] = "surrogate"
    """`surrogate` searches on the trained surrogate, and checks the ends with the exact theory. `exact` needs
    no training, and suits a few scans."""
    confidence: Confidence | None = None
    """Report intervals at this confidence level in per cent, with the tolerance rescaled to it. By default it
    is `tolerance.confidence`."""
    points: Annotated[int, Field(ge=3, le=MAX_SCAN_POINTS)] = 21
    """The number of points on each profile of chi2."""
    weights: dict[Name, NonNegative] = {}
    """Factors on the chi2 of data sets, by name, for this stage only. They need no new training. 0 removes a set."""
    export: Many[Name] = []
    """Observables for which the best fit and the PDFs at the two ends of the scan are written as an LHAPDF set."""
    plots: Index = 24
    """Only this many scans, the first ones, get a figure."""
    bands: Many[Bands] = []
    """Uncertainty bands of the PDFs. {} gives six flavours at Q0."""
    ratio_map: RatioMap | None = None
    """The uncertainties of all ratios of two PDFs. {} gives six flavours at twelve values of x."""
    removal: Many[Name] = []
    """Observables to scan again without each data set in turn, to see which data constrain them."""
    contours: list[tuple[Name, Name]] = []
    """Pairs of observables, for the contour in their plane on which the tolerance is reached."""
    contour_rays: Annotated[int, Field(ge=4, le=MAX_SCAN_POINTS)] = 32
    """The number of directions from the best fit along which each contour is found."""
    sensitivities: Many[Curves] = []
    """PDFs for which to give the L2 sensitivity: the change of each data set's chi2 when the PDF rises by its
    Hessian uncertainty."""
    correlations: list[Many[Name]] = []
    """Groups of observables and data sets. The correlation cosines within each group are found from the Hessian
    sets."""
    spectra: list[Many[Name]] = []
    """Groups of binned observables and data sets. Each group is drawn in one figure, with Hessian uncertainties."""
