"""Hashes, safe file names, atomic writes and the cache of tables."""

import hashlib
import json
import os
import re
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

Arrays = dict[str, np.ndarray]

#: Part of every cache key. Raise it when the code behind any cached table changes its numbers.
CACHE_VERSION = 2


def digest(value: Any) -> str:
    """SHA-256 of a JSON-like value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, default=lambda item: item.tolist())
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file, or of the files directly inside a folder."""
    if path.is_dir():
        return digest({item.name: file_digest(item) for item in path.iterdir() if item.is_file()})
    state = path.stat()
    return _content_digest(path.absolute(), state.st_size, state.st_ctime_ns, state.st_ino)


@lru_cache(maxsize=8192)
def _content_digest(path: Path, *_state: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name beside ``path`` that replaces it only if the block finishes."""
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
    path = cache_folder() / kind / f"{digest([CACHE_VERSION, key])[:32]}.npz"
    if (arrays := intact_arrays(path)) is not None:
        return arrays
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if (arrays := intact_arrays(path)) is None:
            arrays = compute()
            save_arrays(path, arrays)
    return arrays


def slug(text: str) -> str:
    """A safe file name. Text that had to be changed gets a hash, so that different names stay different."""
    safe = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).strip("._-")[:60]
    return text if safe == text else f"{safe or 'x'}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
