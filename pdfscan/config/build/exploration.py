"""Turn the settings of ``meta_combine.explore`` into candidate forms, and those of ``nuclear`` into varied data."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pdfscan.analysis import exploration, target_refits
from pdfscan.analysis.exploration import FittedForm, FixedData, FormSpace
from pdfscan.analysis.results.sets import Candidate
from pdfscan.config import Config
from pdfscan.config.build import forms
from pdfscan.config.build.datasets import build_theories, read_datasets
from pdfscan.config.build.model import build_tolerance
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.written_sets import hessian_set
from pdfscan.config.references import first_present, locate
from pdfscan.config.stages.combination import Nuclear
from pdfscan.data import fantomas_card
from pdfscan.errors import InputError, StageError, naming
from pdfscan.inference.hessian import eigenvector_sets
from pdfscan.model import FitModel
from pdfscan.parametrisations.metamorph import Metamorph
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.storage import slug
from pdfscan.tensors import tensor

#: These follow the configuration's seed, so that forms and the target's replicas get unrelated random numbers.
_FORM_STREAM, _TARGET_STREAM = 1, 2


class Candidates:
    """The forms to explore, by their index in ``names``: first the random ones, then those of steering cards."""

    def __init__(self, config: Config, model: FitModel, data: FixedData) -> None:
        self._config, self._model, self._data = config, model, data
        self._settings = settings = config.meta_combine.explore
        cards = [f"card-{k}-{Path(card).stem}" for k, card in enumerate(settings.cards)]
        self.names = [f"form-{k}" for k in range(settings.candidates)] + cards
        if unknown := [name for name in settings.choose if name not in self.names]:
            raise InputError(f"meta_combine.explore.choose: there is no candidate '{unknown[0]}'")

    def _shapes(self, index: int) -> tuple[dict[str, Metamorph], np.random.Generator]:
        """A candidate and its random numbers depend only on the seed and its index, so any job can make it."""
        settings, hadron = self._settings, self._model.form.hadron
        generator = np.random.default_rng([self._config.seed, _FORM_STREAM, index])
        if index < settings.candidates:
            carriers = forms.configured_metamorphs(self._config) if hadron == "pion" else {}
            space = FormSpace(hadron, carriers, settings.free_points, settings.x_range, settings.stretch)
            return space.draw(generator), generator
        if hadron != "pion":
            raise InputError("meta_combine.explore.cards: steering cards describe pions")
        return fantomas_card.read(locate(settings.cards[index - settings.candidates])), generator

    def fit(self, index: int) -> tuple[Candidate, np.ndarray | None]:
        """The candidate at its best fit, and its curves."""
        shapes, generator = self._shapes(index)
        likelihood = self._data.likelihood(forms.build_form(self._config, shapes))
        return exploration.fit_candidate(
            self.names[index], shapes, likelihood, self._settings.starts, generator
        )

    def restored(self, candidate: Candidate) -> FittedForm:
        """The form of a candidate whose fit has converged, perhaps in another job."""
        assert candidate.parameters is not None and candidate.chi2 is not None
        form = forms.build_form(self._config, self._shapes(self.names.index(candidate.name))[0])
        return FittedForm(candidate.name, form, tensor(list(candidate.parameters.values())), candidate.chi2)

    def hessian_set(self, fitted: FittedForm) -> PdfSet:
        """The error set of one form, at the configuration's tolerance."""
        config, likelihood = self._config, self._data.likelihood(fitted.form)
        tolerance = build_tolerance(config)
        found = eigenvector_sets(likelihood, likelihood, fitted.best, tolerance, config.hessian.step)
        if "failed" in found.status:
            raise StageError(f"the tolerance was not found along an eigenvector of {fitted.name}")
        model, description = replace(self._model, form=fitted.form), f"Hessian set of {fitted.name}"
        return hessian_set(config, model, found.members, tolerance, slug(fitted.name), description)


def target_replicas(config: Config, settings: Nuclear) -> np.ndarray:
    """The replicas of the uncertain target, as weights (replica, member)."""
    with naming("meta_combine.nuclear"):
        target = load_set(first_present(config.targets[settings.target]))
        generator = np.random.default_rng([config.seed, _TARGET_STREAM])
        return target_refits.target_replicas(target, settings.replicas, generator)


def varied_data(
    config: Config, model: FitModel, t0: np.ndarray, target: str, weights: np.ndarray
) -> FixedData:
    """The data with FK tables for each replica of ``target``."""
    theories = build_theories(config, read_datasets(config), model.evolution, target)
    return target_refits.with_varied_target(model, t0, list(theories.values()), weights, target)
