"""The settings of the four stages that make the best fit and its surrogate."""

from typing import Annotated, Literal

from pydantic import Field

from pdfscan.config import fit, terms
from pdfscan.sections import Argument, File, Many, Name, Positive, Section

MAX_TRAINING_POINTS = 100_000


class Sample(Section):
    """The stage `sample`: it makes the best fit, and draws the training points around it.

    A training point is one set of PDF parameters at which the exact theory is computed, for the surrogate to
    learn from. The points are Gaussian along the Hessian eigenvectors (Eq. 18 of arXiv:2201.06586).
    """

    train: Annotated[int, Field(ge=10, le=MAX_TRAINING_POINTS)] = 6000
    """How many points the surrogate learns from."""
    test: Annotated[int, Field(ge=10, le=MAX_TRAINING_POINTS)] = 2000
    """How many further points are held back, for `validate` to test the surrogate on."""
    around: Literal["fit", "ct18"] = "fit"
    """Whose centre and eigenvectors the points are drawn with: this fit's, or those of CT18NNLO, which needs
    the CT18 form."""
    eigenvectors: File | None = None
    """In place of `around`, a table with a column for each parameter. Its rows are the centre, and then the two
    ends of each eigenvector."""
    delta_chi2: Positive = 40.0
    """The rise of chi2 at which this fit's eigenvectors end. A larger value spreads the points more widely."""
    starts: Annotated[int, Field(ge=1, le=1000)] = 1
    """From how many starting points the best fit is sought. The first is the form's own, and the others are
    random."""
    extra: Many[File] = []
    """Tables of parameters, such as a scan's endpoints.csv. Further training points are drawn around each row."""
    sets: Many[fit.PdfSource] = []
    """Draw the points from the uncertainties of these LHAPDF sets, and not from the parametrisation."""
    scale: Positive = 10.0
    """With `sets`: the scale Q in GeV at which the networks see the PDFs."""
    grids: Literal["none", "input", "evolved"] = "none"
    """Also write the points as the members of an LHAPDF set, for your own fitting code: near Q0 only (`input`),
    or at all scales (`evolved`)."""


class ComputeTruth(Section):
    """The stage `compute-truth`: the exact results at each training point, which the surrogate is to reproduce.

    By default pdfscan computes them. With `command` or `table` they come from your own fitting code.
    """

    observables: dict[Name, terms.Observable] = {}
    """Observables to compute at each point as well. The surrogate learns them, for use as {learned: NAME}."""
    predictions: bool | None = None
    """Whether to store every data point's prediction at every training point, which takes hundreds of MB for a
    global fit. No stage needs them. By default they are stored if they take less than 20 MB."""
    command: Annotated[list[Argument], Field(min_length=1)] | None = None
    """Your program and its arguments, run once for each point, without a shell. {replica} stands for the
    point's number, {parameters} for a JSON file of its parameters, {lhapdf} for its PDF set, and {output} for
    the JSON file to write."""
    table: Many[File] = []
    """CSV files with results that you computed for the points of replicas.csv, with the columns `replica` and
    any of `chi2`, `chi2:SET`, `pred:SET:ROW` and `obs:NAME`."""
    allow_missing: bool = False
    """Leave out the points for which `table` has no row, or values that are not finite. By default they are an
    error."""
    points: dict[Name, Annotated[int, Field(ge=1)]] = {}
    """The number of data points of each set that is not under `datasets` and of which you supply only the chi2."""

    @property
    def external(self) -> bool:
        """Whether the results come from the user's own code."""
        return bool(self.command or self.table)


class Train(Section):
    """The stage `train`: it fits the surrogate, a fast stand-in for the exact theory, to the training points."""

    architecture: Literal["components", "paper"] | None = None
    """`components` learns the prediction for every data point. `paper` learns each set's chi2 with a small
    neural network, as in arXiv:2201.06586. The default is `components`, unless your own code supplies only chi2
    values."""
    quadratic: Annotated[int, Field(ge=0, le=100)] = 60
    """For `components`: how many principal directions of the input PDFs also enter through their pairwise
    products. Fewer are used if there are too few training points."""
    max_delta_chi2: Positive = 2000.0
    """Training points whose chi2 is more than this above that of the centre are left out."""
    iterations: Annotated[int, Field(ge=0, le=10_000)] = 350
    """For `paper`: the largest number of Levenberg-Marquardt steps for each network."""


class Validate(Section):
    """The stage `validate`: how far the surrogate may be from the exact results. Later stages refuse one that fails.

    The relative limits are on the 95th percentile over the test points. The error of a chi2 is relative to that
    chi2 or to the number of data points, whichever is larger.
    """

    dataset_error: Positive = 1e-3
    """The limit on the relative error of each data set's chi2."""
    total_error: Positive = 6e-4
    """The limit on the relative error of the total chi2."""
    eigenvector_error: Positive = 2.0
    """The limit on the absolute error of Delta chi2 at the eigenvector sets that the points were drawn with."""
    observable_error: Positive = 1e-3
    """The limit on the relative error of each learned observable."""
