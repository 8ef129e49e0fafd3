"""Warn of data sets that their theory describes implausibly, and name the mistakes that usually cause that.

A wrong unit or a missing bin width still gives a finite chi2 and a fit that converges, so nothing else would
show it. Two things are tested for each set: the median of theory / data, and chi2 per point. The result is only
ever a warning, since a real tension looks the same.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch

from pdfscan.analysis.best_fit import Minimum
from pdfscan.analysis.fit_quality import bound_warnings
from pdfscan.analysis.results.fit import BestFit
from pdfscan.config import Config
from pdfscan.config.build.mass_steps import deviations, step_warnings
from pdfscan.config.build.published import profile_warnings
from pdfscan.config.dataset import Dataset
from pdfscan.data import nnpdf
from pdfscan.data.measurement import Measurement
from pdfscan.errors import StageError
from pdfscan.model import FitModel
from pdfscan.tensors import tensor

#: chi2 per point is suspect above the first or below the second. Real sets in global fits reach 2 to 3, and
#: those with generous errors go down to 0.3.
_HIGH, _LOW = 4.0, 0.1
#: The probability of so extreme a chi2 must also be below this, so that sets of a few points raise no alarm by
#: chance.
_UNLIKELY = 1e-4
#: theory / data is suspect beyond this factor. Missing higher orders move a prediction by up to about that
#: much, whereas mistakes move it by a factor of 2 or more.
_FAR = 1.3
#: That factor is increased by this many typical relative errors, since a normalisation error moves all points alike.
_ERRORS_ALLOWED = 2
#: A ratio within this factor of a telltale one, such as 1000 or a bin width, is attributed to that cause.
_NEAR = 1.2
#: theory / data is used only at points that lie this many errors from zero. Elsewhere, as where an asymmetry
#: changes sign, the ratio is noise.
_SIGNIFICANT = 3


def _near(first: float, second: float) -> bool:
    return bool(1 / _NEAR < first / second < _NEAR)


def _scale_causes(ratios: np.ndarray, widths: np.ndarray, dataset: Dataset) -> Iterator[str]:
    """The likely reason why theory / data is ``ratios`` (point,) and not 1, in bins of ``widths`` (point,).

    The candidates are tried from the most specific to the most general, and the first that fits is given.
    """
    median = float(np.median(ratios))
    if median <= 0:
        yield "the sign or the order of the operands" if median else "a theory that is zero"
        return
    for part in dataset.nnpdf or []:
        if (factor := nnpdf.conversion_factor(part, dataset.variant)) != 1 and _near(median * factor, 1):
            yield f"the conversion factor of nnpdf-data, which 'factor: {factor:g}' in the theory applies"
            return
    for power, cause in (
        (-1, "data that are integrated over each bin"),
        (1, "a theory that is integrated over each bin"),
    ):
        if all(_near(own, 1) for own in np.percentile(ratios / widths**power, [25, 75])):
            yield f"the bin widths, as with {cause}"
            return
    if (decade := 10.0 ** round(math.log10(median))) != 1 and _near(median, decade):
        yield f"units, such as pb and fb or per cent, which a further 'factor: {1 / decade:g}' in the theory converts"
    elif _near(median, 2) or _near(median, 0.5):
        yield "a factor of 2, as between y and |y|, or between one lepton flavour and two"
    else:
        yield "units or bin widths, or a theory for another quantity"


def _findings(
    data: Measurement, theory: np.ndarray, widths: np.ndarray, chi2: float, dataset: Dataset, squares: bool
) -> str:
    """What is implausible about one set, with the likely causes, as one line; empty if nothing is.

    ``squares`` says that chi2 is a sum of squares. Only then can it be too low: xFitter's chi2 also has a
    logarithm, which may be very negative.
    """
    findings, points = [], len(data)
    causes: list[str] = []
    rows = np.abs(data.values) > _SIGNIFICANT * data.total_errors()
    if 2 * rows.sum() >= points:  # The ratio speaks for the set only if at least half of its points have one.
        ratios = theory[rows] / data.values[rows]
        far = _FAR + _ERRORS_ALLOWED * np.median(data.total_errors()[rows] / np.abs(data.values[rows]))
        if not 1 / far < (median := np.median(ratios)) < far:
            findings.append(f"theory/data is {median:.3g} in the median")
            causes += _scale_causes(ratios, widths[rows], dataset)
    # The probability of a smaller chi2.
    below = float(torch.special.gammainc(tensor(points / 2), tensor(max(chi2, 0) / 2)))
    high = chi2 > _HIGH * points and 1 - below < _UNLIKELY
    low = squares and chi2 < _LOW * points and below < _UNLIKELY
    if high or low:
        findings.append(f"chi2 is {chi2:.4g} for {points} points")
    if high and not causes:
        causes += [
            "bin widths or bins in another order",
            "uncorrelated errors taken as correlated",
            "missing K-factors",
            "a real tension with the PDFs",
        ]
    if low:
        causes += ["errors in the wrong unit or counted twice", "correlated errors taken as uncorrelated"]
    variants = [
        name for part in dataset.nnpdf or [] for name in nnpdf.variants(part) if name != dataset.variant
    ]
    causes += [f"the variant (there are also {', '.join(dict.fromkeys(variants))})"] * bool(variants)
    return f"{' and '.join(findings)}; likely causes: {'; '.join(causes)}" if findings else ""


def data_warnings(
    config: Config, model: FitModel, theory: np.ndarray, chi2: Mapping[str, float]
) -> list[str]:
    """The warnings from reading each data set, and one for each real set that the theory describes implausibly.

    ``theory`` (point,) holds the predictions of all sets in turn, and ``chi2`` is by set.
    """
    warnings, start = [], 0
    for name, data in model.measurements.items():
        dataset, own = config.datasets[name], theory[start : (start := start + len(data))]
        lines = list(data.warnings)
        if not (dataset.pseudodata or config.pseudodata):
            lines.append(
                _findings(
                    data,
                    own,
                    model.theories[name].widths,
                    chi2[name],
                    dataset,
                    config.likelihood.definition != "xfitter",
                )
            )
        warnings += [f"{name}: {line}" for line in lines if line]
    return warnings


def fit_warnings(config: Config, model: FitModel, minimum: Minimum, fit: BestFit) -> list[str]:
    """The warnings to show with a best fit: those about its data, and those about bounds that it runs into."""
    chi2 = {name: one.chi2 for name, one in fit.datasets.items()}
    theory = model.predictions(minimum.parameters[None])[0]
    shifts = {name: z for name, z in fit.parameters.items() if name not in config.theory_parameters}
    of_the_set = profile_warnings(config, shifts) if config.parametrisation.set else []
    steps = step_warnings(deviations(config, model, minimum))
    return (
        data_warnings(config, model, theory, chi2) + bound_warnings(model, minimum, fit) + of_the_set + steps
    )


@contextmanager
def suspecting_data(config: Config, model: FitModel) -> Iterator[None]:
    """If a fit within the block fails, add to its message the first warning about the data at the starting point.

    A set in the wrong unit can keep a fit from converging, and the minimiser's own message would not point to
    it.
    """
    try:
        yield
    except StageError as error:
        # Any starting point has a high chi2. Passing one per point leaves only the test of theory / data.
        neutral = {name: float(len(data)) for name, data in model.measurements.items()}
        warnings = data_warnings(
            config, model, model.predictions(model.form.parameters.start[None])[0], neutral
        )
        raise StageError(". At the start, ".join([str(error), *warnings[:1]])) from None
