"""Has an exploration of forms settled? Repeat it with several seeds, and compare the widths of the combined sets.

Usage: python benchmarks/ensembles.py [CONFIG [SEED...]].
The default is `pion` with the seeds 1, 2 and 3. The runs stay in runs/ensembles/. The fit's own Hessian set comes
from the exact likelihood here, so that no surrogate has to be trained for each seed.
"""

import sys
import time
from pathlib import Path

import numpy as np
from common import row

from pdfscan.analysis.results.ensemble import EnsembleFits
from pdfscan.analysis.results.sets import CombinationSummary
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.moments import momentum_fractions, partons_of
from pdfscan.pdfsets.pdfset import uncertainty
from pdfscan.qcd import flavours
from pdfscan.workflow.pipeline import Pipeline

#: The flavours, the x and the scales in GeV at which the widths are compared.
COMPARED = {
    "pion": (
        ("valence", "sea", "gluon"),
        [1e-3, 3e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8],
        [1.6],
    ),
    "proton": (flavours.SIX, [1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [2.0, 100.0]),
}
#: A pion's gluon counts as vanishing below this momentum fraction at 2 GeV. With none at Q0 it has 0.077 there.
NO_GLUON = 0.1


def widths(config: str, seed: int) -> tuple[str, np.ndarray]:
    """Run the exploration, and print its row. Returns the hadron, and the final set's widths (Q, flavour, x)."""
    folder = Path("runs/ensembles") / f"{Path(config).stem}-{seed}"
    pipeline = Pipeline.open(config, folder, {"seed": seed, "hessian.likelihood": "exact"})
    for stage in pipeline.with_inputs(["meta-combine"]):
        start, stored = time.process_time(), pipeline.execute(stage)[0]
    seconds, summary = time.process_time() - start, CombinationSummary.from_json(stored.summary)
    fits, ensemble, hadron = (
        EnsembleFits.from_json(stored.json("fits.json")),
        summary.ensemble,
        summary.hadron,
    )
    assert ensemble and ensemble.width_error
    plain = read_set(stored.folder / (summary.set_without_nuclear or summary.set))
    shares = [f"{one.mean:.3f} +- {one.std:.3f}" for one in momentum_fractions(plain, hadron).shares.values()]
    rise = fits.chi2[fits.gluon < NO_GLUON].min(initial=np.inf) - ensemble.lowest_chi2
    row(
        seed,
        seconds,
        ensemble.fits,
        f"{ensemble.lowest_chi2:.1f}",
        rise,
        *shares,
        ensemble.width_error.median,
    )
    names, x, q = COMPARED[hadron]
    values = read_set(stored.folder / summary.set).xf(np.array(x), np.array(q)) @ partons_of(hadron, names)
    return hadron, uncertainty(values, "symmhessian")[1].transpose(1, 2, 0)


def main(config: str = "pion", *seeds: str) -> None:
    print("Momentum fractions are without the uncertainty of any target.")
    row("seed", "CPU s", "fits", "lowest chi2", "rise for no gluon", "valence", "sea", "gluon", "width_error")
    hadrons, found = zip(*(widths(config, int(seed)) for seed in seeds or ("1", "2", "3")))
    (names, x, scales), spread = COMPARED[hadrons[0]], np.max(found, 0) / np.min(found, 0) - 1
    print("\nThe widest band over the narrowest, less 1:")
    row("Q", "x", *x)
    for q, own in zip(scales, spread):
        for name, values in zip(names, own):
            row(q, name, *(f"{value:.0%}" for value in values))


if __name__ == "__main__":
    main(*sys.argv[1:])
