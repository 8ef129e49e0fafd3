"""Turn the settings of ``meta_combine.explore`` into candidate forms, and those of ``nuclear`` into varied data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pdfscan.analysis import exploration, target_refits
from pdfscan.analysis.best_fit import starting_points
from pdfscan.analysis.ensemble import Ensemble, diverse, merits
from pdfscan.analysis.exploration import ExploredForm, FixedData
from pdfscan.analysis.form_space import FormSpace
from pdfscan.analysis.results.ensemble import Candidate, CandidateShape
from pdfscan.confidence import exact_level
from pdfscan.config import Config
from pdfscan.config.build import forms
from pdfscan.config.build.combination import as_explored, build_recipe
from pdfscan.config.build.datasets import build_theories, read_datasets
from pdfscan.config.build.model import build_tolerance
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.written_sets import hessian_set
from pdfscan.config.references import first_present, locate
from pdfscan.config.stages.combination import Nuclear
from pdfscan.data import fantomas_card
from pdfscan.errors import InputError, StageError, naming
from pdfscan.model import FitModel
from pdfscan.parametrisations.metamorph import Metamorph
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.storage import Arrays, slug
from pdfscan.tensors import array, tensor

#: These follow the configuration's seed, so that each form, the target's replicas and the layout of all forms get
#: unrelated random numbers.
_FORM_STREAM, _TARGET_STREAM, _LAYOUT_STREAM = 1, 2, 4


class Candidates:
    """The forms to explore, by their index in ``names``: first the random ones, then those of steering cards."""

    def __init__(self, config: Config, model: FitModel, data: FixedData) -> None:
        self._config, self._model, self._data = config, model, data
        self._settings = settings = config.meta_combine.explore
        if config.parametrisation.set:
            raise InputError(
                "meta_combine.inputs: a published set has no forms to explore; use 'inputs: [self]'"
            )
        cards = [f"card-{k}-{Path(card).stem}" for k, card in enumerate(settings.cards)]
        self.names = [f"form-{k}" for k in range(settings.candidates)] + cards
        for key in ("choose", "write"):
            if unknown := [name for name in getattr(settings, key) if name not in self.names]:
                raise InputError(f"meta_combine.explore.{key}: there is no candidate '{unknown[0]}'")
        if settings.cards and model.form.hadron != "pion":
            raise InputError("meta_combine.explore.cards: steering cards describe pions")
        self.tolerance = build_tolerance(config)

    @cached_property
    def _space(self) -> tuple[FormSpace, np.ndarray]:
        """The space of random forms, and the place of each in it."""
        settings, hadron = self._settings, self._model.form.hadron
        carriers = forms.configured_metamorphs(self._config) if hadron == "pion" else {}
        space = FormSpace(
            hadron, carriers, settings.free_points, settings.fixed_points, settings.x_range, settings.stretch
        )
        generator = np.random.default_rng([self._config.seed, _LAYOUT_STREAM])
        return space, space.places(settings.candidates, generator)

    def _shapes(self, index: int) -> tuple[dict[str, Metamorph], np.random.Generator]:
        """A candidate and its random numbers depend only on the settings and its index, so any job can make it."""
        settings = self._settings
        generator = np.random.default_rng([self._config.seed, _FORM_STREAM, index])
        if index >= settings.candidates:
            return fantomas_card.read(locate(settings.cards[index - settings.candidates])), generator
        space, places = self._space
        return space.shapes(places[index]), generator

    def explore(self, index: int) -> Arrays:
        """All fits of a candidate, as ``restored`` takes them. There are none if it has failed."""
        settings, (shapes, generator) = self._settings, self._shapes(index)
        form = forms.build_form(self._config, shapes)
        starts, scans = (
            starting_points(form, settings.starts, generator),
            settings.scans and not settings.picks_forms,
        )
        if (
            found := exploration.explore(self.names[index], form, self._data, starts, self.tolerance, scans)
        ) is None:
            return {"held": np.array([], dtype=str)}
        return {
            "held": np.array(found.held),
            "fits": array(found.fits),
            "chi2": found.chi2,
            "momenta": found.momenta,
            "members": array(found.members),
        }

    def restored(self, index: int, stored: Arrays) -> tuple[Candidate, ExploredForm | None]:
        """A candidate that was explored, perhaps in another job, and its fits unless it has failed."""
        name, shapes = self.names[index], self._shapes(index)[0]
        form = forms.build_form(self._config, shapes)
        described = {
            key: CandidateShape(
                stretch=one.stretch,
                free=[x for x, value in one.points if value is not None],
                fixed=[x for x, value in one.points if value is None],
            )
            for key, one in shapes.items()
        }
        candidate = Candidate(
            name=name, chi2=None, shapes=described, free_parameters=len(form.parameters.names)
        )
        if not (held := stored["held"].tolist()):
            return candidate, None
        fits, members = tensor(stored["fits"]), tensor(stored["members"])
        found = ExploredForm(name, form, fits, held, stored["chi2"], stored["momenta"], members)
        return replace(
            candidate,
            chi2=found.central.chi2,
            parameters=form.parameters.named(fits[0]),
            gluon_range=found.reach("gluon"),
            sea_range=found.reach("sea"),
        ), found

    def hessian_set(self, one: ExploredForm) -> PdfSet:
        """The error set of one form, at the configuration's tolerance."""
        model, description = replace(self._model, form=one.form), f"Hessian set of {one.name}"
        return hessian_set(
            as_explored(self._config), model, one.members, self.tolerance, slug(one.name), description
        )


def build_ensemble(config: Config, explored: Sequence[ExploredForm], points: int) -> Ensemble:
    """The ``explored`` forms, fitted to so many data ``points``, with the merits that the settings give them."""
    settings, by_name = config.meta_combine.explore, {one.name: one for one in explored}
    if not explored:
        raise StageError("no candidate form could be fitted; raise meta_combine.explore.candidates or starts")
    for key in ("choose", "write"):
        if failed := [name for name in getattr(settings, key) if name not in by_name]:
            raise InputError(f"meta_combine.explore.{key}: the fit of '{failed[0]}' has failed")
    merit = merits(explored, points)
    if settings.picks_forms:
        accepted = [one for one, own in zip(explored, merit) if own.any()]
        picked = settings.choose or diverse(accepted, settings.keep or 0)
        merit = [np.array([float(name in picked)]) for name in by_name]
    confidence = exact_level(config.tolerance.confidence)
    return Ensemble(explored, merit, confidence, build_recipe(config), list(config.qcd_ranges))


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
