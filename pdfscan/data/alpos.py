"""Read measurements from the data files of the fitting program Alpos, by the rules of its ``AData.cc``.

Such a file has settings (``ErrorUnit Percent``), lists in single braces, and tables in double braces whose first
line names the columns. The table ``Data`` holds the numbers, with the measurement under ``Sigma``. The table
``Errors`` gives each source of error its column, or its two columns ``UP:DOWN``, and a type made of letters:

    M, A          multiplicative or additive
    1, 0, 0.5     the share of its variance that is correlated between the points; 1 if there is no number
    C, Matrix     its correlations are in the table ``NAME_Matrix``

The other letters only say whether the error is statistical or systematic, and experimental or theoretical.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pdfscan.data import matrices
from pdfscan.data.measurement import (
    UNTYPED,
    Measurement,
    Source,
    check_matrix_size,
    check_size,
    from_sources,
    listed,
)
from pdfscan.data.stated_errors import symmetrise
from pdfscan.data.tables import Row, number
from pdfscan.errors import InputError, naming
from pdfscan.textfiles import read_text

#: For each ErrorUnit, the fraction of the value that an error of 1 stands for. Absolute errors have none.
_FRACTIONS = {"percent": 0.01, "relative": 1.0, "absolute": None}


@dataclass(frozen=True)
class _File:
    """The entries of a file by name, each as rows of words. A setting has one row, and a table its header first."""

    entries: dict[str, list[Row]]

    def rows(self, name: str) -> list[Row]:
        if not self.entries.get(name):
            raise InputError(f"has no '{name}', which a data file of Alpos needs")
        return self.entries[name]

    def word(self, name: str, *choices: str) -> str:
        """The setting ``name`` in lower case, which must be one of ``choices``."""
        at, words = self.rows(name)[0]
        if (word := " ".join(words).lower()) not in choices:
            raise InputError(f"line {at}: {name} must be one of {listed(choices)}")
        return word

    def table(self, name: str) -> tuple[list[str], list[Row]]:
        """The column names of a table, and its rows."""
        (_, header), *rows = self.rows(name)
        for at, cells in rows:
            if len(cells) != len(header):
                raise InputError(f"line {at}: {len(cells)} cells under the {len(header)} columns of '{name}'")
        return header, rows

    def texts(self, name: str, *titles: str) -> list[str]:
        """The column of the table ``name`` that has the first of ``titles`` that occurs."""
        header, rows = self.table(name)
        if (title := next((title for title in titles if title in header), None)) is None:
            raise InputError(f"the table '{name}' has no column '{titles[0]}'")
        position = header.index(title)
        return [cells[position] for _, cells in rows]

    def column(self, title: str) -> np.ndarray:
        """A column (point,) of the table ``Data``."""
        cells = zip(self.rows("Data")[1:], self.texts("Data", title))
        return np.array([number(cell, f"line {at}, column '{title}'") for (at, _), cell in cells])


def _words(line: str) -> list[str]:
    """The words of a line, where text in quotes counts as one."""
    return [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line)] if '"' in line else line.split()


def _parse(text: str) -> _File:
    entries: dict[str, list[Row]] = {}
    inside = None
    for at, line in enumerate(text.split("\n"), 1):
        words = _words(line.partition("#")[0])
        if not words:
            continue
        if inside is not None and words[0] in ("}", "}}"):
            inside = None
        elif inside is not None:
            entries[inside].append((at, words))
        elif words[1:] in (["{"], ["{{"]):
            inside = words[0]
            entries[inside] = []
        else:
            entries[words[0]] = [(at, words[1:])]
    if inside is not None:
        raise InputError(f"the braces of '{inside}' are not closed")
    return _File(entries)


def _shifts(file: _File, columns: str, count: int) -> np.ndarray:
    """One symmetric error (point,) in the file's unit, from ``COLUMN`` or ``UP:DOWN``. A number may stand for each."""
    sides = [
        np.full(count, number(side, "Errors")) if re.fullmatch(r"[-+]?[\d.]+", side) else file.column(side)
        for side in columns.split(":", 1)
    ]
    return symmetrise(*sides) if len(sides) == 2 else sides[0]


def _sources(
    label: str, kind: str, shifts: np.ndarray, unit: float | None, values: np.ndarray
) -> list[Source]:
    """The error ``label`` of the type ``kind``: one source, or two if only a share of it is correlated."""
    share = re.search(r"[\d.]+", kind)
    correlated = 0.0 if _has_matrix(kind) else number(share[0], f"the type of '{label}'") if share else 1.0
    if correlated > 1:
        raise InputError(f"the type '{kind}' of '{label}' has a correlated share above 1")
    multiplicative = "A" not in kind.upper() and not _has_matrix(kind)
    return [
        Source(
            label,
            shared,
            multiplicative,
            np.sqrt(part) * (shifts if unit is None else shifts * unit * values),
            None if unit is None else np.sqrt(part) * shifts * unit,
        )
        for shared, part in ((label, correlated), ("", 1 - correlated))
        if part
    ]


def _has_matrix(kind: str) -> bool:
    return "C" in kind.upper() or "MATRIX" in kind.upper()


def _matrix(file: _File, label: str, count: int) -> np.ndarray:
    """The table ``LABEL_Matrix`` as a symmetric matrix (point, point).

    As ``Matrix`` it has no header, and only its lower triangle is read. As ``SingleValues`` each row names
    two points by columns of ``Data``, and then gives their entry. Other entries are zero.
    """
    check_matrix_size(count)
    name, matrix = f"{label}_Matrix", np.zeros((count, count))
    if file.word(f"{name}_Format", "matrix", "singlevalues") == "matrix":
        if len(rows := file.rows(name)) != count:
            raise InputError(f"'{name}' has {len(rows)} rows for {count} points")
        for k, (at, cells) in enumerate(rows):
            if not k < len(cells) <= count:
                raise InputError(f"line {at}: needs {k + 1} to {count} numbers")
            matrix[k, : k + 1] = matrix[: k + 1, k] = [number(cell, f"line {at}") for cell in cells[: k + 1]]
        return matrix
    header, rows = file.table(name)
    width = (len(header) - 1) // 2
    points = {own: k for k, own in enumerate(zip(*(file.column(title).tolist() for title in header[:width])))}
    if len(points) < count:
        raise InputError(f"the columns of '{name}' do not tell the points apart")
    for at, cells in rows:
        *names, entry = (number(cell, f"line {at}") for cell in cells)
        one, two = points.get(tuple(names[:width])), points.get(tuple(names[width:]))
        if one is None or two is None:
            raise InputError(f"line {at}: names a point that 'Data' does not have")
        matrix[one, two] = matrix[two, one] = entry
    return matrix


def _with_matrix(data: Measurement, file: _File, label: str) -> Measurement:
    """``data`` with the matrix of the error ``label`` in that error's place."""
    kind = file.word(f"{label}_Matrix_Type", "covariance", "correlation", "correlationpercent")
    matrix, rows, chosen = _matrix(file, label, len(data)), np.arange(len(data)), data.labels == label
    if kind == "covariance":
        return matrices.with_covariance(data, rows, matrix, chosen, f"the covariance {label}_Matrix")
    matrix /= 100 if kind == "correlationpercent" else 1
    np.fill_diagonal(matrix, 1)
    return matrices.with_correlation(data, rows, matrix, chosen, f"the correlation matrix {label}_Matrix")


def _kinematics(file: _File, factors: list[str]) -> dict[str, np.ndarray]:
    """The columns before ``Sigma``, and those of the ``factors``. Edges such as ptlow and pthigh also give pt."""
    header = file.table("Data")[0]
    columns = {title.lower(): file.column(title) for title in [*header[: header.index("Sigma")], *factors]}
    binned = [name.removesuffix("low") for name in columns if name.endswith("low")]
    return columns | {
        name: (columns[f"{name}low"] + columns[f"{name}high"]) / 2
        for name in binned
        if f"{name}high" in columns
    }


def _measurement(file: _File, set_name: str) -> Measurement:
    values = file.column("Sigma")
    check_size(len(values))
    unit = _FRACTIONS[file.word("ErrorUnit", *_FRACTIONS)]
    errors = [
        file.texts("Errors", *titles) for titles in (["ErrorName"], ["Column"], ["Correlation", "Type"])
    ]
    sources = [
        source._replace(shared=source.shared and f"{set_name}/{label}")
        for label, columns, kind in zip(*errors)
        for source in _sources(label, kind, _shifts(file, columns, len(values)), unit, values)
    ]
    if "TheoryErrors" in file.entries:
        # Alpos does not read this table, so nothing defines its types. The user has to give them.
        for label, columns, percent in zip(
            *(file.texts("TheoryErrors", t) for t in ("Name", "Column", "Percent"))
        ):
            shifts = _shifts(file, columns, len(values)) * (values / 100 if percent == "true" else 1)
            sources.append(Source(label, UNTYPED, False, shifts))
    factors = [word for _, words in file.entries.get("TheoryFactors", []) for word in words]
    data = from_sources(values, sources, _kinematics(file, factors))
    for label, _, kind in zip(*errors):
        data = _with_matrix(data, file, label) if _has_matrix(kind) else data
    note = (
        f"the TheoryFactors {listed(factors)} are kept as columns, and apply only if 'k_factors' names them"
    )
    return data.noting([note] * bool(factors))


def read(path: Path, set_name: str) -> Measurement:
    """The measurement in the file ``path``. Its correlated errors are shared within the set ``set_name`` only."""
    text = read_text(path)
    with naming(path):
        return _measurement(_parse(text), set_name)
