"""What the output says about varied scales: the lines of ``approximations`` for the fit and for each process.

There are none unless the configuration varies the scales, or scale ``bands`` are computed for it.
"""

from collections.abc import Iterator

from pdfscan.config import Config
from pdfscan.config.references import find, named_files
from pdfscan.qcd.evolution import LOWEST_SCALE
from pdfscan.theory.terms import Definition, Term


def _moved(config: Config) -> bool:
    return (config.theory.mu_r, config.theory.mu_f) != (1, 1)


def scale_lines(config: Config, fitted: bool, bands: bool = False) -> Iterator[str]:
    """The lines for the whole configuration. ``fitted`` is false for the predictions of a given set."""
    theory, t0, errors = config.theory, config.likelihood.t0, config.likelihood.theory_errors
    if _moved(config):
        yield f"SCALES: mu_R is {theory.mu_r:g} times, and mu_F {theory.mu_f:g} times, each scale named below"
    if errors:
        pdfs = t0.set.rpartition("/")[2] if t0 else "the fit without them" if fitted else "this set"
        yield (
            "Scale errors: the seven-point covariance with mu_F common to all data, "
            f"as a fixed matrix for the PDFs of {pdfs}"
        )
    if _moved(config) or errors or bands:
        yield (
            "Scale logarithms: derived from the lower orders and the evolution, whose own scales are not varied; "
            f"evolved PDFs run backwards to a lowered scale, down to {LOWEST_SCALE:g} GeV"
        )


def process_lines(
    config: Config, term: Definition | None, in_fit: bool, bands: bool = False
) -> Iterator[str]:
    """The lines for the theory of a data set, which is ``in_fit``, or for an observable."""
    order, errors = config.theory.order, in_fit and config.likelihood.theory_errors
    if not isinstance(term, Term) or not (_moved(config) or errors or bands):
        return
    for process, factors in term.at_order(order).processes_with_factors():
        if not process.vary_scales:
            yield "Scales: not varied"
            continue
        if nnlo := process.nnlo_factor(order):
            yield (
                "Scale dependence at NNLO: (K - 1) times NLO is taken as the NNLO term at the central scales, "
                "and the NNLO logarithms come from LO and NLO"
            )
        if any(one is not nnlo and one.order != "any" for one in factors):
            yield "Scale dependence: that of the calculation alone, with its K-factors held fixed"
        # Files that no result has needed may be absent, and are passed over.
        if errors and all(find(name) for _, name in named_files(process)):
            yield f"Scale errors: mu_R is common to the kind '{process.scale_group_name()}'"
