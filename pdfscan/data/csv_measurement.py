"""Users' measurements as CSV. The columns are described in docs/own-data.md."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pdfscan.data import kinematics
from pdfscan.data.measurement import Measurement, check_size, from_sources, listed
from pdfscan.data.stated_errors import Cell, Declared, Stated, cell, said, stated
from pdfscan.data.tables import Row, number, read_table
from pdfscan.data.totals import without_double_counting
from pdfscan.errors import InputError, naming

_ERROR = re.compile(
    r"(?:(?P<uncorrelated>stat|uncor|uncorr|uncorrelated|error)(?:[_: ].+?)??|(?P<total>total)"
    r"|(?P<kind>add|mult)\s*[_:]\s*(?P<name>.+?))\.?\s*(?P<side>[+-]?)"
)
_LOOKS_LIKE_ERROR = re.compile(r"sys|err|unc|stat|corr|lumi|norm|sigma|^(add|mult|tot)|[%±]|[+-]$")
_PERCENT = ("%", "pct", "percent", "per cent", "in %")
#: A side may be written as a word, as in ``stat_up``. It counts only if the other side is there too.
_SIDES = (("up", "down"), ("plus", "minus"), ("hi", "lo"), ("high", "low"))


@dataclass(frozen=True)
class _Column:
    title: str
    name: str
    unit: str
    places: list[str]
    cells: list[str]

    def numbers(self) -> np.ndarray:
        return np.array([number(text, place) for text, place in zip(self.cells, self.places)])

    def errors(self, value_unit: str, declared: bool | None) -> list[Cell]:
        """``declared`` is the user's word on whether they are in per cent."""
        percent = self.unit in _PERCENT if declared is None else declared
        if percent and value_unit in _PERCENT and not declared:
            if not all(text.endswith("%") for text in self.cells):
                raise InputError(
                    f"'{self.title}' may be in per cent of the value, or in the value's own unit; for the first, "
                    "end each cell in %, and for the second, take the % out of the column's name"
                )
        elif (
            not percent
            and self.unit
            and value_unit
            and kinematics.plain(self.unit) != kinematics.plain(value_unit)
        ):
            raise InputError(f"the column '{self.title}' is not in the value's unit, {value_unit}, nor in %")
        return [cell(text, place, percent) for text, place in zip(self.cells, self.places)]


def _columns(header: list[str], rows: list[Row]) -> dict[str, _Column]:
    """The columns by their names, without units."""
    columns: dict[str, _Column] = {}
    for position, title in enumerate(header):
        text = title.replace("\N{MINUS SIGN}", "-")
        body, side = (text[:-1].strip(), text[-1]) if text.endswith(("+", "-")) else (text, "")
        percent = re.fullmatch(r"(.+?)[\s_]*(?:in %|%|[(\[]\s*%\s*[)\]])", body)
        name, unit = (percent[1], "%") if percent else kinematics.split_unit(body)
        if "%" in unit and unit not in _PERCENT:
            raise InputError(f"the unit of the column '{title}' is not known; write [%] for per cent")
        name = re.sub(r"\s*([+-])$", r"\1", name + side) or f"column {position + 1}"
        if name in columns:
            raise InputError(f"the column '{name}' appears twice")
        places = [f"line {line}, column '{title}'" for line, _ in rows]
        columns[name] = _Column(title, name, unit, places, [cells[position] for _, cells in rows])
    for name in list(columns):
        for upper, lower in _SIDES:
            found = re.fullmatch(rf"(.+)([_: ]){upper}", name)
            if found and _ERROR.fullmatch(found[1]) and (other := found[1] + found[2] + lower) in columns:
                columns[found[1] + "+"], columns[found[1] + "-"] = columns.pop(name), columns.pop(other)
    return columns


def _kinematics(column: _Column) -> dict[str, np.ndarray]:
    """A column of ranges, such as ``0.2-0.4``, gives their middles and their two ends."""
    usual = kinematics.variable_name(column.name)
    name = usual if usual in ("x", "y", "q2", "sqrts") else column.name
    factor = kinematics.to_gev(name, column.unit)
    if all(ranges := [kinematics.edges(text) for text in column.cells]):
        low, high = factor * np.array(ranges).T
        return {name: (low + high) / 2, f"{name}_low": low, f"{name}_high": high}
    return {name: factor * column.numbers()}


def _measurement(columns: dict[str, _Column], set_name: str, declared: Declared) -> Measurement:
    value = columns.pop("value")
    values = value.numbers()
    errors: list[Stated] = []
    variables: dict[str, np.ndarray] = {}
    ignored, typed = [], {}
    for name, column in columns.items():
        # A column with no number in it holds remarks.
        numeric = any(re.match(r"[-+.\d±\N{MINUS SIGN}]", text) for text in column.cells)
        if match := _ERROR.fullmatch(name):
            label = name.rstrip("+-")
            if match["side"] and not {label + "+", label + "-"} <= set(columns):
                raise InputError(f"an asymmetric error needs both columns '{label}+' and '{label}-'")
            if match["side"] == "-":
                continue
            reading = value.unit, said(declared.percent, match["name"] or label)
            plus = column.errors(*reading)
            minus = columns[label + "-"].errors(*reading) if match["side"] else [-one for one in plus]
            shared = f"{set_name}/{label}" if match["kind"] else ""
            label = match["name"] or label
            errors.append(stated(label, shared, match["kind"] == "mult", list(zip(plus, minus)), values))
            if label not in ("total", "error"):
                typed[label] = False  # Its column's name says that it is a source of its own.
        elif name in ("label", "comment") or not column.title or not numeric:
            ignored.append(name)
        elif _LOOKS_LIKE_ERROR.search(name) or column.unit in _PERCENT or column.cells[0].endswith("%"):
            raise InputError(
                f"the column '{name}' looks like an uncertainty; call it 'uncor:{name}' if it is "
                f"uncorrelated, or 'add:{name}' or 'mult:{name}' if it is correlated"
            )
        elif repeated := set(own := _kinematics(column)) & set(variables):
            raise InputError(f"two columns give the variable {listed(sorted(repeated))}")
        else:
            variables |= own
    sources, notes = without_double_counting(errors, values, typed | dict(declared.total))
    notes += [f"the values are in {value.unit}"] * bool(value.unit)
    notes += [f"the columns {listed(ignored)} are not used"] * bool(ignored)
    return from_sources(values, sources, variables).noting(notes)


def read(path: Path, set_name: str, declared: Declared) -> Measurement:
    header, rows = read_table(path, ["value"])
    with naming(path):
        check_size(len(rows))
        return _measurement(_columns(header, rows), set_name, declared)
