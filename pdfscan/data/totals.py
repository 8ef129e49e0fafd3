"""Totals and subtotals among a table's errors, which would count their parts a second time.

A total T of the parts e_k has T^2 = sum_k e_k^2 + R^2 at every point. It is replaced by the remainder R,
which is zero if the parts account for it to within rounding.
"""

import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pdfscan.data import labels
from pdfscan.data.measurement import Source, listed
from pdfscan.data.stated_errors import Stated, said
from pdfscan.errors import InputError

#: The r.m.s. relative difference up to which an error has the size of a sum. Two digits round by 1 to 3%.
_SAME_SIZE = 0.02
#: A sum must fit this many times better than its best part alone, or the two are merely of equal size.
_BETTER_THAN_ONE_PART = 3
#: With no help from its label, an error must agree with a sum at this many different relative sizes.
_ENOUGH_EVIDENCE = 4
#: A total is too small for its parts if their sum is this many times larger, beyond any rounding.
_TOO_SMALL = 1.1


def _paste(label: str, total: bool) -> str:
    return f"'uncertainties: {{{json.dumps(label)}: {{total: {json.dumps(total)}}}}}'"


def _ask(label: str, reason: str) -> InputError:
    return InputError(
        f"the error '{label}' {reason}; add {_paste(label, True)} if it contains them, "
        f"or {_paste(label, False)} if it does not"
    )


class _Errors:
    """The squares (source, point) of a table's errors. Totals give way to their remainders one by one."""

    def __init__(self, errors: Sequence[Stated]) -> None:
        self.labels = [one.source.label for one in errors]
        self.meanings = np.array([labels.meaning(label) for label in self.labels])
        self.squares = np.square([one.source.errors for one in errors])
        self.slack = np.array([one.slack for one in errors])

    def ratios(self, k: int, squares: np.ndarray) -> np.ndarray:
        """The sizes of the sums ``squares`` (..., point) over that of error ``k``, where it is not zero."""
        rows = self.squares[k] > 0
        return np.sqrt(squares[..., rows] / self.squares[k, rows])

    def misfit(self, k: int, squares: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(self.ratios(k, squares) - 1).mean(-1))

    def others(self, k: int) -> np.ndarray:
        return (np.arange(len(self.labels)) != k) & self.squares.any(1)

    def _groups(self, k: int) -> Iterator[np.ndarray]:
        """The sets of errors that tables add up, the larger ones first."""
        smaller = self.others(k) & (np.median(self.ratios(k, self.squares), 1) < _TOO_SMALL)
        for omitted in ([], ["statistical"], ["statistical", "uncorrelated"]):
            yield (group := smaller & ~np.isin(self.meanings, omitted))
            yield group & (self.meanings != "luminosity")
        yield smaller & np.isin(self.meanings, ["statistical", "uncorrelated"])
        yield smaller & self.of_its_topic(k)
        place = np.arange(len(smaller))
        for end in range(len(smaller)):  # The errors that are listed just before it, or just after it.
            yield smaller & (min(k, end) <= place) & (place <= max(k, end))

    def of_its_topic(self, k: int) -> np.ndarray:
        """The errors whose labels go on from that of ``k``, as "JES_1" from "JES"."""
        topic = labels.topic(self.labels[k])
        return np.array([bool(topic) and topic <= labels.topic(label) for label in self.labels])

    def parts_by_size(self, k: int, least: int) -> np.ndarray | None:
        """At least ``least`` errors whose sum in quadrature is error ``k``, if there are such."""
        groups = np.array(list(self._groups(k)))
        if not len(groups := groups[groups.sum(1) >= least]):
            return None
        misfits = self.misfit(k, groups @ self.squares)
        parts, misfit = groups[misfits.argmin()], misfits.min()
        twin = least > 1 and _BETTER_THAN_ONE_PART * misfit >= self.misfit(k, self.squares[parts]).min()
        return parts if misfit < _SAME_SIZE and not twin else None

    def parts_by_label(self, k: int, declared: bool) -> np.ndarray:
        """The parts of an error that is called a total, but has not the size of any sum."""
        label, parts = self.labels[k], self.others(k) & (self.meanings != "total")
        if self.meanings[k] != "total" and labels.words(label) and not labels.topic(label):  # "sys"
            parts &= self.meanings != "statistical"
        elif (related := parts & self.of_its_topic(k)).any():
            parts = related
        luminosity = self.meanings == "luminosity"
        for group in (parts, parts & ~luminosity):
            if np.median(self.ratios(k, group @ self.squares)) < _TOO_SMALL:
                if group.any() and luminosity[group].all() and not declared:
                    raise _ask(label, f"may or may not include the errors {self.named(group)}")
                return group
        raise InputError(
            f"the total '{label}' is smaller than the sum of {self.named(group)}; "
            f"add {_paste(label, False)} if it is an error of its own"
        )

    def named(self, group: np.ndarray) -> str:
        return listed(np.array(self.labels)[group], 6)


def without_double_counting(
    errors: Sequence[Stated], values: np.ndarray, declared: Mapping[str, bool]
) -> tuple[list[Source], list[str]]:
    """The sources, with each total reduced to what it holds beyond its parts, and notes that say so.

    ``declared`` says, by pattern of labels, which errors are totals and which are not. It settles the
    cases in which neither label nor size is proof.
    """
    sources = [one.source for one in errors]
    notes: list[str] = []
    if len(errors) < 2:
        return sources, notes
    table = _Errors(errors)
    # Smaller errors come first, so that a total meets its subtotals already reduced.
    for k in np.argsort(table.squares.sum(1), kind="stable"):
        label, meaning = table.labels[k], table.meanings[k]
        answer = said(declared, label)
        plain_part = meaning in ("statistical", "luminosity") and not labels.suggests_sum(label)
        if answer is False or not table.squares[k].any() or (plain_part and not answer):
            continue
        of_a_topic = "total" in labels.words(label) and (table.of_its_topic(k) & table.others(k)).any()
        called_total = bool(answer or meaning.startswith("total") or of_a_topic)
        parts = table.parts_by_size(k, 1 if called_total else 2)
        if parts is None and called_total:
            parts = table.parts_by_label(k, bool(answer))
        if parts is None or not parts.any():
            continue
        if not (called_total or labels.suggests_sum(label) or table.of_its_topic(k)[parts].all()):
            rows = (table.squares[k] > 0) & (values != 0)
            sizes = {f"{size:.2g}" for size in np.sqrt(table.squares[k, rows]) / np.abs(values[rows])}
            if min(len(sizes), len(np.unique(table.squares[k, rows]))) < _ENOUGH_EVIDENCE:
                if len(values) == 1 or meaning:
                    continue  # Among many errors of a single point, some always add up to another.
                raise _ask(label, f"has the size of the sum of {table.named(parts)}, perhaps by chance")
        excess = table.squares[k] - parts @ table.squares
        explained = (excess <= table.slack[k] + parts @ table.slack).all()
        remainder = np.maximum(excess, 0) * (not explained)
        share = np.sqrt(np.divide(remainder, table.squares[k], out=remainder * 0, where=remainder > 0))
        one = sources[k]
        fractions = None if one.fractions is None else one.fractions * share
        sources[k] = one._replace(errors=one.errors * share, fractions=fractions)
        table.squares[k] = remainder
        kept = "is not counted again" if explained else "only what it holds beyond them is kept"
        notes.append(f"'{label}' is a total of {table.named(parts)}, and {kept}")
    return sources, notes
