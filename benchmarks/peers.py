"""pdfscan against SciPy, iminuit and PineAPPL, and the surrogate against the exact likelihood, in one run.

Usage: python benchmarks/peers.py [CONFIG [SEED]]. The seed draws the observables.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pdfscan  # before PyTorch, or pdfscan would use a single thread

# isort: split
import numpy as np
import pineappl
import torch
from common import best_of, row
from iminuit import Minuit
from random_observables import random_formulas
from scipy.optimize import least_squares

from pdfscan.analysis import scans, surveys
from pdfscan.analysis.curves import PdfValues
from pdfscan.analysis.results.scans import Scan
from pdfscan.analysis.surface import Surface
from pdfscan.config import load_config
from pdfscan.config.build.analyses import Analyses
from pdfscan.config.build.model import build_model
from pdfscan.config.references import locate
from pdfscan.config.stages.scans import RatioMap
from pdfscan.dual import Dual, concatenate, go_back
from pdfscan.inference.lagrange import PRECISION
from pdfscan.inference.minimise import fit, local_curvature
from pdfscan.inference.rays import PINNED
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.tensors import eye, indices, tensor
from pdfscan.theory.expressions import Formula
from pdfscan.theory.processes.grid import Grid
from pdfscan.workflow.machine import Machine
from pdfscan.workflow.sharing import in_processes

#: The observables that are scanned, and how many of them iminuit gets, which is much slower.
OBSERVABLES, FOR_MINUIT = 6, 2
POINTS = 21


class Problem:
    """The exact chi2 at a given X, as a sum of squares with our own derivatives, for a peer to minimise.

    X is held by the spring that pdfscan uses for that. A ``tuned`` peer also gets three of pdfscan's own savings: its
    parameters are whitened at the best fit, it stops at our precision, and it may extrapolate to its next start.
    """

    def __init__(self, surface: Surface, formula: Formula, tolerance: Tolerance, tuned: bool) -> None:
        self._likelihood, self._observables = surface.final, surface.model.observables([formula])
        scanner = surface.scanner(tolerance)
        self._ray = scanner.both_sides(self._observables).take(indices([1]))
        self._best, self.lowest = surface.best, float(scanner.final.best.total)
        curvature = local_curvature(surface.final, surface.best[None])[0] if tuned else eye(len(surface.best))
        self._unwhiten, self._tuned = torch.linalg.cholesky(curvature).inverse(), tuned
        #: The decrease of chi2 at which pdfscan ends a fit.
        self.precision, self.size = PRECISION * tolerance.delta_chi2, len(surface.best)

    def terms(self, value: float, z: Dual) -> Dual:
        point = self._likelihood.form.at(z @ self._unwhiten + self._best)
        terms = self._likelihood.terms(point)
        u, goal = (self._ray.coordinates(one) for one in (self._observables(point), Dual(tensor([[value]]))))
        return concatenate(
            [*terms.residuals, terms.slack * (terms.slack.value < 0), (u - goal.value) * PINNED]
        )

    def residuals(self, value: float, z: np.ndarray) -> np.ndarray:
        return self.terms(value, Dual(tensor(z)[None])).value[0].nan_to_num(1e6, 1e6, -1e6).numpy()

    def chi2(self, value: float, z: np.ndarray) -> float:
        return float(np.square(self.residuals(value, z)).sum())

    def jacobian(self, value: float, z: np.ndarray) -> np.ndarray:
        return self.terms(value, Dual.variables(tensor(z)[None])).slope[0].T.numpy()

    def gradient(self, value: float, z: np.ndarray) -> np.ndarray:
        terms = self.terms(value, Dual.for_gradient(tensor(z)[None]))
        return go_back([terms], [2 * terms.value])[0][0].numpy()

    def trace(
        self, scan: Scan, minimise: Callable[[float, np.ndarray], np.ndarray]
    ) -> tuple[float, np.ndarray]:
        """The seconds that ``minimise`` takes for the X of our profile, and how far above our chi2 it ends at each.

        It goes outwards from the best fit, and starts each point from the last.
        """
        values, rises = np.array(scan.profile.observable_values), np.array(scan.profile.delta_chi2)
        centre, began, found = int(np.abs(values - scan.central).argmin()), time.perf_counter(), {}
        for side in (range(centre - 1, -1, -1), range(centre + 1, len(values))):
            before = last = np.zeros(self.size)
            for k in side:
                start = last
                if self._tuned:
                    start = min(last, 2 * last - before, key=lambda z, k=k: self.chi2(values[k], z))
                before, last = last, minimise(values[k], start)
                found[k] = last
        seconds = time.perf_counter() - began
        chi2 = np.array([self.chi2(values[k], z) for k, z in found.items()])
        return seconds, chi2 - self.lowest - rises[list(found)]

    def by_least_squares(self, value: float, start: np.ndarray, method: str) -> np.ndarray:
        residuals, jacobian = partial(self.residuals, value), partial(self.jacobian, value)
        options = {"ftol": self.precision / self.lowest, "x_scale": 1.0} if self._tuned else {}
        return least_squares(residuals, start, jacobian, method=method, **options).x

    def by_minuit(self, value: float, start: np.ndarray) -> np.ndarray:
        minuit = Minuit(partial(self.chi2, value), start, grad=partial(self.gradient, value))
        # MIGRAD stops once it expects to gain less than 0.002 tol.
        minuit.errors, minuit.strategy, minuit.tol = 1.0, 0, self.precision / 0.002
        return np.array(minuit.migrad().values)


def timed_scans(
    surface: Surface, formulas: dict[str, Formula], tolerance: Tolerance
) -> list[tuple[float, Scan]]:
    """Each observable scanned on its own, after one scan that prepares what all share."""

    def scan(name: str) -> tuple[float, Scan]:
        began = time.perf_counter()
        found = scans.scan(surface, [scans.Quantity(name, name, formulas[name])], POINTS, tolerance)
        return time.perf_counter() - began, found.scans[name]

    scan(next(iter(formulas)))
    return [scan(name) for name in formulas]


def against_minimisers(
    analyses: Analyses, formulas: dict[str, Formula], ours: list[tuple[float, Scan]]
) -> None:
    """The peers only trace the profile: they find no end, look for no other valley, and do not test the priors.

    Each is run on one thread and on all, and the quicker counts.
    """
    plain, problems = (
        [Problem(analyses.surface, formula, analyses.tolerance(), tuned) for formula in formulas.values()]
        for tuned in (False, True)
    )
    peers = {
        "least_squares, trf as it comes": (plain, partial(Problem.by_least_squares, method="trf")),
        "least_squares, lm as it comes": (plain, partial(Problem.by_least_squares, method="lm")),
        "least_squares, lm tuned": (problems, partial(Problem.by_least_squares, method="lm")),
        "iminuit, tuned": (problems[:FOR_MINUIT], Problem.by_minuit),
    }
    for name, (given, minimise) in peers.items():
        tries = []
        for threads in (1, None):
            with Machine(threads=threads).active():
                tries.append([one.trace(scan, partial(minimise, one)) for one, (_, scan) in zip(given, ours)])
        traced = min(tries, key=lambda found: sum(seconds for seconds, _ in found))
        theirs, own = (np.array([seconds for seconds, _ in one[: len(traced)]]) for one in (traced, ours))
        row(
            f"a {POINTS}-point scan, mean of {len(own)}: {name}, pdfscan",
            theirs.mean(),
            own.mean(),
            theirs.sum() / own.sum(),
        )
        row("  the least and the largest ratio", "", (theirs / own).min(), (theirs / own).max())
        above = np.concatenate([excess for _, excess in traced])
        row("  their chi2 above ours: least, median, largest", *np.percentile(above, [0, 50, 100]))


def against_pineappl() -> None:
    """PineAPPL gets PDFs that cost nothing, and computes no chi2."""
    config = load_config("global")
    grids = {
        name: [
            locate(file) for term in one.theory.processes() if isinstance(term, Grid) for file in term.grid
        ]
        for name, one in config.datasets.items()
    }
    grids = {name: paths for name, paths in grids.items() if paths and paths[0].suffix == ".lz4"}
    loaded = [pineappl.grid.Grid.read(str(path)) for paths in grids.values() for path in paths]

    def convolve() -> None:
        for grid in loaded:
            orders = [order.as_tuple() for order in grid.orders()]
            mask = np.array([order[1] == min(other[1] for other in orders) for order in orders])
            grid.convolve(grid.convolutions[:1], [lambda _pid, x, _q2: x], lambda _q2: 0.118, order_mask=mask)

    model = build_model(
        config.model_copy(update={"datasets": {name: config.datasets[name] for name in grids}})
    )
    batch = model.form.parameters.start + 1e-3 * tensor(np.random.default_rng(0).normal(size=(2000, 28)))
    likelihood = model.likelihood(model.predictions(batch[:1])[0])
    theirs, ours = best_of(3, convolve), best_of(3, lambda: likelihood.chi2(batch)) / len(batch)
    row(f"one PDF on {len(loaded)} grids: PineAPPL, pdfscan", theirs, ours, theirs / ours)


def against_exact(
    analyses: Analyses, folder: Path, formulas: dict[str, Formula], ours: list[tuple[float, Scan]]
) -> None:
    surface = analyses.surface
    starts = surface.pool.far.repeat(2, 1)[:128]
    slow, fast = (
        best_of(2, partial(fit, likelihood, starts, iterations=1)) / len(starts)
        for likelihood in (surface.final, surface.guide)
    )
    row(f"one Newton step, in a batch of {len(starts)}: exact, surrogate", slow, fast, slow / fast)
    exact = timed_scans(Surface(surface.model, surface.minimum), formulas, analyses.tolerance())
    slow, fast = (float(np.mean([seconds for seconds, _ in one])) for one in (exact, ours))
    row(f"a scan, mean of {len(ours)}: exact, surrogate", slow, fast, slow / fast)
    ends = np.array([[[one.lower.reached, one.upper.reached] for _, one in found] for found in (exact, ours)])
    row(
        "  their ends differ by at most this share of the interval",
        "",
        "",
        np.abs((ends[0] - ends[1]) / np.diff(ends[0])).max(),
    )
    cost = sum(
        json.loads((folder / stage / "current/manifest.json").read_text())["seconds"]
        for stage in ("compute-truth", "train", "validate")
    )
    row(
        "  training, the gain of a scan, and the scans that pay for it",
        cost,
        slow - fast,
        cost / (slow - fast),
    )


def ratio_map(analyses: Analyses) -> None:
    settings, began = RatioMap(), time.perf_counter()
    values = PdfValues(settings.flavours, settings.x, analyses.config.theory.q0)
    batches = surveys.ratio_batches(values)
    scan = partial(surveys.scan_ratios, analyses.surface, values, tolerance=analyses.tolerance())
    in_processes(lambda unit: scan(batches[unit]), range(len(batches)), "ratios")
    row(f"the map of {2 * sum(map(len, batches))} ratios", "", time.perf_counter() - began, "")


def main(config: str = "global", seed: str = "1") -> None:
    origin = pdfscan.run(config, until="validate")._origin
    analyses = origin.for_scans()
    formulas = random_formulas(analyses, OBSERVABLES, np.random.default_rng(int(seed)))
    ours = timed_scans(analyses.surface, formulas, analyses.tolerance())
    row("work", "seconds", "seconds", "ratio")
    against_minimisers(analyses, formulas, ours)
    against_exact(analyses, origin.pipeline.run.folder, formulas, ours)
    ratio_map(analyses)
    against_pineappl()


if __name__ == "__main__":
    # The peers call our chi2 under the same PyTorch settings as pdfscan does.
    with Machine().active():
        main(*sys.argv[1:])
