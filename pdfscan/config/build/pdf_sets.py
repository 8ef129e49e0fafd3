"""Find and read the LHAPDF sets that the settings name."""

from functools import lru_cache
from pathlib import Path

from pdfscan.confidence import exact_level
from pdfscan.config.fit import PdfInput
from pdfscan.config.references import locate
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.pdfset import ANTIPARTICLES, PdfSet
from pdfscan.storage import file_digest


@lru_cache(maxsize=4)
def _read(
    path: Path,
    _content: str,
    only: int | None,
    members: int | None,
    kind: str | None,
    confidence: float | None,
    with_variations: bool,
) -> PdfSet:
    """``read_set``, with the last few sets kept in memory, since reading one is slow and a run asks repeatedly.

    ``_content`` is the hash of the files. It only serves as part of the key, so that an edited set is read
    anew.
    """
    return read_set(
        path,
        only,
        members,
        with_variations,
        ErrorType=kind,
        ErrorConfLevel=confidence and exact_level(confidence),
    )


def load_target(entry: PdfInput, only: int | None = None, with_variations: bool = False) -> PdfSet:
    """The whole set, or only its member ``only``, for the hadron that its files describe, even an antiparticle."""
    path = locate(entry.set)
    return _read(
        path, file_digest(path), only, entry.members, entry.error_type, entry.confidence, with_variations
    )


def load_set(entry: PdfInput, only: int | None = None, with_variations: bool = False) -> PdfSet:
    """The whole set, or only its member ``only``, to stand for the fitted hadron.

    pdfscan fits a proton or a pi+, so the set of an antiproton or a pi- is charge-conjugated. ``with_variations`` keeps
    members such as ``+as``, which LHAPDF counts in the set's errors.
    """
    pdf_set = load_target(entry, only, with_variations)
    return pdf_set.conjugate() if pdf_set.hadron() in ANTIPARTICLES else pdf_set
