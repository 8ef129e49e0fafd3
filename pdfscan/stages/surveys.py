"""Analyses over many PDF values: bands, the ratio map, sensitivities and correlations. Results are JSON values."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from pdfscan.ensembles.pdfset import cosines, gradients, sigmas, uncertainty
from pdfscan.errors import InputError, naming
from pdfscan.inference.lagrange import AT_LIMIT, RUNAWAY, STATUSES, UNBOUNDED
from pdfscan.likelihood.total import SETS
from pdfscan.partons import flavours, xgrid
from pdfscan.stages import scans
from pdfscan.stages.config import terms
from pdfscan.stages.config.settings import Bands, Curves, RatioMap
from pdfscan.stages.fitted import Fitted
from pdfscan.stages.pdf_sets import load_set
from pdfscan.tensors import array
from pdfscan.theory.expressions import Call
from pdfscan.theory.observables import Density

RATIOS_PER_UNIT = 320


def _densities(
    fitted: Fitted, settings: Curves | RatioMap, x: Sequence[float]
) -> tuple[float, list[Density]]:
    """The scale, and xf for each flavour and x."""
    q = settings.q or fitted.problem.evolution.qcd.q0
    return q, [fitted.formulas.density(name, q, at) for name in settings.flavours for at in x]


def _positive(fitted: Fitted, settings: Curves | RatioMap) -> bool:
    """Whether the form keeps these PDFs from crossing zero."""
    return fitted.problem.form.positive and settings.q in (None, fitted.problem.evolution.qcd.q0)


def _x_points(settings: Curves) -> list[float]:
    return [float(f"{x:.6g}") for x in xgrid.spaced(settings.x_min, settings.x_max, settings.points)]


def bands(fitted: Fitted, settings: Bands) -> dict[str, Any]:
    """Fig. 8. Each curve is a list of (central, lower, upper), each of them (flavour, x)."""
    x = _x_points(settings)
    q, densities = _densities(fitted, settings, x)
    scanner, shape = fitted.scanner(settings.confidence), (len(settings.flavours), len(x))
    observables = fitted.observables(densities)
    hessian = scans.hessian_intervals(fitted, observables, settings.confidence)
    _, ends = scanner.intervals(observables, positive=_positive(fitted, settings))
    mixing = np.transpose(
        [flavours.combinations(fitted.config.parametrisation.hadron)[name] for name in settings.flavours]
    )
    overlays, along = {}, {}
    for entry in settings.overlay:
        with naming("lm_scan.bands.overlay"):
            pdf_set = load_set(entry)
            central, down, up = uncertainty(
                (pdf_set.xf(np.array(x), np.array([q]))[:, :, 0] @ mixing).mT, pdf_set.error_type
            )
        factor = sigmas(scanner.tolerance.confidence) / pdf_set.sigmas
        overlays[pdf_set.name] = [central, central - factor * down, central + factor * up]
    for name in settings.ends_of:
        _, own = fitted.scanner().intervals(fitted.observables([fitted.formulas.single(name)]))
        for value, curve in zip(
            own.values[:, 0].tolist(), array(scanner.values(observables, own.parameters))
        ):
            along[f"{name} = {value:.3g}"] = curve.reshape(shape)
    result = {
        "q": q,
        "x": x,
        "flavours": list(settings.flavours),
        "tolerance": str(scanner.tolerance),
        "scan": np.vstack([hessian[:1], scans.end_values(ends).reshape(-1, 2).T]).reshape(3, *shape),
        "status": np.array(STATUSES)[array(ends.status)].reshape(-1, 2).T.reshape(2, *shape),
        "prior_dominated": array(ends.prior_dominated).reshape(-1, 2).T.reshape(2, *shape),
        "hessian": hessian.reshape(3, *shape),
        "overlays": overlays,
        "ends": along,
    }
    return {"bands": [result], "lower_minimum": scans.lower_minimum(scanner, scanner.form.names)}


def ratio_units(settings: RatioMap) -> int:
    count = len(settings.flavours) * len(settings.x)
    return -(-count * (count - 1) // 2 // RATIOS_PER_UNIT)


def ratio_part(fitted: Fitted, settings: RatioMap, unit: int) -> dict[str, Any]:
    """Scan a share of the ratios above the diagonal; the profile of 1 / R is that of R."""
    _, densities = _densities(fitted, settings, settings.x)
    pairs = list(combinations(range(len(densities)), 2))[
        unit * RATIOS_PER_UNIT : (unit + 1) * RATIOS_PER_UNIT
    ]
    scanner = fitted.scanner()
    observables = fitted.observables([Call("/", (densities[i], densities[j])) for i, j in pairs])
    _, ends = scanner.intervals(observables, positive=_positive(fitted, settings))
    columns = (ends.values[:, 0], ends.status, ends.prior_dominated)
    rows = [[i, j, *row] for (i, j), *row in zip(pairs, *(column.view(-1, 2).tolist() for column in columns))]
    return {"ratio_rows": rows, "lower_minimum": scans.lower_minimum(scanner, scanner.form.names)}


def ratio_map(fitted: Fitted, settings: RatioMap, rows: Sequence[Any]) -> dict[str, Any]:
    """Fig. 9 from all parts. Matrices are (numerator, denominator), each running over flavours and then x."""
    q, densities = _densities(fitted, settings, settings.x)
    members = scans.member_values(fitted, fitted.observables(densities))
    with np.errstate(all="ignore"):
        central, down, up = uncertainty(members[:, :, None] / members[:, None], "hessian")
    values, status = np.full((2, *central.shape), np.nan), np.full((2, *central.shape), -1)
    priors = np.zeros(status.shape, dtype=bool)
    for i, j, own, own_status, own_priors in rows:
        values[:, i, j], status[:, i, j], priors[:, i, j], priors[::-1, j, i] = (
            own,
            own_status,
            own_priors,
            own_priors,
        )
        for side, (value, kind) in enumerate(zip(own, own_status)):
            # Where R runs to zero its inverse runs away, and the other way round.
            shrinks = value / central[i, j] < (0.1 if kind == AT_LIMIT else 0.1 / RUNAWAY)
            inverse = UNBOUNDED if kind <= AT_LIMIT and shrinks else AT_LIMIT if kind == UNBOUNDED else kind
            values[1 - side, j, i], status[1 - side, j, i] = 1 / value if value else np.nan, inverse
    values[status > AT_LIMIT] = np.nan
    return {
        "q": q,
        "x": list(settings.x),
        "flavours": list(settings.flavours),
        "tolerance": str(fitted.problem.tolerance),
        "ratios": 2 * len(rows),
        "status_counts": {name: int((status == k).sum()) for k, name in enumerate(STATUSES)},
        "scan": np.array([central, *values]),
        "hessian": np.array([central, central - down, central + up]),
        "status": np.array([*STATUSES, ""])[status],
        "prior_dominated": priors,
    }


def sensitivities(fitted: Fitted, settings: Curves) -> dict[str, Any]:
    """The L2 sensitivity (flavour, x) of each set: its change of chi2 when xf rises by its Hessian uncertainty."""
    x = _x_points(settings)
    q, densities = _densities(fitted, settings, x)
    pdfs = gradients(scans.member_values(fitted, fitted.observables(densities)), "hessian")
    change = array(fitted.eigenvectors.change[:, SETS])
    chi2 = (change[::2] - change[1::2]) / 2
    values = (np.linalg.norm(chi2, axis=0)[:, None] * cosines(chi2, pdfs)).reshape(
        len(fitted.names), -1, len(x)
    )
    result = {"q": q, "x": x, "flavours": list(settings.flavours), "tolerance": str(fitted.problem.tolerance)}
    return {
        "sensitivities": [
            result
            | {"datasets": {name: own for name, own, w in zip(fitted.names, values, fitted.weights[0]) if w}}
        ]
    }


def _series(fitted: Fitted, name: str) -> tuple[np.ndarray, dict[str, Any]]:
    """The values (member, bin) of an observable or a data set's theory, and what describes its bins."""
    problem, about = fitted.problem, dict[str, Any]()
    if name in fitted.formulas.definitions:
        definition = fitted.formulas.definitions[name]
        values = scans.member_values(fitted, fitted.observables(fitted.formulas.all(name)))
        about["label"] = definition.label or name
    else:
        definition = fitted.config.datasets[name].theory
        if definition is None:
            raise InputError(f"lm_scan: the data set '{name}' has no theory here")
        index, covariance = problem.names.index(name), problem.covariance(fitted.sampled.fit["t0"])
        values = problem.predictions(fitted.eigenvectors.members)[:, covariance.spans[index]]
        pseudo = fitted.config.datasets[name].pseudodata or fitted.config.pseudodata
        about = {
            "label": name + " (pseudo-data)" * bool(pseudo),
            "data": problem.measurements[name].values,
            "errors": covariance.errors(index),
        }
    first = next(iter(terms.operands(definition)), None)
    if isinstance(first, terms.Leptons | terms.NeutrinoBeam):
        rows = problem.measurements[name].rows if "data" in about else np.arange(values.shape[1])
        if rows.max() < len(first.edges) - 1 and getattr(definition, "bin", None) is None:
            about |= {
                "variable": first.variable,
                "centres": (np.array(first.edges)[rows] + np.array(first.edges)[rows + 1]) / 2,
            }
    return values, about


def correlations(fitted: Fitted, names: Sequence[str]) -> dict[str, Any]:
    """Fig. 16: the correlation cosines between all values of some observables and data sets."""
    series = [_series(fitted, name) for name in names]
    labels = []
    for name, (values, about) in zip(names, series):
        bins = [f"{at:.3g}" for at in about.get("centres", range(values.shape[1]))]
        labels += [name] if len(bins) == 1 else bins if len(names) == 1 else [f"{name} {own}" for own in bins]
    slopes = gradients(np.hstack([values for values, _ in series]), "hessian")
    return {"correlations": [{"names": list(names), "labels": labels, "cosines": cosines(slopes, slopes)}]}


def spectra(fitted: Fitted, names: Sequence[str]) -> dict[str, Any]:
    """Fig. 15: binned values with their Hessian errors at 68% CL, and the data where there are any."""
    shrunk, curves = fitted.problem.tolerance.at(68.0).shrunk, []
    for name in names:
        values, about = _series(fitted, name)
        central, down, up = uncertainty(values, "hessian")
        curves.append(
            about | {"name": name, "theory": [central, central - shrunk * down, central + shrunk * up]}
        )
    return {"spectra": [curves]}
