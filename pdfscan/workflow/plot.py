"""Draw any PDF sets and runs against each other, with the numbers of each figure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pdfscan.analysis.results.curves import SetCurves
from pdfscan.analysis.results.notes import pseudodata_notes
from pdfscan.analysis.set_curves import compared, usual_values
from pdfscan.config import bundled_names
from pdfscan.config.build.curves import curve_values
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.theory_tables import build_evolution
from pdfscan.config.fit import PdfInput
from pdfscan.config.load import validate_config, validate_section
from pdfscan.config.references import find, is_run, split_member
from pdfscan.config.stages.scans import LUMINOSITIES, Curves
from pdfscan.errors import InputError, naming
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.report.drawings import Drawings, draw_into
from pdfscan.report.set_plots import Kind, comparison_figure
from pdfscan.workflow.pipeline import Pipeline

#: The file of each kind of figure, for PDFs and for luminosities.
_FILES: dict[Kind, tuple[str, str]] = {
    "absolute": ("pdfs", "luminosities"),
    "ratio": ("ratios", "luminosity_ratios"),
    "error": ("errors", "luminosity_errors"),
}
#: The points of a smooth curve. Each mass costs an integral, so luminosities get fewer.
_X_POINTS, _MASS_POINTS = 150, 40
#: The option behind each setting of the curves, for messages.
_OPTIONS = {"q": "--q", "sqrt_s": "--sqrt-s", "x_min": "--x-range", "x_max": "--x-range"}


@dataclass(frozen=True)
class Request:
    """The options of ``pdfscan plot``, under their own names."""

    labels: Sequence[str]
    reference: str | None
    flavours: Sequence[str]
    luminosities: Sequence[str]
    kinds: Sequence[Kind]
    q: float
    sqrt_s: float
    x_range: tuple[float, float] | None
    mass_range: tuple[float, float] | None
    y_range: tuple[float, float] | None
    confidence: float


def _open(name: str) -> tuple[str, PdfSet]:
    """A set, and its label. A run, given by its folder or its configuration, stands for its Hessian set.

    NAME/MEMBER is one member of either.
    """
    name, member = split_member(name)
    place = Path(name)
    if not is_run(place) and (
        name in bundled_names() or (place.suffix in (".yaml", ".yml") and place.is_file())
    ):
        pipeline = Pipeline.open(name)
        if (status := pipeline.statuses(["hessian"], [])["hessian"]).state not in ("current", "outdated"):
            raise InputError(f"{name}: hessian is {status}; run '{pipeline.command('run')}' first")
        place = pipeline.run.folder
    entry = PdfInput(set=str(place.resolve()) if place.exists() else name)
    if not find(entry.set):
        raise InputError(
            f"no PDF set or run '{name}' was found; 'pdfscan download CONFIG --pdf NAME' fetches sets"
        )
    pdf_set = load_set(entry, member, with_variations=True)
    label = place.resolve().name if is_run(place) else pdf_set.name
    return label if member is None else f"{label}/{member}", pdf_set


def _labelled(names: Sequence[str], given: Sequence[str]) -> dict[str, PdfSet]:
    """The sets by label. Two that have the same name are told apart by how they were given."""
    if len(given) > len(names):
        raise InputError(f"--label: there are {len(given)} labels for {len(names)} sets")
    own, sets = zip(*map(_open, names))
    usual = [name if own.count(label) > 1 else label for name, label in zip(names, own)]
    labels = [*given, *usual[len(given) :]]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"two sets are called '{twice[0]}'; tell them apart with --label")
    return dict(zip(labels, sets))


def _hadron(sets: Mapping[str, PdfSet]) -> str:
    """What the names `valence` and `sea` refer to. Nuclei are drawn as protons are."""
    pions = [label for label, one in sets.items() if one.hadron() == "pion"]
    if pions and len(pions) < len(sets):
        raise InputError(f"{pions[0]} is a pion, and cannot be compared with other hadrons")
    return "pion" if pions else "proton"


def _curves(sets: Mapping[str, PdfSet], settings: dict[str, Any], confidence: float) -> SetCurves:
    try:
        checked = validate_section(Curves, settings)
    except InputError as error:
        key, _, cause = str(error).partition(": ")
        options = _OPTIONS | {"flavours": "--luminosity" if "sqrt_s" in settings else "--flavour"}
        cause = cause.replace("need 'sqrt_s'", "need --luminosity")
        raise InputError(f"{options.get(key.partition('.')[0], key)}: {cause}") from None
    values = curve_values(checked, build_evolution(validate_config({})).qcd)
    return compared(sets, values, _hadron(sets), confidence)


def plot(names: Sequence[str], request: Request, folder: Path) -> tuple[list[Path], list[str]]:
    """Write the figures into ``folder``. Returns their PNG files, and any warnings.

    If neither flavours nor luminosities are asked for, the usual ones of both are drawn.
    """
    if request.y_range and (len(request.kinds) != 1 or not request.y_range[0] < request.y_range[1]):
        raise InputError("--y-range: needs ascending ends, and one --kind for which they hold")
    if request.x_range and not request.x_range[0] < request.x_range[1]:
        raise InputError("--x-range: needs ascending ends")
    if request.mass_range and not 0 < request.mass_range[0] < request.mass_range[1] < request.sqrt_s:
        raise InputError(
            f"--mass-range: needs ascending ends between 0 and --sqrt-s, which is {request.sqrt_s:g} GeV"
        )
    sets = _labelled(names, request.labels)
    reference = (dict(zip(names, sets)) | {label: label for label in sets}).get(request.reference or names[0])
    if reference is None:
        raise InputError(f"--reference: must be one of {', '.join(sets)}")
    hadron, found, warnings = _hadron(sets), dict[int, SetCurves](), []
    if request.flavours or not request.luminosities:
        usual = usual_values(list(sets.values()), hadron, request.q)
        low, high = request.x_range or (usual.x[0], usual.x[-1])
        settings = {"flavours": list(request.flavours or usual.flavours), "x_min": low, "x_max": high}
        found[0] = _curves(sets, settings | {"q": request.q, "points": _X_POINTS}, request.confidence)
    if request.luminosities or (not request.flavours and hadron == "proton"):
        settings = {"flavours": list(request.luminosities or LUMINOSITIES), "sqrt_s": request.sqrt_s}
        settings |= dict(zip(("mass_min", "mass_max"), request.mass_range or ())) | {"points": _MASS_POINTS}
        try:
            with naming("luminosities"):
                found[1] = _curves(sets, settings, request.confidence)
        except InputError as error:
            if request.luminosities:
                raise
            warnings.append(f"{error}; they are left out, unless --mass-range avoids this")
    figures: Drawings = {
        _FILES[kind][k]: partial(comparison_figure, curves, kind, reference, request.y_range)
        for k, curves in found.items()
        for kind in request.kinds or _FILES
    }
    simulated = any(
        pseudodata_notes(re.split("[.;] ", str(one.info.get("SetDesc")))) for one in sets.values()
    )
    return list(draw_into(folder, figures, simulated).values()), warnings
