"""Delimited text as spreadsheets and people save it, and the numeric side files of a data set."""

import csv
import math
import re
from collections import Counter
from collections.abc import Collection
from itertools import dropwhile
from pathlib import Path

import numpy as np

from pdfscan.data.kinematics import split_unit
from pdfscan.errors import InputError
from pdfscan.textfiles import read_text

_SEPARATORS = (",", ";", "\t", "|", " ")
#: A spreadsheet's error, such as #REF!, is a bad cell and no comment.
_COMMENT = re.compile(r"\s*#(?![A-Z][A-Z0/]*[!?]|N/A|#+[,;\t])")
_DECIMAL_COMMA = re.compile(r"([-+±\N{MINUS SIGN}]?\d*),(\d+(?:[eE][-+]?\d+)?\s*%?)")
#: 1,234 and 1.234 are either a little more than one or a little more than a thousand.
_THOUSANDS = r"[-+]?[1-9]\d{0,2}%s\d{3}"
_SPACED_UNIT = re.compile(r"\s+(?:[\[(]([^\s\])]+)[\])]|(%))(?=\s|$)")
Row = tuple[int, list[str]]


def content_lines(path: Path) -> list[tuple[int, str]]:
    numbered = enumerate(read_text(path).split("\n"), 1)
    return [(number, line) for number, line in numbered if line.strip(' ,;\t|"') and not _COMMENT.match(line)]


def split_cells(origin: object, line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(f"{origin}: {error}") from None


def with_decimal_points(origin: object, rows: list[Row]) -> list[Row]:
    """The rows with points for decimal commas, if any cell proves that the commas are decimal ones.

    One cell such as 0,41 settles what 1,234 means. Beside it, 1.234 could be a thousand, and is refused.
    """
    if not any(
        _DECIMAL_COMMA.fullmatch(cell) and not re.fullmatch(_THOUSANDS % ",", cell)
        for _, cells in rows
        for cell in cells
        if "," in cell
    ):
        return rows
    for at, cells in rows:
        if doubtful := [cell for cell in cells if re.fullmatch(_THOUSANDS % r"\.", cell)]:
            raise InputError(f"{origin}, line {at}: beside decimal commas, '{doubtful[0]}' is ambiguous")
    return [
        (at, [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells])
        for at, cells in rows
    ]


def number(cell: str, place: str) -> float:
    """A finite number. A decimal comma is read, unless it could equally be a thousands separator."""
    if "," in cell and re.fullmatch(_THOUSANDS % ",", cell):
        raise InputError(f"{place}: the comma in '{cell}' is ambiguous; write numbers with a decimal point")
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise InputError(f"{place}: " + (f"'{cell}' is not a number" if cell else "is empty")) from None
    if not math.isfinite(value):
        raise InputError(f"{place}: '{cell}' is not finite")
    return value


def read_table(path: Path, keys: Collection[str], lower: bool = True) -> tuple[list[str], list[Row]]:
    """The header, by default in lower case, and the (line number, cells) under it.

    The header is the first line with a column named in ``keys``, so titles and comments may stand above it.
    """
    lines, wanted = content_lines(path), {key.lower() for key in keys}
    for position, (_, line) in enumerate(lines[:50]):
        for separator in _SEPARATORS:
            # With spaces between the columns, a unit in brackets still belongs to the name before it.
            text = _SPACED_UNIT.sub(r"[\1\2]", line) if separator == " " else line
            header = [cell.lower() if lower else cell for cell in split_cells(path, text, separator)]
            names = {name.lower() for cell in header for name in (cell, split_unit(cell)[0])}
            if len(header) > 1 and wanted & names:
                return _under_header(path, header, lines[position + 1 :], separator)
    raise InputError(
        f"{path}: found no header line with a column '{next(iter(keys))}' and at least one other"
        + "; a table from HEPData goes under the key 'hepdata'" * read_text(path).startswith("#:")
    )


def _under_header(
    path: Path, header: list[str], lines: list[tuple[int, str]], separator: str
) -> tuple[list[str], list[Row]]:
    while not header[-1]:
        header.pop()
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path}: the column '{repeated[0]}' appears twice")
    rows = [(at, split_cells(path, text, separator)) for at, text in lines]
    for at, cells in rows:
        if len(cells) < len(header) or any(cells[len(header) :]):
            commas = separator == "," and len(cells) > len(header)
            raise InputError(
                f"{path}, line {at}: {len(cells)} cells under {len(header)} column names"
                + "; numbers with a decimal comma need quotes, or semicolons between the columns" * commas
            )
    return header, with_decimal_points(path, rows)


def read_matrix(path: Path) -> np.ndarray:
    """A table of bare numbers, below any lines that start with a word.

    If the first cell is empty, as spreadsheets and pandas leave it, the first row and column name the bins.
    """
    lines = list(
        dropwhile(
            lambda line: re.match(r"[\s\"]*(?!nan|inf)[a-z]", line[1], re.IGNORECASE), content_lines(path)
        )
    )
    separator = next((mark for mark in ";\t|," if lines and mark in lines[0][1].strip()), " ")
    table = [(at, split_cells(path, line.strip().rstrip(separator), separator)) for at, line in lines]
    if table and not table[0][1][0]:
        table = [(at, cells[1:]) for at, cells in table[1 if any(cells[0] for _, cells in table) else 0 :]]
    rows = []
    for at, cells in with_decimal_points(path, table):
        rows.append([number(cell, f"{path}, line {at}") for cell in cells])
        if len(cells) != len(rows[0]):
            raise InputError(f"{path}, line {at}: {len(cells)} numbers, but the first row has {len(rows[0])}")
    if not rows:
        raise InputError(f"{path}: holds no numbers")
    return np.array(rows)


def read_flux(path: Path) -> tuple[np.ndarray, tuple[float, float]]:
    """The muon neutrinos of a NuWro beam file: the flux in equal bins, and their range in GeV."""
    for at, line in content_lines(path):
        key, _, content = line.partition("=")
        if key.strip(" +") == "beam_content" and (cells := content.split())[:1] == ["14"]:
            values = np.array([number(cell, f"{path}, line {at}") for cell in cells[2:]])
            if len(values) > 2 and values[0] < values[1] and values.min() >= 0 and values[2:].any():
                return values[2:], (values[0] / 1000, values[1] / 1000)
    raise InputError(
        f"{path}: needs a line 'beam_content = 14 100% E_MIN E_MAX FLUX...', with energies in MeV"
    )
