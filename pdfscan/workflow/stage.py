"""The declaration of every stage. The commands, staleness, batch jobs and the report all follow from it.

``pdfscan --help`` reads this module, so it imports nothing heavy. Functions and classes are therefore named as
"module:attribute", and are imported when they are first needed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pdfscan.artifacts import Artifact
    from pdfscan.config import Config
    from pdfscan.results import Result

#: Parts of a configuration, by the key under which a manifest records them.
Settings = dict[str, object]
#: Above these sizes a stage is split among batch jobs by default. Smaller ones take less time than a queue does.
_MANY_OBSERVABLES, _MANY_FORMS = 100, 10


@dataclass(frozen=True)
class Sharding:
    """How batch jobs share a stage that takes ``--shard``."""

    #: Whether there is enough work for ``submit`` to split it without being told to.
    worthwhile: Callable[[Config], bool]
    #: The names of the rounds of shards. Each round needs all results of the one before.
    rounds: Callable[[Config], list[str]] = lambda _: ["shards"]


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One step of a run, whose results are stored as a version in the folder ``name``."""

    name: str
    #: The help text of its command.
    purpose: str
    #: The stages whose results it reads. They must be declared before it.
    inputs: Callable[[Config], list[str]]
    #: The settings that its results depend on, apart from those of its inputs. A change makes it stale.
    settings: Callable[[Config], Settings]
    #: The function that takes a ``Job``, writes the stage's files and returns its summary, and that summary's class.
    runs: str
    summary: str
    #: The function that lists the figures of a stored version.
    draws: str | None = None
    sharding: Sharding | None = None
    #: Whether ``run`` leaves the stage out unless a later one reads it.
    on_demand: bool = False
    #: Whether ``run`` leaves the stage out unless the configuration has a section of the stage's name.
    optional: bool = False

    def is_asked_for(self, config: Config) -> bool:
        """Whether ``run`` makes the stage for its own sake."""
        return getattr(config, self.name) is not None if self.optional else not self.on_demand

    def read_summary(self, stored: Artifact) -> Result:
        summary: Result = resolve_name(self.summary).from_json(stored.summary)
        return summary


def _fit_settings(config: Config) -> Settings:
    from pdfscan.config.references import first_present

    targets = {name: first_present(sets) for name, sets in config.targets.items()}
    return config.fit_sections | {"sample": config.sample, "targets": targets}


def _scan_settings(config: Config) -> Settings:
    return {
        "observables": config.observables,
        # Figures are drawn afterwards from the stored results, so their number is none of the stage's business.
        "lm_scan": config.lm_scan.model_copy(update={"plots": 0}),
        "tolerance": config.tolerance,
        "hessian_step": config.hessian.step,
    }


def _likelihood_inputs(likelihood: str) -> list[str]:
    return ["sample"] if likelihood == "exact" else ["sample", "train", "validate"]


def _method_inputs(name: str, config: Config) -> list[str]:
    section = getattr(config, name)
    return _likelihood_inputs((section and section.likelihood) or config.lm_scan.likelihood)


def _method_settings(name: str, config: Config) -> Settings:
    """Without its section, an optional stage has the default settings."""
    from pdfscan.config.stages import sampling

    return {
        name: getattr(config, name) or getattr(sampling, name.title())(),
        "observables": config.observables,
    }


def _closure_settings(config: Config) -> Settings:
    return _method_settings("closure", config) | {
        "lm_scan.observables": config.lm_scan.observables,
        "lm_scan.confidence": config.lm_scan.confidence,
        "tolerance": config.tolerance,
    }


def _many_chains(config: Config) -> bool:
    from pdfscan.config.stages.sampling import CHAINS_PER_UNIT

    return config.posterior is not None and config.posterior.chains > CHAINS_PER_UNIT


def _combination_inputs(config: Config) -> list[str]:
    if config.meta_combine.uses("self"):
        return ["sample", "hessian"]
    return ["sample"] if config.meta_combine.uses("explored") else []


def _combination_settings(config: Config) -> Settings:
    own: Settings = {"seed": config.seed, "meta_combine": config.meta_combine}
    if config.meta_combine.uses("explored"):  # Each form gets a Hessian set.
        own |= {"tolerance": config.tolerance}
    return own


def _combination_rounds(config: Config) -> list[str]:
    """Refits are of the chosen forms, and the choice needs the fits of all."""
    return (
        ["forms", "refits"]
        if config.meta_combine.nuclear and config.meta_combine.uses("explored")
        else ["shards"]
    )


_DECLARED = [
    Stage(
        name="sample",
        purpose="Fit the data, and draw training points around the fit.",
        inputs=lambda _: [],
        settings=_fit_settings,
        runs="pdfscan.workflow.stages.sample:run",
        summary="pdfscan.analysis.results.training:SampleSummary",
    ),
    Stage(
        name="compute-truth",
        purpose="Compute predictions and chi2 at every training point.",
        inputs=lambda _: ["sample"],
        settings=lambda config: {"compute_truth": config.compute_truth},
        runs="pdfscan.workflow.stages.compute_truth:run",
        summary="pdfscan.analysis.results.training:TruthSummary",
        sharding=Sharding(lambda config: not config.compute_truth.table),
        on_demand=True,
    ),
    Stage(
        name="train",
        purpose="Train the surrogate on the truth.",
        inputs=lambda _: ["sample", "compute-truth"],
        settings=lambda config: {"train": config.train},
        runs="pdfscan.workflow.stages.train:run",
        summary="pdfscan.analysis.results.training:TrainingSummary",
        sharding=Sharding(
            lambda config: config.train.architecture == "paper" or config.compute_truth.external
        ),
        on_demand=True,
    ),
    Stage(
        name="validate",
        purpose="Check the surrogate on the test points.",
        inputs=lambda _: ["sample", "compute-truth", "train"],
        settings=lambda config: {"validation": config.validation},
        runs="pdfscan.workflow.stages.validate:run",
        summary="pdfscan.analysis.results.training:ValidationSummary",
        draws="pdfscan.report.figures:of_validation",
        on_demand=True,
    ),
    Stage(
        name="lm-scan",
        purpose="Run the Lagrange-multiplier scans.",
        inputs=lambda config: _likelihood_inputs(config.lm_scan.likelihood),
        settings=_scan_settings,
        runs="pdfscan.workflow.stages.lm_scan:run",
        summary="pdfscan.analysis.results.scan_summary:ScanSummary",
        draws="pdfscan.report.figures:of_scans",
        sharding=Sharding(
            lambda config: bool(config.lm_scan.ratio_map) or len(config.observables) > _MANY_OBSERVABLES
        ),
    ),
    Stage(
        name="hessian",
        purpose="Write the Hessian error set.",
        inputs=lambda config: _likelihood_inputs(config.hessian.likelihood),
        settings=lambda config: {"hessian": config.hessian, "tolerance": config.tolerance},
        runs="pdfscan.workflow.stages.hessian:run",
        summary="pdfscan.analysis.results.sets:HessianSummary",
        draws="pdfscan.report.figures:of_hessian_set",
    ),
    Stage(
        name="replicas",
        purpose="Fit Monte Carlo replicas of the data, and write their set.",
        inputs=partial(_method_inputs, "replicas"),
        settings=partial(_method_settings, "replicas"),
        runs="pdfscan.workflow.stages.replicas:run",
        summary="pdfscan.analysis.results.sampling:ReplicasSummary",
        sharding=Sharding(lambda _: True),
        optional=True,
    ),
    Stage(
        name="posterior",
        purpose="Sample the posterior with Markov chains, and write its set.",
        inputs=partial(_method_inputs, "posterior"),
        settings=partial(_method_settings, "posterior"),
        runs="pdfscan.workflow.stages.posterior:run",
        summary="pdfscan.analysis.results.sampling:PosteriorSummary",
        sharding=Sharding(_many_chains),
        optional=True,
    ),
    Stage(
        name="closure",
        purpose="Measure how often scans of pseudo-experiments hold their truth.",
        inputs=partial(_method_inputs, "closure"),
        settings=_closure_settings,
        runs="pdfscan.workflow.stages.closure:run",
        summary="pdfscan.analysis.results.sampling:ClosureSummary",
        draws="pdfscan.report.method_figures:of_closure",
        sharding=Sharding(lambda _: True),
        optional=True,
    ),
    Stage(
        name="meta-combine",
        purpose="Combine fits and LHAPDF sets into one set.",
        inputs=_combination_inputs,
        settings=_combination_settings,
        runs="pdfscan.workflow.stages.meta_combine:run",
        summary="pdfscan.analysis.results.sets:CombinationSummary",
        draws="pdfscan.report.figures:of_combination",
        sharding=Sharding(
            lambda config: (
                config.meta_combine.uses("explored") and config.meta_combine.explore.candidates > _MANY_FORMS
            ),
            _combination_rounds,
        ),
    ),
]
#: All stages by name, in the order in which they run.
STAGES = {stage.name: stage for stage in _DECLARED}
LAST_STAGE = _DECLARED[-1].name
