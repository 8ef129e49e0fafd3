"""The settings of the stage `meta-combine`."""

from typing import Annotated, Literal

from pydantic import Field

from pdfscan.config import fit
from pdfscan.sections import File, Fraction, Index, Many, Name, Positive, Section, SetTitle


class Explore(Section):
    """Fit many random functional forms, and combine a few that fit well and differ most (arXiv:2505.13594).

    The forms are metamorphs: A x^b (1 - x)^c times a Bezier curve through some control points. This section
    acts only if `explored` is among `meta_combine.inputs`.
    """

    candidates: Annotated[int, Field(ge=0, le=2000)] = 100
    """How many random forms are fitted."""
    starts: Annotated[int, Field(ge=1, le=100)] = 6
    """From how many starting points each form is fitted."""
    keep: Annotated[int, Field(ge=1, le=100)] = 5
    """How many of the forms with an acceptable chi2 are combined."""
    choose: Many[Name] = []
    """The names of the forms to combine, from models.csv, in place of the automatic choice."""
    free_points: tuple[Index, Annotated[int, Field(ge=0, le=6)]] = (0, 2)
    """The smallest and the largest number of fitted control points that a flavour's shape is drawn with."""
    x_range: tuple[Fraction, Fraction] = (0.03, 0.7)
    """The range of x in which those control points are placed."""
    stretch: tuple[Positive, Positive] = (0.5, 1.5)
    """The range from which the power is drawn in the Bezier curve's argument, y = x^stretch."""
    cards: Many[File] = []
    """Fantomas steering cards of a pion, as further candidates."""


class Nuclear(Section):
    """Include the uncertainty of a fixed target's PDFs, by fitting again with replicas of them (arXiv:2505.13594)."""

    target: Name
    """The name of the target under `targets`."""
    replicas: Annotated[int, Field(ge=2, le=2000)] = 100
    """With how many replicas of the target each form is fitted again."""
    recentre: bool = False
    """Subtract the mean difference between the refits and the central fit, so that they widen the result
    without moving it."""


class MetaCombine(Section):
    """The stage `meta-combine`: it pools Monte Carlo replicas of several PDF sets, and reduces them to one
    Hessian set.

    The result has symmetric errors at 68% CL.
    """

    inputs: Annotated[Many[fit.PdfSource], Field(min_length=1, max_length=200)] = Field(
        ["self"], validate_default=True
    )  # type: ignore[list-item]
    """What to combine: LHAPDF sets, run folders, `self` for this run's Hessian set, and `explored` for the
    forms that `explore` chooses."""
    directions: Annotated[int, Field(ge=1, le=1000)] = 40
    """The largest number of error members of the result."""
    replicas: Annotated[int, Field(ge=2, le=100_000)] = 1000
    """How many replicas are drawn from each Hessian input. A replica set enters with its own."""
    sampling: Literal["symmetric", "asymmetric", "log-normal", "log-normal-asymmetric", "watt-thorne"] = (
        "asymmetric"
    )
    """How a replica follows from a Gaussian number for each eigenvector. `symmetric` is linear in it,
    `asymmetric` follows the parabola through the centre and both ends, and `watt-thorne` the straight line to
    the end on its side. The `log-normal` choices sample ln f, which keeps the PDFs positive."""
    shift: bool = True
    """Move the replicas of each input so that their mean is its central member."""
    scales: Annotated[Many[Positive], Field(min_length=1, max_length=5)] | None = None
    """The scales in GeV at which the reduction keeps the uncertainties as well as it can. By default 2 and 100
    GeV, or the nearest that the inputs cover."""
    x_min: Fraction = 1e-8
    """The lowest x of the result, as far as all inputs reach."""
    q_min: Positive | None = None
    """The lowest scale of the result in GeV. By default it is the lowest that all inputs reach."""
    q_max: Positive = 1e5
    """The highest scale of the result in GeV, as far as all inputs reach."""
    name: SetTitle | None = None
    """The name of the LHAPDF set that is written."""
    explore: Explore = Explore()
    nuclear: Nuclear | None = None

    def uses(self, word: str) -> bool:
        """Whether ``word``, such as ``self`` or ``explored``, is among the inputs."""
        return any(entry.set == word for entry in self.inputs)
