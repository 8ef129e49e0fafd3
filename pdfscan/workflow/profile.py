"""The command ``profile``: fit a published set's error directions to new data, and show it before and after."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pdfscan.analysis.results.profile import ObservableChange, Profile
from pdfscan.artifacts import Artifact
from pdfscan.config import Config
from pdfscan.config.fit import PdfInput
from pdfscan.config.references import require_files, split_member
from pdfscan.errors import InputError
from pdfscan.report.drawings import draw_into
from pdfscan.report.tables_out import write_csv, write_pulls
from pdfscan.storage import save_json
from pdfscan.workflow.pipeline import Pipeline, require_passed

if TYPE_CHECKING:
    from pdfscan.analysis.profiling import Update

#: The scales in GeV at which the page shows the PDFs.
_SCALES = (2.0, 100.0)


def profiling(pipeline: Pipeline, pdf: str | None) -> Pipeline:
    """``pipeline`` with the set ``pdf`` as its form. Its run is named after both, so the plain run stays as it is."""
    config, (name, *words) = pipeline.config, pipeline.arguments
    given = list(zip(words[::2], words[1::2]))
    changes: dict[str, object] = {}
    if pdf is not None:
        whole, member = split_member(pdf)
        if member is not None:
            raise InputError(f"--pdf: a single member has no errors to profile; name the whole set, {whole}")
        require_files({"--pdf": PdfInput(set=pdf)}, f"{name} --pdf {pdf}")
        changes |= {
            "name": f"{config.name}_{Path(pdf).resolve().name.removesuffix('.tar.gz')}",
            "sample.around": "fit",
            "meta_combine.inputs": ["self"],
        }
        if config.parametrisation.set is None:
            changes |= {"parametrisation": None, "parametrisation.hadron": config.parametrisation.hadron}
        changes |= {"parametrisation.form": "published", "parametrisation.set": pdf}
    elif config.parametrisation.set is None:
        raise InputError("--pdf: name the set that is to be profiled")
    settings = [value for option, value in given if option == "--set"]
    settings += [f"{key}={json.dumps(value)}" for key, value in changes.items()]
    return Pipeline.open(name, dict(given).get("--run-dir"), settings, pipeline.machine)


def _result(config: Config, update: "Update", stored: Mapping[str, Artifact]) -> Profile:
    from pdfscan.config.build.approximations import approximations
    from pdfscan.config.build.formulas import Formulas
    from pdfscan.config.build.model import build_tolerance

    model, hessian = update.surface.model, stored["hessian"].summary
    formulas, observables = Formulas(config, model, config.all_observables), {}
    for name, definition in config.observables.items():
        if not definition.needs_fit:
            before, after = update.intervals(formulas.all(name))
            label = str(definition.label or definition.default_label(name))
            observables[name] = ObservableChange(label=label, before=before, after=after)
    total, datasets, penalty = update.chi2()
    best = model.form.parameters.named(update.after[0])
    assert config.parametrisation.set is not None
    return Profile(
        pdf=Path(config.parametrisation.set.set).name.removesuffix(".tar.gz"),
        set=str(stored["hessian"].folder / hessian["set"]),
        tolerance=str(build_tolerance(config)),
        chi2=total,
        penalty=penalty,
        datasets=datasets,
        shifts=update.shifts(),
        theory_parameters={name: best[name] for name in config.theory_parameters if name in best},
        observables=observables,
        warnings=stored["sample"].summary["warnings"] + hessian["warnings"],
        approximations=approximations(config, observables=True),
    )


def _write_page(config: Config, update: "Update", result: Profile, folder: Path) -> None:
    """The page, with its figures and the tables of the points."""
    import numpy as np

    from pdfscan.analysis.set_curves import compared, usual_values
    from pdfscan.confidence import exact_level
    from pdfscan.config.build.model import written_tolerance
    from pdfscan.config.build.pulls import data_against_theory
    from pdfscan.config.build.written_sets import hessian_set
    from pdfscan.report import page, profile_plots

    model, minimum, tolerance = update.surface.model, update.surface.minimum, written_tolerance(config)
    assert minimum is not None
    sets, pulls, confidence = {}, [], config.tolerance.confidence
    for label, members in ((result.pdf, update.before), ("profiled", update.after)):
        sets[label] = hessian_set(config, model, members, tolerance, label, "")
        theory, lower, upper = update.ends(model.predictions(members))
        found = data_against_theory(config, model, theory, minimum.t0)
        pulls.append(found.with_band(lower, upper, confidence))
    write_pulls(folder, pulls[1])
    first, hadron = sets[result.pdf], model.form.hadron
    scales = np.unique(np.clip(np.maximum(_SCALES, model.evolution.qcd.q0), *first.q_range)).tolist()
    curves = [
        compared(sets, usual_values([first], hadron, q), hadron, exact_level(confidence)) for q in scales
    ]
    spectra = {name: one.spectrum() for name, one in config.observables.items()}
    figures = profile_plots.figures(result, curves, pulls[0], pulls[1], spectra)
    pictures = draw_into(folder, figures, bool(config.pseudodata_sets))
    title = f"{result.pdf} with the data of {config.name.removesuffix('_' + result.pdf)}"
    html = page.render("profile.html.jinja", title, result.approximations, result=result, pictures=pictures)
    (folder / "profile.html").write_text(html, encoding="utf-8")


def profile(pipeline: Pipeline) -> tuple[Profile, Path]:
    """Bring the fit and its Hessian set up to date. Returns the comparison, and the folder that it was written to.

    ``pipeline`` comes from ``profiling``.
    """
    config, stored = pipeline.config, {}
    pipeline.require_files(["sample", "hessian", "lm-scan"])
    for stage in pipeline.with_inputs(["hessian"]):
        stored[stage], _ = pipeline.execute(stage)
        require_passed(stored[stage])
    with pipeline.machine.active():
        from pdfscan.analysis.profiling import Update
        from pdfscan.config.build.model import written_tolerance
        from pdfscan.tensors import tensor
        from pdfscan.workflow.stored_fit import load_surface

        surface = load_surface(config, {"sample": stored["sample"]})
        members = tensor(stored["hessian"].arrays("members.npz")["parameters"])
        directions = [name for name in surface.form.parameters.names if name not in config.theory_parameters]
        update = Update.of(
            surface, members, written_tolerance(config), directions, config.tolerance.confidence
        )
        result, folder = _result(config, update, stored), pipeline.run.folder / "profile"
        folder.mkdir(parents=True, exist_ok=True)
        save_json(folder / "profile.json", result)
        write_csv(folder / "profile.csv", result.table())
        _write_page(config, update, result, folder)
    return result, folder
