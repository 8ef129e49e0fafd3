"""What samples of the parameters say about observables, and how that compares with a scan and with the Hessian."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from torch import Tensor

from pdfscan.analysis.range_ends import cut_warnings, cutting_samples
from pdfscan.analysis.results.sampling import Compared, Comparison, Estimate, Spread
from pdfscan.analysis.results.scans import Scan
from pdfscan.analysis.scans import Quantity, scan
from pdfscan.analysis.surface import Surface
from pdfscan.confidence import ONE_SIGMA
from pdfscan.dual import Dual
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.model import FitModel
from pdfscan.tensors import array

#: Observables are evaluated for so many samples at once, which limits the memory.
_ROWS_AT_ONCE = 512
#: A histogram has so many bins, and leaves out this many per cent of the samples in each tail.
_BINS, _TAIL = 30, 0.2
#: The fewest points that a scan takes. Only its ends are compared.
_PROFILE_POINTS = 3


def _values(model: FitModel, quantities: Sequence[Quantity], samples: Tensor) -> Iterator[np.ndarray]:
    """The ``quantities`` (row, quantity) on one part after another of the ``samples`` (row, par)."""
    observables = model.observables([one.formula for one in quantities])
    for part in samples.split(_ROWS_AT_ONCE):
        yield array(observables(model.form.at(Dual(part))).value)


def spreads(model: FitModel, quantities: Sequence[Quantity], samples: Tensor) -> dict[str, Spread]:
    """Each quantity over the ``samples`` (row, par). Both numbers are NaN if it is undefined on any of them."""
    if not quantities:
        return {}
    # The sums are of the distances from one sample, so that a small spread does not drown in rounding.
    origin, sums = next(_values(model, quantities, samples[:1]))[0], np.zeros((2, len(quantities)))
    for part in _values(model, quantities, samples):
        sums += [(part - origin).sum(0), ((part - origin) ** 2).sum(0)]
    shift = sums[0] / len(samples)
    std = np.sqrt(np.maximum(sums[1] - shift * sums[0], 0) / max(len(samples) - 1, 1))
    return {
        one.name: Spread(mean=mean, std=own)
        for one, mean, own in zip(quantities, (origin + shift).tolist(), std.tolist())
    }


def _of_samples(values: np.ndarray) -> Estimate:
    if not np.isfinite(values).all():
        return Estimate(central=np.nan, lower=np.nan, upper=np.nan)
    central, lower, upper = np.percentile(values, [50, 50 - ONE_SIGMA / 2, 50 + ONE_SIGMA / 2]).tolist()
    counts, edges = np.histogram(values, _BINS, tuple(np.percentile(values, [_TAIL, 100 - _TAIL])))
    centres, density = (edges[1:] + edges[:-1]) / 2, counts / len(values) / np.diff(edges)
    return Estimate(central=central, lower=lower, upper=upper, centres=centres, density=density)


def _of_scan(found: Scan) -> dict[str, Estimate]:
    ends = {
        "hessian": (found.hessian.lower, found.hessian.upper),
        "scan": (found.lower.value, found.upper.value),
    }
    return {
        method: Estimate(central=found.central, lower=lower, upper=upper)
        for method, (lower, upper) in zip(ends, np.array(list(ends.values()), dtype=float).tolist())
    }


def _gaps(name: str, found: Scan, values: Mapping[str, np.ndarray]) -> Iterator[str]:
    """Why a method has no interval, or only one end, for the observable ``name`` with these ``values`` on samples."""
    if None in (found.hessian.lower, found.hessian.upper):
        yield f"{name} has no Hessian interval: an eigenvector set was not found, or gives it no value"
    for side, end in found.ends.items():
        if end.value is None:
            yield f"the scan of {name} found no {side} end ({end.status}), so no width is given relative to it"
    for method, own in values.items():
        if undefined := int((~np.isfinite(own)).sum()):
            yield (
                f"{name} has no value on {undefined} of the {len(own)} samples of '{method}', which therefore give "
                "no interval; is a denominator zero, or a logarithm or root negative?"
            )


def tolerance_of(inflate: float) -> Tolerance:
    """The tolerance that corresponds to one standard deviation of samples with all errors times ``inflate``."""
    return Tolerance("fixed", inflate**2, ONE_SIGMA)


def compare(
    surface: Surface, quantities: Sequence[Quantity], samples: Mapping[str, Tensor], inflate: float
) -> Comparison:
    """The Hessian's and the scan's interval beside those of ``samples`` (row, par), which are given by method."""
    tolerance = tolerance_of(inflate)
    scans = (found := scan(surface, quantities, _PROFILE_POINTS, tolerance)).scans
    values = {
        method: np.concatenate(list(_values(surface.model, quantities, own)))
        for method, own in samples.items()
    }
    compared = {
        one.name: Compared(
            label=one.label,
            methods=_of_scan(scans[one.name])
            | {method: _of_samples(own[:, k]) for method, own in values.items()},
            remarks=scans[one.name].remarks,
        )
        for k, one in enumerate(quantities)
    }
    warnings = [f"the scan of {name}: {one.remarks}" for name, one in compared.items() if one.remarks]
    for k, name in enumerate(compared):
        warnings += _gaps(name, scans[name], {method: own[:, k] for method, own in values.items()})
    cutting = [name for own in samples.values() for name in cutting_samples(surface.model, own)]
    warnings += cut_warnings(surface.model, cutting + found.cut_by_range)
    return Comparison(observables=compared, tolerance=str(tolerance), warnings=warnings, approximations=[])
