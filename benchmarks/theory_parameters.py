"""Compare the scan of alpha_s or mc with separate fits, whose tables are made at each value itself.

Usage: python benchmarks/theory_parameters.py alpha-s|charm-mass

All fits have the t0 of CT18NNLO, so that their chi2 can be compared. Each separate fit takes about a minute.
"""

import sys

import numpy as np
from common import best_of, row
from scipy.interpolate import CubicSpline

import pdfscan

STUDIES = {
    "alpha-s": ("alpha_s", [0.113, 0.115, 0.1165, 0.118, 0.1195, 0.121, 0.123]),
    "charm-mass": ("mc", [1.15, 1.3, 1.45, 1.6]),
}
SETTINGS = {"likelihood.t0": "CT18NNLO", "hessian": None, "lm_scan.observables": None}
#: Wide enough for the profile to reach all of those values.
WIDE = {"kind": "fixed", "delta_chi2": 320, "confidence": 90}


def main(study: str) -> None:
    name, values = STUDIES[study]
    fit = pdfscan.fit(study, SETTINGS | {"tolerance": WIDE})
    profile, best = fit.scan(name, points=41).profile, fit.best_fit
    print(f"The scan takes {best_of(3, lambda: fit.scan(name)):.2f} s.")
    curves = {key: best.datasets[key].chi2 + np.array(own) for key, own in profile.datasets.items()}
    curves["total"] = best.chi2 + np.array(profile.delta_chi2)
    row(name, "chi2 of the separate fit", "scan minus that", "worst data set", "its difference")
    for value in values:
        held = {f"theory_parameters.{name}": None, f"theory.{name}": value}
        separate = pdfscan.fit(study, SETTINGS | held).best_fit
        chi2 = {key: one.chi2 for key, one in separate.datasets.items()} | {"total": separate.chi2}
        off = {
            key: float(CubicSpline(profile.observable_values, own, extrapolate=False)(value)) - chi2[key]
            for key, own in curves.items()
        }
        worst = max(separate.datasets, key=lambda key: abs(off[key]))
        row(f"{value:g}", f"{separate.chi2:.2f}", off["total"], worst, off[worst])


if __name__ == "__main__":
    main(sys.argv[1])
