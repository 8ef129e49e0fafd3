"""Turn the settings of some curves into the values that they run through."""

from collections.abc import Callable, Sequence

import numpy as np

from pdfscan.analysis.curves import CurveValues, LuminosityValues, PdfValues
from pdfscan.config.stages.scans import Curves
from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import Qcd
from pdfscan.theory.expressions import Formula
from pdfscan.theory.processes.luminosity import Luminosity


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def curve_values(
    settings: Curves, qcd: Qcd, build: Callable[[Luminosity], Sequence[Formula]] | None = None
) -> CurveValues:
    """``build`` gives the formulas of a luminosity in a fit. Curves of LHAPDF sets need none."""
    if settings.sqrt_s:
        mass = _rounded(np.geomspace(*settings.mass_range, settings.points))
        return LuminosityValues(settings.curves, mass, settings.sqrt_s, qcd, build)
    x = _rounded(xgrid.spaced(settings.x_min, settings.x_max, settings.points))
    return PdfValues(settings.curves, x, settings.q or qcd.q0)
