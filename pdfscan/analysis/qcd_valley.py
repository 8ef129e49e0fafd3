"""The floor of chi2 over the whole range of alpha_s and the masses, along which the surrogate is trained."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.minimise import minimise
from pdfscan.likelihood.total import Likelihood, Terms
from pdfscan.tensors import tensor

#: The number of fits. Training points are spread around each, which fills the gaps between them.
_FITS = 13
#: A fit is held at its value by a spring, which costs 1 in chi2 at this share of the range.
_SPRING = 1e-3
#: The fits only have to be near the floor: to this precision in chi2, or after so many Newton steps.
_PRECISION, _ITERATIONS = 1.0, 12


def qcd_valley(likelihood: Likelihood, best: Tensor, ranges: Mapping[str, tuple[float, float]]) -> Tensor:
    """Fits (row, par) at evenly spaced values of each free one of alpha_s and the masses, within its ``ranges``.

    With several parameters, each takes its values in another order, so that the fits spread over the whole box.
    """
    free, generator = likelihood.form.parameters, np.random.default_rng(0)
    low, high = tensor([ranges[free.names[place]] for place in free.qcd]).T
    shares = np.transpose([generator.permutation(np.linspace(-0.5, 0.5, _FITS)) for _ in free.qcd])
    starts = best.repeat(_FITS, 1)
    starts[:, free.qcd] = (high + low) / 2 + (high - low) * tensor(shares)
    stiffness = tensor(np.eye(len(best))[:, free.qcd]) / (_SPRING * (high - low))

    def objective(parameters: Dual, rows: Tensor) -> Terms:
        terms = likelihood.terms(likelihood.form.at(parameters))
        return replace(terms, residuals=[*terms.residuals, (parameters - starts[rows]) @ stiffness])

    return minimise(objective, starts.clone(), _PRECISION, _ITERATIONS).parameters
