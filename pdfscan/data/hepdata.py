"""Read a measurement or a matrix from a HEPData table, whose layout ``hepdata_layout.py`` describes.

The format does not say which errors are correlated, and its labels are free text. So an error gets a type only
if its label leaves no doubt (see ``labels.py``). All others are left ``UNTYPED``, for the user to settle.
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
from pdfscan.data.measurement import UNTYPED, Measurement, check_matrix_size, check_size, from_sources, listed
from pdfscan.data.stated_errors import Cell, Declared, Stated, cell, said, stated
from pdfscan.data.tables import number
from pdfscan.data.totals import without_double_counting
from pdfscan.errors import InputError, naming

#: The most labels of errors in one table. Each takes a column over all rows, so a table that gave every row
#: labels of its own would otherwise fill the memory.
MAX_ERRORS = 2000
_NORMALISATION = r"(?i)lumi|normali[sz]ation|\bnorm\b"
#: A value that starts with one of these, as ``<0.5`` does, is a limit and no measurement.
_LIMIT = re.compile(r"[<>\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}]")
#: The mark of per cent in a label or a heading, such as ``[%]`` or ``(in %)``.
IN_PER_CENT = re.compile(r"[\[(]\s*(in )?\\?%\s*[\])]")
#: A sentence in a table's description which says that its errors are in per cent.
_ERRORS_IN_PER_CENT = re.compile(r"(uncertaint|error)[^.]{0,80}per ?cent", re.IGNORECASE)
#: What identifies a bin along one axis of a matrix: a number or a name for each variable.
_Bin = tuple[float | str, ...]


@contextmanager
def reading(table: Table) -> Iterator[None]:
    """Within this block, a table of the wrong shape gives a one-line message that names it.

    The functions below simply index the YAML, and rely on this to translate what Python raises.
    """
    with naming(table.name):
        try:
            yield
        except (KeyError, TypeError, AttributeError) as error:
            detail = f"the key {error} is missing" if isinstance(error, KeyError) else "its layout is wrong"
            raise InputError(f"not a HEPData table: {detail}") from None


def text_of(entry: Any) -> str:
    """A single entry of the YAML as text, which is empty for a null."""
    if isinstance(entry, list | dict):
        raise TypeError
    return "" if entry is None else str(entry).strip()


def title_of(variable: Any) -> tuple[str, str]:
    """The name and the unit of a variable or a qualifier. Some tables write the unit into the name."""
    name = text_of(variable["name"])
    return name, text_of(variable.get("units")) or kinematics.split_unit(name)[1]


def dependent_of(content: Any, column: int) -> Any:
    """The dependent variable number ``column`` of a table, counted from 0."""
    variables = content["dependent_variables"]
    if column >= len(variables):
        raise InputError(f"'column' is {column}, but the table has {len(variables)} (counted from 0)")
    return variables[column]


def _values(rows: Any) -> np.ndarray:
    """The values (row,) of a variable. They are NaN for a limit, and for a missing bin, which is text such as '-'."""
    texts = [text_of(row["value"]) for row in rows]
    return np.array(
        [
            number(text, f"row {at}, value") if re.search(r"\d", text) and not _LIMIT.match(text) else np.nan
            for at, text in enumerate(texts)
        ]
    )


def _bin(row: Any) -> tuple[float, float, float] | str:
    """One row of an independent variable as (value, lower edge, upper edge), or as its name if it is not numeric.

    Edges that are not given are NaN. Without a value, the middle of the bin is taken.
    """
    texts = [text_of(row.get(key)) for key in ("value", "low", "high")]
    if edges := kinematics.edges(texts[0]):
        texts = ["", *map(str, edges)]
    try:
        middle, low, high = (float(text or "nan") for text in texts)
    except ValueError:
        return texts[0]
    return (low + high) / 2 if np.isnan(middle) else middle, low, high


def _kinematics(content: Any, dependent: Any, notes: list[str]) -> dict[str, np.ndarray]:
    """The kinematic columns (row,) of a dependent variable. Variables that cannot be used are added to ``notes``.

    They are the table's independent variables, and those qualifiers that are numbers, such as the collision
    energy. Edges give the columns ``NAME_low`` and ``NAME_high``, and a repeated name becomes ``NAME_2``.
    """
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
        elif edges := kinematics.edges(text):  # A range for the whole table gives edges, but no value.
            add(title, unit, np.array([[np.nan, *edges]]))
    notes += [f"the variables {listed(unused)} are words, and so no kinematic columns"] * bool(unused)
    return kinematics.with_q2(columns)


def _printed_errors(
    dependent: Any, values: np.ndarray, declared: Declared, notes: list[str]
) -> dict[str, list[tuple[Cell, Cell]]]:
    """For each label, the (plus, minus) cells of every row, which are zero where a row lacks that error.

    If a row uses a label several times, the later ones become ``LABEL_2`` and so on.
    """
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
    return cells


def _errors(
    dependent: Any, values: np.ndarray, set_name: str, declared: Declared, notes: list[str]
) -> list[Stated]:
    """The sources of error of a dependent variable, each with the type that its label shows, or ``UNTYPED``.

    Two symmetric errors such as ``JES_up`` and ``JES_down`` become the sides of one. Such decisions go to ``notes``.
    """
    cells = _printed_errors(dependent, values, declared, notes)
    for label, (upper, lower) in labels.sides(cells, ranges=False).items():
        if label not in cells and all(plus == -minus for plus, minus in cells[upper] + cells[lower]):
            cells[label] = [(up[0], down[0]) for up, down in zip(cells.pop(upper), cells.pop(lower))]
            notes.append(f"'{upper}' and '{lower}' are the two sides of one error")
    errors = []
    for label, pairs in cells.items():
        meaning = labels.meaning(label)
        # A table's only error, if it has no name, is its total. The correlations of a total are unknown, so it
        # is taken as uncorrelated, and a note says so.
        if meaning == "total" or (len(cells) == 1 and not labels.words(label)):
            shared = ""
        elif meaning in ("correlated", "luminosity"):
            shared = f"{set_name}/{label}"
        else:
            shared = "" if meaning in ("statistical", "uncorrelated") else UNTYPED
        errors.append(stated(label, shared, meaning == "luminosity", pairs, values))
    return errors


def measurement(table: Table, set_name: str, column: int, declared: Declared) -> Measurement:
    """The dependent variable number ``column`` of ``table`` as a measurement, with totals not counted twice.

    Its correlated errors are shared within the set ``set_name`` only.
    """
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
    """``data`` with a warning if the record mentions a normalisation error that the table does not list.

    Records often give the luminosity error only in words, and a fit would then miss it. The warning quotes a
    qualifier, or a sentence with words such as "not included", that names such an error and a percentage.
    """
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


def _axis(variables: Any) -> list[_Bin]:
    """For each row of a matrix's table, the bin that ``variables`` give: their lower edges, or values, or names."""
    columns = []
    for variable in variables:
        title, unit = title_of(variable["header"])
        factor, bins = kinematics.to_gev(kinematics.variable_name(title), unit), map(_bin, variable["values"])
        columns.append(
            [own if isinstance(own, str) else factor * own[0 if np.isnan(own[1]) else 1] for own in bins]
        )
    return list(zip(*columns))


def _matrix_entries(content: Any, column: int) -> tuple[list[_Bin], list[_Bin], np.ndarray]:
    """The entries of a matrix as three lists of equal length: the row's bin, the column's bin, and the number.

    A table either has a dependent variable for each column of the matrix, or lists one entry in each row. In the
    second case, the first half of its independent variables gives one bin and the second half the other.
    """
    dependent, independent = content["dependent_variables"], content["independent_variables"]
    chosen = dependent_of(content, column)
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
        raise InputError("not a matrix, which has two independent variables for the two bins of each entry")
    if not len(first) == len(second) == len(entries):
        raise InputError("its variables have different numbers of rows")
    if len(set(zip(first, second))) < len(entries):
        raise InputError("not a matrix: its variables give some pair of bins twice")
    return first, second, entries


def _mirrored(given: np.ndarray) -> np.ndarray:
    """A matrix with its missing entries, which are NaN, taken from the other side of the diagonal.

    A triangle that is all zeros counts as missing too, since tables pad with zeros the half that they leave out.
    """
    values = given.copy()
    for side in (np.triu_indices(len(values), 1), np.tril_indices(len(values), -1)):
        if not np.nan_to_num(values[side]).any():
            values[side] = values.T[side]
    return np.where(np.isnan(values), values.T, values)


def matrix(table: Table, column: int) -> Matrix:
    """The covariance or correlation matrix in the dependent variable number ``column`` of ``table``.

    The diagonal and one triangle are enough. A pair of bins that is given on neither side gets zero, with a note.
    """
    with reading(table):
        first, second, entries = _matrix_entries(table.content, column)
        bins = list(dict.fromkeys(first + second))
        if sum(one == two for one, two in zip(first, second)) < len(bins) or not bins:
            raise InputError("not a matrix with a whole diagonal: its two bins must be named alike")
        check_matrix_size(len(bins))
        notes, variables = [], [np.array(variable) for variable in zip(*bins)]
        if any(isinstance(name, str) for own in bins for name in own):
            # Numbered names are sorted, with "Bin 2" before "Bin 10". Other names stay in the table's order.
            if len(variables) == 1 and all(re.fullmatch(r"[A-Za-z_ ]*\d+", str(own[0])) for own in bins):
                bins.sort(key=lambda own: int(re.sub(r"\D", "", str(own[0]))))
            notes, variables = [f"the bins of {table.name} are names, taken to be in the data's order"], []
        place = {own: k for k, own in enumerate(bins)}
        values = np.full((len(bins), len(bins)), np.nan)
        values[[place[own] for own in first], [place[own] for own in second]] = entries
        values = _mirrored(values)
        if absent := int(np.isnan(values).sum()):
            notes.append(f"{table.name} lacks {absent} of its {values.size} entries, which are taken as zero")
        header = dependent_of(table.content, column)["header"]
        about = " ".join([table.name, table.description, *title_of(header)])
        return Matrix(table.name, np.nan_to_num(values), variables, about, notes=tuple(notes))
