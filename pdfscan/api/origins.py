"""Where a ``Fit`` gets its best fit and its likelihoods: from memory, or from a run folder."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from pdfscan.api.results import BestFit
from pdfscan.artifacts import Artifact
from pdfscan.config import Config
from pdfscan.errors import InputError
from pdfscan.results import Result
from pdfscan.storage import Digest
from pdfscan.workflow.machine import Machine
from pdfscan.workflow.pipeline import Pipeline
from pdfscan.workflow.stage import STAGES

if TYPE_CHECKING:
    from pdfscan.config.build.analyses import Analyses


class Origin(Protocol):
    """What a ``Fit`` asks of the place that it comes from.

    The methods that return ``Analyses`` may load tables and networks, and are called within ``machine.active()``.
    """

    config: Config
    machine: Machine

    def for_scans(self) -> "Analyses":
        """With the likelihoods that the configuration chooses for scans."""

    def without_training(self) -> "Analyses":
        """For calls that only evaluate PDFs or chi2. They need no surrogate, unless chi2 is known only through one."""

    def with_surrogate(self) -> "Analyses":
        """With the trained surrogate, whatever likelihood the scans use."""

    def best_fit(self) -> BestFit: ...

    def summary(self, stage: str) -> Result: ...


class InMemory:
    """A fit that is made here and now, on the exact likelihood. Nothing is written but the cache of FK tables."""

    def __init__(self, config: Config, machine: Machine) -> None:
        self.config, self.machine = config, machine
        if config.compute_truth.external:
            raise InputError("compute_truth: a truth from outside needs training; use pdfscan.run")
        with machine.active():
            from pdfscan.analysis.fit_quality import describe_fit
            from pdfscan.analysis.surface import Surface
            from pdfscan.config.build.analyses import Analyses
            from pdfscan.config.build.approximations import approximations
            from pdfscan.config.build.formulas import check_fittable
            from pdfscan.config.build.model import build_model, fit_model
            from pdfscan.config.build.plausibility import fit_warnings

            check_fittable(config)
            minimum = fit_model(config, model := build_model(config))
            found = describe_fit(model, minimum, minimum.likelihood or model.likelihood(minimum.t0))
            doubts = fit_warnings(config, model, minimum, found)
            self._best = BestFit(**found, warnings=doubts, approximations=approximations(config))
            expands = config.lm_scan.likelihood != "exact"
            surface = Surface(model, minimum, None, config.lm_scan.weights, config.hessian.step, expands)
            self._analyses = Analyses(config, surface)

    def for_scans(self) -> "Analyses":
        self._analyses.surface.form.require_unchanged()
        return self._analyses

    without_training = for_scans

    def with_surrogate(self) -> "Analyses":
        raise InputError("a fit in memory has no surrogate; pdfscan.run trains one")

    def best_fit(self) -> BestFit:
        return self._best

    def summary(self, stage: str) -> Result:
        raise InputError("a fit in memory has no stages; see its best_fit, or use pdfscan.run")


class InRun:
    """A fit that stages have stored. Its tables and networks are loaded once, by the first call that needs them."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.config, self.machine = pipeline, pipeline.config, pipeline.machine
        #: Each fit that has been loaded, with a hash of its input files, by the stages that it was loaded from.
        self._loaded: dict[tuple[str, ...], tuple[Analyses, Digest]] = {}

    def _from(self, stages: Sequence[str]) -> "Analyses":
        """The fit as ``stages`` stored it.

        A notebook can keep a fit open for hours. If one of its input files is edited meanwhile, the stages are
        checked again, so that a stale fit gives an error and not an answer.
        """
        key = tuple(stages)
        if key not in self._loaded or self._loaded[key][1].edited():
            from pdfscan.config.build.analyses import Analyses
            from pdfscan.workflow.stored_fit import load_surface

            self._loaded.pop(key, None)
            files = self.pipeline.files_digest([*stages, "lm-scan"])
            surface = load_surface(self.config, self.pipeline.require(stages), self.config.lm_scan.weights)
            self._loaded[key] = Analyses(self.config, surface), files
        analyses = self._loaded[key][0]
        analyses.surface.form.require_unchanged()
        return analyses

    def for_scans(self) -> "Analyses":
        return self._from(self.pipeline.needs("lm-scan"))

    def without_training(self) -> "Analyses":
        """If the stages that scans need are there, they are used, so that a later scan need not load again."""
        stages = self.pipeline.needs("lm-scan")
        if tuple(stages) in self._loaded or self.config.compute_truth.external:
            return self.for_scans()
        if ("sample",) not in self._loaded and all(
            one.state == "current" for one in self.pipeline.statuses(stages, stages).values()
        ):
            return self.for_scans()
        return self._from(["sample"])

    def with_surrogate(self) -> "Analyses":
        return self._from(["sample", "train", "validate"])

    def _saved(self, stage: str) -> Artifact:
        """A stage's results, to be read but not computed from. Outdated ones are allowed, with a warning."""
        if stage not in STAGES:
            raise InputError(f"the stage '{stage}' is unknown; there are {', '.join(STAGES)}")
        status = self.pipeline.statuses([stage], [stage])[stage]
        if status.artifact is None or status.state not in ("current", "failed", "outdated"):
            raise InputError(f"the stage '{stage}' is {status}; run '{self.pipeline.command(stage)}' first")
        if status.state == "outdated":
            warnings.warn(self.pipeline.outdated_notice(status.artifact), stacklevel=4)
        return status.artifact

    def best_fit(self) -> BestFit:
        summary = self._saved("sample").summary
        if summary["best_fit"] is None:
            raise InputError("this run has no best fit of its own, since its data sets have no theory here")
        notes = {key: summary.get(key, []) for key in ("warnings", "approximations")}
        return BestFit.from_json(summary["best_fit"] | notes)

    def summary(self, stage: str) -> Result:
        stored = self._saved(stage)
        return STAGES[stage].read_summary(stored)
