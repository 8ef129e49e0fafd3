"""Measurements from a HEPData YAML table."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pdfscan.data.measurement import Measurement, from_sources, symmetrise
from pdfscan.data.tables import number
from pdfscan.errors import InputError, naming
from pdfscan.textfiles import read_yaml

_UNCORRELATED = re.compile(r"stat|uncor|^error|^total", re.IGNORECASE)
_MULTIPLICATIVE = re.compile(r"lumi|norm", re.IGNORECASE)


def read(path: Path, set_name: str, column: int) -> Measurement:
    """The dependent variable number ``column``.

    Errors with no label, or with "stat", "uncor" or "total" in it, are uncorrelated. All others are
    correlated, and multiplicative if the label has "lumi" or "norm" in it.
    """
    table = read_yaml(path)
    with naming(path):
        try:
            return _measurement(table, set_name, column)
        except (KeyError, TypeError, AttributeError) as error:
            detail = f"the key {error} is missing" if isinstance(error, KeyError) else "its layout is wrong"
            raise InputError(f"not a HEPData table: {detail}") from None


def _measurement(table: Any, set_name: str, column: int) -> Measurement:
    variables = table["dependent_variables"]
    if column >= len(variables):
        raise InputError(f"'column' is {column}, but the table has {len(variables)} (counted from 0)")
    rows = variables[column]["values"]
    values = np.array([number(str(row["value"]), f"row {at}, value") for at, row in enumerate(rows)])
    errors: dict[str, np.ndarray] = {}
    for at, row in enumerate(rows):
        seen: list[str] = []
        for error in row.get("errors") or []:
            label = str(error.get("label") or "error")
            seen.append(label)
            label += f"_{seen.count(label)}" if seen.count(label) > 1 else ""
            errors.setdefault(label, np.zeros(len(rows)))[at] = _size(
                error, values[at], f"row {at}, '{label}'"
            )
    if len(errors) > 1 and (
        totals := [label for label in errors if re.fullmatch(r"(?i)total( error| uncertainty)?", label)]
    ):
        del errors[totals[0]]  # It would count its own parts twice.
    kinematics = {}
    for variable in table.get("independent_variables") or []:
        name = re.sub(r"[^a-z0-9_]", "", str(variable["header"]["name"]).lower())
        if len(variable["values"]) != len(rows):
            raise InputError(f"'{name}' has {len(variable['values'])} rows, but there are {len(rows)} values")
        try:
            middles = [
                (float(row["low"]) + float(row["high"])) / 2 if "value" not in row else row["value"]
                for row in variable["values"]
            ]
            kinematics[name] = np.array(middles, dtype=float)
        except ValueError:
            continue  # A variable given in words, such as a reaction, is no kinematic column.
    sources = [
        (
            label,
            "" if _UNCORRELATED.search(label) else f"{set_name}/{label}",
            bool(_MULTIPLICATIVE.search(label)),
            size,
        )
        for label, size in errors.items()
    ]
    return from_sources(values, sources, kinematics)


def _size(error: dict[str, Any], value: float, place: str) -> float:
    def absolute(entry: Any) -> np.ndarray:
        text = str(entry).strip() or "0"
        return np.array(number(text.rstrip("% "), place) * (value / 100 if text.endswith("%") else 1))

    if "symerror" in error:
        return float(absolute(error["symerror"]))
    return float(symmetrise(absolute(error["asymerror"]["plus"]), absolute(error["asymerror"]["minus"])))
