"""The fits that a run itself brings into a combination, computed as units of work that shards can share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from torch import Tensor

from pdfscan.analysis.best_fit import Minimum
from pdfscan.analysis.ensemble import Ensemble, merits
from pdfscan.analysis.exploration import FixedData
from pdfscan.analysis.results.ensemble import Candidate, EnsembleFits, RefitCounts
from pdfscan.analysis.results.sets import HessianSummary
from pdfscan.analysis.target_refits import Refits, refit, share_replicas
from pdfscan.config.build.exploration import Candidates, build_ensemble, target_replicas, varied_data
from pdfscan.config.build.model import build_model
from pdfscan.config.stages.combination import Nuclear
from pdfscan.errors import InputError
from pdfscan.model import FitModel
from pdfscan.pdfsets.combination import Input
from pdfscan.pdfsets.evolved import Knots, tabulate
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.storage import Arrays, load_arrays
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.sharing import in_processes
from pdfscan.workflow.stored_fit import load_minimum

#: So many refits of one form are fitted in one batch, which is a unit of work.
_REFITS_PER_UNIT = 50


class OwnFits:
    """What "explored" and "self" stand for among ``meta_combine.inputs``: an ensemble of forms, and the Hessian set.

    Creating it does all fits. In a shard it does that shard's share, and then stops the stage.
    """

    def __init__(self, job: Job) -> None:
        self._job, settings = job, job.config.meta_combine
        self._weights = {entry.set: entry.weight for entry in settings.inputs}
        #: All explored forms, and the ensemble of their fits.
        self.candidates: list[Candidate] = []
        self.ensemble = self._explore() if settings.uses("explored") else None
        self._refits = self._refit(settings.nuclear) if settings.nuclear else {}
        job.work.finish_shard([])

    @cached_property
    def _model(self) -> FitModel:
        return build_model(self._job.config)

    @cached_property
    def _minimum(self) -> Minimum:
        if (minimum := load_minimum(self._job.inputs["sample"])) is None:
            raise InputError(
                "meta_combine: exploring forms and refitting need data sets with a theory; use 'inputs: [self]'"
            )
        return minimum

    @cached_property
    def _data(self) -> FixedData:
        return FixedData(self._model, self._minimum.t0)

    @cached_property
    def _forms(self) -> Candidates:
        return Candidates(self._job.config, self._model, self._data)

    def _explore(self) -> Ensemble:
        """Explore every candidate, each as a unit, and weight their fits."""
        config, forms = self._job.config, self._forms
        last = config.meta_combine.nuclear is None
        units = self._job.work.units("forms", len(forms.names), forms.explore, last, in_processes)
        restored = [forms.restored(index, load_arrays(path)) for index, path in enumerate(units)]
        explored = [one for _, one in restored if one]
        ensemble = build_ensemble(config, explored, self._data.points)
        accepted = {one.name for one, own in zip(explored, merits(explored, self._data.points)) if own.any()}
        weights = {name: float(own.sum()) for name, own in ensemble.weights.items()}
        for one, _ in restored:
            weight = weights.get(one.name, 0.0)
            self.candidates.append(
                replace(one, accepted=one.name in accepted, selected=weight > 0, weight=weight)
            )
        return ensemble

    def _refit(self, settings: Nuclear) -> dict[str, Refits]:
        """Refit the selected forms and the run's own with replicas of the target."""
        config, t0 = self._job.config, self._minimum.t0
        weights = target_replicas(config, settings)
        fits = [one.central for one in self.ensemble.selected] if self.ensemble else []
        replicas = list(share_replicas(len(weights), len(fits)))
        if config.meta_combine.uses("self"):
            fits.append(self._data.fitted("self", self._model.form, self._minimum.parameters))
            replicas.append(np.arange(len(weights)))
        batches = [
            (central, batch)
            for central, own in zip(fits, replicas)
            for batch in np.split(own, range(_REFITS_PER_UNIT, len(own), _REFITS_PER_UNIT))
        ]
        data = cache(lambda: varied_data(config, self._model, t0, settings.target, weights))

        def unit(index: int) -> Arrays:
            parameters, chi2 = refit(batches[index][0], data(), batches[index][1])
            return {"parameters": parameters, "chi2": chi2}

        units = [load_arrays(path) for path in self._job.work.units("refits", len(batches), unit)]
        lowest, refits = min(one.chi2 for one in fits), {}
        for central in fits:
            parts = [part for part, (owner, _) in zip(units, batches) if owner is central]
            parameters, chi2 = (
                np.concatenate([part[key] for part in parts]) for key in ("parameters", "chi2")
            )
            refits[central.name] = Refits(central, parameters, chi2, lowest, self._data.points)
        return refits

    def _explored(self, refits: dict[str, Tensor] | None = None) -> list[Input]:
        if self.ensemble is None:
            return []
        pooled = len(self.ensemble.selected) * self._job.config.meta_combine.replicas
        pdf_set = self.ensemble.pdf_set(self._model.evolution, refits)
        return [Input(pdf_set, self._weights["explored"], pooled=pooled)]

    @cached_property
    def _self(self) -> list[Input]:
        if "self" not in self._weights:
            return []
        stored = self._job.inputs["hessian"]
        pdf_set = read_set(stored.folder / HessianSummary.from_json(stored.summary).set)
        return [Input(replace(pdf_set, name="self"), self._weights["self"])]

    def inputs(self) -> list[Input]:
        return self._explored() + self._self

    def inputs_with_refits(self, knots: Knots) -> list[Input]:
        """The same with the uncertainty of the target. ``knots`` are those of the combination."""
        kept, model = {name: one.kept for name, one in self._refits.items()}, self._model
        if not self._self or not len(kept["self"]):
            return self._explored(kept) + self._self
        refits = tabulate(model.form, kept["self"], model.evolution, knots, model.form.hadron)
        return [*self._explored(kept), replace(self._self[0], refits=refits)]

    def refit_counts(self) -> dict[str, RefitCounts]:
        return {name: one.counts() for name, one in self._refits.items()}

    def fits(self) -> EnsembleFits:
        assert self.ensemble
        return self.ensemble.fits(self._data.q)

    def sets_to_write(self) -> Iterator[PdfSet]:
        """The Hessian sets of the forms that were picked or asked for, one at a time."""
        if self.ensemble:
            settings = self._job.config.meta_combine.explore
            picked = [one.name for one in self.ensemble.selected] if settings.picks_forms else []
            wanted = {*picked, *settings.write}
            yield from (self._forms.hessian_set(one) for one in self.ensemble.forms if one.name in wanted)
