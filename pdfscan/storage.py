"""Store results so that neither an interruption nor an edited input can leave a wrong one behind.

Files are identified by hashes of their content, and get their final name only once they are complete.
``cached`` builds on both to keep costly arrays, such as FK tables, from one run to the next.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import platformdirs

from pdfscan.errors import InputError, StageError
from pdfscan.versions import theory_versions

Arrays = dict[str, np.ndarray]
#: A name from the user is cut to this length in a file's name, which leaves room for prefixes within the 255 allowed.
_LONGEST_NAME = 60
#: What the system answers on a file system without locks, such as NFS without its lock daemon.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)
#: The sets that ``recording_cache_use`` is filling.
_recordings: list[set[str]] = []


class _FileState(NamedTuple):
    """What the file system reports about a file. If none of it has changed, the content is taken to be the same.

    ``mtime`` is the time of the last write. ``ctime`` also changes when the file is renamed or gets other
    permissions.
    """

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
    """The SHA-256 of a file, which is read only once for as long as its state stays the same."""
    with state.path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Digest(str):
    """A SHA-256 in hexadecimal, which remembers the state and hash of each of the ``files`` that went into it.

    Inputs are hashed before a computation and read during it. If one were edited in between, the result would
    be stored under the hash of content that it was not computed from. ``require_unedited`` is therefore called
    before storing.
    """

    files: Mapping[_FileState, str] = {}

    def edited(self) -> Path | None:
        """The first file that has been written to or removed since it was hashed, or None.

        A write counts even if the old content is back, since the file may have been read in between.
        """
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
    """The files behind all digests within a nested value."""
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
    """The first file whose content no longer has its recorded hash, or None. Missing files are passed over.

    ``hashes`` maps paths to hashes.
    """
    return next(
        (name for name, old in hashes.items() if Path(name).exists() and file_digest(Path(name)) != old), None
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write ``path`` all or nothing: the block writes to the scratch file that it is given.

    If the block finishes, the scratch file is renamed to ``path`` in one step, so no reader sees half a file. A
    link, a pipe or a device such as /dev/stdout must not be replaced, so the finished content is copied into
    it.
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
    """Write named arrays to an ``.npz`` file, all or nothing, and without pickles."""
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Arrays:
    with path.open("rb") as stream, np.load(stream) as archive:
        return dict(archive)


def intact_arrays(path: Path) -> Arrays | None:
    """The arrays of an ``.npz`` file, or None if it is missing or damaged. For files that can be computed again."""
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
    """The folder for cached tables and downloads: ``PDFSCAN_CACHE``, or else the user's usual cache folder."""
    return Path(os.environ.get("PDFSCAN_CACHE") or platformdirs.user_cache_dir("pdfscan")).expanduser()


@contextmanager
def holding(lock: Path, setting: str, wait: bool = True) -> Iterator[None]:
    """Hold the file ``lock``, which one process can do at a time. The system releases it if that process dies.

    ``setting`` is the option or variable by which the user would choose another folder. Without ``wait``, a
    TimeoutError is raised if another process holds the lock.
    """
    from filelock import FileLock

    lock.parent.mkdir(parents=True, exist_ok=True)
    # Whoever may write in the folder must be able to take the lock, so it gets the folder's permissions.
    mode = lock.parent.stat().st_mode & 0o666
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock, timeout=-1 if wait else 0, mode=mode))
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise
            raise InputError(
                f"{lock.parent}: this file system has no file locks, which keep jobs from overwriting each other; "
                f"choose a folder on another one with {setting}"
            ) from None
        yield


@contextmanager
def recording_cache_use() -> Iterator[set[str]]:
    """Yield a set that collects the cache's entries which the block reads or writes, as paths within the cache."""
    _recordings.append(used := set[str]())
    try:
        yield used
    finally:
        _recordings.pop()


def cache_entry(name: str) -> Path:
    """The path of the entry ``name``, which is about to be used. Its time of change becomes that of this use.

    By that time and by the recordings, ``pdfscan clean`` tells which entries are still wanted.
    """
    for used in _recordings:
        used.add(name)
    with suppress(OSError):  # It may be absent, or belong to someone else.
        os.utime(cache_folder() / name)
    return cache_folder() / name


#: The cache's subfolders of computed arrays. ``pdfscan clean`` leaves all that it does not know alone.
CacheKind = Literal["fits", "grids", "hoppet", "measurements", "tables"]


def cached(kind: CacheKind, key: Any, compute: Callable[[], Arrays]) -> Arrays:
    """The result of ``compute``, from the subfolder ``kind`` of the cache if it is there and intact.

    ``key`` is a JSON-like value that must hold everything the result depends on. The versions of the theory
    code are added to it. If several processes need the same missing entry, one computes it while the others
    wait.
    """
    name = digest([theory_versions(), key])
    path = cache_entry(f"{kind}/{name[:32]}.npz")
    if (arrays := intact_arrays(path)) is not None:
        return arrays
    if not os.access(next(filter(Path.exists, path.parents)), os.W_OK):
        raise InputError(f"{path.parent}: cannot be written to; choose another cache with PDFSCAN_CACHE")
    with holding(path.with_suffix(".lock"), "PDFSCAN_CACHE"):
        if (arrays := intact_arrays(path)) is None:
            arrays = compute()
            name.require_unedited()
            save_arrays(path, arrays)
    return arrays


def slug(text: str) -> str:
    """``text`` as a safe file name. If it had to be changed, a hash is appended to keep different texts apart."""
    safe = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).strip("._-")[:_LONGEST_NAME]
    return text if safe == text else f"{safe or 'x'}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
