"""Intervals in words, for the terminal and the pages."""

import math
from typing import Any

_SIDES = ("lower", "upper")
_SETS_NAMED = 3


def _formatted(central: float, low: float, high: float) -> str:
    """With about three digits in the larger error."""
    size = max(abs(high - central), abs(low - central), 1e-300)
    digits = 2 - math.floor(math.log10(size))
    if not -3 <= digits <= 7:
        return f"{central:.4g} {high - central:+.3g} {low - central:+.3g}"
    digits = max(digits, 0)
    return f"{central:.{digits}f} {high - central:+.{digits}f} {low - central:+.{digits}f}"


def interval(scan: dict[str, Any]) -> str:
    low, high = (scan[side]["value"] for side in _SIDES)
    if low is None or high is None:
        ends = [
            scan[side]["status"] if scan[side]["value"] is None else f"{scan[side]['value']:.4g}"
            for side in _SIDES
        ]
        return f"{scan['central']:.4g} (lower end {ends[0]}, upper end {ends[1]})"
    return _formatted(scan["central"], low, high)


def hessian_interval(scan: dict[str, Any]) -> str:
    low, high = (scan["hessian"][side] for side in _SIDES)
    return "-" if low is None or high is None else _formatted(scan["central"], low, high)


def stopped_by(scan: dict[str, Any]) -> list[str]:
    """A phrase for each end that data sets stop. Runs of release 0.1.0 do not name them."""
    phrases = []
    for side in _SIDES:
        if names := scan[side].get("constrained_by"):
            more = f" and {len(names) - _SETS_NAMED} more" if len(names) > _SETS_NAMED else ""
            phrases.append(f"{side} end stopped by {', '.join(names[:_SETS_NAMED])}{more}")
    return phrases


def remarks(scan: dict[str, Any]) -> str:
    notes = []
    for side in _SIDES:
        end = scan[side]
        flags = {
            "at a bound, or at zero": end["status"] == "at_limit",
            "at a jump between two valleys": end.get("jump"),
            "set by the priors": end["prior_dominated"] and end["value"] is not None,
            "outside the training region": end.get("outside_training_region"),
        }
        notes += [f"{side} end {note}" for note, raised in flags.items() if raised]
    return "; ".join(notes + ["not checked on an exact likelihood"] * (not scan["lower"]["checked"]))
