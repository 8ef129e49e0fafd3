"""Order alpha_s^2 production of a heavy pair by a photon, at mu = Q (Laenen et al., Nucl. Phys. B392 (1993) 162).

The coefficient functions are splines through the tables of scripts/tabulate_heavy_pairs.py. Each function returns
weights (gluon or singlet, point, structure function, node) on xf for F2, FL and xF3, as the coefficient of
(alpha_s / 2 pi)^2 for unit charge. ``mass2`` is m^2 / Q^2. Above the tables' Q^2 = 1e4 m^2 the two are equal
to their accuracy, and both are held at that mass.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.interpolate import CubicSpline, RectBivariateSpline

from pdfscan.storage import Arrays, load_arrays
from pdfscan.theory.massive import convolution


@cache
def _tables() -> Arrays:
    return load_arrays(Path(__file__).with_suffix(".npz"))


def _inside(values: np.ndarray, axis: str) -> np.ndarray:
    return np.clip(values, *_tables()[axis][[0, -1]])


def _with_zero_f3(coefficients: np.ndarray, measure: np.ndarray, xf: np.ndarray) -> np.ndarray:
    weights = np.einsum("cspk,pkn->cpsn", coefficients * measure, xf, optimize=True)
    return np.pad(weights, [(0, 0), (0, 0), (0, 1), (0, 0)])


def exact(x: np.ndarray, mass2: np.ndarray) -> np.ndarray:
    tables, log_xi = _tables(), _inside(-np.log(mass2), "log_xi")[:, None]
    z, dz, xf = convolution(x, 1 / (1 + 4 * np.maximum(mass2, np.exp(-tables["log_xi"][-1]))))
    eta = np.exp(log_xi) * (1 / z - 1) / 4 - 1
    log_eta = _inside(np.log(np.maximum(eta, 1e-300)), "log_eta")
    values = [
        [RectBivariateSpline(tables["log_xi"], tables["log_eta"], own).ev(log_xi, log_eta) for own in channel]
        for channel in tables["exact"]
    ]
    return _with_zero_f3(np.array(values), dz / z, xf)


def limit(x: np.ndarray, mass2: np.ndarray) -> np.ndarray:
    """The same without powers of m^2 / Q^2 (Buza et al., hep-ph/9601302): what the massless scheme holds already."""
    tables, log_xi = _tables(), _inside(-np.log(mass2), "log_xi")[:, None]
    z, dz, xf = convolution(x, 1.0)
    logit = _inside(np.log(np.maximum(1 / z - 1, 1e-300)), "logit")
    powers = CubicSpline(tables["logit"], tables["limit"], axis=-1)(logit)
    return _with_zero_f3(polyval(log_xi, np.moveaxis(powers, 2, 0), tensor=False), dz / z, xf)
