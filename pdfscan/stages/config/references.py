"""The files and PDF sets that settings name: finding them, and standing their contents in for their names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pdfscan.data.files import catalogue, find_file, find_pdf_set
from pdfscan.errors import InputError
from pdfscan.stages.artifacts import Run
from pdfscan.stages.config.base import DataFile, SetName
from pdfscan.stages.config.fit import PdfInput
from pdfscan.storage import file_digest

RESERVED = ("self", "explored")


def find(name: str) -> Path | None:
    """Where a file or a set is. A run folder stands for its Hessian set."""
    if isinstance(name, DataFile):
        return find_file(name)
    path = find_pdf_set(name)
    if path is not None and (path / "sample").is_dir():
        artifact = Run(path).current("hessian")
        if artifact is None or artifact.damage():
            raise InputError(f"the run {path} has no intact Hessian set; run 'pdfscan hessian' for it")
        return artifact.folder / artifact.summary["set"]
    return path


def locate(name: str) -> Path:
    if (path := find(name)) is None:
        raise InputError(f"'{name}' was not found")
    return path


def first_present(alternatives: list[PdfInput]) -> PdfInput:
    """Of a target's sets, the first that is present, or else the last."""
    return next((entry for entry in alternatives if find(entry.set)), alternatives[-1])


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        return {key: getattr(value, key) for key in type(value).model_fields}
    if isinstance(value, list | tuple):
        return {str(k): item for k, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def named_files(value: Any, place: str = "") -> Iterator[tuple[str, str]]:
    """The key and the name of every file and set in some settings."""
    if isinstance(value, DataFile) or (isinstance(value, SetName) and value not in RESERVED):
        yield place, value
    for key, item in _children(value).items():
        yield from named_files(item, f"{place}.{key}" if place else key)


def downloadable(name: str) -> bool:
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


def plain(value: Any, by_content: bool = False) -> Any:
    """Settings as JSON values. ``by_content`` replaces files by their hashes and leaves defaults out."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        items = _children(value).items()
        return {
            key: plain(item, by_content)
            for key, item in items
            if not by_content or item != fields[key].default
        }
    if isinstance(value, dict):
        return {key: plain(item, by_content) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, by_content) for item in value]
    if by_content and isinstance(value, DataFile | SetName) and value not in RESERVED:
        return file_digest(locate(value))
    return str(value) if isinstance(value, str) else value
