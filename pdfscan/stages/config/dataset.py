"""Settings of a data set: where its measurement comes from, its errors, its cuts and its theory."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from pdfscan.stages.config.base import File, Index, Many, Name, NonNegative, Positive, Section, refuse
from pdfscan.stages.config.pseudodata import Pseudodata
from pdfscan.stages.config.terms import Range, Theory


class Cuts(Section):
    q_min: NonNegative = 2.0
    w_min: NonNegative = 3.5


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
    drop: Many[Index] = []
    """Rows to leave out, from 0."""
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
