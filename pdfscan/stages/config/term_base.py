"""What the settings of all grids and processes share."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from pdfscan.stages.config.base import File, Index, Many, Name, Section, refuse


def ascending(values: Any) -> Any:
    if any(low >= high for low, high in pairwise(values)):
        raise ValueError("must be in ascending order")
    return values


Edges = Annotated[list[float], Field(min_length=2, max_length=1001), AfterValidator(ascending)]
Range = Annotated[tuple[float, float], AfterValidator(ascending)]


class Labelled(Section):
    label: str | None = None
    """The name on plots."""


class Binned(Labelled):
    bin: Index | Annotated[list[Index], Field(min_length=1)] | None = None
    """For an observable: one bin, from 0, or several to integrate over."""


class Term(Binned):
    k_factors: Many[File] = []
    """Files with one factor for each bin."""
    factor: float = 1.0
    """A unit conversion."""


class TwoHadrons(Term):
    target: Name | None = None
    """An entry of `targets` as the second hadron. By default both are the fitted one."""
    antiparticle: bool = False
    """Whether the beam is the charge conjugate of the fitted hadron. Needs a target."""

    @model_validator(mode="after")
    def _beam(self) -> Self:
        if self.antiparticle and not self.target:
            raise refuse("antiparticle", "needs a target")
        return self
