"""How well the best fit describes each data set."""

from pdfscan.analysis.best_fit import Minimum, broken_bound
from pdfscan.analysis.results.fit import BestFit, DataSetFit
from pdfscan.likelihood.tolerance import gaussian_variable
from pdfscan.likelihood.total import Likelihood
from pdfscan.model import FitModel
from pdfscan.tensors import tensor


def describe_fit(model: FitModel, minimum: Minimum, likelihood: Likelihood) -> BestFit:
    """chi2 at the minimum of the model's exact ``likelihood``, in total and for each data set."""
    chi2, points = likelihood.chi2(minimum.parameters[None])[0], likelihood.points(None)[0]
    significances = gaussian_variable(chi2.datasets, tensor(points))
    sets = zip(model.datasets.items(), chi2.datasets.tolist(), points.tolist(), significances.tolist())
    return BestFit(
        chi2=float(chi2.total),
        points=int(points.sum()),
        prior_chi2=float(chi2.priors),
        bound_chi2=float(chi2.bounds),
        parameters=model.form.parameters.named(minimum.parameters),
        datasets={
            name: DataSetFit(chi2=own, points=count, s=s, pseudodata=dataset.pseudodata)
            for (name, dataset), own, count, s in sets
        },
        other_minima=minimum.pool.minima_rise.tolist(),
        seconds=minimum.seconds,
    )


def bound_warnings(model: FitModel, minimum: Minimum, fit: BestFit) -> list[str]:
    """Bounds are steep walls in chi2. Data that push hard against one move the fit a little way into it."""
    if not (name := broken_bound(model.form, minimum.parameters)):
        return []
    return [
        f"the data pull hard against the bound that keeps {name}, which adds {fit.bound_chi2:.1f} to chi2"
    ]
