"""What follows from the Hessian sets alone, without a scan: sensitivities, correlations and spectra.

Figure numbers are those of arXiv:2201.06586.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdfscan.analysis.curves import CurveValues
from pdfscan.analysis.results.findings import Findings
from pdfscan.analysis.results.surveys import Correlations, Sensitivities, Spectrum
from pdfscan.analysis.surface import Surface, hessian_ends
from pdfscan.errors import InputError
from pdfscan.likelihood.covariance import Covariance
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.pdfsets.pdfset import cosines, gradients
from pdfscan.tensors import array
from pdfscan.theory.expressions import Formula


@dataclass(frozen=True)
class Series:
    """The bins of an observable, each with one of ``formulas``, or without them the theory of the data set ``name``.

    Where the bins have a kinematic meaning, they are bins of ``variable`` with the given ``centres``.
    """

    name: str
    label: str
    formulas: Sequence[Formula] | None = None
    variable: str | None = None
    centres: np.ndarray | None = None


def _covariance(surface: Surface, name: str) -> Covariance:
    if surface.minimum is None:
        raise InputError(f"lm_scan: the data set '{name}' has no theory here")
    return surface.model.covariance(surface.minimum.t0)


def _member_values(surface: Surface, series: Series, tolerance: Tolerance) -> np.ndarray:
    """The values (member, bin) on the eigenvector sets."""
    model = surface.model
    if series.formulas is not None:
        return surface.member_values(model.observables(series.formulas), tolerance)
    points = _covariance(surface, series.name).spans[model.names.index(series.name)]
    return model.predictions(surface.eigenvectors(tolerance).members)[:, points]


def sensitivities(surface: Surface, values: CurveValues, tolerance: Tolerance) -> Findings:
    """The L2 sensitivity of each data set to each of ``values``: |grad chi2_set| cos(angle to grad xf).

    Gradients are taken along the eigenvectors, in units of their ends. So this is how much the set's chi2 changes
    when xf rises by its Hessian uncertainty.
    """
    observables = surface.model.observables(values.formulas(surface.model))
    of_pdfs = gradients(surface.member_values(observables, tolerance), "hessian")
    change = array(surface.eigenvectors(tolerance).change.datasets)
    of_chi2 = (change[::2] - change[1::2]) / 2
    by_set = np.linalg.norm(of_chi2, axis=0)[:, None] * cosines(of_chi2, of_pdfs)
    curves = zip(surface.names, by_set.reshape(len(surface.names), -1, len(values.x)), surface.weights[0])
    found = Sensitivities(
        **values.axes,
        tolerance=str(tolerance),
        datasets={name: own for name, own, weight in curves if weight},
    )
    return Findings(sensitivities=[found])


def correlations(surface: Surface, group: Sequence[Series], tolerance: Tolerance) -> Findings:
    """The correlation cosines between all bins of a ``group`` (Fig. 16)."""
    values, labels = [_member_values(surface, series, tolerance) for series in group], []
    for series, own in zip(group, values):
        bins = [f"{at:.3g}" for at in (range(own.shape[1]) if series.centres is None else series.centres)]
        if len(bins) == 1:
            labels.append(series.name)
        else:
            labels += bins if len(group) == 1 else [f"{series.name} {at}" for at in bins]
    slopes = gradients(np.hstack(values), "hessian")
    found = Correlations(
        names=[series.name for series in group], labels=labels, cosines=cosines(slopes, slopes)
    )
    return Findings(correlations=[found])


def spectra(surface: Surface, group: Sequence[Series], tolerance: Tolerance) -> Findings:
    """Binned values with their Hessian errors at 68% CL, and the data where there are any (Fig. 15)."""
    model, found = surface.model, []
    for series in group:
        data = errors = kinematics = None
        if series.formulas is None:
            errors = np.array(_covariance(surface, series.name).errors(model.names.index(series.name)))
            data, kinematics = (
                model.measurements[series.name].values,
                model.measurements[series.name].kinematics,
            )
        theory = hessian_ends(_member_values(surface, series, tolerance.at(68.0)))
        found.append(
            Spectrum(
                name=series.name,
                label=series.label,
                theory=theory,
                data=data,
                errors=errors,
                kinematics=kinematics,
                variable=series.variable,
                centres=series.centres,
            )
        )
    return Findings(spectra=[found])
