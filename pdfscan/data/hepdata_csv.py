"""HEPData's CSV export, turned into the layout of its YAML tables.

The layout is that of ``writers/csv_writer.py`` in hepdata-converter. Lines that start with ``#:`` hold
the table's name and description, and then the qualifiers. Each dependent variable has a block of its
own, with the columns: independent variables (each perhaps with ``LOW`` and ``HIGH``), the value, and
``LABEL +`` and ``LABEL -`` for each error. In the packed form, all dependent variables share one block.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from pdfscan.data.kinematics import split_unit
from pdfscan.data.tables import Row, split_cells, with_decimal_points
from pdfscan.errors import InputError

_METADATA = re.compile(r'"?#: (table_doi|name|description|data_file|data_license|keyword [^:]*): ?(.*)')


@dataclass
class _Block:
    """Each entry is a line's number and its text."""

    qualifiers: list[tuple[int, str]] = field(default_factory=list)
    lines: list[tuple[int, str]] = field(default_factory=list)


def _blocks(text: str) -> tuple[dict[str, str], list[_Block]]:
    metadata, key, blocks = {}, "", [_Block()]
    for at, line in enumerate(text.split("\n"), 1):
        marked = line.lstrip('"').startswith("#")
        if found := _METADATA.match(line):
            key, metadata[found[1]] = found[1], found[2].strip(' ,;\t"')
        elif key == "description" and not marked:
            metadata[key] += " " + line  # A description may run over several lines.
        elif marked or not line.strip(' ,;\t"'):
            key = ""
            blocks += [_Block()] * bool(blocks[-1].lines)
            blocks[-1].qualifiers += [(at, line)] * line.lstrip('"').startswith("#:")
        else:
            blocks[-1].lines.append((at, line))
    return metadata, [block for block in blocks if block.lines]


def _cells(block: _Block) -> tuple[list[list[str]], list[str], list[Row]]:
    """The cells of the qualifiers, of the header and of the rows. A spreadsheet may have changed the separator."""
    for separator in "\t;,":
        table = [(at, split_cells(f"line {at}", line, separator)) for at, line in block.lines]
        if all(len(cells) > 1 for _, cells in table):
            break
    header = table[0][1]
    while not header[-1]:
        header.pop()
    for at, cells in table[1:]:
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(f"line {at}: {len(cells)} cells under {len(header)} column names")
    qualifiers = [(at, split_cells(f"line {at}", line, separator)) for at, line in block.qualifiers]
    rows = with_decimal_points("the table", qualifiers + table[1:])
    return [cells for _, cells in rows[: len(qualifiers)]], header, rows[len(qualifiers) :]


def _header(title: str) -> dict[str, str]:
    name, unit = split_unit(title) if title.endswith("]") else (title, "")
    return {"name": name, "units": unit}


def _variables(block: _Block) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The independent and the dependent variables of a block."""
    qualifiers, header, rows = _cells(block)
    variables: list[dict[str, Any]] = []
    titles: list[str] = []
    position = 0
    while position < len(header):
        title, following = header[position], header[position + 1 : position + 2]
        pairs = [cells[position : position + 2] for _, cells in rows]
        edges = title.endswith(" LOW") and following == [title.removesuffix("LOW") + "HIGH"]
        error = bool(variables) and title.endswith("+") and following == [title[:-1] + "-"]
        if edges and titles[-1:] != [title.removesuffix("LOW").strip()]:
            variables.append({"header": _header(title[:-4]), "values": [{} for _ in rows]})
            titles.append(title)
        if edges or error:
            for row, (first, second) in zip(variables[-1]["values"], pairs):
                if error:
                    sides = {"plus": first, "minus": second}
                    row.setdefault("errors", []).append({"label": title[:-1].strip(), "asymerror": sides})
                else:
                    row |= {"low": first, "high": second}
        else:
            variables.append({"header": _header(title), "values": [{"value": pair[0]} for pair in pairs]})
            titles.append(title)
        position += 2 if edges or error else 1
    stated = [[cell for cell in cells[1:] if cell] for cells in qualifiers]
    with_errors = [k for k, one in enumerate(variables) if any("errors" in row for row in one["values"])]
    count = len(variables) - min(with_errors, default=len(variables) - 1)
    # Only a packed table has variables after one with errors. Its qualifiers have a value for each dependent
    # variable. Elsewhere, a second value is the rest of a qualifier that holds a comma, since none is quoted.
    if count > 1:
        count = min(max(count, min(map(len, stated), default=0)), len(variables) - 1)
    for k, variable in enumerate(variables[-count:]):
        variable["qualifiers"] = [
            _header(cells[0].removeprefix("#:").strip())
            | {"value": values[k] if count > 1 else ",".join(values)}
            for cells, values in zip(qualifiers, stated)
            if count in (1, len(values))
        ]
    return variables[:-count], variables[-count:]


def parse(text: str) -> dict[str, Any]:
    """The table, with its ``name`` and ``description`` if the file has them."""
    metadata, blocks = _blocks(text)
    if not blocks:
        raise InputError("holds no table")
    if not metadata and not re.search(r' \+"?[,;\t]', blocks[0].lines[0][1]):
        raise InputError(
            "not HEPData's export, whose first lines start with '#:'; your own CSV goes under 'csv'"
        )
    parts = [_variables(block) for block in blocks]
    if any(independent != parts[0][0] for independent, _ in parts):
        raise InputError("its blocks have different bins, which is not so in HEPData's export of a table")
    dependent = [variable for _, own in parts for variable in own]
    return metadata | {"independent_variables": parts[0][0], "dependent_variables": dependent}
