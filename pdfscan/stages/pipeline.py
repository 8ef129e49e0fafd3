"""Which stage depends on what, whether its artifact is current, and running it."""

import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from pdfscan.errors import InputError, StageError
from pdfscan.stages.artifacts import Artifact, Run
from pdfscan.stages.config import Config, load_config
from pdfscan.stages.config.references import first_present, locate, named_files, plain, require_files
from pdfscan.stages.machine import Machine
from pdfscan.stages.names import SHARDED, STAGES
from pdfscan.stages.shards import ShardFinished, Work
from pdfscan.storage import digest, file_digest, save_json, slug

_FIT = (
    "seed",
    "theory",
    "parametrisation",
    "cuts",
    "datasets",
    "theory_parameters",
    "likelihood",
    "pseudodata",
)
_OWN = {
    "sample": (*_FIT, "sample"),
    "compute-truth": ("compute_truth",),
    "train": ("train",),
    "validate": ("validation",),
    "lm-scan": ("observables", "lm_scan", "tolerance"),
    "hessian": ("hessian", "tolerance"),
    "meta-combine": ("seed", "meta_combine"),
}


@dataclass(frozen=True)
class Job:
    """What a stage's ``run`` gets. It writes its files into ``folder`` and returns its summary."""

    config: Config
    inputs: Mapping[str, Artifact]
    folder: Path
    work: Work
    machine: Machine


@dataclass(frozen=True)
class Status:
    """``state`` is current, missing, stale, damaged or failed."""

    state: str
    artifact: Artifact | None = None
    reason: str = ""


@dataclass(frozen=True)
class Pipeline:
    """A configuration and its run folder. ``arguments`` name them on a command line."""

    config: Config
    run: Run
    arguments: Sequence[str]
    machine: Machine = field(default_factory=Machine)

    @staticmethod
    def open(
        config: str | Path,
        run_dir: str | Path | None = None,
        settings: Sequence[str] | Mapping[str, Any] = (),
        machine: Machine | None = None,
    ) -> "Pipeline":
        loaded = load_config(config, settings)
        arguments = [str(config), *(["--run-dir", str(run_dir)] if run_dir else [])]
        if not isinstance(settings, Mapping):
            arguments += [word for setting in settings for word in ("--set", setting)]
        folder = Path(run_dir).expanduser() if run_dir else Path("runs", slug(loaded.name))
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--run-dir: {folder} is not a folder")
        return Pipeline(loaded, Run(folder), arguments, machine or Machine())

    def command(self, verb: str) -> str:
        return shlex.join(["pdfscan", verb, *self.arguments])

    def settings(self, stage: str) -> dict[str, Any]:
        """The settings that a stage depends on, apart from those of its inputs."""
        config = self.config
        own = {key: getattr(config, key) for key in _OWN[stage]}
        if stage == "sample":
            own["targets"] = {name: first_present(sets) for name, sets in config.targets.items()}
            own["order"] = [*config.datasets, *config.theory_parameters]
        if stage == "lm-scan":
            own["hessian_step"] = config.hessian.step
        if stage == "meta-combine" and config.meta_combine.uses("explored"):
            own |= {"tolerance": config.tolerance, "hessian_step": config.hessian.step}
        return own

    def needs(self, stage: str) -> list[str]:
        """The stages whose artifacts a stage reads."""
        combine = self.config.meta_combine
        if stage == "meta-combine":
            return (
                ["sample", "hessian"]
                if combine.uses("self")
                else ["sample"]
                if combine.uses("explored")
                else []
            )
        if stage in ("lm-scan", "hessian"):
            exact = getattr(self.config, stage.replace("-", "_")).likelihood == "exact"
            return ["sample"] if exact else ["sample", "train", "validate"]
        return list(STAGES[: STAGES.index(stage)])

    def require_files(self, stages: Sequence[str]) -> None:
        settings = {key: value for stage in stages for key, value in self.settings(stage).items()}
        require_files(settings, shlex.join(self.arguments))

    def _fingerprint(self, stage: str, inputs: Mapping[str, Artifact]) -> str:
        self.require_files([stage])
        return digest(
            [stage, plain(self.settings(stage), True), {name: one.identity for name, one in inputs.items()}]
        )

    def statuses(self, stages: Sequence[str] = STAGES, verify: Sequence[str] = STAGES) -> dict[str, Status]:
        """Of ``stages`` and all that they depend on, in order. Only the files of ``verify`` are read."""
        found: dict[str, Status] = {}

        def visit(stage: str) -> Status:
            if stage not in found:
                upstream = {name: visit(name) for name in self.needs(stage)}
                found[stage] = self._status(stage, upstream, stage in verify)
            return found[stage]

        for stage in stages:
            visit(stage)
        return {stage: found[stage] for stage in STAGES if stage in found}

    def _status(self, stage: str, upstream: Mapping[str, Status], verify: bool) -> Status:
        if (artifact := self.run.current(stage)) is None:
            return Status("missing")
        if file := artifact.damage() if verify or not artifact.manifest else None:
            return Status("damaged", artifact, f"{artifact.folder / file} is missing or was changed")
        if behind := [name for name, status in upstream.items() if status.state != "current"]:
            return Status("stale", artifact, f"{behind[0]} is {upstream[behind[0]].state}")
        inputs = {name: status.artifact for name, status in upstream.items() if status.artifact}
        if artifact.manifest["fingerprint"] != self._fingerprint(stage, inputs):
            stored = artifact.manifest["settings"]
            changed = [key for key, value in plain(self.settings(stage)).items() if stored.get(key) != value]
            return Status("stale", artifact, f"'{changed[0]}' changed" if changed else "its inputs changed")
        if failure := artifact.manifest.get("failure"):
            return Status("failed", artifact, failure)
        return Status("current", artifact)

    def inputs(self, stage: str) -> dict[str, Artifact]:
        """The artifacts that a stage reads; an error that names the command to run if one cannot be used."""
        needs = self.needs(stage)
        statuses = self.statuses(needs, needs)
        for name, status in statuses.items():
            if status.state == "failed":
                raise InputError(
                    f"{status.reason}; improve it and run '{self.command('run')}', or use 'likelihood: exact'"
                )
            if status.state != "current":
                reason = f" ({status.reason})" if status.reason else ""
                raise InputError(
                    f"the {name} stage is {status.state}{reason}; run '{self.command(name)}' first"
                )
        return {name: artifact for name in needs if (artifact := statuses[name].artifact)}

    def work(self, stage: str, inputs: Mapping[str, Artifact], shard: tuple[int, int] | None = None) -> Work:
        return Work(self.run.folder / stage / "shards" / self._fingerprint(stage, inputs)[:16], shard)

    def _reusable(self, stage: str, fingerprint: str) -> Artifact | None:
        candidates = filter(None, [self.run.current(stage), *self.run.versions(stage)])
        return next(
            (
                one
                for one in candidates
                if one.manifest.get("fingerprint") == fingerprint and not one.damage()
            ),
            None,
        )

    def _compute(
        self, stage: str, inputs: Mapping[str, Artifact], folder: Path, work: Work
    ) -> tuple[dict[str, Any], float]:
        with self.machine.active():
            module = import_module(f"pdfscan.stages.{stage.replace('-', '_')}")
            start = time.perf_counter()
            return module.run(
                Job(self.config, inputs, folder, work, self.machine)
            ), time.perf_counter() - start

    def execute_shard(self, stage: str, shard: tuple[int, int]) -> None:
        assert stage in SHARDED
        self.require_files([stage])
        inputs = self.inputs(stage)
        if not self._reusable(stage, self._fingerprint(stage, inputs)):
            work = self.work(stage, inputs, shard)
            with suppress(ShardFinished):
                self._compute(stage, inputs, work.folder, work)

    def execute(self, stage: str, force: bool = False) -> tuple[Artifact, bool]:
        """Bring one stage up to date. Returns its artifact, and whether it had to be computed."""
        self.require_files([stage])
        inputs = self.inputs(stage)
        fingerprint = self._fingerprint(stage, inputs)
        artifact = None if force else self._reusable(stage, fingerprint)
        if artifact is not None and artifact == self.run.current(stage):
            return artifact, False
        with self.run.locked(stage):
            work = self.work(stage, inputs)
            if not force and (artifact := self._reusable(stage, fingerprint)):
                return self.run.point_at(stage, artifact), False
            with self.run.draft(stage) as draft:
                summary, seconds = self._compute(stage, inputs, draft, work)
                save_json(draft / "summary.json", summary)
                settings = self.settings(stage)
                record = {
                    "fingerprint": fingerprint,
                    "seed": self.config.seed,
                    "seconds": round(seconds, 3),
                    "failure": summary.get("failure"),
                    "settings": plain(settings),
                    "inputs": {
                        name: {"version": one.folder.name, "sha256": one.identity}
                        for name, one in inputs.items()
                    },
                    "files": {place: file_digest(locate(name)) for place, name in named_files(settings)},
                }
                artifact = self.run.publish(stage, draft, record)
            work.clear()
        return artifact, True


def require_passed(artifact: Artifact) -> None:
    if failure := artifact.manifest.get("failure"):
        raise StageError(f"{failure}; see {artifact.folder}")
