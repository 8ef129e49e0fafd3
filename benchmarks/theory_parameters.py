"""The tables of docs/alpha-s.md.

Usage: python benchmarks/theory_parameters.py alpha-s|charm-mass [tolerances] [separate]

tolerances: the interval for each tolerance, with and without scale errors.
separate:   compare the scan with separate fits, whose tables are made at each value itself. Each takes a minute.

All fits have the t0 of CT18NNLO, so that their chi2 can be compared.
"""

import sys

import numpy as np
from common import row
from scipy.interpolate import CubicSpline

import pdfscan
from pdfscan.analysis.scans import scan
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.workflow.machine import Machine

STUDIES = {
    "alpha-s": ("alpha_s", [0.113, 0.115, 0.1165, 0.118, 0.1195, 0.121, 0.123]),
    "charm-mass": ("mc", [1.15, 1.3, 1.45, 1.6]),
}
SETTINGS = {"likelihood.t0": "CT18NNLO", "hessian": None, "lm_scan.observables": None}
#: Wide enough for the profile to reach all of those values.
WIDE = {"kind": "fixed", "delta_chi2": 320, "confidence": 90}
TOLERANCES = [
    Tolerance("fixed", 1, 68.27),
    Tolerance("tier2", 100, 90).at(68),
    Tolerance("tier2", 100, 90),
    Tolerance("fixed", 100, 90),
    Tolerance("dynamic", 100, 90).at(68),
]


def tolerances(study: str) -> None:
    name = STUDIES[study][0]
    for errors in (None, "scales"):
        fit = pdfscan.fit(study, SETTINGS | {"likelihood.theory_errors": errors})
        analyses = fit._origin.for_scans()
        row(f"theory errors: {errors}", f"chi2 = {fit.best_fit.chi2:.1f}")
        for tolerance in TOLERANCES:
            with Machine().active():
                found = scan(analyses.surface, [analyses.formulas.quantity(name)], 21, tolerance).scans[name]
            ends = [
                f"{end.reached - found.central:+.5f} ({end.status}, {', '.join(end.constrained_by[:3])})"
                for end in (found.upper, found.lower)
            ]
            row(tolerance, f"{found.central:.5f}", *ends)


def separate(study: str) -> None:
    name, values = STUDIES[study]
    fit = pdfscan.fit(study, SETTINGS | {"tolerance": WIDE})
    profile, best = fit.scan(name, points=41).profile, fit.best_fit
    curves = {key: best.datasets[key].chi2 + np.array(own) for key, own in profile.datasets.items()}
    curves["total"] = best.chi2 + np.array(profile.delta_chi2)
    # A point at the end of the range presses into its wall, which would make the spline ring.
    (low, high), x = fit._origin.config.qcd_ranges[name], np.array(profile.observable_values)
    inside = (low < x) & (x < high)
    row(name, "chi2 of the separate fit", "scan minus that", "worst data set", "its difference")
    for value in values:
        held = {f"theory_parameters.{name}": None, f"theory.{name}": value}
        own = pdfscan.fit(study, SETTINGS | held).best_fit
        chi2 = {key: one.chi2 for key, one in own.datasets.items()} | {"total": own.chi2}
        off = {
            key: float(CubicSpline(x[inside], curve[inside], extrapolate=False)(value)) - chi2[key]
            for key, curve in curves.items()
        }
        worst = max(own.datasets, key=lambda key: abs(off[key]))
        row(f"{value:g}", f"{own.chi2:.2f}", off["total"], worst, off[worst])


if __name__ == "__main__":
    for part in (tolerances, separate):
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(sys.argv[1])
