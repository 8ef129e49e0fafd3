"""Compare any predictions with the data of a model: shifted data, pulls and nuisance parameters.

Each definition of chi2, and each weight, only changes the sizes of the errors. So the errors are first brought to the
sizes that chi2 gives them, and one Gaussian problem is then solved for all cases.
"""

from dataclasses import replace

import numpy as np

from pdfscan.analysis.results.pulls import NuisanceParameters, Pulls, SetPulls
from pdfscan.data.measurement import Measurement
from pdfscan.likelihood.covariance import Covariance
from pdfscan.likelihood.shifts import Shifts, solve
from pdfscan.model import FitModel
from pdfscan.tensors import tensor


def _scaled_errors(model: FitModel, data: Measurement, theory: np.ndarray, t0: np.ndarray) -> Measurement:
    """``data`` with the errors of the model's definition of chi2.

    xFitter's scales the correlated errors as t0 does, but to the theory itself, and the uncorrelated ones with the
    square root of theory / data unless they are constant.
    """
    if model.definition != "xfitter":
        return replace(data, errors=data.errors_at(t0)) if model.definition == "t0" else data
    poisson = data.errors * np.where(data.scaling == "constant", 1, np.sqrt(theory / data.values)[:, None])
    return replace(data, errors=np.where(data.shared == "", poisson, data.errors_at(theory)))


def _weighted(model: FitModel, data: Measurement, weight: float) -> Measurement:
    """A weight w divides all errors by sqrt(w). In xFitter's chi2 it divides only the uncorrelated ones."""
    if weight == 1:
        return data
    factors = np.where((data.shared != "") & (model.definition == "xfitter"), 1, weight**-0.5)
    matrix = None if data.covariance is None else data.covariance / weight
    return replace(data.scaled_errors(factors), covariance=matrix)


def _own_chi2(model: FitModel, name: str, scaled: Measurement, theory: np.ndarray, weighted: float) -> float:
    """A set's chi2 as fits report it: without the weight that ``weighted`` includes, and with xFitter's logarithm."""
    dataset = model.datasets[name]
    if model.definition != "xfitter":
        return weighted / dataset.weight
    now, published = (Covariance({name: one}, None) for one in (scaled, dataset.measurement))
    squares = now.whiten([0], tensor(scaled.values - theory)[:, None]).square().sum()
    return float(squares) + float(np.log(now.variance(0) / published.variance(0)).sum())


def compare(model: FitModel, theory: np.ndarray, t0: np.ndarray) -> Pulls:
    """The model's data against the predictions ``theory`` (point,), with the t0 (point,) of their chi2.

    Where chi2 does not exist, since a prediction is not finite or is negative in xFitter's chi2, the results of that
    set and of those that share errors with it are NaN.
    """
    cuts = np.cumsum([len(one) for one in model.measurements.values()])[:-1]
    theories, t0s = (dict(zip(model.names, np.split(one, cuts))) for one in (theory, t0))
    with np.errstate(invalid="ignore"):
        scaled = {
            name: _scaled_errors(model, one, theories[name], t0s[name])
            for name, one in model.measurements.items()
        }
    covariance = Covariance(
        {name: _weighted(model, scaled[name], one.weight) for name, one in model.datasets.items()}, None
    )
    found: dict[str, Shifts] = {}
    sources: list[tuple[str, list[str], float, float]] = []
    for group in covariance.groups(range(len(model.names))):
        names = [model.names[k] for k in group]
        residuals = [scaled[name].values - theories[name] for name in names]
        if not all(np.isfinite(own).all() for own in [*residuals, *(scaled[name].errors for name in names)]):
            for name, own in zip(names, residuals):
                found[name] = Shifts(np.nan * own, np.nan * own, np.nan * own, False, np.nan)
            continue
        solution = solve(covariance, group, [tensor(own) for own in residuals])
        for name, own in zip(names, solution.sets):
            found[name] = replace(own, chi2=_own_chi2(model, name, scaled[name], theories[name], own.chi2))
        labels = dict.fromkeys(str(label) for name in names for label in scaled[name].shared if label)
        sources += [
            (label, [name for name, own in zip(names, affects) if own], value, error)
            for label, affects, value, error in zip(
                labels, solution.affects.T, solution.values, solution.errors
            )
            if affects.any()
        ]
    datasets = {
        name: SetPulls(
            pseudodata=one.pseudodata,
            weight=one.weight,
            chi2=found[name].chi2,
            rows=one.measurement.rows.tolist(),
            kinematics=dict(one.measurement.kinematics),
            data=one.measurement.values,
            theory=theories[name],
            systematic_shift=found[name].shifts,
            uncorrelated_error=found[name].errors * one.weight**0.5,
            total_error=Covariance({name: scaled[name]}, None).errors(0)[1],
            decorrelated_pull=found[name].decorrelated,
            shift_fitted_to="other points" if found[name].from_others else "all points",
        )
        for name, one in model.datasets.items()
    }
    nuisance = NuisanceParameters(
        source=[one[0] for one in sources],
        affects=[one[1] for one in sources],
        value=np.array([one[2] for one in sources]),
        error=np.array([one[3] for one in sources]),
    )
    return Pulls(datasets=datasets, nuisance=nuisance)
