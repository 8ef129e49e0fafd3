"""Fortran namelists and the rows of numbers under them, as xFitter's files hold them."""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import f90nml

from pdfscan.data.tables import number
from pdfscan.errors import InputError

_TEXT_OR_COMMENT = r"'[^']*'|\"[^\"]*\"|![^\n]*"
#: Fortran's mark of an exponent may be a D, or missing before its sign.
_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[-+]\d))")


@dataclass(frozen=True)
class Namelist:
    """``entries`` are by key in lower case. An entry is a list, with None for each item that is not set."""

    name: str
    entries: dict[str, list[Any]]

    def items(self, key: str, kind: type, default: list[Any] | None = None) -> list[Any]:
        if (found := self.entries.get(key.lower(), default)) is None:
            raise InputError(f"&{self.name} has no {key}")
        for item in found:
            if item is not None and type(item) is not kind and (kind, type(item)) != (float, int):
                what = {str: "text in quotes", int: "whole numbers", float: "numbers", bool: "true or false"}
                raise InputError(f"{key} must hold {what[kind]}, not {item}")
        return [item.rstrip() if isinstance(item, str) else item for item in found]

    def one(self, key: str, kind: type, default: Any = None) -> Any:
        found = self.items(key, kind, None if default is None else [default])
        if len(found) != 1 or found[0] is None:
            raise InputError(f"{key} must hold one value")
        return found[0]


def take_group(text: str, name: str) -> tuple[str, str] | None:
    """The text of the group ``&name ... &End``, and the whole text with that group's lines left empty.

    Lines that start with an asterisk are comments, and must have been emptied.
    """
    if not (start := re.search(rf"(?im)^[ \t]*[&$]{name}\b", text)):
        return None
    body = re.compile(rf"((?:{_TEXT_OR_COMMENT}|[^'\"!/&$])*+)(?:/|[&$]end\b)[^\n]*", re.I)
    if not (found := body.match(text, start.end())):
        raise InputError(f"&{name} has no &End, or one of its quotes is not closed")
    return found[1], text[: start.start()] + "\n" * found[0].count("\n") + text[found.end() :]


def without_comment_lines(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*\*.*", "", text)


def parse_group(body: str, name: str, keys: Collection[str]) -> Namelist:
    """Like Fortran, refuse a key that is not among ``keys``."""
    bare = re.sub(_TEXT_OR_COMMENT, " ", body)
    if odd := re.search(r"[^\w\s=,.*():+-]|[^\x00-\x7f]", bare):
        raise InputError(f"&{name} has the character {odd[0]} outside plain quotes")
    if large := re.search(r"\d{5,}\s*[*):]", bare):
        raise InputError(f"&{name} has a count or an index that is too large: {large[0]}")
    parser = f90nml.Parser()
    parser.global_start_index = 1
    try:
        # f90nml only warns of values that it drops, and prints its state when a quote is missing.
        with warnings.catch_warnings(action="error"), redirect_stdout(io.StringIO()):
            group = parser.reads(f"&{name}\n{body}\n/\n")[name]
    except (ValueError, AssertionError, IndexError, TypeError, StopIteration, Warning) as error:
        raise InputError(
            f"&{name} is not a Fortran namelist: {str(error) or 'is a quote missing?'}"
        ) from None
    if unknown := [key for key in group if key not in {known.lower() for known in keys}]:
        raise InputError(f"&{name} has the key '{unknown[0]}', which xFitter does not know")
    return Namelist(name, {key: own if isinstance(own, list) else [own] for key, own in group.items()})


def content(text: str, after: int) -> list[tuple[int, str]]:
    """The numbers and the texts of the lines that hold anything, below line number ``after``."""
    lines = ((at, line.partition("!")[0].strip()) for at, line in enumerate(text.split("\n"), 1))
    return [(at, line) for at, line in lines if at > after and line]


def _cells(line: str) -> Iterator[str]:
    for cell in re.split(r"\s*,\s*|\s+", line.rstrip(", \t")):
        repeated = re.fullmatch(r"(\d{1,4})\*(.+)", cell)
        yield from [repeated[2]] * int(repeated[1]) if repeated else [cell]


def numbers(at: int, line: str, count: int) -> tuple[list[float], bool]:
    """The first ``count`` numbers of a line, as Fortran's ``read (line, *)`` takes them, and if more follow."""
    cells = list(_cells(line))
    if len(cells) > count and re.search(r"\d,\d", line) and re.search(r"[^,\s]\s+[^,\s]", line):
        raise InputError(
            f"line {at}: xFitter takes a comma as a separator; write numbers with a decimal point"
        )
    if len(cells) < count:
        raise InputError(f"line {at}: {len(cells)} numbers, but there are {count} columns")
    return [number(_EXPONENT.sub("e", cell), f"line {at}") for cell in cells[:count]], len(cells) > count
