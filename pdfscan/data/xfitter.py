"""Measurements from xFitter data tables."""

import re
from pathlib import Path

import numpy as np

from pdfscan.data.measurement import Measurement, from_sources
from pdfscan.data.tables import number
from pdfscan.errors import InputError, naming
from pdfscan.textfiles import read_text

#: Bin edges that these tables give only in the title of their plot.
_TITLES = {"sqrt_tau": r"#sqrt\{#tau\}", "pt": r"P_\{T\}"}


def _entries(namelist: str, key: str) -> list[str]:
    """The values of a Fortran namelist key, with repeats such as ``2*'Bin'`` written out."""
    found = re.search(
        rf"\b{key}\s*=(.*?)(?=^\s*\w+(\(\d+\))?\s*=|\Z)", namelist, re.IGNORECASE | re.DOTALL | re.MULTILINE
    )
    items = re.findall(r"(?:(\d{1,4})\*)?('[^']*'|\"[^\"]*\"|[^,\s]+)", found[1] if found else "")
    return [item.strip("'\"") for count, item in items for _ in range(int(count or 1))]


def read(path: Path) -> Measurement:
    """Rows with flag 0 are left out. A correlated error is multiplicative unless its name has ``:A``."""
    lines = [
        (at, line) for at, line in enumerate(read_text(path).split("\n"), 1) if line.strip()[:1] not in "*!"
    ]
    ends = [k for k, (_, line) in enumerate(lines) if line.strip().lower() in ("&end", "/")]
    if not ends:
        raise InputError(f"{path}: not an xFitter table: it has no '&Data ... &End'")
    namelist = "\n".join(line for _, line in lines[: ends[0]])
    kinds, names = (
        [kind.lower() for kind in _entries(namelist, "ColumnType")],
        _entries(namelist, "ColumnName"),
    )
    if len(kinds) != len(names) or kinds.count("sigma") != 1:
        raise InputError(f"{path}: ColumnType and ColumnName must match, with one 'Sigma' column")
    rows = []
    for at, line in lines[ends[-1] + 1 :]:
        if len(cells := line.split()) != len(kinds):
            raise InputError(f"{path}, line {at}: {len(cells)} numbers, but there are {len(kinds)} columns")
        rows.append([number(cell.lower().replace("d", "e"), f"{path}, line {at}") for cell in cells])
    if (stated := _entries(namelist, "NDATA")) and stated != [str(len(rows))]:
        raise InputError(f"{path}: NDATA is {stated[0]}, but there are {len(rows)} rows")
    table = np.array(rows).reshape(-1, len(kinds))
    columns = table[table[:, kinds.index("flag")] != 0].T if "flag" in kinds else table.T
    values = columns[kinds.index("sigma")]
    kinematics = {name.lower(): column for kind, name, column in zip(kinds, names, columns) if kind == "bin"}
    titles = "".join(line for _, line in lines[ends[0] : ends[-1]])
    for name, symbol in _TITLES.items():
        if edges := re.search(symbol + r"\s*#in\s*\(([\d.]+)[:,]([\d.]+)\)", titles):
            for side, edge in zip(("low", "high"), edges.groups()):
                kinematics[f"{name}_{side}"] = np.full(len(values), number(edge, str(path)))
    percent = iter(_entries(namelist, "Percent"))
    sources = []
    for kind, name, column in zip(kinds, names, columns):
        if kind == "error":
            errors = (
                column * values / 100 if next(percent, "t").strip(".").lower().startswith("t") else column
            )
            label, *flags = name.split(":")
            uncorrelated = label.lower().startswith(("stat", "uncor"))
            if label.lower() != "ignore":
                sources.append(
                    (label, "" if uncorrelated else label, not uncorrelated and "A" not in flags, errors)
                )
    with naming(path):
        return from_sources(values, sources, kinematics)
