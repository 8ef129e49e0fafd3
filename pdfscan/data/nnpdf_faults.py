"""Warnings for the sets of ``nnpdf-data`` whose errors are known to be wrong.

The data are not corrected silently: each warning says what to do. docs/data-formats.md lists these sets too.
"""

from collections.abc import Collection
from typing import NamedTuple

from pdfscan.data.measurement import fits


class Fault(NamedTuple):
    """A mistake in the sets whose names fit the pattern ``sets``, in the sources whose labels fit ``labels``.

    ``variants`` are the nnpdf-data variants that have it, with None for the default one. ``problem`` completes
    the sentence "nnpdf-data gives <set> ...".
    """

    sets: str
    variants: tuple[str | None, ...]
    labels: str
    problem: str


#: Each was found in version 4.1.5. tests/data/test_nnpdf.py checks that the installed one still has it.
FAULTS = [
    Fault(
        "CMS_TTBAR_8TEV_2L_DIF_*",
        (None, "legacy_theory"),
        "ArtUnc_*",
        "statistical errors that are ten times too large, from correlations in per cent that were read as "
        "fractions; add 'uncertainties: {ArtUnc_*: {scale: 0.1}}'",
    ),
    Fault(
        "BCDMS_*-HEPDATA",
        ("rqcd", "rzero"),
        "norm",
        "a normalisation error of 300% in place of 3%; add 'uncertainties: {norm: {scale: 0.01}}'",
    ),
    Fault(
        "H1_1JET_319GEV_290PB-1_DIF_HIGH-PTQ2*",
        (None,),
        "stat",
        "the same relative errors in all its bins, with a statistical one of 78%; take H1's own table",
    ),
    Fault(
        "CMS_1JET_7TEV_R07-PTY",
        (None,),
        "sys",
        "all systematic errors as one fully correlated source, which no theory fits; take CMS's own table",
    ),
    Fault(
        "CMS_1JET_8TEV_PTY",
        (None, "legacy_theory"),
        "art_sys_*",
        "statistical correlations that are singular in its last bins, which inflates chi2; add "
        "'uncertainties: {art_sys_*: {correlated: false}}'",
    ),
    Fault(
        "CMS_1JET_8TEV_PTY",
        ("legacy", "legacy_data"),
        "sys_corr_*",
        "240 sources as uncorrelated, though most are the parts of a correlation matrix; take CMS's own table",
    ),
    Fault(
        "ATLAS_Z0_8TEV_LOWMASS_M-Y",
        ("legacy",),
        "sys_corr_277",
        "its luminosity error as uncorrelated, which hides a bad fit and counts the normalisation 84 times; "
        "take the default variant",
    ),
]


def known_faults(name: str, variant: str | None, adjusted: Collection[str]) -> list[str]:
    """The warnings for the set ``name`` in the nnpdf-data variant ``variant``.

    ``adjusted`` are the labels that the user changed under ``uncertainties``. A fault in one of those counts as
    dealt with.
    """
    return [
        f"nnpdf-data gives {name} {fault.problem}"
        for fault in FAULTS
        if fits(name, fault.sets)
        and variant in fault.variants
        and not any(fits(label, fault.labels) for label in adjusted)
    ]
