"""Hashes, safe file names, atomic writes and the cache of tables."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
from filelock import FileLock

from pdfscan.errors import StageError
from pdfscan.versions import theory_versions

Arrays = dict[str, np.ndarray]


class _FileState(NamedTuple):
    """What tells that a file was written to, without reading it. ``ctime`` also follows renames and chmod."""

    path: Path
    size: int
    inode: int
    mtime: int
    ctime: int


def _state(path: Path) -> _FileState:
    found = path.stat()
    return _FileState(path.absolute(), found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)


@lru_cache(maxsize=8192)
def _content_hash(state: _FileState) -> str:
    with state.path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Digest(str):
    """A SHA-256 that remembers the files that went into it.

    Files are hashed first and read later. A result may only be stored under their hash if nobody wrote to them
    in between.
    """

    files: Mapping[_FileState, str] = {}

    def edited(self) -> Path | None:
        """The first file that has been written to or removed since it was hashed."""
        for then, content in self.files.items():
            try:
                now = _state(then.path)
                if now != then and (now.mtime != then.mtime or _content_hash(now) != content):
                    return then.path
            except OSError:
                return then.path
        return None

    def require_unedited(self) -> None:
        if path := self.edited():
            raise StageError(f"{path} was changed while it was in use; run the command again")


def _files_in(value: Any) -> dict[_FileState, str]:
    if isinstance(value, Digest):
        return dict(value.files)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return {state: content for item in items for state, content in _files_in(item).items()}


def digest(value: Any) -> Digest:
    """SHA-256 of a JSON-like value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, default=lambda item: item.tolist())
    result = Digest(hashlib.sha256(text.encode()).hexdigest())
    result.files = _files_in(value)
    return result


def file_digest(path: Path) -> Digest:
    """SHA-256 of a file, or of the files directly inside a folder."""
    if path.is_dir():
        return digest({item.name: file_digest(item) for item in path.iterdir() if item.is_file()})
    state = _state(path)
    result = Digest(content := _content_hash(state))
    result.files = {state: content}
    return result


def first_changed(hashes: Mapping[str, str]) -> str | None:
    """Of files with their recorded hashes, the first that is present and now has other content."""
    return next(
        (name for name, old in hashes.items() if Path(name).exists() and file_digest(Path(name)) != old), None
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name whose content goes to ``path`` only if the block finishes.

    A plain file is replaced atomically. A link, a pipe or a device such as /dev/stdout stays, and is written to.
    """
    if path.is_symlink() or (path.exists() and not path.is_file()):
        with tempfile.TemporaryDirectory() as folder:
            yield (scratch := Path(folder, path.name))
            with scratch.open("rb") as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Arrays:
    with path.open("rb") as stream, np.load(stream) as archive:
        return dict(archive)


def intact_arrays(path: Path) -> Arrays | None:
    """The arrays of a file that may be recomputed; None if it is missing or fails its CRC."""
    try:
        return load_arrays(path)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def save_json(path: Path, value: Any) -> None:
    """Write strict JSON: arrays become lists and numbers that are not finite become null."""
    loose = json.dumps(value, default=lambda item: item.tolist())
    strict = json.loads(loose, parse_constant=lambda _: None)
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(strict, indent=1) + "\n", encoding="utf-8")


def cache_folder() -> Path:
    return Path(os.environ.get("PDFSCAN_CACHE") or platformdirs.user_cache_dir("pdfscan")).expanduser()


def cached(kind: str, key: Any, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays stored under ``key``, computed by one process only if missing or damaged."""
    name = digest([theory_versions(), key])
    path = cache_folder() / kind / f"{name[:32]}.npz"
    if (arrays := intact_arrays(path)) is not None:
        return arrays
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if (arrays := intact_arrays(path)) is None:
            arrays = compute()
            name.require_unedited()
            save_arrays(path, arrays)
    return arrays


def slug(text: str) -> str:
    """A safe file name. Text that had to be changed gets a hash, so that different names stay different."""
    safe = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).strip("._-")[:60]
    return text if safe == text else f"{safe or 'x'}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
