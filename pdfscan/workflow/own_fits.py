"""The fits that a run itself brings into a combination, computed as units of work that shards can share."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from pdfscan.analysis.best_fit import Minimum
from pdfscan.analysis.exploration import FittedForm, FixedData, select
from pdfscan.analysis.results.sets import Candidate, HessianSummary, RefitCounts
from pdfscan.analysis.target_refits import Refits, refit
from pdfscan.config.build.exploration import Candidates, target_replicas, varied_data
from pdfscan.config.build.model import build_model
from pdfscan.config.stages.combination import Nuclear
from pdfscan.errors import InputError
from pdfscan.model import FitModel
from pdfscan.pdfsets.combination import Input
from pdfscan.pdfsets.evolved import Knots
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.progress import progress
from pdfscan.storage import Arrays, load_arrays
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.stored_fit import load_minimum

#: So many refits of one form are fitted in one batch, which is a unit of work.
_REFITS_PER_UNIT = 50


class OwnFits:
    """What "explored" and "self" stand for among ``meta_combine.inputs``: chosen forms, and the run's Hessian set.

    Creating it does all fits. In a shard it does that shard's share, and then stops the stage.
    """

    def __init__(self, job: Job) -> None:
        self._job, settings = job, job.config.meta_combine
        #: All explored forms, and the curves of those whose fit converged.
        self.candidates: list[Candidate] = []
        self.curves: dict[str, np.ndarray] = {}
        chosen = self._explore() if settings.uses("explored") else []
        self._refits = self._refit(chosen, settings.nuclear) if settings.nuclear else []
        job.work.finish_shard([])
        self.explored_sets = [self._forms.hessian_set(one) for one in progress(chosen, "Hessian sets")]
        weights = {entry.set: entry.weight for entry in settings.inputs}
        self.inputs = [Input(one, weights["explored"]) for one in self.explored_sets]
        if settings.uses("self"):
            stored = job.inputs["hessian"]
            pdf_set = read_set(stored.folder / HessianSummary.from_json(stored.summary).set)
            self.inputs.append(Input(replace(pdf_set, name="self"), weights["self"]))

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

    def _explore(self) -> list[FittedForm]:
        """Fit every candidate, each as a unit, and return the selected ones."""
        settings, forms = self._job.config.meta_combine, self._forms
        units = self._job.work.results("forms", len(forms.names), forms.fit, last=settings.nuclear is None)
        self.curves = {name: np.array(own) for name, (_, own) in zip(forms.names, units) if own is not None}
        fitted, explore = [Candidate.from_json(stored) for stored, _ in units], settings.explore
        self.candidates = select(fitted, self.curves, self._data.points, explore.keep, explore.choose)
        return [forms.restored(one) for one in self.candidates if one.selected]

    def _refit(self, chosen: list[FittedForm], settings: Nuclear) -> list[Refits]:
        """Refit each of the inputs, in their order, with every replica of the target."""
        config, t0, fits = self._job.config, self._minimum.t0, list(chosen)
        if config.meta_combine.uses("self"):
            fits.append(self._data.fitted("self", self._model.form, self._minimum.parameters))
        weights = target_replicas(config, settings)
        batches = np.split(np.arange(len(weights)), range(_REFITS_PER_UNIT, len(weights), _REFITS_PER_UNIT))
        data = cache(lambda: varied_data(config, self._model, t0, settings.target, weights))

        def unit(index: int) -> Arrays:
            parameters, chi2 = refit(fits[index // len(batches)], data(), batches[index % len(batches)])
            return {"parameters": parameters, "chi2": chi2}

        units = [load_arrays(path) for path in self._job.work.units("refits", len(fits) * len(batches), unit)]
        lowest, refits = min(one.chi2 for one in fits), []
        for k, central in enumerate(fits):
            own = units[k * len(batches) : (k + 1) * len(batches)]
            parameters, chi2 = (np.concatenate([part[key] for part in own]) for key in ("parameters", "chi2"))
            refits.append(Refits(central, parameters, chi2, lowest, self._data.points))
        return refits

    def accepted_refits(self, knots: Knots) -> tuple[list[PdfSet | None], dict[str, RefitCounts]]:
        """For each of ``inputs``: its accepted refits on the grid ``knots``, and their counts by the form's name."""
        found = {one.central.name: one.accepted(self._model.evolution, knots) for one in self._refits}
        return [members for members, _ in found.values()], {
            name: counts for name, (_, counts) in found.items()
        }
