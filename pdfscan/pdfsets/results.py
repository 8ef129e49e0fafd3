"""What is reported about a combined PDF set. Nothing here imports PyTorch, so stored results open quickly."""

from pdfscan.results import Number, Result


class WidthLost(Result):
    """1 - (width of the reduced set) / (width of the pooled replicas), over the watched partons and many x at one Q."""

    median: Number
    max: Number


class ReductionReport(Result):
    """What was lost when the pooled ``replicas`` were reduced to a few symmetric ``directions``."""

    replicas: int
    directions: int
    #: The share of the variance that the directions hold, with every grid value in units of its own error.
    variance_kept: Number
    #: By the scale in GeV.
    width_lost_at_q: dict[str, WidthLost]


class Estimate(Result):
    """A value and its error at 68% CL."""

    mean: Number
    std: Number


class MomentumFractions(Result):
    """The shares of the hadron's momentum at the scale ``q`` in GeV, integrated over the set's range in x."""

    valence: Estimate
    sea: Estimate
    gluon: Estimate
    sea_gluon_correlation: Number
    q: float

    @property
    def shares(self) -> dict[str, Estimate]:
        return {"valence": self.valence, "sea": self.sea, "gluon": self.gluon}


class SumRuleCheck(Result):
    """How far some fits are from the sum rules when only x > 0.001 is counted, as relative deviations."""

    momentum_deviation_max: Number
    valence_deviation_max: Number
    #: The number of fits beyond the 1% in momentum or the 10% in valence number of arXiv:2505.13594.
    beyond_the_letters_limits: int
