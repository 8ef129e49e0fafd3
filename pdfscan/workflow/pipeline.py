"""Decide whether each stage's stored results are current, and bring them up to date.

A version of a stage carries a *fingerprint*: the hash of the theory code's version, the stage's settings, the
contents of the files that those name, and the results of its inputs. It is current while that hash is unchanged.
Times and file names play no part, so a run can be copied or moved.
"""

import json
import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pdfscan.artifacts import Artifact, Run
from pdfscan.config import Config, load_config
from pdfscan.config.references import (
    UnusableRun,
    find,
    locate,
    named_files,
    plain,
    require_files,
)
from pdfscan.errors import InputError, StageError
from pdfscan.results import Result
from pdfscan.sections import suggestion
from pdfscan.storage import Digest, digest, file_digest, first_changed, recording_cache_use, save_json, slug
from pdfscan.versions import theory_versions
from pdfscan.workflow.machine import Machine
from pdfscan.workflow.shards import ShardFinished, Work
from pdfscan.workflow.stage import LAST_STAGE, STAGES, Settings


@dataclass(frozen=True)
class Job:
    """What a stage's function gets. It writes its files into ``folder``, and returns its summary.

    ``inputs`` are the current results of the stages that it reads, and ``work`` keeps its finished units of work.
    """

    config: Config
    inputs: Mapping[str, Artifact]
    folder: Path
    work: Work
    machine: Machine


@dataclass(frozen=True)
class Status:
    """The ``state`` of a stage, its latest results if it has any, and the ``reason`` why they are not current.

    current: the results fit today's settings and files. missing: there are none. stale: a setting, a file or an
    input has changed since. damaged: a stored file was lost or edited. failed: the stage finished but missed its
    own check. outdated: other theory code made the results, so they are shown but nothing is computed from them.
    """

    state: str
    artifact: Artifact | None = None
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.state} ({self.reason})" if self.reason else self.state


@dataclass(frozen=True)
class Pipeline:
    """A configuration and its run folder. ``arguments`` are the words that name both on a command line."""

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
        """``config`` is a file or a bundled name, and ``settings`` are changes to it, as ``--set`` takes them."""
        loaded = load_config(config, settings)
        for name in loaded.submit.stages:
            if name not in (*STAGES, "report"):
                raise InputError(
                    f"{config}: submit.stages: there is no stage '{name}'{suggestion(name, STAGES)}"
                )
        # The name must not look like an option.
        named = f"./{config}" if str(config).startswith("-") else str(config)
        arguments = [named, *(["--run-dir", str(run_dir)] if run_dir else [])]
        if isinstance(settings, Mapping):
            settings = [f"{key}={json.dumps(value, default=str)}" for key, value in settings.items()]
        arguments += [word for setting in settings for word in ("--set", setting)]
        folder = Path(run_dir).expanduser() if run_dir else Path("runs", slug(loaded.name))
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--run-dir: {folder} is not a folder")
        return Pipeline(loaded, Run(folder), arguments, machine or Machine())

    def command(self, verb: str) -> str:
        """The command line that applies ``verb`` to this run, for messages that say what to do next."""
        return shlex.join(["pdfscan", verb, *self.arguments])

    def outdated_notice(self, artifact: Artifact) -> str:
        return (
            f"{self.run.folder} has results that were {artifact.other_theory}, with the settings of that time; "
            f"'{self.command('run')}' computes them anew, and keeps the old versions"
        )

    def settings(self, stage: str) -> Settings:
        """The settings that a stage depends on, apart from those of its inputs."""
        return STAGES[stage].settings(self.config)

    def needs(self, stage: str) -> list[str]:
        """The stages whose artifacts a stage reads."""
        return STAGES[stage].inputs(self.config)

    def with_inputs(self, stages: Sequence[str]) -> list[str]:
        """``stages`` and all that they depend on, in order."""
        wanted = set(stages)
        for stage in reversed(STAGES):
            wanted.update(self.needs(stage) if stage in wanted else ())
        return [stage for stage in STAGES if stage in wanted]

    def plan(self, until: str = LAST_STAGE) -> list[str]:
        """What ``run`` brings up to date. The surrogate is only made if it is used, or asked for by ``until``."""
        earlier = takewhile(lambda stage: stage != until, STAGES)
        return self.with_inputs([*(one for one in earlier if STAGES[one].is_asked_for(self.config)), until])

    @property
    def stages(self) -> list[str]:
        """The stages that ``status`` and the report list. An optional one must be asked for, or have been begun."""
        return [
            name
            for name, stage in STAGES.items()
            if not stage.optional or stage.is_asked_for(self.config) or (self.run.folder / name).is_dir()
        ]

    def require_files(self, stages: Collection[str]) -> None:
        """Name all missing input files of ``stages`` at once, before any work starts."""
        settings = {key: value for stage in stages for key, value in self.settings(stage).items()}
        require_files(settings, shlex.join(self.arguments))

    def fingerprint(self, stage: str, inputs: Mapping[str, Artifact]) -> Digest:
        """The hash of all that decides a stage's results: the code, the settings, their files and the inputs."""
        self.require_files([stage])
        identities = {name: one.identity for name, one in inputs.items()}
        return digest([stage, theory_versions(), plain(self.settings(stage), True), identities])

    def files_digest(self, stages: Sequence[str]) -> Digest:
        """A hash of the input files of ``stages``, by which a fit that stays open notices an edit of one."""
        names = {name for stage in stages for _, name in named_files(self.settings(stage))}
        paths = [path for name in sorted(names) if (path := find(name))]
        for artifact in filter(None, map(self.run.current, stages)):
            paths += filter(Path.exists, map(Path, artifact.manifest.get("command_files", {})))
        return digest([file_digest(path) for path in paths])

    def statuses(
        self, stages: Collection[str] | None = None, verify: Collection[str] = STAGES
    ) -> dict[str, Status]:
        """The states of ``stages``, by default the run's own, and of all that they depend on, in order.

        Looking for damage means reading every stored file, so it is done only for the stages in ``verify``.
        """
        found: dict[str, Status] = {}

        def visit(stage: str) -> Status:
            if stage not in found:
                upstream = {name: visit(name) for name in self.needs(stage)}
                found[stage] = self._status(stage, upstream, stage in verify)
            return found[stage]

        for stage in self.stages if stages is None else stages:
            visit(stage)
        return {stage: found[stage] for stage in STAGES if stage in found}

    def overview(self, statuses: Mapping[str, Status]) -> dict[str, Status]:
        """``statuses`` as users see them: a surrogate that nothing uses is not called missing or stale."""
        wanted = [stage for stage in self.stages if not STAGES[stage].on_demand]
        needed, unused = self.with_inputs(wanted), "no stage uses the surrogate"
        return {
            stage: replace(one, state="not needed", reason=unused)
            if stage not in needed and one.state in ("missing", "stale")
            else one
            for stage, one in statuses.items()
        }

    def _status(self, stage: str, upstream: Mapping[str, Status], verify: bool) -> Status:
        if (artifact := self.run.current(stage)) is None:
            return Status("missing")
        if file := artifact.damage() if verify or not artifact.manifest else None:
            return Status("damaged", artifact, f"{artifact.folder / file} is missing or was changed")
        if artifact.other_theory:
            # Its settings are not compared with today's, since defaults and bundled files change with the theory.
            if name := self.run.replaced_input(artifact):
                return Status("stale", artifact, f"{artifact.other_theory}, from another {name}")
            return Status("outdated", artifact, artifact.other_theory)
        if behind := [name for name, status in upstream.items() if status.state != "current"]:
            return Status("stale", artifact, f"{behind[0]} is {upstream[behind[0]].state}")
        inputs = {name: status.artifact for name, status in upstream.items() if status.artifact}
        try:
            if not _fits(artifact, self.fingerprint(stage, inputs)):
                return Status("stale", artifact, f"{self._change(stage, artifact)} changed")
        except UnusableRun as error:
            return Status("stale", artifact, str(error))
        if failure := artifact.manifest.get("failure"):
            return Status("failed", artifact, failure)
        return Status("current", artifact)

    def _change(self, stage: str, artifact: Artifact) -> str:
        """What made a stage stale: the first setting that differs, or else an edited file, or else its inputs."""
        stored = artifact.manifest["settings"]
        for key, value in plain(self.settings(stage)).items():
            if json.dumps(stored.get(key)) != json.dumps(value):
                return f"'{key}'"
        return first_changed(artifact.manifest["sources"]) or "its inputs"

    def require(self, stages: Sequence[str]) -> dict[str, Artifact]:
        """The current artifacts of ``stages``; an error that names the command to run if one cannot be used."""
        statuses = self.statuses(stages, stages)
        for name, status in statuses.items():
            if status.state == "failed":
                raise InputError(
                    f"{status.reason}; improve it and run '{self.command('run')}', or use 'likelihood: exact'"
                )
            if status.state != "current":
                self._refuse_a_profile()
                verb = "run" if status.state == "outdated" else name
                raise InputError(f"the {name} stage is {status}; run '{self.command(verb)}' first")
        return {name: artifact for name in stages if (artifact := statuses[name].artifact)}

    def _refuse_a_profile(self) -> None:
        """If the run is a profile and the configuration is none, a new fit would replace it. Say how to reach it."""
        stored = self.run.current("sample")
        form = (stored.manifest.get("settings", {}) if stored else {}).get("parametrisation", {})
        if (entry := form.get("set")) and self.config.parametrisation.set is None:
            raise InputError(
                f"{self.run.folder} holds a profile of a published set; to use it, "
                f"add '--pdf {shlex.quote(entry['set'])}' to the command"
            )

    def inputs(self, stage: str) -> dict[str, Artifact]:
        """The artifacts that a stage reads."""
        return self.require(self.needs(stage))

    def work(self, stage: str, fingerprint: Digest, shard: tuple[int, int] | None = None) -> Work:
        """Units of work are kept by fingerprint, so that jobs with different settings never mix theirs."""
        return Work(self.run.folder / stage / "shards" / fingerprint[:16], fingerprint, shard)

    def reusable(self, stage: str, fingerprint: str) -> Artifact | None:
        """An intact version with this fingerprint. Going back to earlier settings finds the earlier version."""
        candidates = filter(None, [self.run.current(stage), *self.run.versions(stage)])
        return next((one for one in candidates if _fits(one, fingerprint) and not one.damage()), None)

    def _compute(
        self, stage: str, inputs: Mapping[str, Artifact], folder: Path, work: Work
    ) -> tuple[Result, float]:
        """Run a stage. Returns its summary and the seconds that it took."""
        if work.is_stale():
            work.clear()
        with self.machine.active():
            run = resolve_name(STAGES[stage].runs)
            start = time.perf_counter()
            summary = run(Job(self.config, inputs, folder, work, self.machine))
            return summary, time.perf_counter() - start

    def execute_shard(self, stage: str, shard: tuple[int, int], force: bool = False) -> bool:
        """Do one share of a stage's work. Returns False if the stage is up to date, so that there is none."""
        assert STAGES[stage].sharding
        self.require_files([stage])
        inputs = self.inputs(stage)
        fingerprint = self.fingerprint(stage, inputs)
        if not force and self.reusable(stage, fingerprint):
            return False
        work = self.work(stage, fingerprint, shard)
        with self.run.sharing(stage), suppress(ShardFinished):
            self._compute(stage, inputs, work.folder, work)
        return True

    def execute(self, stage: str, force: bool = False) -> tuple[Artifact, bool]:
        """Bring one stage up to date. Returns its artifact, and whether it had to be computed."""
        self.require_files([stage])
        inputs = self.inputs(stage)
        fingerprint = self.fingerprint(stage, inputs)
        artifact = None if force else self.reusable(stage, fingerprint)
        if artifact is not None and artifact == self.run.current(stage):
            return artifact, False
        with self.run.locked(stage):
            # Another job may have finished the stage while this one waited for the lock, so look again.
            self.run.mark_report()
            if force or (artifact := self.reusable(stage, fingerprint)) is None:
                return self._new_version(stage, inputs, self.work(stage, fingerprint)), True
            return self.run.point_at(stage, artifact), False

    def _new_version(self, stage: str, inputs: Mapping[str, Artifact], work: Work) -> Artifact:
        """Compute a stage in a hidden folder, which becomes a version only once it is complete."""
        settings = self.settings(stage)
        paths = {place: locate(name).absolute() for place, name in named_files(settings)}
        with self.run.draft(stage) as draft, recording_cache_use() as cache_entries:
            summary, seconds = self._compute(stage, inputs, draft, work)
            save_json(draft / "summary.json", summary)
            record = {
                "fingerprint": work.fingerprint,
                "seed": self.config.seed,
                "seconds": round(seconds, 3),
                "failure": summary.get("failure"),
                "settings": plain(settings),
                "inputs": {
                    name: {"version": one.folder.name, "sha256": one.identity} for name, one in inputs.items()
                },
                "files": {place: file_digest(path) for place, path in paths.items()},
                "sources": {str(path): file_digest(path) for path in paths.values()} | work.sources(),
                "command_files": work.sources(),
                "cache_entries": sorted(cache_entries),
            }
            work.fingerprint.require_unedited()
            artifact = self.run.publish(stage, draft, record)
        work.clear()
        return artifact


def _fits(artifact: Artifact, fingerprint: str) -> bool:
    """Whether a version is the one for this fingerprint.

    The program behind ``compute_truth.command`` is checked apart from the fingerprint, and only if it is present.
    So editing it makes the truth stale, but the run stays usable on a machine that lacks it.
    """
    manifest = artifact.manifest
    return manifest.get("fingerprint") == fingerprint and not first_changed(manifest["command_files"])


def require_passed(artifact: Artifact) -> None:
    """Stop if a stage missed its own check. Its results are stored all the same, so that they can be looked at."""
    if failure := artifact.manifest.get("failure"):
        raise StageError(f"{failure}; see {artifact.folder}")
