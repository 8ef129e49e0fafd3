"""Build the basis and the form of a published PDF set, which is read from its own grid."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from pdfscan.analysis.profiling import range_warnings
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
from pdfscan.qcd.evolution import Qcd
from pdfscan.storage import digest

#: Our names of the masses, and those in an LHAPDF set's metadata.
_SET_MASSES = {"mc": "MCharm", "mb": "MBottom", "mz": "MZ"}
#: Sets state alpha_s and masses to four or five digits, so a smaller difference is rounding.
_SAME_SETTING = 5e-5
#: The number of quark flavours that the built-in processes have above the bottom threshold.
_FLAVOURS = 5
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


def mismatches(pdf_set: PdfSet, qcd: Qcd, evolve: bool = False) -> list[str]:
    """A warning for each setting in use that is not the one that the set was made with.

    A set that is to ``evolve`` from Q0 needs only the flavours that are active there.
    """
    name, info = pdf_set.name, pdf_set.info
    ours: dict[str, float] = {"OrderQCD": qcd.loops - 1}
    ours |= {"AlphaS_MZ": qcd.alpha_s, "MCharm": qcd.mc, "MBottom": qcd.mb} if evolve else {}
    warnings = [
        f"{name} has {key} = {info[key]:g}, but it is {'evolved' if evolve else 'used'} with {value:g}"
        for key, value in ours.items()
        if abs(info.get(key, value) - value) > _SAME_SETTING
    ]
    most, needed = info.get("NumFlavors"), qcd.active_flavours(qcd.q0) if evolve else _FLAVOURS
    if isinstance(most, int | float) and most < needed:
        warnings.append(
            f"{name} has NumFlavors = {most:g}, but it is used with five-flavour theory, so results lack its "
            f"heavy quarks; take a five-flavour set, unless all your grids are for {most:g} flavours"
        )
    if evolve and pdf_set.member_info:
        warnings.append(
            f"the members of {name} have their own alpha_s or masses, but all are evolved with the same; "
            "its errors are right only without --evolve"
        )
    if (kind := str(info.get("ErrorType", ""))).count("+") > pdf_set.error_type.count("+") and len(
        pdf_set
    ) > 1:
        warnings.append(
            f"{name} has ErrorType = {kind}, but its parameter variations are left out of the errors"
        )
    return warnings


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


def profile_warnings(config: Config, shifts: Mapping[str, float]) -> list[str]:
    """The warnings of a fit that has moved the error directions of ``parametrisation.set`` by ``shifts``."""
    assert config.parametrisation.set is not None
    pdf_set = load_set(config.parametrisation.set, with_variations=True)
    replicas = len(pdf_set) - 1 if pdf_set.error_type.startswith("replicas") else None
    return mismatches(pdf_set, build_evolution(config).qcd) + range_warnings(shifts, replicas)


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
