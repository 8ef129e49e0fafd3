"""Predictions, chi2 and observables for any PDF set, with its PDF errors and scale bands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from pdfscan.analysis.pdf_errors import chi2_with_errors
from pdfscan.analysis.results.prediction import DataSetPrediction, Ends, Prediction, PredictionBands
from pdfscan.config import Config
from pdfscan.config.build.approximations import approximations, own_grid_line
from pdfscan.config.build.formulas import Formulas, fixed_parameters
from pdfscan.config.build.model import (
    fixed_t0,
    model_without_data,
    with_data,
    with_new_tables,
    with_theory_errors,
)
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.plausibility import data_warnings
from pdfscan.config.build.published import mismatches, own_basis, require_hadron
from pdfscan.config.build.pulls import data_against_theory
from pdfscan.config.build.scale_bands import seven_point_values
from pdfscan.config.build.theory_tables import build_evolution
from pdfscan.config.fit import PdfInput
from pdfscan.config.references import find, plain, split_member
from pdfscan.dual import Dual
from pdfscan.errors import InputError, naming
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import State
from pdfscan.pdfsets.evolved import SetBasis, SetState
from pdfscan.pdfsets.pdfset import PdfSet, gradients, uncertainty
from pdfscan.pdfsets.published_form import Members
from pdfscan.qcd import flavours, xgrid
from pdfscan.qcd.evolution import Evolution
from pdfscan.tensors import array, eye, tensor
from pdfscan.theory.observables import Observables

#: A table of two hadrons grows with the square of the members that it is folded with, so a large set goes in parts.
_MEMBERS_AT_ONCE = 160
#: A smaller x c(x) is the rounding of a set without charm.
_NO_CHARM = 1e-7
#: The confidence level of the PDF errors in per cent: one standard deviation.
_CONFIDENCE = 68.27

#: The values (member, point) of data sets or observables, by name.
Values = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Pdfs:
    """Some members of a set as a ``State``, with the ``values`` of theory parameters and its tables' ``basis``."""

    basis: Evolution | SetBasis
    members: State
    mixing: Tensor
    values: Mapping[str, float]

    @property
    def grid(self) -> Dual:
        return self.members.grid

    def shapes(self, x: tuple[float, ...]) -> Dual:
        return self.members.shapes(x)

    def parameter(self, names: Sequence[str]) -> Dual:
        return Dual(tensor([[self.values.get(name, 0.0) for name in names]] * len(self.grid.value)))


def _named(pdf: str) -> tuple[PdfInput, int | None]:
    """The set and the member, if any, of NAME[/MEMBER]."""
    name, member = split_member(pdf)
    if not name or not find((entry := PdfInput(set=name)).set):
        raise InputError(
            f"no PDF set '{name}' was found; 'pdfscan download CONFIG --pdf NAME' fetches public ones"
        )
    return entry, member


def _without_qcd_parameters(config: Config, fixed: Mapping[str, float]) -> Config:
    """With no fit to vary them, alpha_s and the masses have their ``fixed`` values, or else those under ``theory``."""
    values = {name: fixed[name] for name in config.qcd_ranges if name in fixed}
    others = {name: one for name, one in config.theory_parameters.items() if name not in config.qcd_ranges}
    return config.model_copy(
        update={"theory": config.theory.model_copy(update=values), "theory_parameters": others}
    )


def _with_charm_of(pdf_set: PdfSet, config: Config) -> Config:
    """For evolving a set. Any charm that it has at or below its own threshold was fitted, and is a further input."""
    q0 = config.theory.q0
    if q0 > min(config.theory.mc, pdf_set.info.get("MCharm", q0)) or q0 < pdf_set.q_range[0]:
        return config
    if np.abs(pdf_set.padded(xgrid.NODES, q0)[:, flavours.INDEX["c"]]).max() < _NO_CHARM:
        return config
    fitted = config.parametrisation.model_copy(update={"fitted_charm": True})
    return config.model_copy(update={"parametrisation": fitted})


def _in_parts(
    config: Config, pdf_set: PdfSet, key: object, evolve: bool, fixed: Mapping[str, float]
) -> Iterator[_Pdfs]:
    if evolve:
        require_hadron(pdf_set, config)
        state = SetState(pdf_set, (evolution := build_evolution(config)).qcd)
        _ = state.grid  # A set that does not reach Q0 is refused here, before the long work.
        yield _Pdfs(evolution, state, state.mixing, fixed)
        return
    for start in range(0, len(pdf_set), _MEMBERS_AT_ONCE):
        part = pdf_set.members(start, start + _MEMBERS_AT_ONCE)
        basis = own_basis(config, part, [key, start, len(part)])
        yield _Pdfs(basis, Members(Dual(eye(len(part))), part, basis.qcd.q0), eye(len(flavours.PIDS)), fixed)


def _with_theories(config: Config, model: FitModel, pdfs: _Pdfs) -> FitModel:
    """The same measurements, with FK tables for ``pdfs``."""
    return with_new_tables(config, replace(model, evolution=pdfs.basis))


def _of_datasets(model: FitModel, pdfs: _Pdfs, pdf_set: PdfSet) -> Values:
    if not model.datasets:
        return {}
    for name, theory in model.theories.items():
        with naming(f"datasets.{name}"):
            pdf_set.check_x(theory.table.x_min)
    predictor = model.predictor_for(pdfs.mixing)
    return dict(zip(model.names, map(array, predictor.predictions(pdfs).value.split(predictor.sizes, 1))))


def _of_observables(config: Config, model: FitModel, pdfs: _Pdfs, pdf_set: PdfSet) -> Values:
    """All observables, except those that only a fit has: its parameters and its networks."""
    formulas = Formulas(
        config, model, config.all_observables, typical=(pdfs, pdfs.mixing), x_min=pdf_set.x_min
    )
    bins = {name: formulas.all(name) for name, one in config.observables.items() if not one.needs_fit}
    if not bins:
        return {}
    with naming("observables"):
        observables = Observables([one for own in bins.values() for one in own], pdfs.basis, pdfs.mixing)
        pdf_set.check_x(observables.x_min)
    return dict(zip(bins, map(array, observables(pdfs).value.split([len(own) for own in bins.values()], 1))))


def _joined(parts: Sequence[Values]) -> Values:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _pdf_bands(values: Values, pdf_set: PdfSet) -> dict[str, Ends]:
    """Member 0 with the set's errors, rescaled to one standard deviation as LHAPDF does."""
    bands = {}
    for name, own in values.items():
        down, up = np.array(uncertainty(own, pdf_set.error_type)[1:]) / pdf_set.sigmas
        bands[name] = Ends(lower=(own[0] - down).tolist(), upper=(own[0] + up).tolist())
    return bands


def _envelopes(values: Values) -> dict[str, Ends]:
    return {name: Ends(lower=own.min(0).tolist(), upper=own.max(0).tolist()) for name, own in values.items()}


def _compared(config: Config, model: FitModel, values: Values, pdf_set: PdfSet) -> Prediction:
    """The part of the result that compares the predictions ``values`` with the data."""
    empty = Prediction(
        pdf="", chi2=0.0, points=0, datasets={}, observables={}, warnings=[], approximations=[]
    )
    if not values:
        return empty
    members, has_errors = np.hstack(list(values.values())), len(pdf_set) > 1
    theory, errors = members[0], gradients(members, pdf_set.error_type) / pdf_set.sigmas
    t0 = theory if (fixed := fixed_t0(config, model)) is None else fixed
    datasets = {}
    for (name, dataset), span in zip(model.datasets.items(), model.covariance(t0).spans):
        chi2, reduced = chi2_with_errors(model, [name], theory[span], errors[:, span], t0[span], False)
        datasets[name] = DataSetPrediction(
            chi2=chi2,
            chi2_with_pdf_errors=reduced if has_errors else None,
            points=len(dataset.measurement),
            predictions=theory[span].tolist(),
            pseudodata=dataset.pseudodata,
        )
    chi2, reduced = chi2_with_errors(model, model.names, theory, errors, t0, True)
    pulls = data_against_theory(config, model, theory, t0)
    band = _pdf_bands({"all": members}, pdf_set)["all"]
    return replace(
        empty,
        chi2=chi2,
        chi2_with_pdf_errors=reduced if has_errors else None,
        points=len(theory),
        datasets=datasets,
        pulls=pulls.with_band(np.array(band.lower), np.array(band.upper), _CONFIDENCE)
        if has_errors
        else pulls,
        warnings=data_warnings(config, model, theory, {name: one.chi2 for name, one in datasets.items()}),
    )


def _notes(
    config: Config, pdf_set: PdfSet, evolve: bool, scales: bool, fixed: Mapping[str, float]
) -> list[str]:
    notes = approximations(config, observables=True, fitted=False, bands=scales)
    if not evolve:
        notes[0] = own_grid_line(pdf_set.name)
    if pdf_set.conjugated:
        notes.append(f"{pdf_set.name} is of the antiparticle, and was charge-conjugated")
    if config.theory_parameters:
        values = (f"{name} = {fixed.get(name, 0.0):g}" for name in config.theory_parameters)
        notes.append(f"Theory parameters: {', '.join(values)}")
    return notes


def predict(given: Config, pdf: str, evolve: bool = False, scales: bool = False) -> Prediction:
    """For the set or member ``pdf``, given as NAME[/MEMBER]. Free theory parameters are zero.

    The PDFs come from the set's own grid, unless they are to ``evolve`` from Q0. chi2 is the data's alone, and its t0
    is the set's own prediction unless the configuration fixes another. ``scales`` adds the scale bands.
    """
    model = model_without_data(given)
    config = _without_qcd_parameters(given, fixed := fixed_parameters(given, model))
    if given.pseudodata_sets and not given.parametrisation.set:
        model.evolution.qcd.require_three_flavours()
    with naming("--pdf"):
        entry, member = _named(pdf)
        pdf_set = load_set(entry, member, with_variations=True)
        config = _with_charm_of(pdf_set, config) if evolve else config
        first, *others = _in_parts(config, pdf_set, [plain(entry, True), member], evolve, fixed)
    if (
        given.pseudodata_sets
    ):  # They are those of the configuration's own fit, whatever set is compared with them.
        model = _with_theories(
            config, with_data(given, model, model.form.at_start(), model.form.mixing), first
        )
    else:
        model = with_data(config, replace(model, evolution=first.basis), first, first.mixing)
    model = with_theory_errors(config, model, (first, first.mixing))
    of_datasets, of_observables = [], []
    for pdfs in (first, *others):
        own = model if pdfs is first else _with_theories(config, model, pdfs)
        of_datasets.append(_of_datasets(own, pdfs, pdf_set))
        of_observables.append(_of_observables(config, own, pdfs, pdf_set))
    datasets, observables = _joined(of_datasets), _joined(of_observables)
    result = _compared(config, model, datasets, pdf_set)
    errors = PredictionBands(
        confidence=_CONFIDENCE,
        observables=_pdf_bands(observables, pdf_set),
        datasets=_pdf_bands(datasets, pdf_set),
    )
    scale_bands, without_band = None, []
    if scales:
        varied = seven_point_values(config, model, first.basis, first, first.mixing)
        envelopes = {"observables": _envelopes(varied.observables), "datasets": _envelopes(varied.datasets)}
        scale_bands, without_band = PredictionBands(confidence=None, **envelopes), varied.notes
    return replace(
        result,
        pdf=f"{pdf_set.name}/{member or 0}",
        observables={name: own[0].tolist() for name, own in observables.items()},
        uncertainties=errors if len(pdf_set) > 1 else None,
        scale_bands=scale_bands,
        warnings=[*mismatches(pdf_set, first.basis.qcd, evolve), *result.warnings, *without_band],
        approximations=_notes(config, pdf_set, evolve, scales, fixed),
    )
