"""The settings of the stage `hessian`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pdfscan.sections import (
    Many,
    Positive,
    Section,
    SetTitle,
    ascending,
)

AlphaS = Annotated[float, Field(ge=0.08, le=0.14)]


class Hessian(Section):
    """The stage `hessian`: it writes the fit as an LHAPDF set, with two members for each eigenvector."""

    likelihood: Literal["surrogate", "exact"] = "surrogate"
    """Whether the Hessian matrix is that of the surrogate or of the exact chi2. `exact` needs no training,
    and is the default for `form: published`."""
    step: Positive = 10.0
    """The second derivatives are finite differences, over steps that raise chi2 by this much."""
    alpha_s: Annotated[tuple[AlphaS, AlphaS], AfterValidator(ascending)] | None = None
    """Two values of alpha_s(MZ). The best fits at these are added to the set, as LHAPDF's `+as` members."""
    alpha_s_series: Annotated[Many[AlphaS], Field(max_length=100)] = []
    """Values of alpha_s(MZ), for each of which the best fit is written as a set of its own."""
    name: SetTitle | None = None
    """The name of the LHAPDF set. By default it is the run's name followed by _hessian."""

    @property
    def refitted(self) -> list[float]:
        """All values of alpha_s at which a fit is wanted."""
        return list(dict.fromkeys([*(self.alpha_s or ()), *self.alpha_s_series]))
