"""The functions with which Python starts: ``fit``, ``run``, ``load``, ``predict`` and ``profile``.

All take ``settings``, which are what ``--set`` takes on the command line, by dotted key, and a ``device``,
"cpu" or "cuda".
"""

import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pdfscan.analysis.results.profile import Profile
from pdfscan.api.fit import Fit
from pdfscan.api.origins import InMemory, InRun
from pdfscan.api.results import Prediction
from pdfscan.config import Config, load_config
from pdfscan.config.references import first_present, require_files
from pdfscan.errors import InputError
from pdfscan.user_code import classes_by_file
from pdfscan.workflow.figures import draw_figures
from pdfscan.workflow.machine import Machine
from pdfscan.workflow.pipeline import Pipeline, require_passed
from pdfscan.workflow.stage import LAST_STAGE, STAGES

Settings = Mapping[str, Any]


def _require_inputs(config: Config, called: str) -> None:
    """Name all missing files of a fit and its observables at once. ``called`` stands for it in a command."""
    needed = config.fit_sections | {"observables": config.observables}
    require_files(
        needed | {"targets": {name: first_present(sets) for name, sets in config.targets.items()}}, called
    )


def _called(config: str | Path | Settings) -> str:
    return shlex.quote(str(config.get("extends", "CONFIG") if isinstance(config, Mapping) else config))


def _pipeline(
    config: str | Path, run_dir: str | Path | None, settings: Settings | None, device: str
) -> Pipeline:
    if isinstance(config, Mapping):
        raise InputError(
            "a run needs a file or a bundled name, by which its stages can be run again; "
            "give changes to it as settings, or fit a mapping with pdfscan.fit"
        )
    return Pipeline.open(config, run_dir, classes_by_file(settings or {}), Machine(device))


def fit(config: str | Path | Settings, settings: Settings | None = None, device: str = "cpu") -> Fit:
    """Fit in memory, with no run folder and no training. Scans are as quick as in a run, and end on the exact chi2.

    ``config`` is a mapping with the keys of a YAML file, the path of such a file, or a bundled name.

    >>> small = pdfscan.fit({
    ...     "datasets": {"NMC_NC_NOTFIXED_P_EM-SIGMARED": {"variant": "legacy"}},
    ...     "parametrisation": {"priors": {"width": 0.1}},
    ... })
    >>> small.scan("u", x=0.1, q=5).upper.status
    'ok'
    """
    loaded = load_config(config, settings or {})
    _require_inputs(loaded, _called(config))
    return Fit(InMemory(loaded, Machine(device)))


def load(
    config: str | Path,
    run_dir: str | Path | None = None,
    settings: Settings | None = None,
    device: str = "cpu",
    *,
    pdf: str | Path | None = None,
) -> Fit:
    """Open a run, by default the one in ``runs/`` that has the configuration's name. Nothing is computed yet.

    With ``pdf`` it is the run that ``profile`` has made of that set.

    >>> pdfscan.load("default").best_fit.points > 3000
    True
    """
    from pdfscan.workflow.profile import profiling

    pipeline = _pipeline(config, run_dir, settings, device)
    return Fit(InRun(pipeline if pdf is None else profiling(pipeline, str(pdf))))


def run(
    config: str | Path,
    run_dir: str | Path | None = None,
    settings: Settings | None = None,
    device: str = "cpu",
    until: str = LAST_STAGE,
) -> Fit:
    """Run the stages that are missing or stale, up to ``until``, and open the run.

    >>> pdfscan.run("default", until="hessian").summary("hessian")["set"]
    'default_hessian'
    """
    if until not in STAGES:
        raise InputError(f"until: must be one of {', '.join(STAGES)}")
    pipeline = _pipeline(config, run_dir, settings, device)
    stages = pipeline.plan(until)
    pipeline.require_files(stages)
    for stage in stages:
        stored, _ = pipeline.execute(stage)
        for fault in draw_figures(pipeline, stage, stored):
            warnings.warn(fault, stacklevel=2)
        require_passed(stored)
    return Fit(InRun(pipeline))


def predict_with(
    config: Config, called: str, pdf: str, machine: Machine, evolve: bool, scales: bool
) -> Prediction:
    _require_inputs(config, called)
    with machine.active():
        from pdfscan.config.build import predict

        return Prediction(**predict.predict(config, pdf, evolve, scales))


def predict(
    config: str | Path | Settings,
    pdf: str | Path,
    settings: Settings | None = None,
    device: str = "cpu",
    *,
    evolve: bool = False,
    scales: bool = False,
) -> Prediction:
    """The predictions, chi2 and observables of a configuration for the LHAPDF set ``pdf``, given as SET[/MEMBER].

    Without a member, the result has the set's ``uncertainties``. With ``evolve`` the set is read only at Q0, and
    not from its own grid at every scale. ``scales`` adds the ``scale_bands``.

    >>> member = pdfscan.predict("default", "runs/default/hessian/current/default_hessian/1", evolve=True)
    >>> member.pdf
    'default_hessian/1'
    """
    loaded = load_config(config, settings or {})
    return predict_with(loaded, _called(config), str(pdf), Machine(device), evolve, scales)


def profile(
    config: str | Path,
    pdf: str | Path | None = None,
    run_dir: str | Path | None = None,
    settings: Settings | None = None,
    device: str = "cpu",
) -> Profile:
    """Update the published set ``pdf`` with the data of ``config``, and write all that ``pdfscan profile`` does.

    >>> from pathlib import Path
    >>> _ = Path("nmc.yaml").write_text("datasets: {NMC_NC_NOTFIXED_P_EM-SIGMARED: {variant: legacy}}")
    >>> result = pdfscan.profile("nmc.yaml", "runs/default", settings={"tolerance.delta_chi2": 100})
    >>> result.chi2.after < result.chi2.before
    True
    """
    from pdfscan.workflow import profile

    pipeline = profile.profiling(
        _pipeline(config, run_dir, settings, device), None if pdf is None else str(pdf)
    )
    return profile.profile(pipeline)[0]
