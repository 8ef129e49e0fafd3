"""The errors of a HEPData table where the record gives them, source by source, in another table.

The format does not define such tables, so the three layouts that records use are told apart by their shapes.
The errors are moved into the table of values, and are then typed and totalled like any others.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pdfscan.data import labels
from pdfscan.data.hepdata import IN_PER_CENT, dependent_of, reading, text_of, title_of
from pdfscan.data.hepdata_files import Table
from pdfscan.data.kinematics import edges, plain, quantity
from pdfscan.data.measurement import Measurement
from pdfscan.errors import InputError

#: Rounding and a few omitted sources change a total error by less than this factor.
_SAME_TOTAL = 1.25
#: One error in HEPData's layout, and the number of its bin.
Entry = tuple[int, dict[str, Any]]


def _sizes(variable: Any, at: int) -> list[str]:
    """A cell's error, or its two sides. It stands in place of the value, or beside an empty one."""
    row = variable["values"][at]
    errors, value = row.get("errors") or [], text_of(row.get("value")).strip("-") and text_of(row["value"])
    if len(errors) + bool(value) > 1:
        raise InputError(f"row {at}: a cell of a breakdown holds one error, and no value beside it")
    name, unit = title_of(variable["header"])
    percent = "%" in unit or plain(unit) in ("pct", "percent") or IN_PER_CENT.search(name)
    sizes = [value] * bool(value)
    for error in errors:
        percent = percent or IN_PER_CENT.search(text_of(error.get("label")))
        both = error.get("asymerror")
        sizes = [both["plus"], both["minus"]] if both else [error["symerror"]]
    return [text.removesuffix("%") + "%" if percent and text else text for text in map(text_of, sizes)]


def _entry(place: int, label: str, sizes: list[str]) -> list[Entry]:
    if len(sizes) == 2:
        return [(place, {"label": label, "asymerror": {"plus": sizes[0], "minus": sizes[1]}})]
    return [(place, {"label": label, "symerror": size}) for size in sizes]


def _names(variable: Any) -> list[str] | None:
    """The values of an independent variable, if they are words and not bins."""
    names = [text_of(row.get("value")) for row in variable["values"]]
    return names if any(name and not (quantity(name) or edges(name)) for name in names) else None


def _column_labels(columns: Any) -> list[str]:
    """Columns are named by their headers, or by the qualifiers in which they differ."""
    names = [IN_PER_CENT.sub("", title_of(one["header"])[0]).strip() for one in columns]
    if len(set(names)) == len(names):
        return names
    qualifiers = [
        [f"{text_of(one['name'])} {text_of(one['value'])}" for one in column.get("qualifiers") or []]
        for column in columns
    ]
    return [
        ", ".join(one for one in own if not all(one in other for other in qualifiers)) or name
        for name, own in zip(names, qualifiers)
    ]


def _row_for_each_pair(bins: Any, names: list[str], columns: Any, count: int) -> list[Entry]:
    """The rows run over bins and sources. The error is one column, or its sides are two."""
    keys = [str(row) for row in bins["values"]]
    order = list(dict.fromkeys(keys))
    if all(text_of(row.get("value")).isdecimal() for row in bins["values"]):
        order.sort(key=lambda key: int(bins["values"][keys.index(key)]["value"]))
    if len(order) != count:
        raise InputError(f"has {len(order)} bins, but there are {count} values")
    if len(columns) > 1:
        titles = ["error " + one for one in _column_labels(columns)]
        if len(columns) > 2 or not (pair := labels.sides(titles)):
            raise InputError("must have one column of errors, or two for the sides, such as 'up' and 'down'")
        columns = [columns[titles.index(side)] for side in pair.popitem()[1]]
    sizes = [[(_sizes(one, at) or [""])[0] for one in columns] for at in range(len(keys))]
    # A source with no second side in any bin is the difference of two models, which counts both ways.
    two_sided = {name for name, own in zip(names, sizes) if own[-1]}
    return [
        entry
        for key, name, own in zip(keys, names, sizes)
        for entry in _entry(order.index(key), name, own if name in two_sided else own[:1])
    ]


def _entries(content: Any, count: int) -> list[Entry]:
    variables, columns = content["independent_variables"], content["dependent_variables"]
    if len(lengths := {len(one["values"]) for one in (*variables, *columns)}) != 1:
        raise InputError("its variables have different numbers of rows")
    named = [(one, names) for one in variables if (names := _names(one))]
    if len(named) == 1 and len(variables) == 2:
        bins = next(one for one in variables if one is not named[0][0])
        return _row_for_each_pair(bins, named[0][1], columns, count)
    if len(named) == len(variables) == 1 and len(columns) == count:
        cells = [(k, name, one, at) for k, one in enumerate(columns) for at, name in enumerate(named[0][1])]
    elif not named and lengths == {count}:
        cells = [
            (at, name, one, at) for name, one in zip(_column_labels(columns), columns) for at in range(count)
        ]
    else:
        raise InputError(
            f"not a breakdown of errors for {count} values: it needs a column for each bin and a row for each "
            "source, or the reverse, or a row for each pair of bin and source"
        )
    return [entry for k, name, one, at in cells for entry in _entry(k, name, _sizes(one, at))]


def with_breakdown(table: Table, column: int, breakdown: Table) -> Table:
    """The table with the errors of ``breakdown`` in place of its own.

    Its own statistical and luminosity errors stay, unless the breakdown has them too.
    """
    with reading(table):
        dependent = dependent_of(table.content, column)
    with reading(breakdown):
        entries = _entries(breakdown.content, len(dependent["values"]))
    given = {labels.meaning(label) for label in {error["label"] for _, error in entries}}
    staying = {"statistical", "luminosity"} - given
    rows = [
        row
        | {
            "errors": [
                one for one in row.get("errors") or [] if labels.meaning(text_of(one.get("label"))) in staying
            ]
        }
        for row in dependent["values"]
    ]
    for at, error in entries:
        rows[at]["errors"].append(error)
    variables = list(table.content["dependent_variables"])
    variables[column] = dependent | {"values": rows}
    return replace(table, content=table.content | {"dependent_variables": variables})


def compared(detailed: Measurement, own: Measurement, name: str) -> Measurement:
    """``detailed`` with a note on how its total errors compare with the table's ``own``."""
    notes = [f"the errors are those of {name}, whose bins are taken to be in the data's order"]
    if not (rows := own.measured & (own.total_errors() > 0)).any():
        return detailed.noting(notes)
    ratio = np.median(detailed.total_errors()[rows] / own.total_errors()[rows])
    line = f"the total errors from {name} are {ratio:.3g} times the table's own, in the median"
    if 1 / _SAME_TOTAL < ratio < _SAME_TOTAL:
        return detailed.noting([*notes, line])
    return detailed.noting(notes, [f"{line}: are they in per cent, in another unit, or incomplete?"])
