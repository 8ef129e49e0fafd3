"""Read tables of numbers from text, as people and spreadsheets save them.

The separator may be a comma, semicolon, tab, bar or spaces, and numbers may have decimal commas. Each row keeps
its line number, so that a message can point to the bad cell.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import dropwhile
from pathlib import Path

import numpy as np

from pdfscan.data.kinematics import split_unit
from pdfscan.errors import InputError
from pdfscan.textfiles import read_text

_SEPARATORS = (",", ";", "\t", "|", " ")
#: A line that starts with # is a comment, unless that is a spreadsheet's error such as #REF!, #N/A or ####.
#: Skipping such a line would drop a data point silently.
_COMMENT = re.compile(r"\s*#(?![A-Z][A-Z0/]*[!?]|N/A|#+[,;\t])")
_DECIMAL_COMMA = re.compile(r"([-+±\N{MINUS SIGN}]?\d*),(\d+(?:[eE][-+]?\d+)?\s*%?)")
#: A number such as 1,234 or 1.234, with the mark put in for %s. The mark may be decimal or separate thousands.
_THOUSANDS = r"[-+]?[1-9]\d{0,2}%s\d{3}"
#: A unit after a space, as in ``Q2 [GeV^2]`` or ``stat %``.
_SPACED_UNIT = re.compile(r"\s+(?:[\[(]([^\s\])]+)[\])]|(%))(?=\s|$)")
#: The number of a line in its file, and its cells.
Row = tuple[int, list[str]]
#: The header is looked for among this many lines, so that a large file without one is refused quickly.
_HEADER_WITHIN = 50
#: The documented limits on a table. While it is read, each line and each cell takes over 100 bytes of memory.
MAX_LINES, MAX_CELLS = 2_000_000, 10_000_000
#: NuWro names the muon neutrino by its PDG number, and gives energies in MeV.
_MUON_NEUTRINO, _MEV_PER_GEV = "14", 1000


def content_lines(path: Path) -> list[tuple[int, str]]:
    """The lines of a file with their numbers, from 1, leaving out comments and lines without any cell."""
    if (text := read_text(path)).count("\n") > MAX_LINES:
        raise InputError(f"{path}: has more lines than the limit of {MAX_LINES:,}")
    numbered = enumerate(text.split("\n"), 1)
    return [(number, line) for number, line in numbered if line.strip(' ,;\t|"') and not _COMMENT.match(line)]


def split_cells(origin: object, line: str, separator: str) -> list[str]:
    """The cells of one line, with quotes as in CSV. ``origin`` names the place in a message."""
    line = " ".join(line.split()) if separator == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(f"{origin}: {error}") from None


def _rows(path: Path, lines: list[tuple[int, str]], separator: str) -> list[Row]:
    """``lines`` split into their cells, unless those are too many."""
    counts = (len(line.split()) if separator == " " else line.count(separator) + 1 for _, line in lines)
    if sum(counts) > MAX_CELLS:
        raise InputError(f"{path}: has more cells than the limit of {MAX_CELLS:,}")
    return [(at, split_cells(path, line, separator)) for at, line in lines]


def with_decimal_points(origin: object, rows: list[Row]) -> list[Row]:
    """``rows`` with decimal commas turned into points, if some cell proves that the table uses decimal commas.

    Alone, 1,234 is ambiguous, but a cell such as 0,41 elsewhere settles it. In such a table 1.234 could in turn
    mean a thousand and more, and is refused.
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
    """The finite number in ``cell``. ``place`` names the cell in a message.

    A decimal comma is accepted, unless it could equally separate thousands.
    """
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
    """The column names of a table, in lower case if ``lower``, and the rows under them.

    The header is the first line that has a column named in ``keys``, so titles may stand above it. The
    separator is whichever one makes that column appear.
    """
    lines, wanted = content_lines(path), {key.lower() for key in keys}
    for position, (_, line) in enumerate(lines[:_HEADER_WITHIN]):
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


def read_bare_table(path: Path, names: Sequence[str], skip: int) -> tuple[list[str], list[Row]]:
    """The same for a table whose columns the user ``names``, and whose first ``skip`` lines are left unread.

    Its cells are separated by spaces or tabs, unless its first row has one of the other separators. Columns that
    are named ``ignore`` are left out.
    """
    lines = [(at, line) for at, line in content_lines(path) if at > skip]
    separator = next((mark for mark in ";|," if lines and mark in lines[0][1]), " ")
    used = [k for k, name in enumerate(names) if name.lower() != "ignore"]
    header = [name.lower() if k in used else f"ignore {k}" for k, name in enumerate(names)]
    header, rows = _under_header(path, header, lines, separator)
    return [header[k] for k in used], [(at, [cells[k] for k in used]) for at, cells in rows]


def _under_header(
    path: Path, header: list[str], lines: list[tuple[int, str]], separator: str
) -> tuple[list[str], list[Row]]:
    """The header without empty cells at its end, and ``lines`` as rows that each have a cell for every column."""
    while not header[-1]:
        header.pop()
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path}: the column '{repeated[0]}' appears twice")
    rows = _rows(path, lines, separator)
    for at, cells in rows:
        if len(cells) < len(header) or any(cells[len(header) :]):
            commas = separator == "," and len(cells) > len(header)
            raise InputError(
                f"{path}, line {at}: {len(cells)} cells under {len(header)} column names"
                + "; numbers with a decimal comma need quotes, or semicolons between the columns" * commas
            )
    return header, with_decimal_points(path, rows)


def read_matrix(path: Path) -> np.ndarray:
    """A rectangular table (row, column) of bare numbers. Lines at the top that start with a word are titles.

    If the very first cell is empty, as spreadsheets and pandas leave it, the first row and column are the names
    of the bins, and are dropped.
    """
    lines = list(
        dropwhile(
            lambda line: re.match(r"[\s\"]*(?!nan|inf)[a-z]", line[1], re.IGNORECASE), content_lines(path)
        )
    )
    separator = next((mark for mark in ";\t|," if lines and mark in lines[0][1].strip()), " ")
    table = _rows(path, [(at, line.strip().rstrip(separator)) for at, line in lines], separator)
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
    """The muon-neutrino flux (bin,) of a NuWro beam file, in bins of equal width, and their range in GeV."""
    for at, line in content_lines(path):
        key, _, content = line.partition("=")
        if key.strip(" +") == "beam_content" and (cells := content.split())[:1] == [_MUON_NEUTRINO]:
            values = np.array([number(cell, f"{path}, line {at}") for cell in cells[2:]])
            if len(values) > 2 and values[0] < values[1] and values.min() >= 0 and values[2:].any():
                return values[2:], (values[0] / _MEV_PER_GEV, values[1] / _MEV_PER_GEV)
    raise InputError(
        f"{path}: needs a line 'beam_content = 14 100% E_MIN E_MAX FLUX...', with energies in MeV"
    )
