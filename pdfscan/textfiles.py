"""Read text and YAML files, with every problem reported in one line that names the file and the place."""

import re
from pathlib import Path
from typing import Any

import yaml

from pdfscan.errors import InputError

#: The documented limit on a text file, which is read into memory whole.
MAX_TEXT_BYTES = 250_000_000
#: The documented limit on the keys, values and lists of a YAML file. PyYAML takes 600 bytes of memory for each.
MAX_YAML_ITEMS = 4_000_000
#: The deepest nesting of YAML that is read. No real file comes near it; see ``_check_depth`` for why there is
#: one.
MAX_YAML_DEPTH = 100


class _Lenient(yaml.CSafeLoader):
    """Safe YAML in which ``1e-3`` is a number. PyYAML follows YAML 1.1, where it would be text without a point."""


_Lenient.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


class _Loader(_Lenient):
    """The same, but a repeated key is an error. PyYAML would silently keep the last value."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.MappingNode] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # A mapping is checked only once. This method merges in the keys under `<<`, and on a second visit a key
        # that rightly overrides one of those would look repeated.
        seen = set()
        for key, _ in node.value if node not in self._checked else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key '{key.value}' appears twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        self._checked.add(node)
        super().flatten_mapping(node)


class Unquoted(str):
    """A YAML scalar without quotes, as it was typed. It is empty for a key without a value."""


class _AsTyped(_Loader):
    """Reads every unquoted scalar as ``Unquoted`` text, for a caller who knows which type each key expects.

    YAML's own guesses would turn the name ``no`` into False, and the label ``0.10`` into 0.1.
    """


_AsTyped.yaml_implicit_resolvers = {}
_AsTyped.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"<<$"), ["<"])
_AsTyped.add_implicit_resolver("!unquoted", re.compile(""), None)
_AsTyped.add_constructor("!unquoted", lambda _loader, node: Unquoted(node.value))


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8 file, which may have a byte-order mark and any kind of line ending."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it with the UTF-8 encoding") from None


def parse_yaml(text: str, origin: object, strict: bool = True) -> Any:
    """Parse YAML that a program wrote, such as a HEPData table. ``origin`` names it in messages.

    If ``strict``, a repeated key is an error.
    """
    return _parse(text, origin, _Loader if strict else _Lenient)


def parse_settings(text: str, origin: object) -> Any:
    """Parse YAML that a person typed. Scalars without quotes, keys among them, come as ``Unquoted`` text."""
    content = _parse(text, origin, _AsTyped)
    return Unquoted() if content is None else content


def _parse(text: str, origin: object, loader: type[_Lenient]) -> Any:
    try:
        _check_depth(text, origin)
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{origin}{_fault(text, error)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: {' '.join(str(error).split())}") from None


def _fault(text: str, error: yaml.MarkedYAMLError) -> str:
    """The parser's complaint with its line. A tab or a no-break space is pointed out, since neither can be seen."""
    if error.problem_mark is None:
        return f": {error.problem}"
    lines = text.splitlines()[: error.problem_mark.line + 1]
    shown = f", in {lines[-1].strip()[:60]!r}" if lines and lines[-1].strip() else ""
    hint = " (YAML is indented with spaces, not tabs)" if "\n\t" in text else ""
    for number, line in list(enumerate(lines, 1))[-2:]:
        if "\N{NO-BREAK SPACE}" in line:
            hint = f" (line {number} has a no-break space; type a plain one)"
    return f", line {error.problem_mark.line + 1}: {error.problem}{shown}{hint}"


def _check_depth(text: str, origin: object) -> None:
    """Refuse very deep nesting. libyaml builds a document by recursion in C, and would crash the whole process.

    A document with too many items is refused too, before it fills the memory.
    """
    depth = items = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if (items := items + isinstance(event, yaml.NodeEvent)) > MAX_YAML_ITEMS:
            raise InputError(f"{origin}: has more items than the limit of {MAX_YAML_ITEMS:,}")
        if depth > MAX_YAML_DEPTH:
            raise InputError(f"{origin}: nested more than {MAX_YAML_DEPTH} levels deep")


def read_yaml(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    return parse_yaml(read_text(path, max_bytes), path)
