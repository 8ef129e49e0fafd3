"""The settings of the stage `hessian`."""

from typing import Literal

from pdfscan.sections import (
    Positive,
    Section,
    SetTitle,
)


class Hessian(Section):
    """The stage `hessian`: it writes the fit as an LHAPDF set, with two members for each eigenvector."""

    likelihood: Literal["surrogate", "exact"] = "surrogate"
    """Whether the Hessian matrix is that of the surrogate or of the exact chi2. `exact` needs no training."""
    step: Positive = 10.0
    """The second derivatives are finite differences, over steps that raise chi2 by this much."""
    name: SetTitle | None = None
    """The name of the LHAPDF set. By default it is the run's name followed by _hessian."""
