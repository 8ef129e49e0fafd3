"""The settings of the stage `lm-scan`."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from pdfscan.config import fit
from pdfscan.errors import InputError
from pdfscan.qcd.flavours import combinations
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
from pdfscan.theory import expressions

MAX_SCAN_POINTS = 1001
Flavours = Annotated[Many[Flavour], Field(min_length=1)]
SIX: list[Flavour] = ["g", "u", "d", "ubar", "dbar", "s"]
LUMINOSITIES = ["gg", "qg", "qqbar", "qq"]
#: By default luminosities end at this share of sqrt(s). Above it, the antiquarks are hardly known.
_HIGHEST_MASS = 0.3
#: Every curve is a scan at each of its points, and a panel of its figure.
_MOST_CURVES = 30


class Curves(Section):
    """Expressions in the PDFs xf(x, Q) at one scale over a range of x, or in luminosities over a range of mass."""

    flavours: Annotated[Many[Name], Field(min_length=1, max_length=_MOST_CURVES)] = [*SIX]
    """Partons, or expressions in them such as `dbar / ubar`. With `sqrt_s` they are luminosities instead: by default
    gg, qg, qqbar and qq."""
    q: Positive | None = None
    """The scale in GeV. By default it is the starting scale Q0."""
    x_min: Fraction = 1e-5
    x_max: Fraction = 0.8
    points: Annotated[int, Field(ge=2, le=MAX_SCAN_POINTS)] = 50
    """The number of values of x from `x_min` to `x_max`, or of the mass."""
    sqrt_s: Positive | None = None
    """The energy of the collider in GeV, for parton luminosities against the mass."""
    mass_min: Positive = 20.0
    mass_max: Positive | None = None
    """In GeV. By default it is 0.3 `sqrt_s`."""

    @property
    def curves(self) -> list[str]:
        return LUMINOSITIES if self.sqrt_s and self.flavours == SIX else self.flavours

    @property
    def mass_range(self) -> tuple[float, float]:
        return self.mass_min, self.mass_max or _HIGHEST_MASS * (self.sqrt_s or 0)

    @field_validator("flavours")
    @classmethod
    def _lower_case(cls, given: list[str]) -> list[str]:
        return [text.lower() for text in given]

    @model_validator(mode="after")
    def _range(self) -> Self:
        for key in ("q", "x_min", "x_max") if self.sqrt_s else ("mass_min", "mass_max"):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise refuse(
                    key, "is not for luminosities" if self.sqrt_s else "is for luminosities, with 'sqrt_s'"
                )
        if self.x_min >= self.x_max:
            raise refuse("x_min", "must be below x_max")
        if self.sqrt_s and not self.mass_range[0] < self.mass_range[1] < self.sqrt_s:
            raise refuse(
                "mass_max", f"must lie between mass_min = {self.mass_min:g} and sqrt_s; all are in GeV"
            )
        return self

    @model_validator(mode="after")
    def _names(self) -> Self:
        known = LUMINOSITIES if self.sqrt_s else list(combinations("proton"))

        def name(word: str, arguments: tuple[float, ...]) -> str:
            if arguments or word not in known:
                hint = "; luminosities need 'sqrt_s'" * (word in LUMINOSITIES and not self.sqrt_s)
                raise InputError(f"'{word}{'(...)' * bool(arguments)}' is none of {', '.join(known)}{hint}")
            return word

        try:
            for text in self.curves:
                expressions.parse(text, name)
        except InputError as error:
            raise refuse("flavours", str(error)) from None
        return self


class Bands(Curves):
    """Uncertainty bands, from one Lagrange-multiplier scan for each curve and each of its points."""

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
    no training, suits a few scans, and is the default for `form: published`."""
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
