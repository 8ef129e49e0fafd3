"""The settings of the stage `meta-combine`."""

from typing import Annotated, Literal

from pydantic import Field

from pdfscan.config import fit
from pdfscan.sections import File, Fraction, Index, Many, Name, Positive, Section, SetTitle


class Explore(Section):
    """Fit many random functional forms, and pool those that fit well (after arXiv:2505.13594).

    The forms are metamorphs: A x^b (1 - x)^c times a Bezier curve through some control points. This section
    acts only if `explored` is among `meta_combine.inputs`.
    """

    candidates: Annotated[int, Field(ge=0, le=2000)] = 100
    """How many random forms are fitted."""
    starts: Annotated[int, Field(ge=1, le=100)] = 6
    """From how many starting points each form is fitted."""
    scans: bool = True
    """Scan the momentum of the gluon and of the sea in each form, and pool the fits along the scans too."""
    keep: Annotated[int, Field(ge=1, le=100)] | None = None
    """Combine only so many forms, which fit acceptably and differ most, as arXiv:2505.13594 does: with equal
    weights and without scans. By default all acceptable fits are pooled."""
    choose: Many[Name] = []
    """The same for the forms that are named here as in models.csv."""
    write: Many[Name] = []
    """The names of the forms whose own Hessian sets are written too, besides those of `keep` or `choose`."""
    free_points: tuple[Index, Annotated[int, Field(ge=0, le=6)]] = (1, 3)
    """The smallest and the largest number of fitted control points that a flavour's shape is drawn with."""
    fixed_points: tuple[Literal[1, 2], Literal[1, 2]] = (1, 2)
    """The same for fixed control points. Two tie a shape to its carrier at x = 0.001 and 0.8. One, near x = 0.4,
    only sets its normalisation."""
    x_range: tuple[Fraction, Fraction] = (0.03, 0.7)
    """The range of x in which the fitted control points are placed."""
    stretch: tuple[Positive, Positive] = (0.5, 1.5)
    """The range from which the power is drawn in the Bezier curve's argument, y = x^stretch."""
    cards: Many[File] = []
    """Fantomas steering cards of a pion, as further candidates."""

    @property
    def picks_forms(self) -> bool:
        """Whether a few forms are combined with equal weights, in place of the weighted pool of all fits."""
        return bool(self.keep or self.choose)


class Nuclear(Section):
    """Include the uncertainty of a fixed target's PDFs, by fitting again with replicas of them (arXiv:2505.13594)."""

    target: Name
    """The name of the target under `targets`."""
    replicas: Annotated[int, Field(ge=2, le=2000)] = 100
    """With how many replicas of the target the fit is repeated. More than five explored forms share five times
    that many refits."""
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
    pooled fits of the forms of `explore`."""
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
    compare: Annotated[Many[fit.PdfSource], Field(max_length=4)] = []
    """Other LHAPDF sets or run folders, which the figures show beside the result."""
    explore: Explore = Explore()
    nuclear: Nuclear | None = None

    def uses(self, word: str) -> bool:
        """Whether ``word``, such as ``self`` or ``explored``, is among the inputs."""
        return any(entry.set == word for entry in self.inputs)
