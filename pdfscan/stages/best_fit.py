"""The exact best fit, and how well it describes each data set."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdfscan.errors import InputError, StageError
from pdfscan.inference.minimise import fit
from pdfscan.likelihood.covariance import Covariance
from pdfscan.likelihood.tolerance import gaussian_variable
from pdfscan.likelihood.total import PRIORS, SETS, TOTAL, Likelihood
from pdfscan.partons.form import Form
from pdfscan.stages import forms
from pdfscan.stages.approximations import pseudodata_sets
from pdfscan.stages.problem import Problem
from pdfscan.stages.tables_out import write_csv
from pdfscan.storage import save_arrays
from pdfscan.tensors import array, tensor

#: t0 is iterated while the fit moves the median prediction by more than this.
_T0_SETTLED = 0.02
_START_SPREAD = 0.4


@dataclass(frozen=True)
class BestFit:
    parameters: Tensor
    t0: np.ndarray
    covariance: Covariance
    likelihood: Likelihood
    seconds: float


def starting_points(form: Form, count: int, generator: np.random.Generator) -> Tensor:
    """The form's own start, then random ones around it."""
    moves = _START_SPREAD * generator.standard_normal((count, len(form.names)))
    moves[0] = 0
    return form.start + tensor(moves)


def lowest_fit(likelihood: Likelihood, starts: Tensor) -> Tensor | None:
    """The lowest of the fits that converge."""
    solution = fit(likelihood, starts)
    if not solution.converged.any():
        return None
    return solution.parameters[torch.where(solution.converged, solution.value, torch.inf).argmin()]


def find_best_fit(problem: Problem) -> BestFit:
    """t0 is the prediction of the form's own starting point, iterated only if the fit ends far from it."""
    predictor, _ = problem.exact, problem.measurements
    began = time.perf_counter()
    reference = forms.generating_form(problem.config, {})
    t0 = array(predictor.predictions(reference.at_start()).value[0])
    if not np.isfinite(t0).all():
        name = np.repeat(problem.names, predictor.sizes)[~np.isfinite(t0)][0]
        raise InputError(f"datasets.{name}: a prediction is not finite; is a denominator zero?")
    starts = starting_points(
        problem.form, problem.config.sample.starts, np.random.default_rng(problem.config.seed)
    )
    for attempt in range(4):
        covariance = problem.covariance(t0)
        likelihood = problem.likelihood(problem.data_term(predictor, covariance))
        if (best := lowest_fit(likelihood, starts)) is None:
            raise StageError(
                "the fit did not converge; try 'sample.starts: 10', other starting values or narrower priors"
            )
        fitted = problem.predictions(best[None])[0]
        moved = np.median(np.abs(fitted - t0) / np.maximum(np.abs(t0), 1e-300))
        if problem.config.likelihood.definition != "t0" or moved < _T0_SETTLED or attempt == 3:
            break
        t0, starts = fitted, best[None]
    assert best is not None
    return BestFit(best, t0, covariance, likelihood, time.perf_counter() - began)


def describe_fit(problem: Problem, best: BestFit, folder: Path) -> dict[str, Any]:
    """Write data against theory, and return the ``best_fit`` entry of the summary."""
    chi2, points = best.likelihood.breakdown(best.parameters[None])[0], best.likelihood.points(None)[0]
    theory, pseudo = problem.predictions(best.parameters[None])[0], pseudodata_sets(problem.config)
    arrays, rows = {}, []
    for k, (name, one) in enumerate(problem.measurements.items()):
        own = theory[best.covariance.spans[k]]
        shifts = array(best.covariance.shifts(k, tensor(one.values - own)))
        arrays[name] = np.array([one.values, own, shifts, *best.covariance.errors(k)])
        rows += [
            (name, name in pseudo, row, *values)
            for row, values in zip(one.rows.tolist(), arrays[name].T.tolist())
        ]
    save_arrays(folder / "points.npz", {f"set/{name}": values for name, values in arrays.items()})
    header = [
        "dataset",
        "pseudodata",
        "row",
        "data",
        "theory",
        "systematic_shift",
        "uncorrelated_error",
        "total_error",
    ]
    write_csv(folder / "points.csv", header, rows)
    sets = zip(
        problem.names,
        chi2[SETS].tolist(),
        points.tolist(),
        gaussian_variable(chi2[SETS], tensor(points)).tolist(),
    )
    return {
        "chi2": float(chi2[TOTAL]),
        "points": int(points.sum()),
        "prior_chi2": float(chi2[PRIORS]),
        "parameters": dict(zip(problem.form.names, best.parameters.tolist())),
        "datasets": {
            name: {"chi2": own, "points": n, "s": s, "pseudodata": name in pseudo} for name, own, n, s in sets
        },
        "seconds": best.seconds,
    }
