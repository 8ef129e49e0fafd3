"""Build the parametrisation, with its parameters, priors and limits, from the settings."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import combinations

from torch import Tensor

from pdfscan.config import Config, fit, parametrisation
from pdfscan.config.build import published
from pdfscan.config.parametrisation import MetamorphSettings
from pdfscan.config.references import locate
from pdfscan.data import fantomas_card
from pdfscan.dual import Dual
from pdfscan.errors import InputError, naming
from pdfscan.parametrisations import chebyshev, ct18, metamorph, own_form
from pdfscan.parametrisations.bernstein_form import BernsteinDeclaration
from pdfscan.parametrisations.extra_flavours import ExtendedDeclaration
from pdfscan.parametrisations.metamorph import Metamorph
from pdfscan.parametrisations.parameters import Affine, Parameters, Prior
from pdfscan.parametrisations.protocol import Declaration, Parametrisation
from pdfscan.parametrisations.sum_rules import SHAPES
from pdfscan.pdfsets.published_form import PublishedDeclaration

#: The metamorph of a proton's shape that the settings do not describe.
_PROTON = MetamorphSettings(stretch=0.5, free=[0.03, 0.15, 0.4])


def _metamorph(name: str, settings: MetamorphSettings, hadron: str) -> Metamorph:
    if settings.b is None:
        if hadron != "proton" or len(settings.fixed) + len(settings.free) < 2:
            raise InputError("needs the carrier's power 'b'")
        shape = metamorph.like_ct18(name, settings.stretch, settings.fixed, settings.free)
    else:
        free = zip(settings.free, settings.values or [0.0] * len(settings.free))
        points = sorted([*((x, None) for x in settings.fixed), *free], key=lambda point: point[0])
        shape = Metamorph(settings.b, settings.c, settings.stretch, tuple(points))
    return replace(shape, x_range=settings.x_range, momentum=settings.momentum).raised(settings.new)


def configured_metamorphs(config: Config) -> dict[str, Metamorph]:
    """The metamorph of each shape, from the steering card if there is one, and otherwise from the settings."""
    settings = config.parametrisation
    if settings.own_form:
        raise InputError(
            "meta_combine: a pion's explored forms start from its metamorphs, and your own form has none; "
            "use 'inputs: [self]'"
        )
    if settings.card:
        return fantomas_card.read(locate(settings.card))
    names = SHAPES[settings.hadron]
    if unknown := set(settings.metamorphs) - set(names):
        raise InputError(f"metamorphs.{unknown.pop()}: a {settings.hadron} has the shapes {', '.join(names)}")
    shapes = {}
    for name in names:
        with naming(f"metamorphs.{name}"):
            shapes[name] = _metamorph(name, settings.metamorphs.get(name, _PROTON), settings.hadron)
    return shapes


def _require_charm_range(config: Config) -> None:
    """Refuse scales at which the evolution would lose the fitted charm, or need a fitted bottom."""
    theory = config.theory
    if theory.q0 > theory.mb:
        raise InputError(
            f"fitted_charm: there is no fitted bottom, so lower theory.q0 to mb = {theory.mb:g} GeV"
        )
    lowest, highest = config.qcd_ranges.get("mc", (theory.mc, theory.mc))
    if theory.q0 > lowest and (theory.q_min or theory.q0) < highest:
        raise InputError(
            "fitted_charm: cannot be evolved backwards through its threshold; "
            f"raise theory.q_min to {highest:g} GeV, or lower theory.q0 to mc"
        )


def _extended(config: Config, base: BernsteinDeclaration | own_form.OwnDeclaration) -> Declaration:
    """``base`` with the strange asymmetry and the fitted charm, if the settings ask for them."""
    settings = config.parametrisation
    if not (settings.strange_asymmetry or settings.fitted_charm):
        return base
    if config.sample.around == "ct18":
        raise InputError("CT18's eigenvectors have s = sbar and no fitted charm; use 'sample: {around: fit}'")
    if settings.fitted_charm:
        _require_charm_range(config)
    return ExtendedDeclaration(base, settings.strange_asymmetry, settings.fitted_charm)


def _declaration(config: Config) -> Declaration:
    """The configured form, before the settings on single parameters."""
    settings = config.parametrisation
    if settings.own_form:
        if config.sample.around == "ct18":
            raise InputError("your own form has no CT18 eigenvectors; use 'sample: {around: fit}'")
        kind = settings.own_form.load(own_form.Form)  # type: ignore[type-abstract]
        return _extended(config, own_form.declare(kind, settings.hadron))
    if settings.set:
        return published.declare(config)
    if settings.form == "ct18":
        return _extended(config, ct18.declare(dict(settings.degrees)))
    if settings.form == "chebyshev":
        return _extended(config, chebyshev.declare(dict(settings.chebyshev_degrees)))
    shapes = configured_metamorphs(config)
    return _extended(config, metamorph.declare(settings.hadron, shapes, settings.coefficient_limit))


def _own_starts(config: Config, declaration: Declaration) -> dict[str, float]:
    """Every parameter, the form's and then the theory's, at the value on which its default prior is centred."""
    if clash := set(config.theory_parameters) & set(declaration.start):
        raise InputError(f"the theory parameter '{clash.pop()}' has the name of one of the form's")
    return {**declaration.start, **{name: one.start for name, one in config.theory_parameters.items()}}


def _require_known(key: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{key}: no parameter '{unknown[0]}'; this form has {', '.join(known)}")


def _require_one_role(config: Config) -> None:
    """Refuse a parameter that is under two of ``fixed``, ``tied`` and ``free``, since one would be ignored."""
    settings = config.parametrisation
    for name, parameter in config.theory_parameters.items():
        if parameter.fixed is not None and name in (*settings.fixed, *settings.tied, *settings.free):
            raise InputError(f"'{name}' is fixed under theory_parameters already")
    for first, second in combinations(("fixed", "tied", "free"), 2):
        for name in getattr(config.parametrisation, first):
            if name in getattr(config.parametrisation, second):
                raise InputError(
                    f"'{name}' is both {first} and {second}; '{first}: {{{name}: null}}' removes an inherited entry"
                )


def _priors(config: Config, settings: parametrisation.Priors, free: Mapping[str, float]) -> dict[str, Prior]:
    """The priors of the ``free`` parameters, which come with their default centres.

    The form's parameters share a default width. A theory parameter has a prior only if one is given for it.
    """
    priors = {}
    for name, start in free.items():
        theory = config.theory_parameters.get(name)
        own = settings.parameters.get(name, theory.prior if theory else fit.Prior())
        if width := own.width or (None if theory else settings.width):
            priors[name] = Prior(
                start if own.centre is None else own.centre, width, name in config.qcd_ranges
            )
        elif own.centre is not None:
            raise InputError(f"the prior of '{name}' has a centre but no width")
    return priors


def _parameters(
    config: Config, settings: parametrisation.Parametrisation, declaration: Declaration
) -> Parameters:
    """The declared parameters and those of the theory, with the ``settings`` on single parameters applied."""
    starts, released = _own_starts(config, declaration), {*settings.free, *settings.tied, *settings.fixed}
    fixed = {name: value for name, value in declaration.fixed.items() if name not in released}
    fixed |= {name: one.fixed for name, one in config.theory_parameters.items() if one.fixed is not None}
    fixed |= settings.fixed
    tied = {name: other for name, other in declaration.tied.items() if name not in released} | settings.tied
    limits = {
        f"{name} {side} {limit:g}": Affine({name: sign}, -sign * limit)
        for name, ends in settings.limits.items()
        for sign, side, limit in zip((1.0, -1.0), ("above", "below"), ends)
    }
    # A range is measured in its half-width, so that its walls are as steep as those of a parameter of order one.
    limits |= {
        f"{name} {side} {limit:g}, where its tables end": Affine(
            {name: (slope := 2 * sign / (ends[1] - ends[0]))}, -slope * limit
        )
        for name, ends in config.qcd_ranges.items()
        for sign, side, limit in zip((1.0, -1.0), ("above", "below"), ends)
    }
    free = {name: start for name, start in starts.items() if name not in fixed and name not in tied}
    priors = _priors(config, settings.priors or parametrisation.Priors(width=None), free)
    if isinstance(declaration, PublishedDeclaration):
        priors |= dict.fromkeys(declaration.start, published.direction_prior(config, declaration.pdf_set))
    return Parameters(starts | settings.start, fixed, tied, priors, {**declaration.bounds, **limits})


def _configured_form(config: Config) -> Parametrisation:
    settings, declaration = config.parametrisation, _declaration(config)
    known, with_priors = (
        _own_starts(config, declaration),
        settings.priors.parameters if settings.priors else {},
    )
    for key in ("start", "fixed", "tied", "free", "limits"):
        _require_known(key, getattr(settings, key), known)
    _require_known("priors.parameters", with_priors, known)
    _require_one_role(config)
    parameters = _parameters(config, settings, declaration)
    if lost := [name for name in with_priors if name in parameters.tied]:
        raise InputError(
            f"priors.parameters: '{lost[0]}' is tied to '{parameters.tied[lost[0]]}'; put the prior there, or untie it"
        )
    return declaration.form(parameters, settings.positivity)


def _candidate_form(config: Config, metamorphs: Mapping[str, Metamorph]) -> Parametrisation:
    """A candidate starts from its own values, and takes over the settings on those parameters that it has too.

    The parameters of a user's form are not among those: they may mean something else under the same name.
    """
    settings = config.parametrisation
    base = metamorph.declare(settings.hadron, metamorphs, settings.coefficient_limit)
    declaration = _extended(config, base)
    shared = {*config.theory_parameters, *declaration.start} - set(base.start if settings.own_form else ())
    priors = settings.priors or parametrisation.Priors(width=None)
    own_priors = {name: prior for name, prior in priors.parameters.items() if name in shared}
    inherited = {
        "start": {},
        "fixed": {name: value for name, value in settings.fixed.items() if name in shared},
        "tied": {name: other for name, other in settings.tied.items() if {name, other} <= shared},
        # A tie of the candidate's own gives way to the settings' tie, even to a parameter that it lacks.
        "free": [name for name in (*settings.free, *settings.tied) if name in shared],
        "limits": {name: ends for name, ends in settings.limits.items() if name in shared},
        "priors": priors.model_copy(update={"parameters": own_priors}),
    }
    parameters = _parameters(config, settings.model_copy(update=inherited), declaration)
    return declaration.form(parameters, settings.positivity)


def build_form(config: Config, metamorphs: Mapping[str, Metamorph] | None = None) -> Parametrisation:
    """The configured form or, given ``metamorphs``, a candidate for the exploration of forms."""
    if config.parametrisation.set:
        published.require_tolerance(config)
    with naming("parametrisation"):
        return _configured_form(config) if metamorphs is None else _candidate_form(config, metamorphs)


def held_form(config: Config, held: Mapping[str, float]) -> Parametrisation:
    """The configured form with the theory parameters ``held`` at these values."""
    parameters = {
        name: one.model_copy(update={"fixed": held.get(name, one.fixed)})
        for name, one in config.theory_parameters.items()
    }
    fixed = {name: value for name, value in config.parametrisation.fixed.items() if name not in held}
    settings = config.parametrisation.model_copy(update={"fixed": fixed})
    return build_form(
        config.model_copy(update={"theory_parameters": parameters, "parametrisation": settings})
    )


def changed_form(
    config: Config, form: Parametrisation, values: Tensor, changes: Mapping[str, float]
) -> Parametrisation:
    """A form whose ``start`` is ``form`` at ``values`` (par,), with ``changes`` to any parameters, even fixed ones.

    Parameters that are tied to a changed one follow it.
    """
    known = form.parameters.known
    _require_known("parameters", changes, known)
    start = dict(zip(known, form.at(Dual(values[None])).parameter(known).value[0].tolist()))
    tied = {name: other for name, other in form.parameters.tied.items() if name not in changes}
    return _declaration(config).form(Parameters(start | dict(changes), tied=tied), positive=False)
