"""Turn the settings of ``sample`` into training points, and say what the networks read of each."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from pdfscan.analysis.qcd_valley import qcd_valley
from pdfscan.analysis.surface import Surface
from pdfscan.config import Config
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.references import locate
from pdfscan.data.tables import number, read_table
from pdfscan.dual import Dual, concatenate
from pdfscan.errors import InputError, naming
from pdfscan.inference.hessian import eigenvector_sets
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.model import FitModel
from pdfscan.parametrisations import ct18
from pdfscan.qcd import flavours
from pdfscan.surrogate import inputs, training_points
from pdfscan.surrogate.trained import Inputs
from pdfscan.surrogate.training_points import TrainingPoints
from pdfscan.tensors import tensor
from pdfscan.theory.observables import Density

#: The Hessian's finite differences span the Delta chi2 of its ends divided by this, as ``hessian.step`` does for
#: the default tolerance.
_STEPS_TO_THE_END = 10


def _read_parameters(path: Path, names: Sequence[str]) -> Tensor:
    """The columns ``names`` of a table, (row, par)."""
    header, rows = read_table(path, [name.lower() for name in names])
    if missing := [name for name in names if name.lower() not in header]:
        raise InputError(f"{path}: has no column '{missing[0]}'")
    if not rows:
        raise InputError(f"{path}: has no rows")
    columns = {name: header.index(name.lower()) for name in names}
    return tensor(
        [
            [number(cells[k], f"{path}, line {at}, column '{name}'") for name, k in columns.items()]
            for at, cells in rows
        ]
    )


def _ct18_members(config: Config, names: Sequence[str]) -> Tensor:
    """CT18NNLO's eigenvector sets, and a pair one ``step`` to either side for each free theory parameter."""
    settings, theory = config.parametrisation, config.theory_parameters
    if settings.form != "ct18" or dict(settings.degrees) != ct18.DEGREES:
        raise InputError("sample.around: ct18 needs the CT18 form with its own degrees")
    starts = {name: parameter.start for name, parameter in theory.items()}
    members = [member | starts for member in ct18.members()]
    members += [
        members[0] | {name: one.start + sign * one.step}
        for name, one in theory.items()
        if name in names
        for sign in (1, -1)
    ]
    return tensor([[member[name] for name in names] for member in members])


def members_to_draw_around(config: Config, model: FitModel, fit: Surface | None) -> Tensor:
    """The centre, then the two ends of each direction, (member, par): from a table, CT18NNLO or our own ``fit``."""
    settings, names = config.sample, model.form.parameters.names
    if settings.eigenvectors:
        members = _read_parameters(locate(settings.eigenvectors), names)
        if len(members) < 3 or len(members) % 2 == 0:
            raise InputError(
                f"{settings.eigenvectors}: needs a centre and two rows for each direction, not {len(members)} rows"
            )
        return members
    if settings.around == "ct18":
        return _ct18_members(config, names)
    if fit is None:
        raise InputError(
            "sample.around: without data and theory there is no fit; use 'ct18' or 'sample.eigenvectors'"
        )
    tolerance, step = Tolerance("fixed", settings.delta_chi2, 90.0), settings.delta_chi2 / _STEPS_TO_THE_END
    return eigenvector_sets(fit.guide or fit.final, fit.final, fit.best, tolerance, step).members


def points_of_form(
    config: Config, model: FitModel, members: Tensor, fit: Surface | None
) -> tuple[TrainingPoints, list[int]]:
    """The points around ``members`` and around those of ``sample.extra``, and the numbers of those dropped.

    If the ``fit`` has a free alpha_s or mass, they cover its whole range.
    """
    settings, form = config.sample, model.form
    extra = [_read_parameters(locate(name), form.parameters.names) for name in settings.extra]
    for key, given in (("eigenvectors", [members] if settings.eigenvectors else []), ("extra", extra)):
        with naming(f"sample.{key}"):
            for table in given:
                model.require_tabulated(form.at(Dual(table)))
    valley = qcd_valley(fit.final, fit.best, config.qcd_ranges) if fit and form.parameters.qcd else None
    return training_points.around_members(
        form, members, settings.train, settings.test, config.seed, extra, valley, model.free_ranges
    )


def points_of_sets(config: Config, model: FitModel) -> TrainingPoints:
    """The points from the LHAPDF sets of ``sample.sets``."""
    settings, values = config.sample, []
    sets = [load_set(entry) for entry in settings.sets]
    for k, pdf_set in enumerate(sets):
        with naming(f"sample.sets.{k}"):
            values.append(training_points.set_inputs(pdf_set, model.form.hadron, settings.scale))
    return training_points.from_sets(sets, values, settings.train, settings.test, config.seed)


def network_inputs(config: Config, model: FitModel, with_theory_parameters: bool) -> Inputs:
    """What the networks read of the form's PDFs: xf at fixed x, and if asked for, the free theory parameters.

    Networks that learned from LHAPDF sets read nine flavours at ``sample.scale``. Others read the form's own at Q0,
    or the weights of a published set's members. A free alpha_s or mass is always read, and comes last.
    """
    settings, form = config.sample, model.form
    names, q = (
        (inputs.NINE, settings.scale) if settings.sets else (form.surrogate_inputs, model.evolution.qcd.q0)
    )
    theory = config.theory_parameters if with_theory_parameters and not settings.sets else config.qcd_ranges
    free = sorted(
        (name for name in theory if name in form.parameters.names), key=config.qcd_ranges.__contains__
    )
    pdfs: Inputs = (
        (lambda state: state.grid)
        if config.parametrisation.set
        else model.observables(
            [Density(tuple(flavours.COMBINATIONS[name]), q, x) for name in names for x in inputs.X]
        )
    )
    return (lambda state: concatenate([pdfs(state), state.parameter(free)])) if free else pdfs


def inputs_at_points(config: Config, model: FitModel, with_theory_parameters: bool) -> Inputs:
    """The same for ``TrainingPoints.state``. For points from LHAPDF sets that holds the inputs already."""
    if config.sample.sets:
        return lambda state: state.grid
    return network_inputs(config, model, with_theory_parameters)
