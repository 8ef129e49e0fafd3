"""The members and sets of the ``hessian`` stage that have another alpha_s or quark mass than the best fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pdfscan.analysis.best_fit import lowest_fit
from pdfscan.analysis.surface import Surface
from pdfscan.config import Config
from pdfscan.config.build.forms import held_form
from pdfscan.config.build.model import model_without_data, with_new_tables
from pdfscan.config.fit import TheoryParameter
from pdfscan.config.qcd_parameters import completed
from pdfscan.dual import Dual
from pdfscan.errors import InputError, StageError
from pdfscan.likelihood.total import Likelihood
from pdfscan.model import FitModel


@dataclass(frozen=True)
class Variation:
    """The PDFs of ``model`` at ``parameters`` (par,), whose chi2 is ``delta_chi2`` above the best fit's."""

    model: FitModel
    parameters: Tensor
    delta_chi2: float

    def value(self, name: str) -> float:
        return float(self.model.form.at(Dual(self.parameters[None])).parameter([name]).value)


def _with_alpha_s(
    config: Config, surface: Surface, values: Sequence[float]
) -> tuple[Config, FitModel, Likelihood]:
    """The fit with tables that reach the ``values`` of alpha_s. Its data and its t0 stay as they are."""
    if "alpha_s" in config.qcd_ranges:
        return config, surface.model, surface.final
    if surface.minimum is None or not surface.checked:
        raise InputError(
            "hessian.alpha_s: with a truth from outside, alpha_s must be among theory_parameters"
        )
    held = TheoryParameter(fixed=config.theory.alpha_s)
    low, high = completed("alpha_s", held, config.theory).range or values
    held = held.model_copy(update={"range": (min(low, *values), max(high, *values))})
    parameters = config.theory_parameters | {"alpha_s": completed("alpha_s", held, config.theory)}
    model = model_without_data(config := config.model_copy(update={"theory_parameters": parameters}))
    model = with_new_tables(config, replace(model, datasets=surface.model.datasets))
    return config, model, model.likelihood(surface.minimum.t0)


def refits(config: Config, surface: Surface, values: Sequence[float]) -> dict[float, Variation]:
    """The best fit at each of the ``values`` of alpha_s, from starts in every known valley."""
    if not values:
        return {}
    config, model, likelihood = _with_alpha_s(config, surface, values)
    starts = torch.cat([surface.best[None], *([surface.pool.minima] if surface.pool else [])])
    lowest, found = float(likelihood.chi2(surface.best[None]).total), {}
    for value in values:
        form = held_form(config, {"alpha_s": value})
        kept = [surface.form.parameters.names.index(name) for name in form.parameters.names]
        if (best := lowest_fit(own := replace(likelihood, form=form), starts[:, kept])) is None:
            raise StageError(f"hessian: the fit at alpha_s = {value:g} did not converge")
        # chi2 is that of the whole fit, so that any prior on alpha_s counts.
        whole = form.at(Dual(best[None])).parameter(model.form.parameters.names).value
        priors = float(likelihood.chi2(whole).priors) - float((chi2 := own.chi2(best[None])).priors)
        rise = float(chi2.total) + priors - lowest
        found[value] = Variation(replace(model, form=form), best, rise)
    return found
