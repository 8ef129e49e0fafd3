"""Delimited text as spreadsheets and people save it, and the numeric side files of a data set."""

import csv
import math
import re
from collections.abc import Collection
from itertools import dropwhile
from pathlib import Path

import numpy as np

from pdfscan.errors import InputError
from pdfscan.textfiles import read_text

_SEPARATORS = (",", ";", "\t", "|", " ")
#: A spreadsheet's error, such as #REF!, is a bad cell and no comment.
_COMMENT = re.compile(r"\s*#(?![A-Z][A-Z0/]*[!?]|N/A|#+[,;\t])")
Row = tuple[int, list[str]]


def content_lines(path: Path) -> list[tuple[int, str]]:
    numbered = enumerate(read_text(path).split("\n"), 1)
    return [(number, line) for number, line in numbered if line.strip(' ,;\t|"') and not _COMMENT.match(line)]


def _cells(path: Path, line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from None


def number(cell: str, place: str) -> float:
    """A finite number. A decimal comma is read, unless it could equally be a thousands separator."""
    whole, comma, fraction = cell.lstrip("+-").partition(",")
    if comma and len(fraction) == 3 and fraction.isdigit() and 0 < len(whole) <= 3 and whole[0] != "0":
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
    lines = content_lines(path)
    for position, (_, line) in enumerate(lines[:50]):
        for separator in _SEPARATORS:
            header = [cell.lower() if lower else cell for cell in _cells(path, line, separator)]
            if len(header) > 1 and {key.lower() for key in keys} & {cell.lower() for cell in header}:
                while not header[-1]:
                    header.pop()
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path}: the column '{repeated[0]}' appears twice")
                rows = [(at, _cells(path, text, separator)) for at, text in lines[position + 1 :]]
                for at, cells in rows:
                    if len(cells) < len(header) or any(cells[len(header) :]):
                        raise InputError(
                            f"{path}, line {at}: {len(cells)} cells under {len(header)} column names"
                        )
                return header, rows
    raise InputError(
        f"{path}: found no header line with a column '{next(iter(keys))}' and at least one other"
    )


def read_matrix(path: Path) -> np.ndarray:
    """A table of bare numbers, below any lines that start with a word."""
    lines = list(
        dropwhile(
            lambda line: re.match(r"[\s\"]*(?!nan|inf)[a-z]", line[1], re.IGNORECASE), content_lines(path)
        )
    )
    separator = next((mark for mark in ";\t|," if lines and mark in lines[0][1].strip()), " ")
    rows = []
    for at, line in lines:
        cells = _cells(path, line.strip().rstrip(separator), separator)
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
