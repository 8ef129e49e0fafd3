"""The files and PDF sets that settings name: where they are, and what they hold.

Whether a stored result is still current depends on the contents of its input files, and not on their names. So
before settings are hashed, ``plain`` replaces the name of each file by the hash of that file.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pdfscan.artifacts import Run
from pdfscan.config.fit import PdfInput
from pdfscan.data.files import catalogue, find_file, find_pdf_set
from pdfscan.errors import InputError
from pdfscan.sections import DataFile, SetName
from pdfscan.storage import file_digest
from pdfscan.user_code import UserClass

#: Words that stand in place of a PDF set's name: this run's Hessian set, and its explored forms.
RESERVED = ("self", "explored")
#: Mappings whose order does not affect any result. In all others it does: a later pattern of `uncertainties` overrides
#: an earlier one, and the order of data sets or of correlated errors decides which random number each gets.
_UNORDERED = (
    "start",
    "fixed",
    "tied",
    "limits",
    "parameters",
    "metamorphs",
    "keep",
    "weights",
    "points",
    "targets",
)


class UnusableRun(InputError):
    """A run folder was named as a PDF set, and has no current one."""


def is_run(path: Path) -> bool:
    return (path / "sample").is_dir()


def _hessian_set(run: Run) -> Path:
    """The folder of a run's Hessian set. It is refused if it is damaged, or if its inputs have changed since."""
    artifact, again = run.current("hessian"), "run 'pdfscan run' for it"
    if (flaw := run.flaw("hessian")) or artifact is None:
        raise UnusableRun(f"the run {run.folder} has no intact and current Hessian set ({flaw}); {again}")
    folder: Path = artifact.folder / artifact.summary["set"]
    edited = run.edited_file("hessian")
    if cause := artifact.other_theory or (edited and f"made before {edited} was changed"):
        raise UnusableRun(f"the run {run.folder} was {cause}; {again}, or name its set as it is: {folder}")
    return folder


def find(name: str) -> Path | None:
    """The path of a file or a PDF set, or None if it is absent. A run folder stands for its Hessian set."""
    if isinstance(name, DataFile):
        return find_file(name)
    path = find_pdf_set(name)
    return _hessian_set(Run(path)) if path is not None and is_run(path) else path


def locate(name: str) -> Path:
    """As ``find``, for a file or a set that must be there."""
    if (path := find(name)) is None:
        raise InputError(f"'{name}' was not found")
    return path


def first_present(alternatives: list[PdfInput]) -> PdfInput:
    """The first of a target's alternative PDF sets that is present. If none is, the last, which is to be fetched."""
    return next((entry for entry in alternatives if find(entry.set)), alternatives[-1])


def _children(value: Any) -> dict[str, Any]:
    """The parts of a section, a list or a mapping, by key. A single value has none."""
    if isinstance(value, BaseModel):
        return {key: getattr(value, key) for key in type(value).model_fields}
    if isinstance(value, list | tuple):
        return {str(k): item for k, item in enumerate(value)}
    if isinstance(value, UserClass):
        return value.identity
    return value if isinstance(value, dict) else {}


def named_files(value: Any, place: str = "") -> Iterator[tuple[str, str]]:
    """The dotted key and the name of every file and PDF set in the settings ``value``, which stand at ``place``."""
    if isinstance(value, DataFile) or (isinstance(value, SetName) and value not in RESERVED):
        yield place, value
    for key, item in _children(value).items():
        yield from named_files(item, f"{place}.{key}" if place else key)


def downloadable(name: str) -> bool:
    """Whether ``pdfscan download`` can try to fetch it: a file of the catalogue, or a PDF set named without a path."""
    return (
        name in catalogue()
        if isinstance(name, DataFile)
        else "/" not in name and not name.endswith(".tar.gz")
    )


def require_files(settings: Any, config_name: str) -> None:
    """Refuse settings that name missing files, and say how to get those that are public."""
    missing = {name: place for place, name in reversed(list(named_files(settings))) if find(name) is None}
    if own := [name for name in missing if not downloadable(name)]:
        raise InputError(f"{missing[own[-1]]}: '{own[-1]}' was not found")
    if missing:
        names = list(missing)[::-1]
        raise InputError(
            f"{missing[names[0]]}: missing {', '.join(names)}; run 'pdfscan download {config_name}'"
        )


def plain(value: Any, by_content: bool = False, name: str = "") -> Any:
    """Settings as JSON values. ``name`` is the key that ``value`` stands under.

    ``by_content`` prepares them for hashing. Files become their hashes, so that moving one changes nothing.
    Settings at their default are left out, so that a release which adds a setting leaves old runs current.
    Mappings whose order counts become lists of pairs, since the hash ignores the order of keys.
    """
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        items = _children(value).items()
        return {
            key: plain(item, by_content, key)
            for key, item in items
            if not by_content or item != fields[key].default
        }
    if isinstance(value, UserClass):
        return {key: plain(item, by_content) for key, item in value.identity.items()}
    if isinstance(value, dict):
        entries = {key: plain(item, by_content, key) for key, item in value.items()}
        return list(entries.items()) if by_content and name not in _UNORDERED else entries
    if isinstance(value, list | tuple):
        return [plain(item, by_content) for item in value]
    if by_content and isinstance(value, DataFile | SetName) and value not in RESERVED:
        return file_digest(locate(value))
    return str(value) if isinstance(value, str) else value


def split_member(name: str) -> tuple[str, int | None]:
    """The set and the member of SET/MEMBER. A name that has none, or that is itself a path, gives None."""
    found = re.fullmatch(r"(.+)/(\d+)", name)
    return (found[1], int(found[2])) if found and not Path(name).exists() else (name, None)
