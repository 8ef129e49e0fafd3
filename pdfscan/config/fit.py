"""Settings that define the fit: PDF sets as inputs, theory parameters, the likelihood and the tolerance."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pdfscan.sections import (
    Confidence,
    File,
    Many,
    PdfName,
    Positive,
    Range,
    Section,
    refuse,
)


class Prior(Section):
    """A Gaussian prior, which adds ((parameter - centre) / width)^2 to chi2."""

    centre: float | None = None
    """By default the parameter's own starting value, which `parametrisation.start` does not move."""
    width: Positive | None = None


class PdfInput(Section):
    """A PDF set. `members`, `error_type` and `confidence` override its .info file, in case that is wrong."""

    set: PdfName
    members: Annotated[int, Field(ge=1)] | None = None
    error_type: Literal["hessian", "symmhessian", "replicas"] | None = None
    confidence: Confidence | None = None
    weight: Positive = 1.0
    """The set's weight in a combination, relative to the other inputs."""


#: A PDF set, which may be written as its name alone.
PdfSource = Annotated[
    PdfInput,
    BeforeValidator(
        lambda value: {"set": value} if isinstance(value, str) else value,
        json_schema_input_type=str | PdfInput,
    ),
]


class Effect(Section):
    """How a theory parameter c acts on a data set: its predictions are multiplied by 1 + linear c + quadratic c^2."""

    linear: str = "0"
    """An expression in the set's kinematic columns."""
    quadratic: str = "0"
    file: File | None = None
    """In their place, a CSV with the columns `linear` and `quadratic` and a row for each point."""
    only: Many[str] = []
    """For a data set that joins several of nnpdf-data: patterns for the names of those that are affected."""


class TheoryParameter(Section):
    """A parameter of the theory that is fitted together with the PDFs: alpha_s, mc, mb, or one of your own, such
    as a Wilson coefficient.
    """

    start: float = 0.0
    """For alpha_s, mc and mb, the default is the value under `theory`."""
    range: Range | None = None
    """For alpha_s, mc and mb: the lowest and the highest value that the tables cover."""
    fixed: float | None = None
    """Hold the parameter at this value."""
    prior: Prior = Prior()
    """There is none unless a width is given."""
    step: Positive = 1.0
    """With `sample.around: ct18`, the step along this parameter that sets the spread of the training points."""
    datasets: dict[str, Effect] = {}
    """The parameter's effect on each data set that it changes."""


class LikelihoodSettings(Section):
    """How chi2 is defined."""

    definition: Literal["t0", "experimental", "xfitter"] = "t0"
    """Multiplicative errors scale with fixed predictions t0, with the data, or with the running prediction."""
    t0: PdfSource | None = None
    """A PDF set whose predictions are t0. By default t0 is the fit's own prediction, iterated until it settles."""
    theory_errors: Literal["scales"] | None = None
    """With `scales`, the covariance of seven-point scale variations is added to that of the data."""

    @model_validator(mode="after")
    def _used(self) -> Self:
        if self.t0 and self.definition != "t0":
            raise refuse("t0", "needs 'definition: t0'")
        return self


class ToleranceSettings(Section):
    """How far chi2 may rise above its minimum at the end of an interval."""

    kind: Literal["tier2", "fixed", "dynamic"] = "tier2"
    """tier2: Delta chi2 plus CT's penalty P for single data sets. fixed: Delta chi2. dynamic: a limit for each set."""
    delta_chi2: Annotated[float, Field(ge=1e-3, le=1e4)] | None = None
    """By default it follows the confidence, from 100 at 90%."""
    confidence: Confidence = 90.0
    """What the tolerance is taken to mean, in per cent. Changed alone, it rescales an inherited delta_chi2."""
