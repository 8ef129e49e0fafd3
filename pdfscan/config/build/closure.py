"""Build the truth of a closure test, and its pseudo-experiments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pdfscan.analysis.best_fit import lowest_fit, starting_points
from pdfscan.analysis.experiments import Experiments
from pdfscan.analysis.surface import Surface
from pdfscan.config import Config
from pdfscan.config.build.formulas import Formulas
from pdfscan.config.build.model import build_model
from pdfscan.config.build.predict import predict
from pdfscan.config.parametrisation import Parametrisation
from pdfscan.config.stages.sampling import Closure, Flaw, PublishedTruth
from pdfscan.dual import Dual
from pdfscan.errors import InputError, StageError, naming
from pdfscan.model import FitModel
from pdfscan.tensors import array


@dataclass(frozen=True)
class Truth:
    """The true ``predictions`` (point,) and ``observables`` (observable,), and the ``centres`` (par,) of the priors.

    A prior counts as a measurement of its parameter, and scatters around the true value. A truth of another form
    has no such values, so there the priors scatter around their own centres.
    """

    predictions: np.ndarray
    observables: np.ndarray
    centres: Tensor


def _of_fit(
    formulas: Formulas, model: FitModel, best: Tensor, names: Sequence[str], centres: Tensor
) -> Truth:
    observables = model.observables([formulas.single(name) for name in names])
    values = array(observables(model.form.at(Dual(best[None]))).value[0])
    return Truth(model.predictions(best[None])[0], values, centres)


def _of_form(config: Config, surface: Surface, form: Parametrisation, names: Sequence[str]) -> Truth:
    """The fit of another ``form`` to the same data, with the same covariance."""
    assert surface.minimum is not None
    other = config.model_copy(update={"parametrisation": form})
    if form.hadron != config.parametrisation.hadron:
        raise InputError(f"is a {form.hadron}, but the fit's hadron is a {config.parametrisation.hadron}")
    model = build_model(other)
    starts = starting_points(model.form, config.sample.starts, np.random.default_rng(config.seed))
    if (best := lowest_fit(model.likelihood(surface.minimum.t0), starts)) is None:
        raise StageError(
            "closure.truth: its fit did not converge; try other starting values or narrower priors"
        )
    formulas = Formulas(other, model, other.all_observables)
    return _of_fit(formulas, model, best, names, surface.form.parameters.centre)


def _of_set(config: Config, surface: Surface, truth: PublishedTruth, names: Sequence[str]) -> Truth:
    found = predict(config, f"{truth.set}/{truth.member}")
    if missing := [name for name in names if name not in found.observables]:
        raise InputError(f"a PDF set has no value for '{missing[0]}'; leave it out of lm_scan.observables")
    predictions = np.concatenate([found.datasets[name].predictions for name in surface.model.names])
    values = np.array([found.observables[name][0] for name in names])
    return Truth(predictions, values, surface.form.parameters.centre)


def build_truth(
    config: Config, settings: Closure, surface: Surface, formulas: Formulas, names: Sequence[str]
) -> Truth:
    """The truth for the observables ``names``. ``formulas`` are those of the fit ``surface``."""
    with naming("closure.truth"):
        match settings.truth:
            case Parametrisation() as form:
                truth = _of_form(config, surface, form, names)
            case PublishedTruth() as published:
                truth = _of_set(config, surface, published, names)
            case _:
                truth = _of_fit(formulas, surface.model, surface.best, names, surface.best)
        if not (finite := np.isfinite(truth.observables)).all():
            raise InputError(f"its '{names[finite.argmin()]}' is not finite")
    return truth


def build_experiments(settings: Closure, surface: Surface, truth: Truth) -> Experiments:
    """The noise is that of the stated errors whatever a set's weight, so a weight shows in the coverage."""
    flaws = [settings.datasets.get(name, Flaw()) for name in surface.model.names]
    shifts = np.repeat([one.shift for one in flaws], list(map(len, surface.model.measurements.values())))
    factors = np.array([one.error_factor or settings.error_factor for one in flaws])
    return Experiments(surface, truth.predictions * (1 + shifts), truth.centres, truth.predictions, factors)


def truth_in_words(settings: Closure) -> str:
    match settings.truth:
        case Parametrisation() as truth:
            return f"a fit of the form {truth.own_form.name if truth.own_form else truth.form}"
        case PublishedTruth(set=name, member=member):
            return f"member {member} of {name.rpartition('/')[2]}"
    return "this fit"


def flaws_in_words(settings: Closure) -> list[str]:
    factors = {
        "all data"
        + " but those named"
        * any(one.error_factor for one in settings.datasets.values()): settings.error_factor
    }
    factors |= {name: one.error_factor for name, one in settings.datasets.items() if one.error_factor}
    lines = [
        f"the true errors of {name} are {own:g} times the stated ones"
        for name, own in factors.items()
        if own != 1
    ]
    return lines + [
        f"{name} is shifted by {100 * one.shift:+g}%" for name, one in settings.datasets.items() if one.shift
    ]
