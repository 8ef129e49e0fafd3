"""One-dimensional scans and what is built on them: data-set removal and contours. Results are JSON values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdfscan.ensembles.pdfset import sigmas, uncertainty
from pdfscan.errors import InputError
from pdfscan.inference.lagrange import AT_LIMIT, FAILED, OK, STATUSES, Ends, Scanner
from pdfscan.jet import Jet
from pdfscan.likelihood.total import PRIORS, SETS, TOTAL
from pdfscan.stages.config import terms
from pdfscan.stages.fitted import Fitted
from pdfscan.tensors import array, indices, tensor
from pdfscan.theory.expressions import Formula, leaves
from pdfscan.theory.observables import Function, Observables

#: A scan has found a lower minimum if Delta chi2 is below minus this share of the tolerance.
_LOWER = 1e-3


def label(name: str, definition: Any) -> str:
    if definition.label:
        return str(definition.label)
    if isinstance(definition, terms.Pdf):
        at = [
            form.format(value)
            for form, value in (("x = {:g}", definition.x), ("Q = {:g} GeV", definition.q))
            if value
        ]
        return f"{definition.pdf} at {', '.join(at)}" if at else definition.pdf
    if isinstance(definition, terms.Moment):
        return f"<x^{definition.power:g}> of {definition.moment} at Q = {definition.q:g} GeV"
    return f"{name} [pb]" if isinstance(definition, terms.Inclusive) else name


def member_values(fitted: Fitted, observables: Observables) -> np.ndarray:
    """The observables (member, observable) on the eigenvector sets."""
    return array(observables(fitted.problem.form.at(Jet(fitted.eigenvectors.members))).value)


def hessian_intervals(
    fitted: Fitted, observables: Observables, confidence: float | None = None
) -> np.ndarray:
    """The central value and the two ends of Eq. (10), (3, observable)."""
    central, down, up = uncertainty(member_values(fitted, observables), "hessian")
    shrunk = fitted.problem.tolerance.at(confidence).shrunk
    return np.array([central, central - shrunk * down, central + shrunk * up])


def end_values(ends: Ends) -> np.ndarray:
    """The observable at each end, and NaN where there is no interval."""
    return array(torch.where(ends.status <= AT_LIMIT, ends.values[:, 0], torch.nan))


def lower_minimum(scanner: Scanner, names: Sequence[str]) -> dict[str, Any] | None:
    delta, parameters = scanner.lowest
    if delta > -_LOWER * scanner.tolerance.delta_chi2:
        return None
    return {"delta_chi2": delta, "parameters": dict(zip(names, parameters.tolist()))}


def describe_ends(fitted: Fitted, ends: Ends, checked: Sequence[bool]) -> list[dict[str, Any]]:
    outside = None if all(checked) else fitted.outside_training(ends.parameters).tolist()
    described = []
    columns = zip(
        end_values(ends).tolist(), ends.status.tolist(), ends.change.tolist(), ends.penalty.tolist()
    )
    for row, (value, status, change, penalty) in enumerate(columns):
        described.append(
            {
                "value": value if status <= AT_LIMIT else None,
                "status": STATUSES[status],
                "delta_chi2_plus_penalty": change[TOTAL] + penalty,
                "delta_chi2": change[TOTAL],
                "penalty": penalty,
                "prior_delta_chi2": change[PRIORS],
                "prior_dominated": bool(ends.prior_dominated[row]),
                "checked": checked[row],
                "reached": float(ends.values[row, 0]),
                "parameters": dict(zip(fitted.problem.form.names, ends.parameters[row].tolist())),
            }
            | ({} if outside is None else {"outside_training_region": outside[row]})
        )
    return described


def _is_checked(fitted: Fitted, formula: Formula) -> bool:
    learned = fitted.trained.observables.values() if fitted.trained else ()
    return fitted.checked and not any(
        isinstance(leaf, Function) and leaf.evaluate in learned for leaf in leaves(formula)
    )


def require_scannable(fitted: Fitted, names: Sequence[str], observables: Observables) -> None:
    at_best = observables(fitted.problem.form.at(Jet.variables(fitted.best[None])))
    for name, value, slope in zip(names, at_best.value[0].tolist(), at_best.slope[0].norm(dim=0).tolist()):
        if not np.isfinite([value, slope]).all():
            raise InputError(f"observables.{name}: is not finite at the best fit; is a denominator zero?")
        if slope <= 1e-11 * abs(value):
            raise InputError(
                f"observables.{name}: is {value:g} whatever the parameters, so it cannot be scanned"
            )


def scan(
    fitted: Fitted, formulas: Mapping[str, Formula], labels: Mapping[str, str], points: int
) -> dict[str, Any]:
    """Intervals and profiles of about ``points`` points, of which the outermost lie just beyond the ends."""
    scanner, observables = fitted.scanner(), fitted.observables(list(formulas.values()))
    require_scannable(fitted, list(formulas), observables)
    rays, ends = scanner.intervals(observables)
    scanner.look_for_lower_valleys(observables, rays, ends)
    side = points // 2
    profile = scanner.profile(observables, rays, ends, tensor(np.arange(1, side + 1) / max(side - 0.75, 1)))
    hessian = hessian_intervals(fitted, observables).T.tolist()
    described = describe_ends(
        fitted, ends, [_is_checked(fitted, formula) for formula in formulas.values() for _ in range(2)]
    )
    table = array(torch.cat([profile.values, profile.penalty[:, None], profile.change], 1)).reshape(
        len(formulas), 2 * side, -1
    )
    usable = array((profile.status == OK) & profile.change[:, TOTAL].isfinite()).reshape(len(formulas), -1)
    scans = {}
    for k, name in enumerate(formulas):
        central = np.zeros(table.shape[2])
        central[0] = hessian[k][0]
        rows = np.vstack([table[k][usable[k]], central])
        values, penalty, *change = rows[rows[:, 0].argsort()].T.tolist()
        scans[name] = {
            "label": labels[name],
            "central": hessian[k][0],
            "lower": described[2 * k],
            "upper": described[2 * k + 1],
            "hessian": {"lower": hessian[k][1], "upper": hessian[k][2]},
            "tolerance": str(scanner.tolerance),
            "profile": {
                "values": values,
                "delta_chi2": change[TOTAL],
                "penalty": penalty,
                "priors": change[PRIORS],
                "datasets": {
                    key: own
                    for key, own, weight in zip(fitted.names, change[SETS], fitted.weights[0])
                    if weight
                },
            },
        }
    return {"scans": scans, "lower_minimum": lower_minimum(scanner, scanner.form.names)}


def removal(fitted: Fitted, names: Sequence[str]) -> dict[str, Any]:
    """Figs. 11-13: the scans without each data set in turn, each from its own minimum."""
    present = np.flatnonzero(fitted.weights[0])
    if len(present) < 2:
        raise InputError("lm_scan.removal: needs at least two data sets")
    weights = fitted.weights * np.vstack([np.ones(len(fitted.names)), 1 - np.eye(len(fitted.names))[present]])
    likelihoods = fitted.weighted(weights)
    origins, converged = fitted.minima(likelihoods, fitted.best)
    scanner = Scanner(likelihoods, origins, fitted.problem.tolerance)
    studies = {}
    for name in names:
        formula = fitted.formulas.single(name)
        observables = fitted.observables([formula])
        require_scannable(fitted, [name], observables)
        _, ends = scanner.intervals(observables, torch.arange(len(weights)))
        ends.status[~converged.repeat_interleave(2)] = FAILED
        described = describe_ends(fitted, ends, [_is_checked(fitted, formula)] * len(ends.t))
        for end in described:
            del end["parameters"]
        centres = scanner.values(observables, origins)[:, 0].tolist()
        everything, *rows = (
            {"central": c, "lower": low, "upper": up}
            for c, low, up in zip(centres, described[::2], described[1::2])
        )
        studies[name] = everything | {
            "label": label(name, fitted.formulas.definitions[name]),
            "hessian": dict(zip(("lower", "upper"), hessian_intervals(fitted, observables)[1:, 0].tolist())),
            "without": dict(zip((fitted.names[k] for k in present), rows)),
        }
    return {"removal": studies}


def _contour(
    fitted: Fitted, observables: Observables, confidence: float | None, directions: Tensor
) -> dict[str, Any]:
    scanner, count = fitted.scanner(confidence), len(directions)
    _, ends = scanner.ends(observables, indices([[0, 1]] * count), directions, indices([0] * count))
    return {
        "tolerance": str(scanner.tolerance),
        "coverage": 1 - float(np.exp(-(sigmas(scanner.tolerance.confidence) ** 2) / 2)),
        "values": ends.values.tolist(),
        "status": [STATUSES[status] for status in ends.status.tolist()],
        "delta_chi2_plus_penalty": (ends.change[:, TOTAL] + ends.penalty).tolist(),
    }


def contour(fitted: Fitted, names: Sequence[str], count: int) -> dict[str, Any]:
    """Fig. 14, at the tolerance and at 68% CL. ``coverage`` is that of the region, for a Gaussian."""
    observables = fitted.observables([fitted.formulas.single(name) for name in names])
    require_scannable(fitted, names, observables)
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    directions = tensor(np.column_stack([np.cos(angles), np.sin(angles)]))
    levels = [68.0, None] if sigmas(fitted.problem.tolerance.confidence) > 1.1 else [None]
    result = {
        "observables": list(names),
        "labels": [label(name, fitted.formulas.definitions[name]) for name in names],
        "central": member_values(fitted, observables)[0].tolist(),
        "levels": [_contour(fitted, observables, level, directions) for level in levels],
    }
    return {"contours": [result]}
