"""The settings of the optional stages `replicas`, `posterior` and `closure`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from pdfscan.config.parametrisation import FormName, Parametrisation
from pdfscan.sections import Index, Name, PdfName, Section, SetTitle, choices
from pdfscan.user_code import names_class

#: LHAPDF numbers a set's files with four digits, and member 0 is the mean.
MAX_MEMBERS = 9999
#: So many Markov chains run as one batch, which is a unit of work.
CHAINS_PER_UNIT = 16
Factor = Annotated[float, Field(ge=0.01, le=100)]


class Method(Section):
    """What the three stages share."""

    likelihood: Literal["surrogate", "exact"] | None = None
    """Whether the surrogate does most of the work, or the exact chi2 does all of it, which needs no training.
    Results are those of the exact chi2 either way. By default it is `lm_scan.likelihood`."""


class Sampling(Method):
    """What `replicas` and `posterior` share."""

    inflate: Factor = 1.0
    """A factor on all errors of the data and on all widths of the priors. T corresponds to Delta chi2 = T^2."""
    members: Annotated[int, Field(ge=2, le=MAX_MEMBERS)] = 1000
    """The most members of the LHAPDF set, beside their mean. Each takes about 1.2 MB."""
    name: SetTitle | None = None
    """The name of the LHAPDF set. By default it is the run's name followed by that of the stage."""


class Replicas(Sampling):
    """The stage `replicas`: Monte Carlo fits to fluctuated data."""

    count: Annotated[int, Field(ge=2, le=100_000)] = 1000
    """The number of replicas."""


class Posterior(Sampling):
    """The stage `posterior`: samples of exp(-chi2 / 2), by Hamiltonian Monte Carlo."""

    chains: Annotated[int, Field(ge=4, le=1024)] = CHAINS_PER_UNIT
    """The number of Markov chains. Each 16 run as one batch, so it takes more than 16 for shards to share them."""
    warmup: Annotated[int, Field(ge=40, le=10_000)] = 300
    """The trajectories with which each chain is tuned, and which are then discarded."""
    draws: Annotated[int, Field(ge=20, le=20_000)] = 4000
    """The most samples that each chain then gives. A batch of chains stops earlier once it has converged."""
    ess: Annotated[float, Field(ge=10)] = 1000.0
    """The stage fails unless every parameter has this many effective samples."""
    r_hat: Annotated[float, Field(gt=1, le=1.2)] = 1.01
    """It also fails unless R-hat, which compares the chains, is below this for every parameter."""


class PublishedTruth(Section):
    """One member of an LHAPDF set."""

    set: PdfName
    member: Index = 0


def _spelt_out(value: Any) -> Any:
    """A truth may be written as the name of a form or of a set alone."""
    if not isinstance(value, str) or value == "self":
        return value
    return {"form" if value.lower() in choices(FormName) or names_class(value) else "set": value}


def _kind(value: Any) -> str:
    if isinstance(value, str):
        return "<self>"
    if isinstance(value, dict):
        is_form = "form" in value or not {"set", "member"} & set(value)
    else:
        is_form = isinstance(value, Parametrisation)
    return "<form>" if is_form else "<set>"


Truth = Annotated[
    Annotated[Literal["self"], Tag("<self>")]
    | Annotated[Parametrisation, Tag("<form>")]
    | Annotated[PublishedTruth, Tag("<set>")],
    Discriminator(_kind),
    BeforeValidator(_spelt_out, json_schema_input_type=str | Parametrisation | PublishedTruth),
]


class Flaw(Section):
    """What is wrong with one data set in the pseudo-experiments. The fits do not know of it."""

    error_factor: Factor | None = None
    """Its true errors are this many times the stated ones. By default it is `closure.error_factor`."""
    shift: Annotated[float, Field(gt=-1, le=1)] = 0.0
    """All its values are too high by this fraction."""


class Closure(Method):
    """The stage `closure`: how often the intervals of `lm_scan.observables` hold a known truth."""

    experiments: Annotated[int, Field(ge=10, le=100_000)] = 500
    """The number of pseudo-experiments."""
    truth: Truth = "self"
    """What they scatter around: `self` for this fit; another `parametrisation`, such as {form: chebyshev}, which
    inherits nothing from the fit's own and is first fitted to the same data; or an LHAPDF set."""
    error_factor: Factor = 1.0
    """The true errors of all data are this many times the stated ones."""
    datasets: dict[Name, Flaw] = {}
    """Understated errors or shifts of single data sets."""
