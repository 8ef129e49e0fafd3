"""The approximations behind a configuration's results, as the lines that every output shows.

Each process words its own line. This module adds those for the evolution, the parametrisation, chi2 and K-factors,
and names the data sets and observables to which each line applies.
"""

from collections.abc import Iterator, Mapping
from pathlib import PurePath

from pdfscan.config import Config
from pdfscan.config.build.scale_notes import process_lines, scale_lines
from pdfscan.config.build.theory_errors import theory_error_lines
from pdfscan.config.build.theory_tables import build_evolution, build_theory
from pdfscan.errors import naming
from pdfscan.sections import QCD_PARAMETERS
from pdfscan.theory.process import Theory
from pdfscan.theory.terms import Definition, KFactor, Term

_DEFINITIONS = {
    "t0": "multiplicative errors by the t0 method",
    "experimental": "all errors as published",
    "xfitter": "xFitter's definition, with its logarithmic term",
}


def _priors(config: Config) -> str:
    priors = config.parametrisation.priors
    own = f"priors of their own on {', '.join(priors.parameters)}" if priors and priors.parameters else ""
    common = f"Gaussian priors of width {priors.width:g}" if priors and priors.width else ""
    return " and ".join(filter(None, (common, own))) or "no priors"


def _flavours(config: Config) -> list[str]:
    form, theory = config.parametrisation, config.theory
    strange = "s differs from sbar, with zero net strangeness" if form.strange_asymmetry else "s = sbar"
    if not form.fitted_charm:
        return [f"At Q0: {strange}, and no intrinsic charm or bottom"]
    added = "evolves from the threshold on, added to the charm that the matching makes from light partons"
    return [
        f"At Q0: {strange}, fitted c = cbar, and no intrinsic bottom",
        f"Fitted charm: {added if theory.q0 <= theory.mc else 'is all the charm at Q0'}. It scatters with massless "
        "coefficients (in S-ACOT-chi at the rescaled x), and K-factors stay as they are",
    ]


def _form(config: Config) -> str:
    form, own = config.parametrisation, config.parametrisation.own_form
    name = f"{own.name} (your own)" if own else form.form
    if form.form == "chebyshev":
        name = "chebyshev of degrees {valence} (valence), {gluon} (gluon) and {sea} (sea)".format(
            **dict(form.chebyshev_degrees)
        )
    kept = "kept positive at Q0 on the x grid" if own else "kept positive at Q0"
    return f"Parametrisation: {name}, {kept if form.positivity else 'not kept positive at Q0'}, with {_priors(config)}"


def _evolution(config: Config) -> list[str]:
    """The line for the evolution, which is the first of all, and any on alpha_s or masses that are varied."""
    theory, ranges = config.theory, config.qcd_ranges
    fixed = {name: one.fixed for name, one in config.theory_parameters.items()} | config.parametrisation.fixed

    def in_words(name: str) -> str:
        if (value := fixed.get(name)) is None and name in ranges:
            return "[{:g}, {:g}]".format(*ranges[name])
        return f"{value or getattr(theory, name):g}"

    alpha_s, mc, mb = map(in_words, QCD_PARAMETERS)
    lines = [
        f"Evolution: {theory.order.upper()} from Q0 = {theory.q0:.5g} GeV, alpha_s(MZ) = {alpha_s}, "
        f"pole masses {mc} and {mb} GeV, at most five flavours, no QED"
    ]
    if ranges:
        lines.append(
            f"Dependence on {' and '.join(ranges)}: interpolated between tables at a few values. K-factors, "
            "target PDFs, ready-made FK tables and the masses inside grids keep the values that they were made with"
        )
    return lines


def own_grid_line(name: str) -> str:
    return (
        f"PDFs, alpha_s, mc and mb: those of each member of {name}, from its own grid, with at most five flavours and "
        "no photon. The top mass, K-factors, ready-made FK tables and the masses inside grids stay as they are"
    )


def _profiled(config: Config) -> list[str]:
    assert config.parametrisation.set is not None
    name, rule = PurePath(config.parametrisation.set.set).name, config.tolerance
    return [
        own_grid_line(name),
        f"PROFILED {name}: one error direction at {rule.confidence:.4g}% CL costs Delta chi2 = "
        f"{rule.delta_chi2:.4g}, and the data must be ones that the set was not fitted to",
        "The set's own chi2 is taken as a parabola in its error directions; those of replicas are their "
        "principal components, 100 at most",
    ]


def _t0(config: Config, fitted: bool) -> str:
    if (entry := config.likelihood.t0) is not None:
        return f", with t0 fixed at {entry.set.rpartition('/')[2]}"
    if config.likelihood.definition != "t0":
        return ""
    return ", with t0 iterated" if fitted else ", with these predictions as t0"


def weight_notes(weights: Mapping[str, float], key: str) -> list[str]:
    """A line for the ``weights`` of data sets that are not 1, if any. ``key`` is the setting that gave them."""
    listed = [f"{name} times {weight:g}" for name, weight in weights.items() if weight != 1]
    return [f"WEIGHTED chi2, by {key}: {', '.join(listed)}"] if listed else []


def _factor_line(one: KFactor) -> str:
    """What a K-factor adds, where it comes from, and which errors it brings."""
    errors = "with the correlated errors" if one.errors == "correlated" else "with any Monte Carlo errors"
    errors = "with the error of the smoothing" if one.smooth else f"{errors} of their files"
    smoothed = f", smoothed in {' and '.join(one.smooth.along)}" if one.smooth else ""
    if one.order is None:
        return f"K-factors of unstated order, applied at every order: {PurePath(one.origin).name}{smoothed}"
    kind = "Correction factors" if one.order == "any" else f"{one.order.upper()} K-factors"
    if one.formula is not None:
        return f"{kind} that do not depend on the PDFs, from the formula {one.formula}"
    return f"{kind} that do not depend on the PDFs{smoothed}, {errors if one.errors else 'without errors'}"


def _lines(term: Term, theory: Theory) -> Iterator[str]:
    """What each process of a term approximates, and a line for each kind of K-factor that applies at this order."""
    for process, factors in term.at_order(theory.order).processes_with_factors():
        yield from process.approximations(theory)
        yield from map(_factor_line, factors)


def _users(names: list[str]) -> str:
    """The data sets and observables that a line applies to, or their number if they are many."""
    if len(names) <= 3:
        return ", ".join(names)
    return f"{len(names)} {'observables' if all(name.startswith('observable ') for name in names) else 'entries'}"


def approximations(
    config: Config, observables: bool = False, fitted: bool = True, bands: bool = False
) -> list[str]:
    """The lines for the fit and, with ``observables``, for the configured observables too.

    Set ``fitted`` to false when the PDFs come from a published set, so that nothing is said about the parametrisation.
    ``bands`` says that scale bands are computed.
    """
    with_errors = any(
        [config.likelihood.theory_errors, *(one.theory_error for one in config.datasets.values())]
    )
    of_the_form = [
        *_flavours(config),
        _form(config),
    ]
    notes = [
        *(_profiled(config) if config.parametrisation.set and fitted else _evolution(config)),
        *(of_the_form if fitted and not config.parametrisation.set else []),
        f"chi2: {_DEFINITIONS[config.likelihood.definition]}{_t0(config, fitted)}; "
        "no theory uncertainties beyond those in the data" + " and those named below" * with_errors,
        *scale_lines(config, fitted, bands),
    ]
    used: dict[str, tuple[str, Definition | None]] = {
        name: (f"datasets.{name}.theory", dataset.theory) for name, dataset in config.datasets.items()
    }
    if observables:
        used |= {
            f"observable {name}": (f"observables.{name}", one) for name, one in config.observables.items()
        }
    calculated_with = build_theory(config, build_evolution(config))
    kinds: dict[str, dict[str, None]] = {}
    for name, (place, own) in used.items():
        with naming(place):
            lines = _lines(own, calculated_with) if isinstance(own, Term) else ()
            for kind in (*lines, *process_lines(config, own, name in config.datasets, bands)):
                kinds.setdefault(kind, {})[name] = None
    for name, dataset in config.datasets.items():
        for kind in theory_error_lines(dataset.theory_error):
            kinds.setdefault(kind, {})[name] = None
    notes += [f"{kind} ({_users(list(names))})" for kind, names in kinds.items()]
    notes += weight_notes({name: one.weight for name, one in config.datasets.items()}, "the sets' own weight")
    if pseudo := config.pseudodata_sets:
        notes.append(f"PSEUDO-DATA, not measurements: {', '.join(pseudo)}")
    if config.compute_truth.external:
        notes.append("The truth comes from an outside program, with its own approximations")
    return notes


def scan_approximations(config: Config, scanned: Mapping[str, Definition] | None = None) -> list[str]:
    """The lines for scans: those of the fit and the observables, and any ``lm_scan.weights``, which only scans use.

    The observables are the configured ones, unless those that were ``scanned`` are given.
    """
    if scanned is not None:
        config = config.model_copy(update={"observables": dict(scanned)})
    return approximations(config, observables=True) + weight_notes(config.lm_scan.weights, "lm_scan.weights")
