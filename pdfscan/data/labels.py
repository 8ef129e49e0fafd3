"""What the free-text label of an error says about it, where that is plain.

A label counts only as a whole. "JES_RelativeStat" is a correlated source, "final state radiation" has
nothing to do with statistics, and "JES uncorrelated" may mean uncorrelated between years.
"""

import re
from collections.abc import Collection
from typing import Literal

_SYSTEMATIC = {"sys", "syst", "systematic", "systematics"}
_STATISTICAL = {"stat", "stats", "statistical", "statistics"}
_UNCORRELATED = {"uncor", "uncorr", "uncorrelated"}
_CORRELATED = {"cor", "corr", "correlated"}
_LUMINOSITY = {"lumi", "luminosity"}
_NORMALISATION = {"norm", "normalisation", "normalization"}
_TOTAL = {"total", "tot"}
#: Words that add nothing to what a label says.
_FILLERS = {"err", "error", "errors", "unc", "uncert", "uncertainty", "uncertainties", "pct", "percent"}
#: "stat+sys" is a total, whereas "sys,stat" may be the systematic error from a simulation's statistics.
_PLUS = re.compile(r"[+&\N{CIRCLED PLUS}]|\b(?:and|oplus|plus)\b")
#: The words for the two sides of an asymmetric error.
_SIDES = (
    *(("up", lower) for lower in ("down", "dn", "dw", "low")),
    *(("plus", "minus"), ("pos", "neg"), ("hi", "lo"), ("high", "low"), ("upper", "lower"), ("+", "-")),
)

Meaning = Literal["statistical", "uncorrelated", "correlated", "luminosity", "total", "total systematic", ""]


def words(label: str) -> set[str]:
    """The words in lower case, without numbers and fillers. A capital starts a word, as in ``sysLumi``."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", label)} - _FILLERS


def topic(label: str) -> set[str]:
    """The words that name a cause, such as "jes" in ``sys,JES total``."""
    return words(label) - _SYSTEMATIC - _TOTAL


def meaning(label: str) -> Meaning:
    """Empty if the label is not plain. An overall normalisation counts as a luminosity."""
    every, own = words(label), topic(label)
    if not own:
        return "" if not every & _TOTAL else "total systematic" if every & _SYSTEMATIC else "total"
    if own & _STATISTICAL and every & _SYSTEMATIC and own <= _STATISTICAL | {"and", "oplus", "plus"}:
        return "total" if _PLUS.search(label) else ""
    if own & _STATISTICAL and own <= _STATISTICAL | {"data"} and not every & _SYSTEMATIC:
        return "statistical"
    if own & _UNCORRELATED and own <= _UNCORRELATED | _STATISTICAL | {"bin", "point", "to"}:
        return "uncorrelated"
    if own & _CORRELATED and own <= _CORRELATED | {"fully"}:
        return "correlated"
    if own & (kinds := _LUMINOSITY | _NORMALISATION) and own <= kinds | {"overall", "global", "integrated"}:
        return "luminosity"
    return ""


def sides(names: Collection[str], ranges: bool = True) -> dict[str, tuple[str, str]]:
    """The upper and the lower side of each error that is given as two, as ``jes_up`` and ``jes_down`` are.

    A word counts only if the other side is there too, so ``pile_up`` alone stays as it is. Without
    ``ranges``, "high" and "low" are no sides: in free text they may as well name two regions.
    """
    known, pairs = {name.lower(): name for name in names}, {}
    for upper, lower in (pair for pair in _SIDES if ranges or pair[0] in ("up", "plus", "+")):
        for text, name in known.items():
            found = re.fullmatch(rf"(.+?)([\s_:,(]*){re.escape(upper)}(\)?)", text)
            if found and (other := found[1] + found[2] + lower + found[3]) in known:
                pairs[name[: found.end(1)]] = name, known[other]
    return pairs


def suggests_sum(label: str) -> bool:
    """Whether a label could well be that of a sum, such as "error", "sys", "stat+sys" or "JES total"."""
    every = words(label)
    return (
        not topic(label)
        or bool(every & (_TOTAL | {"combined", "sum", "overall", "all", "full"}))
        or bool(every & _STATISTICAL and every & _SYSTEMATIC)
    )


def scope(description: str) -> Literal["statistical", "total", ""]:
    """Which errors a matrix is about, if its description is plain: only the statistical ones, or all."""
    every = words(description)
    if every & {"without", "excluding", "excluded", "except", "not"}:
        return ""
    if every & _STATISTICAL and not every & (_SYSTEMATIC | _TOTAL | {"full", "combined"}):
        return "statistical"
    whole = re.search(r"(?i)\b(full|total) (covariance|correlation|uncertaint|error)", description)
    return "total" if whole and bool(every & _STATISTICAL) == bool(every & _SYSTEMATIC) else ""
