"""Build the truth of a closure test, and its pseudo-experiments."""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from pdfscan.analysis.experiments import Experiments
from pdfscan.analysis.pdf_errors import chi2_with_errors
from pdfscan.analysis.surface import Surface
from pdfscan.config import Config, terms
from pdfscan.config.build.formulas import Formulas, fixed_parameters
from pdfscan.config.build.model import fit_model, model_without_data, with_new_tables
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.predict import predict
from pdfscan.config.build.published import own_basis
from pdfscan.config.fit import PdfInput
from pdfscan.config.parametrisation import Parametrisation
from pdfscan.config.references import find, named_files, plain
from pdfscan.config.stages.sampling import Closure, Flaw, PublishedTruth
from pdfscan.dual import Dual
from pdfscan.errors import InputError, StageError, naming
from pdfscan.model import FitModel
from pdfscan.parametrisations.extra_flavours import Asymmetry, Charm
from pdfscan.pdfsets.coupling import DEFAULTS
from pdfscan.tensors import array, tensor
from pdfscan.theory import expressions
from pdfscan.theory.terms import Definition

#: The settings of ``parametrisation`` that decide what its parameters mean. The others only constrain or add to them.
_MEANING = ("form", "set", "degrees", "chebyshev_degrees", "metamorphs", "card")
#: In the name of a form, a setting with more entries than this is only counted.
_MOST_LISTED = 3


@dataclass(frozen=True)
class Truth:
    """The true ``predictions`` (point,) and ``observables`` (observable,), and some true ``parameters`` by name.

    Those are the parameters that mean the same in the truth and in the fit, as alpha_s always does.
    """

    predictions: np.ndarray
    observables: np.ndarray
    parameters: Mapping[str, float]


def _definitions(formulas: Formulas, names: Sequence[str]) -> dict[str, Definition]:
    """The observables ``names``, and all those that their expressions name."""
    return {
        other: definition
        for name in names
        for other, definition in formulas.behind(name, formulas.definitions[name]).items()
    }


def _require_values(definitions: Mapping[str, Definition], shared: Sequence[str], truth: str) -> None:
    """Refuse an observable that only the fit has, since it is a network or a parameter other than the ``shared``."""
    for name, one in definitions.items():
        if one.needs_fit and not (isinstance(one, terms.Parameter) and one.parameter in shared):
            raise InputError(
                f"'{name}' belongs to the fit's own form, and has no value for {truth}; "
                "leave it, and any expression that uses it, out of lm_scan.observables"
            )


def _of_fit(
    formulas: Formulas, model: FitModel, best: Tensor, names: Sequence[str], shared: Sequence[str]
) -> Truth:
    observables, state = (
        model.observables([formulas.single(name) for name in names]),
        model.form.at(Dual(best[None])),
    )
    parameters = {name: float(state.parameter([name]).value) for name in shared}
    return Truth(model.predictions(best[None])[0], array(observables(state).value[0]), parameters)


def _other_form(config: Config, form: Parametrisation) -> tuple[Config, FitModel, list[str]]:
    """The configuration and the model without data for ``form``, and the parameters that it shares with the fit.

    A name such as uv_a2 means something else in another form. The parameters of the theory, of the strange asymmetry
    and of the fitted charm are the same in all forms.
    """
    if form.hadron != config.parametrisation.hadron:
        raise InputError(f"is a {form.hadron}, but the fit's hadron is a {config.parametrisation.hadron}")
    if form.set and config.qcd_ranges:
        raise InputError(f"'form: published' cannot vary {next(iter(config.qcd_ranges))}; name the set alone")
    # No training points are drawn for the truth, so where they would lie must not restrict its form.
    sample = config.sample.model_copy(update={"around": "fit"})
    model = model_without_data(other := config.model_copy(update={"parametrisation": form, "sample": sample}))
    alike = all(getattr(form, key) == getattr(config.parametrisation, key) for key in _MEANING)
    common = {*config.theory_parameters, *Asymmetry.start, *Charm.start}
    return other, model, [name for name in model.form.parameters.known if alike or name in common]


def _of_form(config: Config, surface: Surface, form: Parametrisation, names: Sequence[str]) -> Truth:
    """The best fit of another ``form`` to the same data, found as the stage ``sample`` would find it."""
    other, model, shared = _other_form(config, form)
    model = with_new_tables(other, replace(model, datasets=surface.model.datasets))
    model.form.check_x(min(theory.table.x_min for theory in model.theories.values()))
    try:
        best = fit_model(other, model).parameters
    except StageError as error:
        raise StageError(f"closure.truth: {error}") from None
    return _of_fit(Formulas(other, model, other.all_observables), model, best, names, shared)


def _parameters_of_set(config: Config, truth: PublishedTruth) -> dict[str, float]:
    """The theory parameters that go with a set: its own alpha_s(MZ) and masses. Other free ones are zero."""
    pdf_set = load_set(PdfInput(set=truth.set), truth.member)
    qcd = own_basis(config, pdf_set, None).qcd
    own = {"mc": qcd.mc, "mb": qcd.mb}
    if "alpha_s" in config.theory_parameters:
        own["alpha_s"] = float(pdf_set.alpha_s(np.array([DEFAULTS["MZ"]]))[0])
    values = fixed_parameters(config, model_without_data(config)) | own
    return {name: values.get(name, 0.0) for name in config.theory_parameters}


def _of_set(
    config: Config, surface: Surface, formulas: Formulas, truth: PublishedTruth, names: Sequence[str]
) -> Truth:
    """``predict`` gives the observables that need no parameter. Expressions are worked out from those numbers."""
    parameters, definitions = _parameters_of_set(config, truth), _definitions(formulas, names)
    of_pdfs = {
        name: one
        for name, one in definitions.items()
        if not isinstance(one, terms.Parameter | terms.Expression)
    }
    found = predict(config.model_copy(update={"observables": of_pdfs}), f"{truth.set}/{truth.member}")

    def value(name: Hashable) -> Dual:
        if isinstance(one := definitions[str(name)], terms.Expression):
            result: Dual = expressions.substitute(
                expressions.parse(one.expression, formulas.known), value, True
            )
            return result
        own = (
            parameters[one.parameter] if isinstance(one, terms.Parameter) else found.observables[str(name)][0]
        )
        return Dual(tensor([[own]]))

    predictions = np.concatenate([found.datasets[name].predictions for name in surface.model.names])
    return Truth(predictions, np.array([float(value(name).value) for name in names]), parameters)


def check_truth(config: Config, names: Sequence[str]) -> None:
    """Find those faults of the truth for the observables ``names`` that show without any fit."""
    if (truth := (config.closure or Closure()).truth) == "self":
        return
    definitions = _definitions(Formulas(config, model_without_data(config), config.all_observables), names)
    with naming("closure.truth"):
        if isinstance(truth, Parametrisation):
            _require_values(definitions, _other_form(config, truth)[2], "another form")
        elif isinstance(truth, PublishedTruth):
            _require_values(definitions, list(_parameters_of_set(config, truth)), "a PDF set")


def check_closure(config: Config) -> None:
    """The same for a configured closure test, before the stages that precede it. These need none of its files."""
    if config.closure and all(find(name) for _, name in named_files(config.closure)):
        names = config.lm_scan.observables
        check_truth(config, list(config.all_observables) if names is None else names)


def build_truth(
    config: Config, settings: Closure, surface: Surface, formulas: Formulas, names: Sequence[str]
) -> Truth:
    """The truth for the observables ``names``. ``formulas`` are those of the fit ``surface``."""
    check_truth(config, names)
    with naming("closure.truth"):
        match settings.truth:
            case Parametrisation() as form:
                truth = _of_form(config, surface, form, names)
            case PublishedTruth() as published:
                truth = _of_set(config, surface, formulas, published, names)
            case _:
                truth = _of_fit(formulas, surface.model, surface.best, names, surface.form.parameters.names)
        if not (finite := np.isfinite(truth.observables)).all():
            raise InputError(f"its '{names[finite.argmin()]}' is not finite")
    return truth


def data_chi2(surface: Surface, predictions: np.ndarray) -> float:
    """The chi2 of the real data for ``predictions`` (point,), with the fit's covariance and without priors."""
    assert surface.minimum is not None
    model, no_errors = surface.model, np.zeros((0, len(predictions)))
    return chi2_with_errors(model, model.names, predictions, no_errors, surface.minimum.t0, True)[0]


def build_experiments(settings: Closure, surface: Surface, truth: Truth) -> Experiments:
    """The noise is that of the stated errors whatever a set's weight, so a weight shows in the coverage.

    A prior counts as a measurement of its parameter, and scatters around the true value. Where the truth has no
    such parameter, the prior scatters around its own centre.
    """
    flaws = [settings.datasets.get(name, Flaw()) for name in surface.model.names]
    shifts = np.repeat([one.shift for one in flaws], list(map(len, surface.model.measurements.values())))
    factors = np.array([one.error_factor or settings.error_factor for one in flaws])
    own = surface.form.parameters.named(surface.form.parameters.centre)
    centres = tensor([truth.parameters.get(name, centre) for name, centre in own.items()])
    return Experiments(surface, truth.predictions * (1 + shifts), centres, truth.predictions, factors)


def _changes(value: Any, default: Any, place: str = "") -> Iterator[str]:
    """The plain settings ``value`` wherever they differ from the ``default``, as "degrees.sea: 7"."""
    if value == default:
        return
    if isinstance(value, dict | list) and len(value) > _MOST_LISTED and not default:
        yield f"{place}: {len(value)} entries"
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _changes(item, (default or {}).get(key), f"{place}.{key}".lstrip("."))
    else:
        yield f"{place}: {json.dumps(value)}"


def _form_in_words(form: Parametrisation) -> str:
    name = form.own_form.name if form.own_form else str(form.form)
    name += f" of {form.set.set.rpartition('/')[2]}" if form.set else ""
    name += f" of {form.card.rpartition('/')[2]}" if form.card else ""
    default = plain(Parametrisation())
    changes = ", ".join(
        _changes(plain(form) | {key: default[key] for key in ("form", "set", "card")}, default)
    )
    return f"{name} ({changes})" if changes else name


def truth_in_words(settings: Closure) -> str:
    match settings.truth:
        case Parametrisation() as truth:
            return f"the best fit of the form {_form_in_words(truth)}"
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
