"""Read xFitter's files of correlations (``&StatCorr``), by the rules of its ``src/prep_corr.f``.

Such a file names two tables, which may be the same, and the columns that identify a bin in each. It then gives
a correlation or a covariance for pairs of bins, as a list or as a table. An entry on one side of the diagonal
holds for both sides, and pairs without an entry are uncorrelated.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pdfscan.data import namelists
from pdfscan.data.matrices import with_correlation, with_covariance
from pdfscan.data.measurement import Measurement, check_matrix_size, listed
from pdfscan.data.xfitter import Table
from pdfscan.errors import InputError, naming
from pdfscan.textfiles import read_text

_KEYS = [
    *("Name1", "Name2", "NIdColumns1", "NIdColumns2", "IdColumns1", "IdColumns2"),
    *("NCorr", "NBins1", "NBins2", "MatrixFormatIsTable", "MatrixType"),
]
#: The errors that each MatrixType describes: the statistical ones, the other uncorrelated ones, or both.
_ERRORS = {
    "Statistical correlations": ["stat"],
    "Systematic correlations": ["uncor"],
    "Full correlation matrix": ["stat", "uncor"],
    "Systematic covariance matrix": ["uncor"],
    "Full covariance matrix": ["stat", "uncor"],
}
#: The values of the columns that identify a bin.
Bin = tuple[float, ...]


def is_correlation_file(path: Path) -> bool:
    """Whether the file has the namelist ``&StatCorr``."""
    return bool(re.search(r"(?im)^\s*[&$]statcorr\b", read_text(path)))


def _rows(keys: namelists.Namelist, side: int, tables: Sequence[Table]) -> dict[Bin, int]:
    """For each bin of the file's first or second table (``side`` 1 or 2), its row in the joined data set."""
    name, names = keys.one(f"Name{side}", str), [table.name for table in tables]
    if names.count(name) != 1:
        raise InputError(
            f"Name{side} is '{name}', but must be the Name of one of the tables: {listed(names)}"
        )
    start = sum(len(table.measurement) for table in tables[: names.index(name)])
    data = tables[names.index(name)].measurement
    columns = keys.items(f"IdColumns{side}", str)[: keys.one(f"NIdColumns{side}", int)]
    bins = list(zip(*(data.column(column or "").tolist() for column in columns)))
    if len(set(bins)) < len(data):
        raise InputError(f"the columns {listed(columns)} of IdColumns{side} do not tell the rows apart")
    return {own: start + row for row, own in enumerate(bins)}


def _entries(
    keys: namelists.Namelist, lines: list[tuple[int, str]], first: int, second: int
) -> Iterator[tuple[Bin, Bin, float]]:
    """Each entry of the file as (bin of the first table, bin of the second table, number).

    ``first`` and ``second`` are how many columns identify a bin of each table. In a list, a line has both bins
    and the number. In a table, the top ``second`` lines give the bins of the columns, and each further line
    starts with its own bin.
    """
    if tabular := keys.one("MatrixFormatIsTable", bool, False):
        count, width = keys.one("NBins1", int) + second, keys.one("NBins2", int) + first
    else:
        count = keys.one("NCorr", int, 0) or keys.one("NBins1", int) * keys.one("NBins2", int)
        width = first + second + 1
    if len(lines) < count:
        raise InputError(f"has {len(lines)} rows of numbers, but its keys ask for {count}")
    rows = [namelists.numbers(at, line, width)[0] for at, line in lines[:count]]
    if tabular:
        heads = list(zip(*rows[:second]))[first:]
        for row in rows[second:]:
            yield from ((tuple(row[:first]), head, entry) for head, entry in zip(heads, row[first:]))
    else:
        yield from ((tuple(row[:first]), tuple(row[first:-1]), row[-1]) for row in rows)


def _file(text: str, tables: Sequence[Table]) -> tuple[str, list[tuple[int, int, float]], int]:
    """A file's MatrixType, its entries as (row, row, number), and the count of entries for bins that the set lacks.

    Such entries are accepted only from a matrix that is larger than the tables, as when a table is a part of
    the published one. Otherwise they mean that the bins are written differently, and correlations would be
    lost.
    """
    text = namelists.without_comment_lines(text)
    body, rest = namelists.take_group(text, "StatCorr") or ("", "")
    keys = namelists.parse_group(body, "StatCorr", _KEYS)
    if (kind := keys.one("MatrixType", str)) not in _ERRORS:
        raise InputError(f"MatrixType is '{kind}'; xFitter knows {listed(list(_ERRORS))}")
    first, second = _rows(keys, 1, tables), _rows(keys, 2, tables)
    lines = namelists.content(rest, text[: text.index(body)].count("\n"))
    entries = list(_entries(keys, lines, len(next(iter(first))), len(next(iter(second)))))
    found = [
        (first[one], second[two], entry) for one, two, entry in entries if one in first and two in second
    ]
    if not found or len(found) < len(entries) <= len(first) * len(second):
        raise InputError(
            f"{len(entries) - len(found)} of its entries are for bins that the tables do not have"
        )
    return kind, found, len(entries) - len(found)


def with_files(data: Measurement, tables: Sequence[Table], paths: Sequence[Path]) -> Measurement:
    """``data``, which are ``tables`` joined in order, with the matrices in the files ``paths``.

    Files of the same MatrixType fill in one matrix together. A correlation matrix needs the tables to list the
    errors that it correlates, whereas a covariance needs them not to, since it brings those errors itself.
    """
    by_type: dict[str, list[tuple[int, int, float]]] = {}
    for path in paths:
        text = read_text(path)
        with naming(path):
            kind, entries, unused = _file(text, tables)
        by_type.setdefault(kind, []).extend(entries)
        data = data.noting(
            [f"{path.name}: {unused} entries are for bins that the tables lack"] * bool(unused)
        )
    statistical = np.isin(data.labels, ["stat", "stat const"])
    errors = {"stat": statistical & (data.shared == ""), "uncor": ~statistical & (data.shared == "")}
    for kind, entries in by_type.items():
        check_matrix_size(len(data))
        matrix, correlation = np.zeros((len(data), len(data))), "correlation" in kind
        np.fill_diagonal(matrix, correlation)
        for row, column, entry in entries:
            matrix[row, column] = entry
        upper = np.triu(np.where(matrix != 0, matrix, matrix.T))
        rows = np.unique([entry[:2] for entry in entries])
        matrix = (upper + np.triu(upper, 1).T)[np.ix_(rows, rows)]
        chosen = np.any([errors[name] for name in _ERRORS[kind]], 0)
        present = data.errors[np.ix_(rows, chosen)].any()
        if present != correlation:
            raise InputError(
                f"with the MatrixType '{kind}', xFitter needs tables {'with' if correlation else 'without'} "
                f"the errors {listed(_ERRORS[kind])}"
            )
        apply = with_correlation if correlation else with_covariance
        data = apply(data, rows, matrix, chosen, f"xFitter's '{kind}'")
    return data
