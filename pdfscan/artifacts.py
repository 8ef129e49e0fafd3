"""The stored results of a run.

Each time a stage is computed it writes a new version, the folder ``RUN/<stage>/v<N>``, and points the link
``RUN/<stage>/current`` at it. A version appears whole or not at all, and its results never change afterwards. Its
``manifest.json`` records how it was made, and the hash of each file. Figures lie in the same folder, but are drawn
later from those results and are no part of the version.
"""

import errno
import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pdfscan import __version__
from pdfscan.errors import InputError
from pdfscan.storage import (
    Arrays,
    cache_folder,
    digest,
    file_digest,
    first_changed,
    holding,
    load_arrays,
    replacing,
    save_json,
)
from pdfscan.versions import theory_versions

#: The layout of a version. A run in a later format is refused.
FORMAT = 1
#: Every figure is written in both of these formats.
FIGURE_ENDINGS = (".pdf", ".png")
#: Later stages compute from such files alone: arrays and PDF grids. Summaries hold timings, which differ from one
#: computation to the next, and must not make later stages stale.
_RESULTS = (".npz", ".dat")
#: What the system answers on a file system without symbolic links, such as exFAT or a Windows share.
_NO_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EIO)
_OTHER_FOLDER = "--run-dir"
#: The subfolder of the cache in which each run that uses it leaves a note.
KNOWN_RUNS = "runs"
_REPORT_MARK = (
    b'<p class="warning">This page may be out of date: a later command has changed this run, or has failed in it. '
    b"<code>pdfscan report</code> writes it anew.</p>"
)


def _hashes(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


@dataclass(frozen=True)
class Artifact:
    """One version of one stage."""

    folder: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The contents of ``manifest.json``. They are empty if it cannot be read, or fails its own checksum."""
        try:
            manifest = json.loads((self.folder / "manifest.json").read_bytes())
            newer = manifest["format_version"] > FORMAT
            intact = manifest["checksum"] == digest(
                {key: value for key, value in manifest.items() if key != "checksum"}
            )
        except (OSError, ValueError, KeyError, TypeError):
            return {}
        if newer:
            raise InputError(
                f"{self.folder} has format {manifest['format_version']}, which needs a newer pdfscan"
            )
        return manifest if intact else {}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of ``summary.json``."""
        summary: dict[str, Any] = json.loads((self.folder / "summary.json").read_bytes())
        return summary

    @property
    def identity(self) -> str:
        """A hash of all that later stages can depend on. It enters their fingerprints."""
        results = {name: value for name, value in self.manifest["outputs"].items() if name.endswith(_RESULTS)}
        programs = sorted(self.manifest.get("command_files", {}).values())
        return digest([self.manifest["fingerprint"], results, *programs])

    @property
    def other_theory(self) -> str:
        """In what way the code that made this differs from the installed one. Empty if it does not."""
        # Release 0.1.0 did not record these versions.
        then, now = self.manifest.get("theory_versions", {"theory": 0}), theory_versions()
        if then["theory"] != now["theory"]:
            age = "older" if then["theory"] < now["theory"] else "newer"
            return f"made by {age} theory, of pdfscan {self.manifest['code_version']}"
        differences = (f"{key} {then.get(key)}, not {now[key]}" for key in now if then.get(key) != now[key])
        return next((f"made with {difference}" for difference in differences), "")

    @property
    def snapshots(self) -> str:
        """For a version of ``sample``: how the names begin of the cache's entries that keep its fit ready for use."""
        return f"snapshots/{self.identity[:16]}"

    @property
    def uses(self) -> set[str]:
        """What it was made from: entries of the cache by their paths within it, and input files by absolute ones."""
        manifest = self.manifest
        own = [self.snapshots] if manifest.get("stage") == "sample" else []
        return {*manifest.get("cache_entries", ()), *manifest.get("sources", ()), *own}

    def arrays(self, name: str) -> Arrays:
        return load_arrays(self.folder / name)

    def json(self, name: str) -> Any:
        """The contents of one of the version's JSON files; None if the stage did not write it."""
        return json.loads((self.folder / name).read_bytes()) if name in self.manifest["outputs"] else None

    def damage(self) -> str | None:
        """The first file that is missing or differs from what was written.

        Figures do not count, although the manifests of release 0.1.0 list them.
        """
        if not self.manifest:
            return "manifest.json"
        outputs = self.manifest["outputs"].items()
        files = (
            (name, self.folder / name, value) for name, value in outputs if not name.endswith(FIGURE_ENDINGS)
        )
        return next(
            (name for name, path, value in files if not path.is_file() or file_digest(path) != value), None
        )


@dataclass(frozen=True)
class Run:
    """A run folder, as far as it can be understood without its configuration."""

    folder: Path

    def versions(self, stage: str) -> list[Artifact]:
        """All versions of a stage, the newest first."""
        folders = [path for path in (self.folder / stage).glob("v*") if re.fullmatch(r"v\d+", path.name)]
        return [Artifact(path) for path in sorted(folders, key=lambda path: -int(path.name[1:]))]

    def current(self, stage: str) -> Artifact | None:
        link = self.folder / stage / "current"
        if not link.is_dir():
            return None
        return Artifact(link.parent / link.readlink() if link.is_symlink() else link)

    def flaw(self, stage: str, verify: bool = True) -> str | None:
        """Why a stage's current version is not to be used, as far as the folder tells without a configuration.

        It must be intact, the versions that it was made from must still be the current ones, and none of them may
        have failed. Only the stage's own files are checked for damage, since those of the truth can be large.
        """
        if (artifact := self.current(stage)) is None:
            return f"{stage} is missing"
        if file := artifact.damage() if verify or not artifact.manifest else None:
            return f"{artifact.folder / file} is missing or was changed"
        if failure := artifact.manifest.get("failure"):
            return str(failure)
        for name in artifact.manifest["inputs"]:
            if flaw := self.flaw(name, verify=False):
                return flaw
        if name := self.replaced_input(artifact):
            return f"{stage} is stale, since {name} has changed"
        return None

    def edited_file(self, stage: str) -> str | None:
        """For a stage without a flaw: a file that it, or a stage before it, read and that has changed since."""
        artifact = self.current(stage)
        assert artifact is not None
        earlier = filter(None, map(self.edited_file, artifact.manifest["inputs"]))
        return next(earlier, None) or first_changed(artifact.manifest.get("sources", {}))

    def replaced_input(self, artifact: Artifact) -> str | None:
        """The first stage whose current version is not the one that ``artifact`` was made from."""
        for name, used in artifact.manifest["inputs"].items():
            if (now := self.current(name)) is None or not now.manifest or now.identity != used["sha256"]:
                return str(name)
        return None

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def mark_report(self) -> None:
        """Put a warning on an existing page that it may no longer show the run.

        This is done before a stage changes anything, so that the warning is there even if the job is killed.
        """
        if self.report.is_file() and _REPORT_MARK not in (page := self.report.read_bytes()):
            with replacing(self.report) as scratch:
                # The hash after </html> is cut off. By it, `run` would take the page to be up to date.
                marked = page.replace(b"<main>", b"<main>" + _REPORT_MARK, 1)
                scratch.write_bytes(marked.rpartition(b"</html>")[0] + b"</html>\n")

    @contextmanager
    def locked(self, stage: str) -> Iterator[None]:
        """Wait until no other process writes this stage, and clear away what a killed one left."""
        with holding(self.folder / stage / ".lock", _OTHER_FOLDER):
            for leftover in (self.folder / stage).glob(".partial-*"):
                shutil.rmtree(leftover, ignore_errors=True)
            # Whether links can be made is better found out before the work than after it.
            with self.draft(stage) as scratch:
                self._link(scratch / "link", "v1")
            yield

    @contextmanager
    def sharing(self, stage: str) -> Iterator[None]:
        """Show that a shard of this stage is being computed, by a lock of its own. Shards never wait for each other."""
        lock = self.folder / stage / f".shard-{uuid.uuid4().hex}.lock"
        try:
            with holding(lock, _OTHER_FOLDER):
                yield
        finally:
            lock.unlink(missing_ok=True)

    def _link(self, link: Path, target: str) -> None:
        try:
            link.symlink_to(target)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            raise InputError(
                f"{self.folder}: this file system has no symbolic links, which mark the current versions; "
                f"choose a folder on another one with {_OTHER_FOLDER}, and copy the finished run here"
            ) from None

    @contextmanager
    def drawing(self, version: Artifact) -> Iterator[Path]:
        """Wait until no other process draws figures of this version's stage, and yield a scratch folder for them.

        The lock is not that of ``locked``, so drawing never waits for a job that computes another version.
        """
        scratch = version.folder.with_name(".drawing")
        with holding(scratch.with_suffix(".lock"), _OTHER_FOLDER):
            scratch.mkdir(exist_ok=True)
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def draft(self, stage: str) -> Iterator[Path]:
        """A hidden folder in which a version is written. It is removed afterwards unless it was published."""
        folder = self.folder / stage / f".partial-{uuid.uuid4().hex}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, stage: str, draft: Path, record: dict[str, Any]) -> Artifact:
        """Turn a draft into the next version, and make that the current one. ``record`` goes into its manifest."""
        manifest = {
            "format_version": FORMAT,
            "code_version": __version__,
            "theory_versions": theory_versions(),
            "stage": stage,
            **record,
            "outputs": _hashes(draft),
        }
        save_json(draft / "manifest.json", manifest | {"checksum": digest(manifest)})
        number = next((int(artifact.folder.name[1:]) for artifact in self.versions(stage)), 0) + 1
        artifact = self.point_at(stage, Artifact(draft.rename(draft.with_name(f"v{number}"))))
        self.make_known()
        return artifact

    def all_versions(self) -> list[Artifact]:
        """The versions of all stages."""
        stages = [path.name for path in self.folder.iterdir() if path.is_dir()]
        return [artifact for stage in stages for artifact in self.versions(stage)]

    @property
    def note(self) -> str:
        """The entry of the cache that ``make_known`` writes."""
        return f"{KNOWN_RUNS}/{digest(str(self.folder.resolve()))[:32]}.json"

    def make_known(self) -> None:
        """Leave a note in the cache of where this run is and what it uses, so that ``pdfscan clean`` spares that.

        The note lists the uses itself for those who cannot read the run: another user, or anyone once it has moved.
        """
        with suppress(
            OSError, InputError
        ):  # Nothing can be cleaned out of a cache that cannot be written to.
            uses = sorted({name for artifact in self.all_versions() for name in artifact.uses})
            save_json(cache_folder() / self.note, {"run": str(self.folder.resolve()), "uses": uses})

    def point_at(self, stage: str, artifact: Artifact) -> Artifact:
        """Make a version the current one. A new link replaces the old in one step, so there always is one."""
        link = self.folder / stage / "current"
        with self.draft(stage) as scratch:
            # Tools such as scp copy a link as a folder. That copy is set aside, in case the user has added to it.
            if link.is_dir() and not link.is_symlink():
                link.rename(link.with_name(f"copied-{uuid.uuid4().hex[:8]}"))
            self._link(scratch / "link", artifact.folder.name)
            (scratch / "link").replace(link)
        return artifact
