"""The notes among a result's ``approximations`` that must travel with it wherever it is shown."""

import re
from collections.abc import Sequence

_PSEUDODATA, _WEIGHTED = "PSEUDO-DATA", "WEIGHTED"
#: The notes that begin so say what a result rests on.
_FUNDAMENTAL = (_PSEUDODATA, _WEIGHTED, "PROFILED", "SCALES")
#: A note ends with what it applies to, in brackets.
_OF_OBSERVABLE = re.compile(r"\((observable .*|\d+ observables)\)$")


def cautions(approximations: Sequence[str]) -> list[str]:
    """The notes without which a result would be taken for that of the real data with their usual weights.

    They include those on an observable's own calculation, such as that a cross section is at leading order.
    """
    return [note for note in approximations if note.startswith(_FUNDAMENTAL) or _OF_OBSERVABLE.search(note)]


def pseudodata_notes(approximations: Sequence[str]) -> list[str]:
    """The notes that name data sets whose values are pseudo-data."""
    return [note for note in approximations if note.startswith(_PSEUDODATA)]


def noted(printed: str, approximations: Sequence[str], warnings: Sequence[str]) -> str:
    """A printed result with its cautions and warnings below it."""
    return "\n".join([printed, *cautions(approximations), *(f"warning: {one}" for one in warnings)])
