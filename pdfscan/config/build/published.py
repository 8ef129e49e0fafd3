"""Build the basis and the form of a published PDF set, which is read from its own grid."""

from dataclasses import replace
from functools import lru_cache

from pdfscan.confidence import sigmas
from pdfscan.config import Config
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.theory_tables import build_evolution
from pdfscan.config.fit import PdfInput
from pdfscan.config.references import plain
from pdfscan.errors import InputError, naming
from pdfscan.parametrisations.parameters import Prior
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.pdfsets.published_form import PublishedDeclaration, with_directions
from pdfscan.storage import digest

#: Our names of the masses, and those in an LHAPDF set's metadata.
_SET_MASSES = {"mc": "MCharm", "mb": "MBottom", "mz": "MZ"}
_CONVENTIONS = (
    "tolerance: a published set needs a fixed one, whose size decides how much new data can do. Give "
    "'tolerance: {kind: fixed, delta_chi2: 1, confidence: 68.27}' for xFitter's profiling, or "
    "'tolerance: {kind: fixed, delta_chi2: 100, confidence: 90}' for ePump's convention for CT sets"
)


def require_hadron(pdf_set: PdfSet, config: Config) -> None:
    if (hadron := pdf_set.hadron()) != (wanted := config.parametrisation.hadron):
        raise InputError(
            f"by its valence sums {pdf_set.name} is a {hadron}, but the configuration's hadron is a {wanted}"
        )


def own_basis(config: Config, pdf_set: PdfSet, key: object) -> SetBasis:
    """``pdf_set`` with its own alpha_s and masses, whatever ``theory`` says. ``key`` identifies its members."""
    require_hadron(pdf_set, config)
    masses = {ours: float(pdf_set.info[name]) for ours, name in _SET_MASSES.items() if pdf_set.info.get(name)}
    return SetBasis(pdf_set, replace(build_evolution(config).qcd, **masses), key)  # type: ignore[arg-type]


@lru_cache(maxsize=1)
def _directions(entry: PdfInput, _content: str) -> PdfSet:
    """Kept in memory, since every model asks for it. ``_content`` makes an edited set count as another."""
    return with_directions(load_set(entry, with_variations=True))


def published_basis(config: Config) -> SetBasis:
    """That of ``parametrisation.set``."""
    entry = config.parametrisation.set
    assert entry is not None
    with naming("set"):
        pdf_set = _directions(entry, digest(plain(entry, True)))
        return own_basis(config, pdf_set, [plain(entry, True), "error directions"])


def declare(config: Config) -> PublishedDeclaration:
    basis = published_basis(config)
    return PublishedDeclaration(basis.pdf_set, config.parametrisation.hadron, basis.qcd.q0)


def require_tolerance(config: Config) -> float:
    """Delta chi2 of a published set's tolerance, which has no default."""
    if config.tolerance.kind != "fixed" or config.tolerance.delta_chi2 is None:
        raise InputError(_CONVENTIONS)
    return config.tolerance.delta_chi2


def direction_prior(config: Config, pdf_set: PdfSet) -> Prior:
    """The prior by which one error direction, scaled to ``tolerance.confidence``, costs ``tolerance.delta_chi2``."""
    step = sigmas(config.tolerance.confidence) / pdf_set.sigmas
    return Prior(0.0, step / require_tolerance(config) ** 0.5, measured=True)
