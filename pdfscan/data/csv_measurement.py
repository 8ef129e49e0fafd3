"""Users' measurements as CSV. The columns are described in docs/own-data.md."""

import re
from pathlib import Path

import numpy as np

from pdfscan.data.measurement import Measurement, Source, from_sources, symmetrise
from pdfscan.data.tables import number, read_table
from pdfscan.errors import InputError, naming

_ERROR = re.compile(
    r"(?:(?P<uncorrelated>stat|uncor|uncorr|uncorrelated|error)(?:[_: ].+?)?"
    r"|(?P<kind>add|mult)\s*[_:]\s*(?P<name>.+?))(?P<side>[+-]?)"
)
_LOOKS_LIKE_ERROR = re.compile(r"sys|err|unc|stat|corr|lumi|norm|sigma|^(add|mult)")


def read(path: Path, set_name: str) -> Measurement:
    header, rows = read_table(path, ["value"])

    def column(name: str, percent_of: np.ndarray | None = None) -> np.ndarray:
        position, values = header.index(name), []
        for row, (line, cells) in enumerate(rows):
            cell, scale = cells[position], 1.0
            if percent_of is not None and cell.endswith("%"):
                cell, scale = cell[:-1].strip(), percent_of[row] / 100
            values.append(scale * number(cell, f"{path}, line {line}, column '{name}'"))
        return np.array(values)

    values = column("value")
    sources, kinematics = [], {}
    for name in header:
        if name in ("", "value", "label", "comment"):
            continue
        if not (match := _ERROR.fullmatch(name)):
            if _LOOKS_LIKE_ERROR.search(name):
                raise InputError(
                    f"{path}: the column '{name}' looks like an uncertainty; call it 'uncor:{name}' if it is "
                    f"uncorrelated, or 'add:{name}' or 'mult:{name}' if it is correlated"
                )
            # A column with no number in it holds remarks.
            if any(re.match(r"[-+.\d]", cells[header.index(name)]) for _, cells in rows):
                kinematics[name] = column(name)
            continue
        label = name.rstrip("+-")
        if match["side"] and not {label + "+", label + "-"} <= set(header):
            raise InputError(f"{path}: an asymmetric error needs both columns '{label}+' and '{label}-'")
        if match["side"] == "-":
            continue
        errors, fractions = column(name, values), column(name, np.ones(len(values)))
        if match["side"]:
            errors = symmetrise(errors, column(label + "-", values))
            fractions = symmetrise(fractions, column(label + "-", np.ones(len(values))))
        fractions[[not cells[header.index(name)].endswith("%") for _, cells in rows]] = np.nan
        shared = "" if match["uncorrelated"] else f"{set_name}/{label}"
        sources.append(Source(match["name"] or label, shared, match["kind"] == "mult", errors, fractions))
    with naming(path):
        return from_sources(values, sources, kinematics)
