"""Settings that define the fit: theory, parametrisation, data and likelihood."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pdfscan.stages.config.base import (
    Confidence,
    File,
    Fraction,
    Index,
    Many,
    Name,
    Order,
    PdfName,
    Positive,
    Section,
    refuse,
)
from pdfscan.stages.config.known_theory import known_theory
from pdfscan.stages.config.terms import Range, Theory

MAX_DEGREE = 12
NonNegative = Annotated[float, Field(ge=0)]


class QcdSettings(Section):
    order: Order = "nnlo"
    """Of the evolution, the coupling and the structure functions."""
    q0: Annotated[float, Field(ge=0.8, le=100)] = 1.295
    q_min: Annotated[float, Field(ge=0.8)] | None = None
    """The lowest scale, if it is to be below Q0."""
    alpha_s: Annotated[float, Field(ge=0.08, le=0.14)] = 0.118
    mz: Annotated[float, Field(ge=10, le=1000)] = 91.187
    mc: Annotated[float, Field(ge=1, le=3)] = 1.3
    mb: Annotated[float, Field(gt=3, le=10)] = 4.75
    heavy_quarks: Literal["s-acot-chi", "massless"] = "s-acot-chi"

    @model_validator(mode="after")
    def _lowest(self) -> Self:
        if self.q_min and self.q_min > self.q0:
            raise refuse("q_min", "must not be above q0")
        return self


class Degrees(Section):
    valence: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 4
    gluon: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 3
    sea: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 5


class MetamorphSettings(Section):
    b: Annotated[float, Field(gt=-1)] | None = None
    """The carrier's power of x. Without it, a proton shape starts from CT18NNLO."""
    c: NonNegative = 3.0
    stretch: Annotated[float, Field(gt=0, le=3)] = 1.0
    fixed: list[Fraction] = [0.001, 0.8]
    """Control points where the PDF equals the carrier."""
    free: Annotated[list[Fraction], Field(max_length=MAX_DEGREE)] = []
    values: list[float] | None = None
    """Starting values P of the free control points; zero by default."""
    new: Annotated[list[Fraction], Field(max_length=MAX_DEGREE)] = []
    """Further free control points, which raise the degree and leave the function unchanged."""
    x_range: Range = (0.001, 0.85)
    momentum: Fraction = 0.2

    @model_validator(mode="after")
    def _points(self) -> Self:
        if self.values is not None and (len(self.values) != len(self.free) or self.b is None):
            raise refuse("values", "needs 'b', and one value for each free control point")
        if len(points := [*self.fixed, *self.free, *self.new]) != len(set(points)):
            raise refuse("free", "a control point appears twice")
        if not 0 < self.x_range[0] < self.x_range[1] <= 1:
            raise refuse("x_range", "must lie between 0 and 1")
        return self


class Prior(Section):
    centre: float | None = None
    width: Positive | None = None


class Priors(Section):
    width: Positive = 1.0
    """Of the Gaussian prior on each parameter of the form, around the form's own starting value."""
    parameters: dict[str, Prior] = {}


class Parametrisation(Section):
    form: Literal["ct18", "metamorph"] = "ct18"
    hadron: Literal["proton", "pion"] = "proton"
    degrees: Degrees = Degrees()
    metamorphs: dict[str, MetamorphSettings] = {}
    card: File | None = None
    """A Fantomas steering card. It takes the place of `metamorphs`."""
    coefficient_limit: Positive | None = None
    start: dict[str, float] = {}
    fixed: dict[str, float] = {}
    tied: dict[str, str] = {}
    free: list[str] = []
    """Parameters that the form would fix or tie."""
    limits: dict[str, Range] = {}
    positivity: bool = True
    priors: Priors = Priors()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.form == "ct18" and (self.hadron != "proton" or self.card or self.metamorphs):
            raise refuse("form", "pions, cards and metamorphs need 'form: metamorph'")
        if self.card and self.hadron != "pion":
            raise refuse("card", "steering cards describe pions")
        return self


class Cuts(Section):
    q_min: NonNegative = 2.0
    w_min: NonNegative = 3.5


class PdfInput(Section):
    """A PDF set. The other keys override metadata that are wrong."""

    set: PdfName
    members: Annotated[int, Field(ge=1)] | None = None
    error_type: Literal["hessian", "symmhessian", "replicas"] | None = None
    confidence: Confidence | None = None
    weight: Positive = 1.0


PdfSource = Annotated[
    PdfInput,
    BeforeValidator(
        lambda value: {"set": value} if isinstance(value, str) else value,
        json_schema_input_type=str | PdfInput,
    ),
]


class Pseudodata(Section):
    """Values from the theory at the form's own starting point, changed by `parameters`."""

    parameters: dict[str, float] = {}
    fluctuate: bool = True
    seed: Index = 1
    luminosity: Positive | None = None
    """In 1/fb, for a theory in pb. It replaces a data file, and sets the statistical errors."""
    acceptance: Annotated[float, Field(gt=0, le=1)] = 1.0
    uncorrelated: NonNegative = 0.0
    """A relative error."""
    correlated: dict[str, Positive] = {}
    """Relative errors, shared with all pseudo-data that use the same name."""


class Adjustment(Section):
    scale: NonNegative = 1.0
    correlated: bool | None = None
    multiplicative: bool | None = None
    shared: Name | None = None
    """Correlate the source with those of other sets that have this name."""


class Dataset(Section):
    nnpdf: Annotated[Many[str], Field(min_length=1)] | None = None
    """Names in nnpdf-data. Without any source, the set's own name is taken."""
    variant: str | None = None
    csv: File | None = None
    hepdata: File | None = None
    column: Index = 0
    xfitter: Annotated[Many[File], Field(min_length=1)] | None = None
    covariance: File | None = None
    uncertainties: dict[str, Adjustment] = {}
    """Changes to the sources whose labels fit a pattern."""
    rows: tuple[Index, Index] | None = None
    """The first and the last row to keep, from 0."""
    keep: dict[str, Range] = {}
    """Ranges of kinematic columns."""
    cuts: Cuts | None = None
    theory: Theory | None = None
    external: bool = False
    """The predictions come with the truth from outside."""
    weight: Positive = 1.0
    pseudodata: Pseudodata | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        sources = [
            self.nnpdf,
            self.csv,
            self.hepdata,
            self.xfitter,
            self.pseudodata and self.pseudodata.luminosity,
        ]
        if sum(map(bool, sources)) != 1:
            raise refuse("", "needs exactly one of nnpdf, csv, hepdata, xfitter and pseudodata.luminosity")
        if (self.theory is None) != self.external:
            raise refuse(
                "theory",
                "cannot stand beside 'external'"
                if self.external
                else "is missing, and none is built in for this set",
            )
        if self.theory and self.theory.bin is not None:
            raise refuse("theory.bin", "is for observables; a data set's grid takes 'bins'")
        if self.external and self.pseudodata:
            raise refuse("pseudodata", "needs a theory")
        return self


def complete_dataset(name: str, entry: Any, qcd: QcdSettings) -> Any:
    """Fill in the source from the set's name, and the built-in theory, which a partial `theory` changes."""
    entry = {} if entry is True else entry
    if not isinstance(entry, dict):
        return entry
    invented = isinstance(entry.get("pseudodata"), dict) and "luminosity" in entry["pseudodata"]
    if not invented and not {"nnpdf", "csv", "hepdata", "xfitter"} & set(entry):
        entry = entry | {"nnpdf": name}
    given, names = entry.get("theory", {}), entry.get("nnpdf")
    if (
        isinstance(given, dict)
        and not {"process", "grid", "operation"} & set(given)
        and names
        and not entry.get("external")
    ):
        massive_nnlo = str(given.get("order", qcd.order)).lower() == "nnlo" and qcd.heavy_quarks != "massless"
        known = [
            known_theory(str(part), massive_nnlo) for part in (names if isinstance(names, list) else [names])
        ]
        if len(parts := [theory for theory in known if theory]) == len(known):
            theory: dict[str, Any] = (
                parts[0] if len(parts) == 1 else {"operation": "concatenate", "operands": parts}
            )
            changed = (
                {"operands": [one | given for one in theory["operands"]]} if "operands" in theory else given
            )
            entry = entry | {"theory": theory | changed}
    return entry


class Effect(Section):
    """The factor 1 + linear c + quadratic c^2 on a data set's points."""

    linear: str = "0"
    """An expression in the set's kinematic columns."""
    quadratic: str = "0"
    file: File | None = None
    """In their place, a CSV with the columns `linear` and `quadratic` and a row for each point."""
    only: Many[str] = []
    """Patterns of the nnpdf-data names, within a joint set, that are affected."""


class TheoryParameter(Section):
    start: float = 0.0
    fixed: float | None = None
    prior: Prior = Prior()
    step: Positive = 1.0
    """The spread of the replicas, if they are not drawn around the fit."""
    datasets: dict[str, Effect] = {}


class LikelihoodSettings(Section):
    definition: Literal["t0", "experimental", "xfitter"] = "t0"


class ToleranceSettings(Section):
    kind: Literal["tier2", "fixed", "dynamic"] = "tier2"
    delta_chi2: Annotated[float, Field(ge=1e-3, le=1e4)] = 100.0
    confidence: Confidence = 90.0
    """What the tolerance is taken to mean, in per cent."""
