"""pdfscan from Python. docs/python.md describes it."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pdfscan.errors import InputError
from pdfscan.stages.config.load import validate_observable
from pdfscan.stages.config.references import require_files
from pdfscan.stages.machine import Machine
from pdfscan.stages.names import STAGES
from pdfscan.stages.pipeline import Pipeline, require_passed

if TYPE_CHECKING:
    from pdfscan.stages.fitted import Fitted
    from pdfscan.theory.expressions import Formula

Definition = str | Mapping[str, Any]


class Fit:
    """A finished run. Its tables and networks are loaded once, by the first call that needs them."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    @cached_property
    def _fitted(self) -> "Fitted":
        from pdfscan.stages.fitted import Fitted

        config = self._pipeline.config
        return Fitted(config, self._pipeline.inputs("lm-scan"), config.lm_scan.weights)

    def summary(self, stage: str) -> dict[str, Any]:
        """A stage's saved results."""
        status = self._pipeline.statuses([stage], [stage])[stage] if stage in STAGES else None
        if status is None or status.artifact is None or status.state not in ("current", "failed"):
            raise InputError(f"the stage '{stage}' is {status.state if status else 'unknown'}")
        return status.artifact.summary

    @property
    def parameters(self) -> dict[str, float]:
        """The free parameters at the best fit."""
        with self._pipeline.machine.active():
            return dict(zip(self._fitted.problem.form.names, self._fitted.best.tolist()))

    def _rows(self, parameters: Any) -> Any:
        from pdfscan.tensors import tensor

        best = self.parameters
        if parameters is None or isinstance(parameters, Mapping):
            if unknown := set(parameters or ()) - set(best):
                raise InputError(f"there is no free parameter '{unknown.pop()}'")
            parameters = list((best | dict(parameters or {})).values())
        rows = np.atleast_2d(np.asarray(parameters, dtype=float))
        if rows.shape[1:] != (len(best),):
            raise InputError(f"parameters need the shape (n, {len(best)}), not {rows.shape}")
        return tensor(rows)

    def chi2(self, parameters: Any = None, surrogate: bool = False) -> dict[str, Any]:
        """Arrays of the ``total``, the ``priors``' share and the ``datasets``' own chi2, and the ``penalty``.

        ``parameters`` is an array (n, parameters), or a mapping of changes to the best fit.
        """
        from pdfscan.likelihood.total import PRIORS, SETS, TOTAL
        from pdfscan.tensors import array

        with self._pipeline.machine.active():
            fitted = self._fitted
            likelihood = fitted.likelihoods[0 if surrogate else -1]
            chi2, best = likelihood.breakdown(self._rows(parameters)), likelihood.breakdown(fitted.best[None])
            penalty = fitted.problem.tolerance.penalty(best, chi2 - best, likelihood.points(None))
        sets = dict(zip(fitted.names, array(chi2[:, SETS]).T))
        return {
            "total": array(chi2[:, TOTAL]),
            "priors": array(chi2[:, PRIORS]),
            "penalty": array(penalty),
            "datasets": sets,
        }

    def _formula(self, what: Definition, x: float | None, q: float | None) -> tuple["Formula", str]:
        from pdfscan.stages.scans import label

        formulas = self._fitted.formulas
        if isinstance(what, str) and what in formulas.definitions and x is None and q is None:
            return formulas.single(what), label(what, formulas.definitions[what])
        definition = validate_observable({"pdf": what, "x": x, "q": q} if isinstance(what, str) else what)
        require_files(definition, "CONFIG")
        return formulas.of(definition), label(getattr(definition, "process", "observable"), definition)

    def values(
        self, what: Definition, parameters: Any = None, *, x: float | None = None, q: float | None = None
    ) -> np.ndarray:
        """An observable (n,) at the best fit, or at other ``parameters``."""
        from pdfscan.jet import Jet
        from pdfscan.tensors import array

        with self._pipeline.machine.active():
            observables = self._fitted.observables([self._formula(what, x, q)[0]])
            return array(observables(self._fitted.problem.form.at(Jet(self._rows(parameters)))).value[:, 0])

    def scan(
        self, what: Definition, *, x: float | None = None, q: float | None = None, points: int | None = None
    ) -> dict[str, Any]:
        """Scan an expression in PDFs, a configured observable, or a definition as in the YAML.

        The result is that of an entry of ``scans`` in the summary of ``lm-scan``.
        """
        from pdfscan.stages import scans
        from pdfscan.stages.approximations import approximations
        from pdfscan.stages.config.settings import MAX_SCAN_POINTS

        config = self._pipeline.config
        if points is not None and not 3 <= points <= MAX_SCAN_POINTS:
            raise InputError(f"points: must be between 3 and {MAX_SCAN_POINTS}")
        with self._pipeline.machine.active():
            formula, label = self._formula(what, x, q)
            found = scans.scan(
                self._fitted, {label: formula}, {label: label}, points or config.lm_scan.points
            )
        return {
            **found["scans"][label],
            "lower_minimum": found["lower_minimum"],
            "approximations": approximations(config, True),
        }

    def plot(self, scan: dict[str, Any], path: str | Path) -> None:
        """Draw a scan as ``path`` with the endings .png and .pdf."""
        from pdfscan.report.scan_plots import draw_scan

        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        draw_scan(
            path.with_suffix("") if path.suffix in (".png", ".pdf") else path,
            scan,
            self._pipeline.config.tolerance.delta_chi2,
        )


def load(
    config: str | Path,
    run_dir: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "cpu",
) -> Fit:
    """Open a run. ``settings`` are what ``--set`` takes, by dotted key."""
    return Fit(Pipeline.open(config, run_dir, settings or {}, Machine(device)))


def run(
    config: str | Path,
    run_dir: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "cpu",
    until: str = STAGES[-1],
) -> Fit:
    """Run the stages that are missing or stale, up to ``until``, and open the run."""
    if until not in STAGES:
        raise InputError(f"until: must be one of {', '.join(STAGES)}")
    pipeline = Pipeline.open(config, run_dir, settings or {}, Machine(device))
    stages = STAGES[: STAGES.index(until) + 1]
    pipeline.require_files(stages)
    for stage in stages:
        require_passed(pipeline.execute(stage)[0])
    return Fit(pipeline)


def predict_with(pipeline: Pipeline, pdf: str) -> dict[str, Any]:
    with pipeline.machine.active():
        from pdfscan.stages import predict

        return predict.predict(pipeline, pdf)


def predict(
    config: str | Path, pdf: str | Path, settings: Mapping[str, Any] | None = None, device: str = "cpu"
) -> dict[str, Any]:
    """What ``pdfscan predict`` writes as JSON."""
    return predict_with(Pipeline.open(config, None, settings or {}, Machine(device)), str(pdf))
