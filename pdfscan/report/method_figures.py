"""The figures of the stage ``closure``, listed without drawing them, as in ``figures.py``."""

from typing import TYPE_CHECKING

from pdfscan.analysis.results.sampling import ClosureSummary
from pdfscan.artifacts import Artifact
from pdfscan.config import Config
from pdfscan.report.drawings import Drawings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def of_closure(stored: Artifact, _config: Config) -> Drawings:
    def coverage() -> "Figure":
        from pdfscan.report.method_plots import coverage_figure

        return coverage_figure(
            ClosureSummary.from_json(stored.summary), stored.arrays("experiments.npz")["delta_chi2"]
        )

    return {"coverage": coverage}
