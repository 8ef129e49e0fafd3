"""By how much the intervals of one fit are narrower than those of another."""

from collections.abc import Mapping

import numpy as np

from pdfscan.analysis.results.impact import DataSetChange, RatioMapChange, ScanChange, Tension
from pdfscan.analysis.results.scans import Scan
from pdfscan.analysis.results.surveys import RatioMap, Survey


def relative_widths(intervals: np.ndarray) -> np.ndarray:
    """Half the width of each interval over its central value. Shapes: (central, lower and upper; ...) -> (...)."""
    central, low, high = intervals
    with np.errstate(all="ignore"):
        return np.asarray((high - low) / (2 * np.abs(central)))


def reduction_factor(base: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Eq. (13) of arXiv:2201.06586, from two relative uncertainties. It is positive if the new one is smaller."""
    return 2 * (base - new) / (base + new)


def scan_change(base: Scan, new: Scan) -> ScanChange:
    ends = np.array([[one.central, one.lower.value, one.upper.value] for one in (base, new)], dtype=float)
    widths, known = ends[:, 2] - ends[:, 1], np.isfinite(ends).all()
    return ScanChange(
        base=base,
        new=new,
        narrowing=float(1 - widths[1] / widths[0]) if known else None,
        reduction_factor=float(reduction_factor(*relative_widths(ends.T))) if known else None,
    )


def comparable(base: Survey, new: Survey) -> bool:
    """Whether two bands or maps are for the same flavours, points and tolerance."""
    return (base.places, base.flavours, base.tolerance) == (new.places, new.flavours, new.tolerance)


def tensions(datasets: Mapping[str, DataSetChange]) -> list[Tension]:
    """The sets with the same number of points in both fits, in descending order of the rise of their chi2."""
    found = [
        Tension(dataset=name, points=new.points, delta_chi2=new.chi2 - base.chi2, delta_s=new.s - base.s)
        for name, one in datasets.items()
        if (base := one.base) and (new := one.new) and base.points == new.points
    ]
    return sorted(found, key=lambda one: -one.delta_chi2)


def ratio_map_change(base: RatioMap, new: RatioMap) -> RatioMapChange:
    """For two ``comparable`` maps."""
    before, after = relative_widths(base.scan), relative_widths(new.scan)
    return RatioMapChange(
        q=new.q,
        x=new.x,
        flavours=new.flavours,
        tolerance=new.tolerance,
        relative_uncertainty=after,
        reduction_factor=reduction_factor(before, after),
    )
