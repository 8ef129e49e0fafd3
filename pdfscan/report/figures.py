"""Which figures each stage has, and from which of its stored files they are drawn.

Each function lists them without drawing, so a run whose figures are all there costs almost nothing to check.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pdfscan import report
from pdfscan.analysis.results.curves import CandidateCurves, SeaAndGluon, SetCurves
from pdfscan.analysis.results.ensemble import EnsembleFits
from pdfscan.analysis.results.preferences import Preferences
from pdfscan.analysis.results.pulls import Pulls
from pdfscan.analysis.results.scan_summary import ScanSummary
from pdfscan.analysis.results.sets import CombinationSummary, HessianSummary
from pdfscan.analysis.results.surveys import Bands, Correlations, RatioMap, Sensitivities, Spectrum
from pdfscan.analysis.results.training import SampleSummary, ValidationSummary
from pdfscan.artifacts import Artifact
from pdfscan.config import Config
from pdfscan.report import pull_figures
from pdfscan.report.drawings import Drawings
from pdfscan.storage import slug
from pdfscan.surrogate.roles import CHECK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Item = TypeVar("Item")
#: The data sets whose figures ``run`` draws. Each takes about a third of a second.
_WORST_SETS = 2


def _each(items: dict[str, Item], figure: Callable[[Item], "Figure"]) -> Drawings:
    """One kind of ``figure`` for each of ``items``, which are named by their files."""
    return {name: partial(figure, item) for name, item in items.items()}


def _numbered(stored: Artifact, kind: str) -> dict[str, Any]:
    """The entries of the JSON list KIND.json, named KIND_1, KIND_2 and so on."""
    return {f"{kind}_{k}": one for k, one in enumerate(stored.json(f"{kind}.json") or [], 1)}


def _pulls(stored: Artifact) -> Pulls | None:
    """Release 0.1.0 stored neither the kinematics nor the nuisance parameters, so its runs have none."""
    return Pulls.from_json(found) if (found := stored.json("points.json")) else None


def of_fit(sample: Artifact) -> Drawings:
    """The figures that show all data sets together."""
    if (fit := SampleSummary.from_json(sample.summary).best_fit) is None:
        return {}
    pulls = _pulls(sample)
    return {"chi2": lambda: report.fit_plots.chi2_figure(fit.datasets)} | (
        pull_figures.overview(pulls) if pulls else {}
    )


def of_data_sets(sample: Artifact, stored: Artifact, every_set: bool) -> Drawings:
    """Those of each data set, from the points in ``stored``, or only the data of the worst described sets."""
    if (pulls := _pulls(stored)) is None or (fit := SampleSummary.from_json(sample.summary).best_fit) is None:
        return {}
    figures = pull_figures.each_set(pulls)
    worst_first = (
        f"data_{slug(name)}" for name in sorted(fit.datasets, key=lambda name: -fit.datasets[name].s)
    )
    # A set of several parts has no figure of that name. It is left out, since it may take seconds.
    worst = islice(filter(figures.get, worst_first), _WORST_SETS)
    return figures if every_set else {name: figures[name] for name in worst}


def of_validation(stored: Artifact, config: Config) -> Drawings:
    summary = ValidationSummary.from_json(stored.summary)
    named = {
        name: str(one.label or one.default_label(name))
        for name, one in config.compute_truth.observables.items()
    }
    plots = cache(
        lambda: report.validation_plots.ValidationPlots(summary, stored.arrays("comparison.npz"), named)
    )
    figures: Drawings = {
        "chi2_ratios": lambda: plots().chi2_ratios(),
        "eigenvector_errors": lambda: plots().eigenvector_errors(),
    }
    if summary.observables:
        figures["observable_ratios"] = lambda: plots().observable_ratios()
        figures["observable_errors"] = lambda: plots().observable_errors()
    with np.load(stored.folder / "comparison.npz") as arrays:
        checks = int((arrays["role"] == CHECK).sum())
    # Profiles need the centre and all four points along each of a form's eigenvectors.
    if not summary.pdf_sets and checks % 4 == 1:
        figures["eigenvector_profiles"] = lambda: plots().eigenvector_profiles()
    return figures


def of_scans(stored: Artifact, config: Config) -> Drawings:
    """The first ``lm_scan.plots`` scans, any later ones that have been drawn before, and all other analyses."""
    summary, present = (
        ScanSummary.from_json(stored.summary),
        {one.stem for one in stored.folder.glob("*.png")},
    )
    files = ((f"scan_{slug(name)}", name) for name in summary.scans)
    scans = dict(islice(files, config.lm_scan.plots)) | {
        file: name for file, name in files if file in present
    }
    figures = (
        _each(scans, lambda name: report.scan_plots.scan_figure(summary.scans[name]))
        | _each(
            {f"removal_{slug(name)}": one for name, one in (summary.removal or {}).items()},
            lambda one: report.scan_plots.removal_figure(one, summary.tolerance),
        )
        | _each(
            {f"contour_{k}": one for k, one in enumerate(summary.contours or [], 1)},
            lambda one: report.scan_plots.contour_figure(one),
        )
    )
    surveys: dict[str, Callable[[Any], Figure]] = {
        "bands": lambda one: report.survey_plots.bands_figure(Bands.from_json(one)),
        "sensitivities": lambda one: report.survey_plots.sensitivities_figure(Sensitivities.from_json(one)),
        "correlations": lambda one: report.survey_plots.correlations_figure(Correlations.from_json(one)),
        "spectra": lambda group: report.survey_plots.spectra_figure(list(map(Spectrum.from_json, group))),
    }
    for kind, figure in surveys.items():
        figures |= _each(_numbered(stored, kind), figure)
    preferred = [Preferences.from_json(one) for one in stored.json("preferences.json") or []]
    figures |= _each(
        {f"chi2_of_{one.parameter}": one for one in preferred},
        lambda one: report.preference_plots.curves_figure(one),
    )
    figures |= _each(
        {f"preferred_{one.parameter}": one for one in preferred},
        lambda one: report.preference_plots.ranges_figure(one),
    )
    if summary.ratio_map:
        figures["ratio_map"] = lambda: report.survey_plots.ratio_map_figure(
            RatioMap.from_json(stored.json("ratio_map.json"))
        )
    return figures


def _hessian_curves(stored: Artifact) -> SetCurves:
    """Release 0.1.0 stored no curves, so for its runs they come from the written set, at its lowest scale."""
    if curves := stored.json("pdfs.json"):
        return SetCurves.from_json(curves)
    from pdfscan.analysis.set_curves import set_curves
    from pdfscan.pdfsets.lhapdf_read import read_set

    pdf_set = read_set(stored.folder / HessianSummary.from_json(stored.summary).set)
    return set_curves([pdf_set], pdf_set.hadron(), pdf_set.q_range[0])


def of_hessian_set(stored: Artifact, _config: Config) -> Drawings:
    return {"pdfs": lambda: report.set_plots.bands_figure(_hessian_curves(stored))}


def of_combination(stored: Artifact, _config: Config) -> Drawings:
    """Release 0.1.0 kept neither the inputs' nor the candidates' curves, so its figures cannot be drawn again."""
    outputs, summary = stored.manifest["outputs"], cache(lambda: CombinationSummary.from_json(stored.summary))
    fits = cache(lambda: EnsembleFits.from_json(stored.json("fits.json")))
    figures: Drawings = {}
    if "pdfs.json" in outputs:
        curves = cache(lambda: SetCurves.from_json(stored.json("pdfs.json")))
        figures["pdfs"] = lambda: report.set_plots.bands_figure(curves())
        figures["ratios"] = lambda: report.set_plots.bands_figure(curves(), as_ratio=True)
        figures["sea_and_gluon"] = lambda: report.combination_plots.sea_and_gluon_figure(
            SeaAndGluon.from_json(stored.json("sea_and_gluon.json")),
            fits() if "fits.json" in outputs else None,
            [one.name for one in summary().inputs],
        )
        if "pion" in stored.summary["hadron"]:
            figures["valence"] = lambda: report.combination_plots.valence_figure(curves())
    if "candidates.json" in outputs:
        figures["candidates"] = lambda: report.combination_plots.candidates_figure(
            summary().models, CandidateCurves.from_json(stored.json("candidates.json"))
        )
    if any("gluon_range" in one for one in stored.summary["models"]):
        figures["fits"] = lambda: report.combination_plots.scans_figure(fits())
    return figures
