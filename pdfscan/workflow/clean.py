"""Find what a run and the cache no longer need, and remove it.

Only what pdfscan itself wrote can be found, by its name and place, and no symbolic link is followed. The cache may
serve many runs and many people, so each entry is checked against all runs that are known to it.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from pdfscan.artifacts import FIGURE_ENDINGS, KNOWN_RUNS, Artifact, Run
from pdfscan.config.references import find, named_files
from pdfscan.errors import InputError, StageError
from pdfscan.storage import CacheKind, cache_folder, holding
from pdfscan.workflow.pipeline import Pipeline
from pdfscan.workflow.stage import STAGES

CACHE_ENTRIES = "cache entries"
_DAY = 24 * 3600
#: The names of the cache's entries, and of those that were still being written when their process was killed.
_ENTRY = re.compile(r"(\.partial-[0-9a-f]{32}-)?[0-9a-f]{32}\.(npz|bin|json)")
#: The folder of a stage's shards is named after the start of its fingerprint.
_SHARDS = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True)
class Item:
    """A file or folder that can go, with its ``kind`` in words and its ``size`` in bytes."""

    kind: str
    path: Path
    size: int


@dataclass
class Survey:
    """What is ``unneeded``, and what looks so but is ``spared``, with the reason."""

    unneeded: list[Item] = field(default_factory=list)
    spared: dict[Path, str] = field(default_factory=dict)

    def add(self, kind: str, path: Path, objection: str | None = None) -> None:
        if objection:
            self.spared[path] = objection
        else:
            self.unneeded.append(Item(kind, path, sum(one.lstat().st_size for one in _files(path))))


def _files(path: Path) -> list[Path]:
    """The files and links in a folder, at any depth, or else ``path`` itself."""
    if path.is_symlink() or not path.is_dir():
        return [path]
    return [file for entry in path.iterdir() for file in _files(entry)]


def _entries(folder: Path) -> list[Path]:
    """What lies directly in ``folder``, apart from links. Nothing does if it is absent, or is a link itself."""
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.is_symlink())


def _days_idle(path: Path) -> float:
    """Since the last write to a file, or to any file in a folder."""
    return (time.time() - max((one.lstat().st_mtime for one in _files(path)), default=0)) / _DAY


def _uses(run: Run) -> set[str]:
    """What any version of a run was made from, and where the links of its stages lead."""
    versions = run.all_versions()
    linked = [*versions, *filter(None, map(run.current, STAGES))]
    return {name for one in versions for name in one.uses} | {str(one.folder.resolve()) for one in linked}


def _other_runs(own: Run, days: float) -> dict[Path, set[str]]:
    """What each other run uses: those beside this one, and those that have left a note in the cache.

    A run that cannot be read from here is judged by its note. One that is gone may only have moved, so its note
    counts until it is so many ``days`` old.
    """
    found: dict[Path, set[str]] = {}
    for path in _entries(cache_folder() / KNOWN_RUNS):
        try:
            note = json.loads(path.read_bytes())
            if os.path.exists(note["run"]) or path.stat().st_uid != os.getuid() or _days_idle(path) < days:  # noqa: PTH110
                found[Path(note["run"])] = set(note["uses"])
        except (OSError, ValueError, KeyError, TypeError):
            continue
    beside = [
        path.parent.resolve() for stage in STAGES for path in own.folder.absolute().parent.glob(f"*/{stage}")
    ]
    for folder in {*found, *beside}:
        try:
            found[folder] = _uses(Run(folder))
        except (OSError, InputError):
            continue
    found.pop(own.folder.resolve(), None)
    return found


def _wanted(pipeline: Pipeline) -> tuple[set[Artifact], set[Path]]:
    """The versions that are current, and the folders of the shards that belong to the configuration.

    A version is current if the link points at it, or if it fits the configuration. The two differ after a
    command with other settings.
    """
    fitting: dict[str, Artifact] = {}
    shards = set()
    for stage in STAGES:
        if (pipeline.run.folder / stage).is_dir() and set(needs := pipeline.needs(stage)) <= set(fitting):
            fingerprint = pipeline.fingerprint(stage, {name: fitting[name] for name in needs})
            shards.add(pipeline.work(stage, fingerprint).folder)
            if artifact := pipeline.reusable(stage, fingerprint):
                fitting[stage] = artifact
    return {*fitting.values(), *filter(None, map(pipeline.run.current, STAGES))}, shards


def _foreign_file(version: Artifact) -> str | None:
    """Why to spare a version that holds a file which pdfscan did not write."""
    if not version.manifest:
        return "its manifest is damaged, so its files cannot be told from yours"
    of_figures = (f"{path.stem}.csv" for end in FIGURE_ENDINGS for path in version.folder.glob(f"*{end}"))
    own = {"manifest.json", *version.manifest["outputs"], *of_figures}
    names = (path.relative_to(version.folder).as_posix() for path in _files(version.folder))
    foreign = (name for name in names if name not in own and not name.endswith(FIGURE_ENDINGS))
    return next((f"{name} was added to it" for name in foreign), None)


def _user_of(version: Artifact, users: dict[Path, set[str]]) -> str | None:
    """Why to spare a version of which one of the ``users`` reads a file, such as a PDF set.

    The recorded paths are those of the time when a stage ran, and the project may have been moved or copied since.
    So a path also counts if it ends like that of something in the version, from the stage's name on.
    """
    folder = version.folder.resolve()

    def leads_here(name: str) -> bool:
        inside = name.rpartition(f"/{folder.parent.name}/{folder.name}/")
        moved = bool(inside[1] and inside[2]) and (folder / inside[2]).exists()
        return moved or Path(os.path.realpath(name)).is_relative_to(folder)

    for run, uses in users.items():
        if any(name.startswith("/") and leads_here(name) for name in uses):
            return f"{run} uses it"
    return None


def _survey_run(pipeline: Pipeline, others: dict[Path, set[str]], survey: Survey) -> None:
    run, (current, shards) = pipeline.run, _wanted(pipeline)
    named = (find(name) for stage in pipeline.stages for _, name in named_files(pipeline.settings(stage)))
    own = {name for one in current for name in one.uses} | {str(path.absolute()) for path in named if path}
    users = others | {run.folder: own | {str(one.folder.resolve()) for one in current}}
    submitted = (jobs := run.folder / "jobs").is_dir() and _days_idle(jobs) < 1
    queued = "batch jobs of the last day may still need them" if submitted else None
    for stage in STAGES:
        present = _entries(run.folder / stage)
        for version in reversed(run.versions(stage)):
            if version.folder in present and version not in current:
                survey.add("old version", version.folder, _user_of(version, users) or _foreign_file(version))
        for path in present:
            if path.name.startswith(".partial-"):
                survey.add("unfinished version", path)
        for path in _entries(run.folder / stage / "shards") if present else ():
            if _SHARDS.fullmatch(path.name) and path not in shards:
                survey.add("abandoned shards", path, queued)


def _survey_cache(run: Run, others: dict[Path, set[str]], days: float, survey: Survey) -> None:
    """An entry that no run uses goes with the old versions that used it, or else once it has lain idle for ``days``.

    The wait is for those who leave no record, such as a fit in a notebook. Downloads are no entries.
    """
    going = {item.path for item in survey.unneeded}
    versions = run.all_versions() if run.folder.is_dir() else []
    obsolete = {name for one in versions if one.folder in going for name in one.uses}
    used = set().union(*others.values(), *(one.uses for one in versions if one.folder not in going))
    noted = {Run(folder).note for folder in [*others, run.folder]}
    for kind in _entries(cache_folder().resolve()):
        for path in _entries(kind) if kind.name in (*get_args(CacheKind), "snapshots", KNOWN_RUNS) else ():
            # A fit claims all its snapshots at once, by the first half of their names.
            names = {f"{kind.name}/{path.name}", f"{kind.name}/{path.name[:16]}"}
            if not _ENTRY.fullmatch(path.name) or names & used or names & noted:
                continue
            try:
                # A file that is being written looks like one that was left unfinished, so those get a day at least.
                idle = _days_idle(path) >= (max(days, 1) if path.name.startswith(".") else days)
                if (idle or names & obsolete) and path.is_file() and path.stat().st_uid == os.getuid():
                    survey.add(CACHE_ENTRIES, path)
            except FileNotFoundError:  # Another process has just finished or removed it.
                continue


def survey(pipeline: Pipeline, days: float) -> Survey:
    """What could be removed. Nothing is changed. ``days`` is how long an unclaimed entry of the cache is kept."""
    found, others = Survey(), _other_runs(pipeline.run, days)
    _survey_run(pipeline, others, found)
    _survey_cache(pipeline.run, others, days, found)
    return found


@contextmanager
def _undisturbed(run: Run) -> Iterator[None]:
    """Stop if a job is at work in the run. Within the block, none can write a version or make an old one current."""
    with ExitStack() as stack:
        for stage in (stage for stage in STAGES if (run.folder / stage).is_dir()):
            try:
                for lock in [run.folder / stage / ".lock", *(run.folder / stage).glob(".shard-*.lock")]:
                    stack.enter_context(holding(lock, "--run-dir", wait=False))
            except TimeoutError:
                raise StageError(
                    f"{run.folder}: a job is computing {stage}, so nothing was removed; try again when it has ended"
                ) from None
        yield


def remove_unneeded(pipeline: Pipeline, days: float) -> Survey:
    """Remove what ``survey`` finds, and return that."""
    with _undisturbed(pipeline.run):
        found = survey(pipeline, days)
        for path in (item.path for item in found.unneeded):
            if path.is_dir():
                # It loses its name first, so that an interruption leaves no half of a version.
                hidden = path.with_name(f".partial-{time.time_ns()}") if path.name.startswith("v") else path
                shutil.rmtree(path.rename(hidden))
            else:
                path.unlink(missing_ok=True)
                path.with_suffix(".lock").unlink(missing_ok=True)
    if found.unneeded:
        pipeline.run.make_known()
    return found
