"""Settings of a theory that comes as interpolation grids."""

from typing import Annotated

from pydantic import AfterValidator, Field

from pdfscan.stages.config.base import File, Index, Many, Positive
from pdfscan.stages.config.term_base import TwoHadrons, ascending


class Grid(TwoHadrons):
    grid: Annotated[Many[File], Field(min_length=1)]
    """PineAPPL grids, FK tables or APPLgrid .root files, whose bins follow each other."""
    bins: Annotated[list[Index], Field(min_length=1), AfterValidator(ascending)] | None = None
    """Use only these bins."""
    orders: Annotated[list[tuple[Index, Index]], Field(min_length=1)] | None = None
    """Pairs [power of alpha_s, power of alpha]. By default all at the lowest power of alpha."""
    widths: list[Positive] | None = None
    """For each grid, the width of a further dimension to divide by."""
    evolve: bool = False
    """Accept an FK table at another Q0, and evolve up to that scale."""

    def approximations(self) -> list[str]:
        """What the output says about this theory."""
        return ["Grids at their own orders and central scales, without photon channels"]
