"""The results of Monte Carlo replicas, of posterior samples and of closure tests, and the methods side by side."""

from pdfscan.analysis.results.notes import noted
from pdfscan.results import Array, Number, Result, Table, optional


class Spread(Result):
    """The mean of a quantity over the samples, and its standard deviation."""

    mean: Number
    std: Number


class Remarked(Result):
    """A result that prints as its table, with ``remarks`` below."""

    warnings: list[str]
    approximations: list[str]

    @property
    def remarks(self) -> list[str]:
        """Lines that say how the numbers of the table were obtained."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return noted("\n".join([str(self.table()), *self.remarks]), self.approximations, self.warnings)


class SampledSummary(Remarked):
    """The ``observables`` over samples of the parameters, and the LHAPDF ``set`` that holds some or all of those."""

    #: A stage that fails writes no set.
    set: str | None
    #: They include member 0, which is the mean of the others.
    members: int
    observables: dict[str, Spread]
    #: The factor on all errors.
    inflate: float
    failure: str | None

    def table(self) -> Table:
        return Table(
            ["observable", "mean", "std"], [[name, *one.values()] for name, one in self.observables.items()]
        )

    @property
    def _set_in_words(self) -> list[str]:
        errors = "the published errors" if self.inflate == 1 else f"all errors times {self.inflate:g}"
        written = f"{self.set}: {self.members} members" if self.set else "no set is written"
        return [f"{written}; {errors}, which is Delta chi2 = {self.inflate**2:.4g}"]


class ReplicasSummary(SampledSummary):
    """Fits to fluctuated data."""

    #: The fits that converged, and those that did not and are left out.
    replicas: int
    not_converged: int
    #: The fits that are lowest in another valley of chi2 than that of the best fit.
    in_other_valleys: int

    @property
    def remarks(self) -> list[str]:
        return [
            f"{self.replicas} replicas, {self.in_other_valleys} of them in other valleys",
            *self._set_in_words,
        ]


class SampledParameter(Spread):
    """A parameter's posterior, with its effective sample size and its R-hat."""

    ess: Number
    r_hat: Number


class Valley(Result):
    """A local minimum, ``delta_chi2`` above the best fit, and the ``share`` of the samples that lie nearest to it."""

    delta_chi2: float
    share: float


class PosteriorSummary(SampledSummary):
    """Samples of the posterior: ``draws`` from each of so many ``chains``."""

    #: The fewest effective samples of any parameter, and the largest R-hat.
    ess_min: Number
    r_hat_max: Number
    chains: int
    draws: int
    #: Whether the samples are those of an exact likelihood, and the share of the surrogate's moves that it accepted.
    checked: bool
    accepted: float
    valleys: list[Valley]
    parameters: dict[str, SampledParameter]

    @property
    def remarks(self) -> list[str]:
        elsewhere = sum(one.share for one in self.valleys[1:])
        return [
            f"{self.chains} chains of {self.draws} draws, {elsewhere:.1%} of them in other valleys; "
            f"at least {self.ess_min:.0f} effective samples, R-hat at most {self.r_hat_max:.4f}",
            *self._set_in_words,
            *["not checked on an exact likelihood"] * (not self.checked),
        ]


class Tested(Result):
    """How the pseudo-experiments fared for one observable, whose true value is ``truth``."""

    label: str
    truth: float
    #: The share of the experiments whose interval at Delta chi2 = 1 holds the truth.
    coverage_at_one: Number
    #: The plain Delta chi2 whose intervals hold the truth as often as the stated confidence says, and its range
    #: within one standard deviation of the statistics of the experiments.
    needed_delta_chi2: Number
    needed_range: list[Number]
    #: The mean of fit - truth, in units of the spread of the fits.
    bias: Number
    #: The experiments in which no fit reached the truth. They count as intervals that miss it.
    unreached: int


class ClosureSummary(Remarked):
    """``coverage`` is the share of pseudo-experiments whose interval at the ``tolerance`` holds the truth."""

    coverage: dict[str, Number]
    observables: dict[str, Tested]
    #: What the experiments were drawn around, and what is wrong with them, in words.
    truth: str
    flaws: list[str]
    #: The chi2 of the real data for the truth and for the fit, both with the fit's covariance and without priors.
    truth_chi2: Number
    fit_chi2: Number
    tolerance: str
    #: The confidence level in per cent that the tolerance claims.
    confidence: float
    #: Those whose best fit converged, and the others, which are left out.
    experiments: int
    not_converged: int
    #: Those whose best fit lies in another valley of chi2 than that of the real data.
    in_other_valleys: int
    #: The mean chi2 of the best fits, with the priors, and the number of data points.
    mean_chi2: Number
    points: int
    failure: str | None

    def table(self) -> Table:
        keys = ["coverage_at_one", "needed_delta_chi2", "bias"]
        rows = [
            [name, one.truth, self.coverage[name], *(one[key] for key in keys)]
            for name, one in self.observables.items()
        ]
        return Table(["observable", "truth", "coverage", *keys], rows)

    @property
    def remarks(self) -> list[str]:
        return [
            f"{self.experiments} pseudo-experiments around {self.truth}, at {self.tolerance}",
            f"on the real data the truth has chi2 = {self.truth_chi2:.1f}, and the fit {self.fit_chi2:.1f}",
            *self.flaws,
            f"their mean chi2 is {self.mean_chi2:.1f} for {self.points} points",
        ]


class Estimate(Result):
    """One method's central value and interval. For samples these are the median and the central 68.27%."""

    central: Number
    lower: Number
    upper: Number
    #: For samples: their density at the ``centres`` of equal bins.
    centres: Array | None = optional()
    density: Array | None = optional()

    @property
    def half_width(self) -> float:
        return (self.upper - self.lower) / 2


class Compared(Result):
    """One observable by each of the ``methods``, which are hessian, scan, replicas and posterior."""

    label: str
    methods: dict[str, Estimate]
    #: What qualifies the scan, if anything.
    remarks: str


class Comparison(Remarked):
    """The 68% intervals of some ``observables`` by all methods, on one likelihood and at one ``tolerance``."""

    observables: dict[str, Compared]
    tolerance: str

    def table(self) -> Table:
        rows = [
            [name, method, own.central, own.lower, own.upper, own.half_width / one.methods["scan"].half_width]
            for name, one in self.observables.items()
            for method, own in one.methods.items()
        ]
        return Table(["observable", "method", "central", "lower", "upper", "width_over_scan"], rows)

    @property
    def remarks(self) -> list[str]:
        return [f"at {self.tolerance}"]
