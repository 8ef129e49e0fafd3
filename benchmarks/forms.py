"""How the fit and its intervals depend on the functional form: the tables of docs/forms.md.

Usage: python benchmarks/forms.py [starts] [intervals].
With its FK tables in the cache it takes about four minutes.
"""

import sys
import time

import numpy as np
from common import row

import pdfscan
from pdfscan.analysis.best_fit import starting_points
from pdfscan.config.build.forms import build_form
from pdfscan.config.load import load_config

CHEBYSHEV, BOTH = {"form": "chebyshev"}, {"strange_asymmetry": True, "fitted_charm": True}
FORMS = {"ct18": {}, "chebyshev": CHEBYSHEV, "ct18, both": BOTH, "chebyshev, both": CHEBYSHEV | BOTH}
PDFS = [
    "g(0.01, 125)",
    "g(0.0001, 2)",
    "g(0.5, 100)",
    "uv(0.001, 2)",
    "s(0.3, 100)",
    "d(0.3, 100) / u(0.3, 100)",
    "d(0.7, 10) / u(0.7, 10)",
    "dbar(0.3, 100) / ubar(0.3, 100)",
    "(s(0.023, 1.5) + sbar(0.023, 1.5)) / (ubar(0.023, 1.5) + dbar(0.023, 1.5))",
]
MOMENTA = {
    "strange_asymmetry": {"moment": "s - sbar", "q": 1.295},
    "fitted_charm": {"moment": "c + cbar", "q": 1.295},
    "charm_at_2_gev": {"moment": "c + cbar", "q": 2},
}


def timed_fit(parametrisation: dict[str, object]) -> tuple[pdfscan.Fit, float]:
    began = time.perf_counter()
    fit = pdfscan.fit({"extends": "global", "parametrisation": parametrisation, "observables": MOMENTA})
    return fit, time.perf_counter() - began


def starts() -> None:
    """Whole fits from the form's own start and from four random ones, as ``sample.starts`` draws them."""
    form = build_form(load_config({"parametrisation": CHEBYSHEV}))
    row("start", "chi2", "seconds", "largest difference of a parameter from the first fit")
    found = []
    for k, start in enumerate(starting_points(form, 5, np.random.default_rng(1))):
        fit, seconds = timed_fit(CHEBYSHEV | {"start": form.parameters.named(start)})
        found.append(np.array(list(fit.parameters.values())))
        row(k, f"{fit.chi2().total[0]:.2f}", seconds, float(np.abs(found[-1] - found[0]).max()))


def intervals() -> None:
    for name, parametrisation in FORMS.items():
        fit, seconds = timed_fit(parametrisation)
        row(name, len(fit.parameters), f"{fit.chi2().total[0]:.1f}", seconds)
        for what in [*PDFS, *(MOMENTA if "fitted_charm" in parametrisation else ["charm_at_2_gev"])]:
            began = time.perf_counter()
            scan = fit.scan(what)
            ends = [f"{end.value:.4g} ({end.status})" for end in (scan.lower, scan.upper)]
            row("", what, f"{scan.central:.4g}", *ends, time.perf_counter() - began)


if __name__ == "__main__":
    for part in (starts, intervals):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
