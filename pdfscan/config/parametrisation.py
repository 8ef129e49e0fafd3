"""The section ``parametrisation``: the functional form, and the priors and limits on its parameters."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from pdfscan.config.fit import PdfSource, Prior
from pdfscan.sections import (
    File,
    Fraction,
    NonNegative,
    Positive,
    Range,
    Section,
    refuse,
)
from pdfscan.user_code import UserClass, names_class

#: The highest degree of a shape's polynomial.
MAX_DEGREE = 12


class Degrees(Section):
    """The degrees of the Bernstein polynomials of the CT18 form. The defaults are CT18's own."""

    valence: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 4
    gluon: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 3
    sea: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 5


class ChebyshevDegrees(Section):
    """The degrees of the Chebyshev series of `form: chebyshev`. The defaults give 53 free parameters."""

    valence: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 8
    gluon: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 9
    sea: Annotated[int, Field(ge=2, le=MAX_DEGREE)] = 8


class MetamorphSettings(Section):
    """One shape of the Fantomas form: the carrier x^b (1 - x)^c, times a polynomial through control points."""

    b: Annotated[float, Field(gt=-1)] | None = None
    """The carrier's power of x. Without it, a proton shape starts from CT18NNLO."""
    c: NonNegative = 3.0
    """The carrier's power of 1 - x."""
    stretch: Annotated[float, Field(gt=0, le=3)] = 1.0
    """The polynomial is one in x to this power."""
    fixed: list[Fraction] = [0.001, 0.8]
    """The x of the control points at which the PDF equals the carrier."""
    free: Annotated[list[Fraction], Field(max_length=MAX_DEGREE)] = []
    """The x of the control points at which the PDF is the carrier times 1 + P, with a fitted P."""
    values: list[float] | None = None
    """Starting values P of the free control points; zero by default."""
    new: Annotated[list[Fraction], Field(max_length=MAX_DEGREE)] = []
    """Further free control points, which raise the degree and leave the function unchanged."""
    x_range: Range = (0.001, 0.85)
    """Outside this range of x the polynomial levels off."""
    momentum: Fraction = 0.2
    """For a pion's sea, the momentum fraction that the fit starts from."""

    @model_validator(mode="after")
    def _points(self) -> Self:
        if self.values is not None and (len(self.values) != len(self.free) or self.b is None):
            raise refuse("values", "needs 'b', and one value for each free control point")
        if len(points := [*self.fixed, *self.free, *self.new]) != len(set(points)):
            raise refuse("free", "a control point appears twice")
        if not 0 < self.x_range[0] < self.x_range[1] <= 1:
            raise refuse("x_range", "must lie between 0 and 1")
        return self


class Priors(Section):
    """Gaussian priors, which keep parameters that the data hardly constrain from running away."""

    width: Positive | None = 3.0
    """The width for every parameter of the form. With null, only those under `parameters` have a prior."""
    parameters: dict[str, Prior] = {}
    """Priors of their own for single parameters, by name."""


FormName = Annotated[
    Annotated[Literal["ct18", "chebyshev", "metamorph", "published"], Tag("<built-in>")]
    | Annotated[UserClass, Tag("<own>")],
    Discriminator(lambda value: "<own>" if names_class(value) else "<built-in>"),
]


class Parametrisation(Section):
    """The PDFs at the starting scale Q0, as functions of the fit's parameters."""

    form: FormName = "ct18"
    """A built-in form, or your own subclass of `pdfscan.Form` as `file.py:ClassName`."""
    set: PdfSource | None = None
    """For `form: published`: the LHAPDF set whose error directions are the parameters z1, z2 and so on."""
    hadron: Literal["proton", "pion"] = "proton"
    """The hadron whose PDFs are fitted. The pion is a pi+."""
    degrees: Degrees = Degrees()
    """For `form: ct18`. The other built-in forms ignore them, so that they need not be removed when inherited."""
    chebyshev_degrees: ChebyshevDegrees = ChebyshevDegrees()
    strange_asymmetry: bool = False
    """Let s differ from sbar, with zero net strangeness. This adds three parameters to any form of the proton."""
    fitted_charm: bool = False
    """Fit c = cbar, which adds five parameters. If Q0 lies below the charm threshold, this charm starts to evolve
    there, on top of the charm that QCD generates."""
    metamorphs: dict[str, MetamorphSettings] = {}
    """For `form: metamorph`, by shape: uv, dv, g, ubar, dbar and s, or a pion's valence, sea and gluon."""
    card: File | None = None
    """A Fantomas steering card. It takes the place of `metamorphs`."""
    coefficient_limit: Positive | None = None
    """The largest size that any Bezier coefficient of a metamorph may take."""
    start: dict[str, float] = {}
    """Values from which the fit starts, by parameter."""
    fixed: dict[str, float] = {}
    """Parameters that are held at these values."""
    tied: dict[str, str] = {}
    """Parameters that are kept equal to the parameter named here."""
    free: list[str] = []
    """Parameters to fit although the form fixes or ties them by default."""
    limits: dict[str, Range] = {}
    """The lowest and the highest value of parameters."""
    positivity: bool = True
    """Keep the PDFs at Q0 from turning negative."""
    priors: Priors | None = Priors()
    """null removes all priors on the form's parameters."""

    @property
    def own_form(self) -> UserClass | None:
        return self.form if isinstance(self.form, UserClass) else None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        published = self.form == "published"
        if published != (self.set is not None):
            raise refuse("set", "is missing" if published else "needs 'form: published'")
        if self.form != "chebyshev" and self.chebyshev_degrees != ChebyshevDegrees():
            raise refuse("chebyshev_degrees", "needs 'form: chebyshev'; null removes inherited ones")
        for key in ("strange_asymmetry", "fitted_charm"):
            if getattr(self, key) and published:
                raise refuse(key, "does not apply to a published set, which has its own flavours")
            if getattr(self, key) and self.hadron != "proton":
                raise refuse(key, "applies only to the proton")
        if self.own_form or published:
            kind = "a published set" if published else "your own form"
            for key in ("degrees", "metamorphs", "card", "coefficient_limit"):
                if getattr(self, key) != type(self).model_fields[key].default:
                    raise refuse(key, f"does not apply to {kind}; '{key}: null' removes an inherited one")
        if published and self.priors not in (None, Priors()):
            raise refuse("priors", "those of a published set follow from the tolerance; write 'priors: null'")
        if self.form in ("ct18", "chebyshev") and (self.hadron != "proton" or self.card or self.metamorphs):
            raise refuse("form", "pions, cards and metamorphs need 'form: metamorph'")
        if self.card and self.hadron != "pion":
            raise refuse("card", "steering cards describe pions")
        return self
