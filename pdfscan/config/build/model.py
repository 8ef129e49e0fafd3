"""Build the fit model that a configuration describes."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from pdfscan.analysis.best_fit import Minimum, find_minimum
from pdfscan.confidence import rescaled
from pdfscan.config import Config
from pdfscan.config.build import corrections, forms, mass_steps
from pdfscan.config.build.datasets import Selected, build_theories, read_datasets
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.plausibility import suspecting_data
from pdfscan.config.build.pseudodata import pseudodata, with_known_errors
from pdfscan.config.build.published import own_basis, published_basis
from pdfscan.config.build.scale_errors import seven_copies, with_scale_errors
from pdfscan.config.build.theory_tables import build_evolution
from pdfscan.config.references import first_present, plain
from pdfscan.data.measurement import Measurement
from pdfscan.dual import Dual
from pdfscan.errors import StageError, naming
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.model import DataSet, FitModel
from pdfscan.parametrisations.parameters import Parameters
from pdfscan.parametrisations.protocol import State
from pdfscan.pdfsets.evolved import Mixture, SetBasis
from pdfscan.qcd.evolution import Evolution
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.storage import cached
from pdfscan.tensors import array, eye, tensor
from pdfscan.theory.predictor import FoldedTheory, Predictor, exact_predictor

#: Delta chi2 + P, and the confidence level that CTEQ-TEA take it to mean.
_CT18_TOLERANCE = (100.0, 90.0)


def build_tolerance(config: Config) -> Tolerance:
    rule = config.tolerance
    with naming("tolerance.confidence"):
        delta_chi2 = rule.delta_chi2 or rescaled(*_CT18_TOLERANCE, rule.confidence)
        return Tolerance(rule.kind, delta_chi2, rule.confidence)


def written_tolerance(config: Config) -> Tolerance:
    """That of the Hessian set's members. The update of a published set keeps that set's confidence level.

    LHAPDF rescales errors in proportion, whereas asymmetric members lie on a parabola. At any other level, data without
    effect would therefore seem to change the errors.
    """
    level = published_basis(config).pdf_set.confidence if config.parametrisation.set else None
    return build_tolerance(config).at(level)


def build_basis(config: Config) -> Evolution | SetBasis:
    """What takes the fit's PDFs to every scale: a published set's own grid, or else the evolution."""
    if config.parametrisation.set:
        return published_basis(config)
    evolution = build_evolution(config)
    return VariedEvolution(evolution.qcd, config.qcd_ranges) if config.qcd_ranges else evolution


def model_without_data(config: Config) -> FitModel:
    """The form and its evolution alone. That reads no data and needs no FK table, so it is quick."""
    build_tolerance(config)  # A tolerance that is impossible is refused before any long work.
    return FitModel(forms.build_form(config), build_basis(config), {}, config.likelihood.definition)


def build_model(config: Config) -> FitModel:
    """The whole model: data are read and cut, FK tables computed or taken from the cache, pseudo-data drawn."""
    model = model_without_data(config)
    return with_theory_errors(config, with_data(config, model, model.form.at_start(), model.form.mixing))


def with_theory_errors(
    config: Config, model: FitModel, given: tuple[State, Tensor] | None = None
) -> FitModel:
    """``model`` with the errors that ``likelihood.theory_errors`` asks for, if any.

    They are for the PDFs of a named t0. Without one, they are for the ``given`` state and its mixing, or else for the
    fit without these errors; the form's starting values may be far from any fit.
    """
    if config.likelihood.theory_errors is None or not model.datasets:
        return model
    if (t0 := _t0_basis(config)) is not None:
        return with_scale_errors(config, model, seven_copies(t0, Mixture(Dual(eye(1))), None))
    if given is None:
        without = config.likelihood.model_copy(update={"theory_errors": None})
        best = _cached_fit(config.model_copy(update={"likelihood": without}))
        given = model.form.at(Dual(best[None])), model.form.mixing
    return with_scale_errors(config, model, seven_copies(model.evolution, *given))


def with_data(config: Config, model: FitModel, typical: State, mixing: Tensor) -> FitModel:
    """``model`` with the configured data sets.

    Relative errors of the theory are turned into absolute ones for the ``typical`` PDFs, which have this ``mixing``.
    """
    selected = read_datasets(config)
    computed = {
        name: own
        for name, own in selected.items()
        if not config.datasets[name].external or name in config.pseudodata_sets
    }
    theories = build_theories(config, computed, model.evolution)
    truth = _fit_to_real_data(config, model.form.parameters) if config.pseudodata_sets else None
    datasets = {}
    for name, own in selected.items():
        if name in theories:
            with naming(f"datasets.{name}"):
                model.form.check_x(theories[name].table.x_min)
        if truth is not None and name in config.pseudodata_sets:
            data = _pseudodata(config, model, name, own, theories[name], truth)
        else:
            assert own is not None
            data = own.measurement
        if name in theories and _has_factor_errors(config, name):
            rows = model.predictor_for(mixing, [theories[name]]).components(typical).value[0]
            data = corrections.with_factor_errors(name, data, theories[name].combination, rows)
        weight = config.datasets[name].weight
        datasets[name] = DataSet(data, theories.get(name), weight, name in config.pseudodata_sets)
    return replace(model, datasets=datasets)


def with_new_tables(config: Config, model: FitModel) -> FitModel:
    """``model`` with the measurements that it has, and with FK tables made anew for its evolution."""
    theories = build_theories(config, read_datasets(config), model.evolution)
    datasets = {name: replace(one, theory=theories[name]) for name, one in model.datasets.items()}
    return replace(model, datasets=datasets)


def _has_factor_errors(config: Config, name: str) -> bool:
    """Whether the K-factors of a data set come with Monte Carlo errors."""
    settings = config.datasets[name].theory
    with naming(f"datasets.{name}.theory"):
        return settings is not None and corrections.states_errors(settings, config.theory.order)


def _pseudodata(
    config: Config, model: FitModel, name: str, real: Selected | None, theory: FoldedTheory, truth: Tensor
) -> Measurement:
    """Pseudo-data around the predictions at the parameters ``truth``, with the errors of the ``real`` data, if any."""
    own = config.datasets[name].pseudodata
    settings = own or config.pseudodata
    assert settings is not None
    with naming(f"datasets.{name}.pseudodata" if own else "pseudodata"):
        form = forms.changed_form(config, model.form, truth, settings.parameters)
        model.require_tabulated(state := form.at_start())
        values = array(model.predictor_for(form.mixing, [theory]).predictions(state).value[0])
        measured, error = real.measurement if real else None, config.datasets[name].theory_error
        data = pseudodata(name, settings, measured, values, theory.widths, error)
        return with_known_errors(data, values) if model.definition == "xfitter" else data


def _fit_to_real_data(config: Config, free: Parameters) -> Tensor:
    """The parameters (par,) that pseudo-data are made from: those of the same fit, to the real data alone.

    Pseudo-data from any other PDFs would pull the fit towards those, and that pull would be read as their impact.
    Without real data they are the form's starting values. Every stage needs them again, so they are cached.
    """
    datasets = {name: one for name, one in config.datasets.items() if not one.pseudodata and not one.external}
    real = config.model_copy(update={"datasets": datasets, "pseudodata": None})
    pseudo = filter(None, (one.pseudodata or config.pseudodata for one in config.datasets.values()))
    # Pseudo-data that state every parameter themselves need no fit.
    if not datasets or all(set(free.names) <= set(one.parameters) for one in pseudo):
        return free.start
    return _cached_fit(real)


def _cached_fit(config: Config) -> Tensor:
    """The best parameters (par,) of a fit that another one builds on."""
    key = config.fit_sections | {
        "targets": {name: first_present(sets) for name, sets in config.targets.items()},
        "search": [config.sample.starts, list(config.theory_parameters)],
    }

    def compute() -> dict[str, np.ndarray]:
        return {"best": array(fit_model(config, build_model(config)).parameters)}

    return tensor(cached("fits", plain(key, True), compute)["best"])


def set_predictor(config: Config, basis: SetBasis) -> Predictor:
    """The predictions for sums of a PDF set's members, from the set's own grid in x and Q and not from evolution."""
    theories = list(build_theories(config, read_datasets(config), basis).values())
    basis.pdf_set.check_x(min(theory.table.x_min for theory in theories))
    return exact_predictor(theories, None)


def _t0_basis(config: Config) -> SetBasis | None:
    """The central member of the set that ``likelihood.t0`` names, if it names one."""
    if (entry := config.likelihood.t0) is None:
        return None
    with naming("likelihood.t0"):
        return own_basis(config, load_set(entry, 0), [plain(entry, True), "central member"])


def fixed_t0(config: Config, model: FitModel) -> np.ndarray | None:
    """The predictions (point,) of the set that ``likelihood.t0`` names, if it names one.

    They come from the set's own grid, alpha_s and masses, at the central scales, so that they stay the same when the
    theory is varied.
    """
    if (basis := _t0_basis(config)) is None:
        return None
    central = config.theory.model_copy(update={"mu_r": 1.0, "mu_f": 1.0})
    with naming("likelihood.t0"):
        predictor = set_predictor(config.model_copy(update={"theory": central}), basis)
    return array(predictor.predictions(Mixture(Dual(eye(1)))).value[0])


def fit_model(config: Config, model: FitModel) -> Minimum:
    """The best fit, with the configuration's seed, number of starting points and t0."""
    with suspecting_data(config, model):
        minimum = find_minimum(model, config.sample.starts, config.seed, fixed_t0(config, model))
    for name, value in model.form.parameters.named(minimum.parameters).items():
        if (ends := config.qcd_ranges.get(name)) and not ends[0] < value < ends[1]:
            remedy = "lower theory.q0" if name == "mc" and value <= config.theory.q0 else "widen its 'range'"
            raise StageError(
                f"theory_parameters.{name}: the data pull it to {value:.4g}, where its tables end; "
                f"{remedy}, or give it a prior"
            )
    mass_steps.require_accurate(
        config, mass_steps.deviations(config, model, minimum), build_tolerance(config)
    )
    return minimum
