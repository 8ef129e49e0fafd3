"""The floor of chi2 over the whole range of alpha_s or a mass.

A scan stops at the tolerance. But the surrogate is trained over the whole range, and a single data set may prefer a
value far outside the interval, so both need fits that reach further.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.results.findings import Findings
from pdfscan.analysis.results.preferences import Preference, Preferences
from pdfscan.analysis.surface import Surface
from pdfscan.dual import Dual
from pdfscan.inference.minimise import Solution, minimise
from pdfscan.likelihood.total import Likelihood, Terms
from pdfscan.tensors import array, eye, tensor

#: The number of fits across a range.
_FITS = 13
#: A fit is held at its value by a spring, which costs 1 in chi2 at this share of the range.
_SPRING = 1e-4
#: The precision in chi2 and the most Newton steps: of fits that only have to be near the floor, and of final ones.
_ROUGH, _FINE = (1.0, 12), (0.01, 40)
#: A set's curve is searched for its minimum at so many points between the fits.
_CURVE_POINTS = 2001
#: A set's range ends where its own chi2 has risen by this much.
_RISE = 1.0


def _held_fits(
    likelihood: Likelihood, starts: Tensor, places: Sequence[int], widths: Tensor, effort: tuple[float, int]
) -> Solution:
    """Fits from ``starts`` (row, par) in which the parameters at ``places``, with ranges of ``widths``, stay put."""
    stiffness = eye(starts.shape[1])[:, places] / (_SPRING * widths)

    def objective(parameters: Dual, rows: Tensor) -> Terms:
        terms = likelihood.terms(likelihood.form.at(parameters))
        return replace(terms, residuals=[*terms.residuals, (parameters - starts[rows]) @ stiffness])

    return minimise(objective, starts, *effort, points=likelihood.size)


def fits_at(likelihood: Likelihood, starts: Tensor, ranges: Mapping[str, tuple[float, float]]) -> Tensor:
    """The fits (row, par) from ``starts`` (row, par), each with the alpha_s and the masses of its start."""
    free = likelihood.form.parameters
    low, high = tensor([ranges[free.names[place]] for place in free.qcd]).T
    fits = _held_fits(likelihood, starts, free.qcd, high - low, _FINE).parameters
    fits[:, free.qcd] = starts[:, free.qcd]
    return fits


def qcd_valley(likelihood: Likelihood, best: Tensor, ranges: Mapping[str, tuple[float, float]]) -> Tensor:
    """Rough fits (row, par) at evenly spaced values of each free one of alpha_s and the masses, within ``ranges``.

    With several parameters, each takes its values in another order, so that the fits spread over the whole box.
    """
    free, generator = likelihood.form.parameters, np.random.default_rng(0)
    low, high = tensor([ranges[free.names[place]] for place in free.qcd]).T
    shares = np.transpose([generator.permutation(np.linspace(0, 1, _FITS)) for _ in free.qcd])
    starts = best.repeat(_FITS, 1)
    starts[:, free.qcd] = low + (high - low) * tensor(shares)
    return _held_fits(likelihood, starts, free.qcd, high - low, _ROUGH).parameters


def _preference(values: np.ndarray, chi2: np.ndarray, points: int) -> Preference:
    """The minimum of one set's ``chi2`` (value,), and the outermost values within ``_RISE`` of it."""
    from scipy.interpolate import CubicSpline

    fine = np.linspace(values[0], values[-1], _CURVE_POINTS)
    curve = CubicSpline(values, chi2)(fine)
    allowed = np.flatnonzero(curve <= curve.min() + _RISE)
    lower, value, upper = (
        float(fine[k]) if 0 < k < _CURVE_POINTS - 1 else None
        for k in (allowed[0], curve.argmin(), allowed[-1])
    )
    return Preference(points=points, value=value, lower=lower, upper=upper, chi2=chi2.tolist())


def preferences(surface: Surface, name: str, ends: tuple[float, float]) -> Findings:
    """Each data set's chi2 along the global fit's profile of the parameter ``name``, between its ``ends``.

    At each value, fits start from every known minimum. The lowest is then finished on the exact chi2.
    """
    place, width = surface.form.parameters.names.index(name), tensor([ends[1] - ends[0]])
    minima = torch.cat([surface.best[None], *([surface.pool.minima] if surface.pool else [])])
    starts = minima[:, None].repeat(1, _FITS, 1)
    starts[:, :, place] = tensor(values := np.linspace(*ends, _FITS))
    rough = _held_fits(surface.guide or surface.final, starts.flatten(0, 1), [place], width, _FINE).parameters
    rough[:, place] = starts[:, :, place].flatten()
    lowest = surface.final.chi2(rough).total.nan_to_num(torch.inf).view(-1, _FITS).argmin(0)
    fits = _held_fits(
        surface.final, rough.view_as(starts)[lowest, torch.arange(_FITS)], [place], width, _FINE
    )
    chi2, points = surface.final.chi2(fits.parameters), surface.final.points(None)[0].tolist()
    found = Preferences(
        parameter=name,
        best=float(surface.best[place]),
        observable_values=values.tolist(),
        delta_chi2=array(chi2.total - surface.final.chi2(surface.best[None]).total).tolist(),
        converged=fits.converged.tolist(),
        datasets={
            key: _preference(values, own, count)
            for key, own, count in zip(surface.names, array(chi2.datasets).T, points)
            if count
        },
    )
    return Findings(preferences=[found])
