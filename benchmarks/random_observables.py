"""Observables that nothing in pdfscan was tuned on."""

import numpy as np

from pdfscan.config.build.analyses import Analyses
from pdfscan.qcd.flavours import SIX
from pdfscan.theory.expressions import Call, Formula


def random_formulas(analyses: Analyses, count: int, random: np.random.Generator) -> dict[str, Formula]:
    """PDFs and ratios in turn, at Q0 or 100 GeV, with x even in its logarithm or in itself."""
    formulas = {}
    for k in range(count):
        q = float(random.choice([analyses.surface.model.evolution.qcd.q0, 100]))
        places = [
            (str(random.choice(SIX)), float(f"{random.choice([3e-5 * 23000**u, 0.01 + 0.69 * u]):.3g}"))
            for u in random.random(1 + k % 2)
        ]
        parts = tuple(analyses.surface.model.density(name, q, x) for name, x in places)
        label = " / ".join(f"{name}({x:g}, {q:g})" for name, x in places)
        formulas[label] = Call("/", parts) if k % 2 else parts[0]
    return formulas
