"""Scans of many PDF values at once: uncertainty bands, and the map of all ratios.

Figure numbers are those of arXiv:2201.06586.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from pdfscan.analysis.curves import CurveValues, PdfValues
from pdfscan.analysis.ends import both_ends, lower_minimum
from pdfscan.analysis.results.findings import Findings
from pdfscan.analysis.results.surveys import Bands, RatioEnds, RatioMap
from pdfscan.analysis.scans import Quantity
from pdfscan.analysis.set_curves import compared
from pdfscan.analysis.surface import Surface, hessian_ends
from pdfscan.inference.rays import RUNAWAY, STATUSES
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.tensors import array
from pdfscan.theory.expressions import Call

#: The ratios that are scanned in one batch. A batch is also the unit of work that a shard takes.
RATIOS_PER_BATCH = 320
#: A ratio that a bound stops has run to zero if it has fallen to this share of its central value.
_NEAR_ZERO = 0.1


def bands(
    surface: Surface,
    values: CurveValues,
    tolerance: Tolerance,
    overlays: Sequence[PdfSet] = (),
    ends_of: Sequence[Quantity] = (),
) -> Findings:
    """The interval of every one of ``values`` by both methods (Fig. 8).

    For comparison, the result can hold the bands of published sets, ``overlays``, and the PDFs at the two ends of
    the scans of other quantities, ``ends_of``.
    """
    model, scanner, shape = surface.model, surface.scanner(tolerance), (len(values.flavours), len(values.x))
    published = compared({one.name: one for one in overlays}, values, model.form.hadron, tolerance.confidence)
    observables = model.observables(values.formulas(model))
    hessian = surface.hessian_intervals(observables, tolerance)
    judged = both_ends(surface, scanner, observables, values.positive(model))
    at_ends = {}
    for quantity in ends_of:
        ends = both_ends(surface, scanner, model.observables([quantity.formula])).ends
        ends = ends.take(ends.has_value)
        for value, curve in zip(
            ends.values[:, 0].tolist(), array(scanner.values(observables, ends.parameters))
        ):
            at_ends[f"{quantity.name} = {value:.3g}"] = curve.reshape(shape)

    def by_side(of_each_end: Sequence[Any]) -> Any:
        """Nested lists (lower and upper, flavour, x)."""
        return np.fromiter(of_each_end, object).reshape(-1, 2).T.reshape(2, *shape).tolist()

    found = Bands(
        **values.axes,
        tolerance=str(tolerance),
        scan=np.vstack([hessian[:1], judged.values.reshape(-1, 2).T]).reshape(3, *shape),
        hessian=hessian.reshape(3, *shape),
        status=by_side(judged.statuses),
        prior_dominated=by_side(judged.prior_dominated),
        constrained_by=by_side(judged.constrained_by),
        overlays=published.bands,
        overlays_rescaled_from=published.rescaled_from or {},
        ends=at_ends,
    )
    return Findings(bands=[found], lower_minimum=lower_minimum(scanner), cut_by_range=judged.cutting)


def ratio_batches(values: PdfValues) -> list[list[tuple[int, int]]]:
    """The ratios to scan, as pairs of indices into ``values``. The profile of 1 / R is that of R, so half suffice."""
    pairs = list(combinations(range(len(values.flavours) * len(values.x)), 2))
    return [pairs[start : start + RATIOS_PER_BATCH] for start in range(0, len(pairs), RATIOS_PER_BATCH)]


def scan_ratios(
    surface: Surface, values: PdfValues, pairs: Sequence[tuple[int, int]], tolerance: Tolerance
) -> Findings:
    """Scan one of the ``ratio_batches``."""
    densities, scanner = values.formulas(surface.model), surface.scanner(tolerance)
    observables = surface.model.observables([Call("/", (densities[i], densities[j])) for i, j in pairs])
    judged = both_ends(surface, scanner, observables, values.positive(surface.model))
    reached, statuses = judged.ends.values[:, 0].tolist(), judged.statuses
    found = [
        RatioEnds(
            numerator=i,
            denominator=j,
            reached=reached[2 * k : 2 * k + 2],
            status=list(statuses[2 * k : 2 * k + 2]),
            prior_dominated=judged.prior_dominated[2 * k : 2 * k + 2],
            constrained_by=judged.constrained_by[2 * k : 2 * k + 2],
            cut=[bool(names) for names in judged.cut_by_range[2 * k : 2 * k + 2]],
        )
        for k, (i, j) in enumerate(pairs)
    ]
    return Findings(ratio_ends=found, lower_minimum=lower_minimum(scanner), cut_by_range=judged.cutting)


def _status_of_inverse(status: str, share: float, cut: bool) -> str:
    """The status of an end of 1 / R, from that of R, which got to this ``share`` of its central value.

    Where R runs to zero its inverse runs away, and the other way round. An end that the range of alpha_s or a mass
    has ``cut`` short has met no bound of its own, and is judged as an ``ok`` one.
    """
    if status == "unbounded":
        return "at_limit"
    vanished = {
        "at_limit": share < (_NEAR_ZERO / RUNAWAY if cut else _NEAR_ZERO),
        "ok": share < _NEAR_ZERO / RUNAWAY,
    }
    return "unbounded" if vanished.get(status) else status


def ratio_map(
    surface: Surface, values: PdfValues, scanned: Sequence[RatioEnds], tolerance: Tolerance
) -> RatioMap:
    """The map of all ratios (Fig. 9), from the ends of all batches."""
    members = surface.member_values(surface.model.observables(values.formulas(surface.model)), tolerance)
    with np.errstate(all="ignore"):
        hessian = hessian_ends(members[:, :, None] / members[:, None])
    central, shape = hessian[0], (2, *hessian[0].shape)
    ends, status = np.full(shape, np.nan), np.full(shape, "", dtype=object)
    priors, stopping = np.zeros(shape, dtype=bool), np.full(shape, None)
    for one in scanned:
        for side, value in enumerate(one.reached):
            # The lower end of a ratio is the upper end of its inverse.
            own, inverse = (side, one.numerator, one.denominator), (1 - side, one.denominator, one.numerator)
            ends[own], ends[inverse] = value, 1 / value if value else np.nan
            status[own] = one.status[side]
            status[inverse] = _status_of_inverse(one.status[side], value / central[own[1:]], one.cut[side])
            priors[own] = priors[inverse] = one.prior_dominated[side]
            stopping[own] = stopping[inverse] = one.constrained_by[side]
    ends[np.isin(status, ["unbounded", "failed"])] = np.nan
    return RatioMap(
        q=values.q,
        x=list(values.x),
        flavours=list(values.flavours),
        tolerance=str(tolerance),
        ratios=2 * len(scanned),
        status_counts={name: int((status == name).sum()) for name in STATUSES},
        scan=np.array([central, *ends]),
        hessian=hessian,
        status=status.tolist(),
        prior_dominated=priors.tolist(),
        constrained_by=stopping.tolist(),
    )
