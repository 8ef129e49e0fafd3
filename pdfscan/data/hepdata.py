"""Measurements and matrices from HEPData tables, as ``docs/data_yaml.rst`` of hepdata-submission defines them.

The format says nothing of correlations, and labels are free text. So an error gets a type only if its label
is plain (``labels.py``); all others are left ``UNTYPED``, for the user to settle.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pdfscan.data import kinematics, labels
from pdfscan.data.hepdata_files import Table
from pdfscan.data.matrices import Matrix
from pdfscan.data.measurement import UNTYPED, Measurement, check_size, from_sources, listed
from pdfscan.data.stated_errors import Cell, Declared, Stated, cell, said, stated
from pdfscan.data.tables import number
from pdfscan.data.totals import without_double_counting
from pdfscan.errors import InputError, naming

MAX_ERRORS = 2000
_NORMALISATION = r"(?i)lumi|normali[sz]ation|\bnorm\b"
_LIMIT = re.compile(r"[<>\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}]")
IN_PER_CENT = re.compile(r"[\[(]\s*(in )?\\?%\s*[\])]")
_ERRORS_IN_PER_CENT = re.compile(r"(uncertaint|error)[^.]{0,80}per ?cent", re.IGNORECASE)


@contextmanager
def reading(table: Table) -> Iterator[None]:
    with naming(table.name):
        try:
            yield
        except (KeyError, TypeError, AttributeError) as error:
            detail = f"the key {error} is missing" if isinstance(error, KeyError) else "its layout is wrong"
            raise InputError(f"not a HEPData table: {detail}") from None


def text_of(entry: Any) -> str:
    if isinstance(entry, list | dict):
        raise TypeError
    return "" if entry is None else str(entry).strip()


def title_of(variable: Any) -> tuple[str, str]:
    """The name and the unit of a variable or a qualifier. Some tables write the unit into the name."""
    name = text_of(variable["name"])
    return name, text_of(variable.get("units")) or kinematics.split_unit(name)[1]


def dependent_of(content: Any, column: int) -> Any:
    variables = content["dependent_variables"]
    if column >= len(variables):
        raise InputError(f"'column' is {column}, but the table has {len(variables)} (counted from 0)")
    return variables[column]


def _values(rows: Any) -> np.ndarray:
    """NaN for a missing bin, which HEPData marks by a value that is no number, such as '-', and for a limit."""
    texts = [text_of(row["value"]) for row in rows]
    return np.array(
        [
            number(text, f"row {at}, value") if re.search(r"\d", text) and not _LIMIT.match(text) else np.nan
            for at, text in enumerate(texts)
        ]
    )


def _bin(row: Any) -> tuple[float, float, float] | str:
    """The middle and the two edges of a bin, with NaN for what is not given; or else its name."""
    texts = [text_of(row.get(key)) for key in ("value", "low", "high")]
    if edges := kinematics.edges(texts[0]):
        texts = ["", *map(str, edges)]
    try:
        middle, low, high = (float(text or "nan") for text in texts)
    except ValueError:
        return texts[0]
    return (low + high) / 2 if np.isnan(middle) else middle, low, high


def _kinematics(content: Any, dependent: Any, notes: list[str]) -> dict[str, np.ndarray]:
    """The independent variables and the qualifiers that are numbers. A bin gives NAME_low and NAME_high too."""
    count, columns, unused = len(dependent["values"]), {}, []

    def add(title: str, unit: str, bins: np.ndarray) -> None:
        name = base = kinematics.variable_name(title)
        seen = 1
        while name in columns or f"{name}_low" in columns:
            name = f"{base}_{(seen := seen + 1)}"
        for ending, column in zip(("", "_low", "_high"), kinematics.to_gev(base, unit) * bins.T):
            if not np.isnan(column).all():
                columns[name + ending] = np.resize(column, count)

    for variable in content.get("independent_variables") or []:
        title, unit = title_of(variable["header"])
        if len(variable["values"]) != count:
            raise InputError(f"'{title}' has {len(variable['values'])} rows, but there are {count} values")
        bins = [_bin(row) for row in variable["values"]]
        if names := [own for own in bins if isinstance(own, str)]:
            if kinematics.variable_name(title) in ("x", "q2"):
                raise InputError(f"row {bins.index(names[0])}: {title} is '{names[0]}', which is no number")
            unused.append(title)
        else:
            add(title, unit, np.array(bins))
    for qualifier in dependent.get("qualifiers") or []:
        (title, unit), text = title_of(qualifier), text_of(qualifier["value"])
        if found := kinematics.quantity(text):
            add(title, found[1] or unit, np.array([[found[0], np.nan, np.nan]]))
        elif edges := kinematics.edges(text):  # The middle of a whole table's range is no point's value.
            add(title, unit, np.array([[np.nan, *edges]]))
    notes += [f"the variables {listed(unused)} are words, and so no kinematic columns"] * bool(unused)
    return kinematics.with_q2(columns)


def _errors(
    dependent: Any, values: np.ndarray, set_name: str, declared: Declared, notes: list[str]
) -> list[Stated]:
    """A label that a row repeats gets a number, from its second use."""
    cells: dict[str, list[tuple[Cell, Cell]]] = {}
    percent: dict[str, bool] = {}
    unit = title_of(dependent["header"])[1].lower()
    for at in np.flatnonzero(~np.isnan(values)):
        seen = Counter[str]()
        for error in dependent["values"][at].get("errors") or []:
            seen[label := text_of(error.get("label")) or "error"] += 1
            label += f"_{seen[label]}" * (seen[label] > 1)
            if unknown := set(error) - {"label", "symerror", "asymerror"}:
                raise InputError(
                    f"row {at}, '{label}': HEPData's errors have no key {listed(sorted(unknown))}"
                )
            if label not in cells:
                cells[label] = [(Cell(), Cell())] * len(values)
                by_label = bool(IN_PER_CENT.search(label)) and unit not in ("%", "pct")
                percent[label] = by_label if (answer := said(declared.percent, label)) is None else answer
                notes += [f"'{label}' is taken to be in per cent"] * percent[label]
            sides = (
                [error["symerror"]]
                if "symerror" in error
                else map(error["asymerror"].__getitem__, ("plus", "minus"))
            )
            # An empty side is a one-sided error. The CSV export writes '-' for an error that a row lacks.
            own = [
                cell(text, f"row {at}, '{label}'", percent[label]) if text not in ("", "-") else Cell()
                for text in map(text_of, sides)
            ]
            cells[label][at] = (own[0], own[1] if len(own) > 1 else -own[0])
        if len(cells) > MAX_ERRORS:
            raise InputError(f"has more than the limit of {MAX_ERRORS} different errors")
    for label, (upper, lower) in labels.sides(cells, ranges=False).items():
        if label not in cells and all(plus == -minus for plus, minus in cells[upper] + cells[lower]):
            cells[label] = [(up[0], down[0]) for up, down in zip(cells.pop(upper), cells.pop(lower))]
            notes.append(f"'{upper}' and '{lower}' are the two sides of one error")
    errors = []
    for label, pairs in cells.items():
        meaning = labels.meaning(label)
        # A table's only error, if it has no name, is its total. Nothing more is known of a total.
        if meaning == "total" or (len(cells) == 1 and not labels.words(label)):
            shared = ""
        elif meaning in ("correlated", "luminosity"):
            shared = f"{set_name}/{label}"
        else:
            shared = "" if meaning in ("statistical", "uncorrelated") else UNTYPED
        errors.append(stated(label, shared, meaning == "luminosity", pairs, values))
    return errors


def measurement(table: Table, set_name: str, column: int, declared: Declared) -> Measurement:
    """The dependent variable number ``column``."""
    with reading(table):
        dependent = dependent_of(table.content, column)
        check_size(len(dependent["values"]))
        values = _values(dependent["values"])
        name, unit = title_of(dependent["header"])
        count = len(table.content["dependent_variables"])
        if np.isnan(values).all():
            raise InputError(f"its column {column}, '{name}', has no values")
        which = f", column {column} of {count}" * (count > 1)
        notes = [
            f"{table.name}{which}: {name or 'no name'}" + f" in {unit}" * bool(unit and unit not in name)
        ]
        if limits := [
            at for at, row in enumerate(dependent["values"]) if _LIMIT.match(text_of(row["value"]))
        ]:
            notes.append(f"the rows {listed(limits)} of {table.name} are limits, and are left out")
        errors = _errors(dependent, values, set_name, declared, notes)
        absolute = errors and all(one.source.fractions is None for one in errors)
        if absolute and not declared.percent and _ERRORS_IN_PER_CENT.search(table.description):
            raise InputError(
                "by its description the errors are in per cent, but they have no % sign; add "
                """'uncertainties: {"*": {percent: true}}', or false if they are absolute"""
            )
        sources, about_totals = without_double_counting(errors, values, declared.total)
        notes += about_totals + [
            f"the correlations of '{one.label}' are not known, and it is taken as uncorrelated"
            for one in sources
            if not one.shared
            and (not labels.topic(one.label) or labels.meaning(one.label) == "total")
            and one.errors.any()
        ]
        return from_sources(values, sources, _kinematics(table.content, dependent, notes)).noting(notes)


def with_warning_of_normalisation(data: Measurement, table: Table, column: int) -> Measurement:
    """Records often give a luminosity or normalisation error only in words, which a fit would miss."""
    if re.search(_NORMALISATION, " ".join(data.labels)):
        return data
    with reading(table):
        qualifiers = [
            f"{text_of(one['name'])}: {text_of(one['value'])} {text_of(one.get('units'))}"
            for one in dependent_of(table.content, column).get("qualifiers") or []
        ]
    sentences = re.split(r"\.\s", f"{table.description}. {table.comment}")
    apart = [one for one in sentences if re.search(r"(?i)addition|not (been )?includ|exclud|not shown", one)]
    for text in qualifiers + apart:
        needed = (_NORMALISATION, r"(?i)uncertaint|error", r"(?i)\d\s*\$?\s*(\\?%|pct|per ?cent)")
        if all(re.search(pattern, text) for pattern in needed):
            warning = (
                f'the record says "{textwrap.shorten(text, 200)}", but lists no such error; '
                "give it as a fraction under 'normalisation', or 0 if it does not apply"
            )
            return data.noting([], [warning])
    return data


def _axis(variables: Any) -> list[tuple[float | str, ...]]:
    """For each row, what identifies its bin along one axis: lower edges, or else values or names."""
    columns = []
    for variable in variables:
        title, unit = title_of(variable["header"])
        factor, bins = kinematics.to_gev(kinematics.variable_name(title), unit), map(_bin, variable["values"])
        columns.append(
            [own if isinstance(own, str) else factor * own[0 if np.isnan(own[1]) else 1] for own in bins]
        )
    return list(zip(*columns))


def matrix(table: Table, column: int) -> Matrix:
    """A table whose independent variables give first one bin and then the other, or with a column for each bin.

    One triangle is enough. Pairs that are given on neither side are zero.
    """
    with reading(table):
        dependent, independent = table.content["dependent_variables"], table.content["independent_variables"]
        chosen = dependent_of(table.content, column)
        if 1 < len(dependent) == len(chosen["values"]) == len(set(wide := _axis(independent))):
            first, second = wide * len(wide), [own for own in wide for _ in wide]
            entries = np.concatenate([_values(variable["values"]) for variable in dependent])
        elif independent and len(independent) % 2 == 0:
            half = len(independent) // 2
            first, second, entries = (
                _axis(independent[:half]),
                _axis(independent[half:]),
                _values(chosen["values"]),
            )
        else:
            raise InputError(
                "not a matrix, which has two independent variables for the two bins of each entry"
            )
        if not len(first) == len(second) == len(entries):
            raise InputError("its variables have different numbers of rows")
        bins = list(dict.fromkeys(first + second))
        if len(set(zip(first, second))) < len(entries):
            raise InputError("not a matrix: its variables give some pair of bins twice")
        if sum(one == two for one, two in zip(first, second)) < len(bins) or not bins:
            raise InputError("not a matrix with a whole diagonal: its two bins must be named alike")
        check_size(len(bins))
        notes, variables = [], [np.array(variable) for variable in zip(*bins)]
        if any(isinstance(name, str) for own in bins for name in own):
            # "Bin 2" comes before "Bin 10". Names without numbers stay in the table's order.
            if len(variables) == 1 and all(re.fullmatch(r"[A-Za-z_ ]*\d+", str(own[0])) for own in bins):
                bins.sort(key=lambda own: int(re.sub(r"\D", "", str(own[0]))))
            notes, variables = [f"the bins of {table.name} are names, taken to be in the data's order"], []
        place = {own: k for k, own in enumerate(bins)}
        values = np.full((len(bins), len(bins)), np.nan)
        values[[place[own] for own in first], [place[own] for own in second]] = entries
        # A triangle may be padded with zeros.
        for side in (np.triu_indices(len(bins), 1), np.tril_indices(len(bins), -1)):
            if not np.nan_to_num(values[side]).any():
                values[side] = values.T[side]
        values = np.where(np.isnan(values), values.T, values)
        if absent := int(np.isnan(values).sum()):
            notes.append(f"{table.name} lacks {absent} of its {values.size} entries, which are taken as zero")
        about = " ".join([table.name, table.description, *title_of(chosen["header"])])
        return Matrix(table.name, np.nan_to_num(values), variables, about, notes=tuple(notes))
