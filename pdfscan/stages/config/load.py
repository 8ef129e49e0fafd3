"""Read a configuration: follow ``extends``, merge, apply ``--set`` and check the result."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pdfscan.data.files import package_folder
from pdfscan.errors import InputError, naming
from pdfscan.stages.config.base import Located, suggestion
from pdfscan.stages.config.settings import Config
from pdfscan.stages.config.terms import Observable
from pdfscan.textfiles import parse_yaml, read_yaml

MAX_CONFIG_BYTES = 10_000_000
_MAX_VALUES = 1_000_000


def _bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(package_folder("pdfscan.configs").glob("*.yaml"))}


def bundled_names() -> list[str]:
    return list(_bundled())


def bundled_text(name: str) -> str:
    if name not in _bundled():
        raise InputError(f"no bundled configuration '{name}'; there are {', '.join(_bundled())}")
    return _bundled()[name].read_text(encoding="utf-8")


def _find(name: str, folder: Path) -> Path:
    if (path := folder / Path(name).expanduser()).is_file():
        return path.resolve()
    if name not in _bundled():
        hint = suggestion(name, _bundled()) or f" ({', '.join(_bundled())})"
        raise InputError(f"'{name}' is neither a file nor a bundled configuration{hint}")
    return _bundled()[name]


def _located(value: Any, folder: Path, budget: Iterator[int], depth: int = 0) -> Any:
    """A copy in which text knows its folder. The limits stop aliases that repeat without end."""
    if next(budget, None) is None or depth > 100:
        raise InputError("has too many entries, or an alias that refers to itself")
    if isinstance(value, dict):
        return {str(key): _located(item, folder, budget, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_located(item, folder, budget, depth + 1) for item in value]
    if isinstance(value, str | Path):
        value = Located(value)
        value.folder = folder
    return value


def merge(base: Any, update: Any) -> Any:
    """Mappings merge, lists and scalars replace, and null removes an entry."""
    if not isinstance(update, dict):
        return update
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in update.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def _check_removals(base: dict[str, Any], update: dict[str, Any]) -> None:
    """A misspelt or an empty data set would otherwise leave the fit's data as they were, in silence."""
    present, changes = base.get("datasets") or {}, update.get("datasets")
    for name, value in changes.items() if isinstance(changes, dict) else ():
        if value is None and name not in present:
            hint = suggestion(name, present) or "; write {} after it to add it"
            raise InputError(f"datasets.{name}: null removes a set, but there is none of this name{hint}")


def _read(path: Path, chain: tuple[Path, ...]) -> dict[str, Any]:
    if path in chain:
        raise InputError(f"{path}: extends itself")
    content = read_yaml(path, MAX_CONFIG_BYTES)
    with naming(path):
        if not isinstance(content, dict):
            raise InputError("must hold 'key: value' settings, such as 'extends: default'")
        content = _located(content, path.parent, iter(range(_MAX_VALUES)))
        parent = content.pop("extends", None)
        with naming("extends"):
            found = None if parent is None else _find(str(parent), path.parent)
    base = {} if found is None else _read(found, (*chain, path))
    with naming(path):
        _check_removals(base, content)
    return merge(base | {"name": path.stem}, content)


def _assign(node: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return merge(node, value)
    if isinstance(node, list) and keys[0].isdigit():
        if int(keys[0]) >= len(node):
            raise InputError(f"the list has no item {keys[0]}")
        return [_assign(item, keys[1:], value) if k == int(keys[0]) else item for k, item in enumerate(node)]
    node = dict(node) if isinstance(node, dict) else {}
    if value is None and (len(keys) == 1 or keys[0] not in node):
        node.pop(keys[0], None)
        return node
    return node | {keys[0]: _assign(node.get(keys[0]), keys[1:], value)}


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    keys = [str(key) for key in (*first["loc"], first.get("ctx", {}).get("key", ""))]
    place = ".".join(
        key for key in keys if key and not key.startswith(("<", "constrained-", "list[", "function-"))
    )
    message = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if first["type"] == "missing":
        message = "is missing"
    elif first["type"] in ("model_type", "dict_type"):
        message = "should hold 'key: value' settings"
    if first["type"] not in ("setting", "missing") and isinstance(first["input"], str | int | float):
        message += f", not {str(first['input'])[:60]!r}"
    return f"{place}: {message}"


def validate_config(content: Any) -> Config:
    try:
        return Config.model_validate(content)
    except ValidationError as error:
        raise InputError(_describe(error)) from None


def validate_observable(content: Any) -> Any:
    try:
        return TypeAdapter(Observable).validate_python(
            _located(dict(content), Path.cwd(), iter(range(_MAX_VALUES)))
        )
    except ValidationError as error:
        raise InputError(_describe(error).removeprefix(": ")) from None


def load_config(name: str | Path, settings: Sequence[str] | Mapping[str, Any] = ()) -> Config:
    """``name`` is a file or a bundled name. ``settings`` are ``KEY=VALUE`` texts, or values by dotted key."""
    content = _read(_find(str(name), Path.cwd()), ())
    if isinstance(settings, Mapping):
        changes = list(settings.items())
    else:
        if bad := [text for text in settings if "=" not in text]:
            raise InputError(f"--set {bad[0]}: write KEY=VALUE")
        changes = [
            (key.strip(), parse_yaml(text, f"--set {key}"))
            for key, _, text in (s.partition("=") for s in settings)
        ]
    for key, value in changes:
        with naming(f"--set {key}"):
            section, _, entry = key.partition(".")
            if "." not in entry:
                _check_removals(content, {section: {entry: value} if entry else value})
            content = _assign(content, key.split("."), _located(value, Path.cwd(), iter(range(_MAX_VALUES))))
    with naming(name):
        return validate_config(content)
