"""The numbers behind the figures of PDF sets. They are stored, so that drawing needs neither a fit nor its inputs."""

import numpy as np

from pdfscan.analysis.results.surveys import Curves
from pdfscan.pdfsets.results import MomentumFractions
from pdfscan.results import Array, Result, Table, optional


class SetCurves(Curves):
    """The curves of some PDF sets, with errors at ``confidence`` per cent."""

    confidence: float
    #: (central, lower and upper; flavour; x) of each set. Of a stage's several, the last is the final result.
    bands: dict[str, Array]
    #: The central values (flavour, x) of the sets that were combined.
    inputs: list[Array]
    #: The confidence level of each set whose band had to be rescaled to ``confidence``.
    rescaled_from: dict[str, float] | None = optional()

    def table(self) -> Table:
        curves = self.bands | {f"input {k}": np.array([one]) for k, one in enumerate(self.inputs, 1)}
        rows = [
            [name, flavour, *place, *[*own[:, i, j].tolist(), None, None][:3], self.confidence]
            for name, own in curves.items()
            for i, flavour in enumerate(self.flavours)
            for j, place in enumerate(self.places)
        ]
        return Table(["set", "flavour", *self.place_columns, "central", "lower", "upper", "confidence"], rows)


class SeaAndGluon(Result):
    """How the sea and the gluon of a combination trade against each other."""

    inputs: list[MomentumFractions]
    #: Those of the combined sets. The last is the final result.
    outputs: dict[str, MomentumFractions]
    #: Those of the sets that the result is compared with.
    compared: dict[str, MomentumFractions] | None = optional()
    x: Array
    #: The final set's correlation cosines (x of the gluon, x of the sea).
    cosines: Array

    def table(self) -> Table:
        inputs = {f"input {k}": one for k, one in enumerate(self.inputs, 1)}
        rows = [
            [name, flavour, one.q, share.mean, share.std, one.sea_gluon_correlation]
            for name, one in (self.outputs | (self.compared or {}) | inputs).items()
            for flavour, share in one.shares.items()
        ]
        return Table(["set", "flavour", "q", "mean", "std", "sea_gluon_correlation"], rows)


class CandidateCurves(Result):
    """xf (shape, x) at Q0 of each explored form whose fit converged, by its name."""

    x: Array
    curves: dict[str, Array]
