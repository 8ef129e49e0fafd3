"""The sets of ``nnpdf-data`` whose errors are known to be wrong. docs/own-data.md lists them too."""

from collections.abc import Collection
from typing import NamedTuple

from pdfscan.data.measurement import fits


class Fault(NamedTuple):
    """``sets``, ``variants`` and ``labels`` are patterns. The default variant is the empty one."""

    sets: tuple[str, ...]
    variants: str
    labels: str
    problem: str


#: Each was found in version 4.1.5, and is checked against the installed one by tests/data/test_nnpdf.py.
FAULTS = [
    Fault(
        ("CMS_TTBAR_8TEV_2L_DIF_*",),
        "",
        "ArtUnc_*",
        "statistical errors that are ten times too large, since correlations in per cent were read as "
        "fractions; add 'uncertainties: {ArtUnc_*: {scale: 0.1}}'",
    ),
]


def known_faults(name: str, variant: str | None, adjusted: Collection[str]) -> list[str]:
    """Warnings for a set, unless the user has dealt with them: ``adjusted`` are the labels that were changed."""
    return [
        f"nnpdf-data gives {name} {fault.problem}"
        for fault in FAULTS
        if any(fits(name, pattern) for pattern in fault.sets)
        and fits(variant or "", fault.variants)
        and not any(fits(label, fault.labels) for label in adjusted)
    ]
