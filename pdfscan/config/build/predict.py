"""Predictions, chi2 and observables for a member of any PDF set, evolved from the configuration's Q0."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pdfscan.analysis.results.fit import DataSetPrediction, Prediction
from pdfscan.config import Config
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.formulas import Formulas, fixed_parameters
from pdfscan.config.build.model import build_model, fixed_t0, model_without_data
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.plausibility import data_warnings
from pdfscan.config.build.published import require_hadron
from pdfscan.config.fit import PdfInput
from pdfscan.config.references import find
from pdfscan.dual import Dual
from pdfscan.errors import InputError, naming
from pdfscan.model import FitModel
from pdfscan.pdfsets.evolved import SetState
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.qcd.evolution import Qcd
from pdfscan.tensors import array, tensor
from pdfscan.theory.observables import Observables

#: Sets state alpha_s and masses to four or five digits, so a smaller difference is rounding.
_SAME_SETTING = 5e-5


@dataclass(frozen=True)
class _WithParameters(SetState):
    """A set's member, with the ``values`` of theory parameters."""

    values: Mapping[str, float]

    def parameter(self, names: Sequence[str]) -> Dual:
        return Dual(tensor([[self.values.get(name, 0.0) for name in names]]))


def _member(pdf: str) -> tuple[PdfInput, int]:
    found = re.fullmatch(r"(.+)/(\d+)", pdf)
    name, member = (found[1], int(found[2])) if found and not Path(pdf).exists() else (pdf, 0)
    if not name or not find((entry := PdfInput(set=name)).set):
        raise InputError(
            f"no PDF set '{name}' was found; 'pdfscan download CONFIG --pdf NAME' fetches public ones"
        )
    return entry, member


def _datasets(
    config: Config, model: FitModel, state: _WithParameters
) -> tuple[float, dict[str, DataSetPrediction]]:
    """The total chi2, and each data set's predictions."""
    if not model.datasets:
        return 0.0, {}
    for name, theory in model.theories.items():
        with naming(f"datasets.{name}"):
            state.pdf_set.check_x(theory.table.x_min)
    predictor = model.predictor_for(state.mixing)
    values, t0 = array(predictor.predictions(state).value[0]), fixed_t0(config, model)
    covariance = model.covariance(values if t0 is None else t0)
    total, own = model.data_term(covariance, predictor=predictor).chi2(state, None)
    return float(total), {
        name: DataSetPrediction(
            chi2=chi2,
            points=len(values[span]),
            predictions=values[span].tolist(),
            pseudodata=dataset.pseudodata,
        )
        for (name, dataset), chi2, span in zip(model.datasets.items(), own[0].tolist(), covariance.spans)
    }


def _observables(config: Config, model: FitModel, state: _WithParameters) -> dict[str, list[float]]:
    """The values of all observables, except those that only a fit has: its parameters and its networks."""
    formulas = Formulas(config, model, config.all_observables, typical=(state, state.mixing))
    bins = {name: formulas.all(name) for name, one in config.observables.items() if not one.needs_fit}
    if not bins:
        return {}
    observables = Observables([one for own in bins.values() for one in own], model.evolution, state.mixing)
    with naming("observables"):
        state.pdf_set.check_x(observables.x_min)
    parts = np.split(array(observables(state).value[0]), np.cumsum([len(own) for own in bins.values()]))
    return {name: values.tolist() for name, values in zip(bins, parts)}


def _mismatches(pdf_set: PdfSet, qcd: Qcd) -> list[str]:
    """A warning for each setting of the evolution that is not the one that the set was made with."""
    ours = {"AlphaS_MZ": qcd.alpha_s, "OrderQCD": qcd.loops - 1, "MCharm": qcd.mc, "MBottom": qcd.mb}
    return [
        f"{pdf_set.name} has {key} = {pdf_set.info[key]:g}, but it is evolved with {value:g}"
        for key, value in ours.items()
        if abs(pdf_set.info.get(key, value) - value) > _SAME_SETTING
    ]


def predict(config: Config, pdf: str) -> Prediction:
    """For the set or member ``pdf``, given as NAME[/MEMBER]. Free theory parameters are zero.

    chi2 is the data's alone, and its t0 is the set's own prediction unless the configuration fixes another.
    """
    model = model_without_data(config)
    fixed, qcd = fixed_parameters(config, model), model.evolution.qcd
    if config.pseudodata_sets:
        qcd.require_three_flavours()
    with naming("--pdf"):
        entry, member = _member(pdf)
        require_hadron(pdf_set := load_set(entry, member), config)
        state = _WithParameters(pdf_set, qcd, fixed)
        _ = state.grid  # A set that does not reach Q0 is refused here, before the long work.
    model = build_model(config)
    chi2, datasets = _datasets(config, model, state)
    theory = np.array([value for one in datasets.values() for value in one.predictions])
    implausible = data_warnings(config, model, theory, {name: one.chi2 for name, one in datasets.items()})
    notes = approximations(config, observables=True, fitted=False)
    if pdf_set.conjugated:
        notes.append(f"{pdf_set.name} is of the antiparticle, and was charge-conjugated")
    if config.theory_parameters:
        values = (f"{name} = {fixed.get(name, 0.0):g}" for name in config.theory_parameters)
        notes.append(f"Theory parameters: {', '.join(values)}")
    return Prediction(
        pdf=f"{pdf_set.name}/{member}",
        chi2=chi2,
        points=len(theory),
        datasets=datasets,
        observables=_observables(config, model, state),
        warnings=_mismatches(pdf_set, qcd) + implausible,
        approximations=notes,
    )
