"""Turn the settings of observables into formulas.

A formula is a tree of arithmetic whose leaves are PDF values, moments, rows of FK tables, parameters or trained
networks; ``theory/observables.py`` evaluates it. An observable with several bins has one formula for each.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import singledispatchmethod
from typing import cast

import numpy as np
from torch import Tensor

from pdfscan.analysis.scans import Quantity
from pdfscan.config import Config, terms
from pdfscan.config.build.model import model_without_data
from pdfscan.config.build.theory_tables import TableBuilder
from pdfscan.config.overlaps import require_distinct_collisions
from pdfscan.config.references import plain
from pdfscan.dual import Dual
from pdfscan.errors import InputError, naming
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import State
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import PdfBasis
from pdfscan.sections import suggestion
from pdfscan.storage import digest
from pdfscan.tensors import array, tensor
from pdfscan.theory import expressions
from pdfscan.theory.expressions import Call, Formula
from pdfscan.theory.observables import Density, Function, Observables, Rows
from pdfscan.theory.operations import Quotient
from pdfscan.theory.predictor import FoldedTheory
from pdfscan.theory.process import Process, known_widths
from pdfscan.theory.terms import Definition

#: The largest share of a moment that may lie below the x grid. CT18's Gottfried sum has 0.3% there.
_MOMENT_TAIL = 0.005
#: A moment that is smaller than this, such as that of s - sbar, is judged as if it had this size.
_SMALL_MOMENT = 0.01
#: With a higher power, more than a few per cent of a valence quark's moment lie above ``xgrid.X_MAX``.
_MAX_POWER = 20
#: The longest chain of observables that are defined through each other. It keeps the recursion shallow.
_MAX_NESTING = 20
#: If the grid's last decade adds less than this share of the allowed tail, that is rounding, and need not shrink.
_NEGLIGIBLE = 1e-3


def _label(name: str, definition: Definition) -> str:
    """The title of an observable in figures and tables."""
    return str(definition.label or definition.default_label(name))


def _above(moment: Formula, x_min: float) -> Formula:
    """``moment`` with its integrals starting at ``x_min``."""
    return expressions.substitute(moment, lambda leaf: replace(cast(Density, leaf), x_min=x_min), False)


class Formulas:
    """The formulas of the observables in ``definitions``, each built when it is first asked for.

    ``place`` is their key in the configuration, for error messages. Tables are folded with ``basis``, by default the
    model's evolution. ``learned`` are the surrogate's networks for observables. Moments are tested for convergence at
    small x with ``typical``, which is a state with its flavour mixing; by default, the form at its starting values.
    They are integrated from ``x_min``, or from where the basis starts if it is a published set.
    """

    def __init__(
        self,
        config: Config,
        model: FitModel,
        definitions: Mapping[str, Definition],
        place: str = "observables",
        basis: PdfBasis | None = None,
        learned: Mapping[str, Callable[[State], Dual]] | None = None,
        typical: tuple[State, Tensor] | None = None,
        x_min: float = xgrid.X_MIN,
    ) -> None:
        self._typical, basis = typical, basis or model.evolution
        self._x_min = max(x_min, xgrid.X_MIN, basis.pdf_set.x_min if isinstance(basis, SetBasis) else 0.0)
        self._model, self.definitions, self._place, self._learned = (
            model,
            definitions,
            place,
            learned or {},
        )
        self._builder = TableBuilder(config, basis)
        self._found: dict[str, list[Formula]] = {}
        self._tables: dict[str, FoldedTheory] = {}
        self._open: list[str] = []

    def all(self, name: str) -> list[Formula]:
        """One formula for each value of an observable."""
        if name not in self._found:
            if name in self._open or len(self._open) > _MAX_NESTING:
                raise InputError(f"'{name}' is defined through itself, or through too many others")
            self._open.append(name)
            with naming(f"{self._place}.{name}"):
                self._found[name] = self._build(self.definitions[name])
                expressions.check_size(self._found[name][0])
            self._open.pop()
        return self._found[name]

    def single(self, name: str) -> Formula:
        """The formula of an observable that must be a single number."""
        return _only(self.all(name), f"{self._place}.{name}")

    def quantity(self, name: str) -> Quantity:
        return Quantity(name, _label(name, self.definitions[name]), self.single(name))

    def unnamed(self, definition: Definition) -> Quantity:
        """The quantity of a definition that is not in the configuration. Its label serves as its name."""
        label = _label(definition.default_name(), definition)
        return Quantity(label, label, _only(self._build(definition), "the observable"))

    def behind(self, name: str, definition: Definition) -> dict[str, Definition]:
        """A valid ``definition`` under its ``name``, with the observables that its expression names, at any depth."""
        found = {name: definition}
        if isinstance(definition, terms.Expression):
            for other in map(str, expressions.leaves(expressions.parse(definition.expression, self.known))):
                found |= self.behind(other, self.definitions[other])
        return found

    def known(self, name: str, arguments: tuple[float, ...]) -> str:
        """Refuse a name in an expression unless it is an observable, with no brackets after it."""
        if arguments or name not in self.definitions:
            raise InputError(f"there is no observable '{name}'{suggestion(name, self.definitions)}")
        return name

    def _require_convergence(self, moment: Formula) -> None:
        """Refuse a moment if the part below the x grid or a published set's, which is left out, would matter.

        Let the lowest decade of the grid add ``outer`` to the integral, and the decade above it ``inner``. If the
        integrand is a power of x, the decades below the grid continue this geometric series, and add outer^2 / (inner
        - outer).
        """
        state, mixing = self._typical or (self._model.form.at_start(), self._model.form.mixing)
        moments = Observables(
            [_above(moment, self._x_min * 10**k) for k in range(3)], self._model.evolution, mixing
        )
        values = array(moments(state).value[0])
        outer, inner = np.abs(np.diff(values))
        limit = _MOMENT_TAIL * max(abs(values[0]), _SMALL_MOMENT)
        if not (outer < _NEGLIGIBLE * limit or outer**2 < limit * (inner - outer)):
            raise InputError(
                f"the integral diverges at small x, or more than {_MOMENT_TAIL:.1%} of it lies below "
                f"x = {self._x_min:g}, where the PDFs end; raise 'power', or take a difference in which the sea cancels"
            )

    def check(self, name: str) -> None:
        """Find the faults of an observable that show without an FK table or a trained network."""
        match self.definitions[name]:
            case terms.Expression(expression=text):
                with naming(f"{self._place}.{name}"):
                    expressions.parse(text, self.known)
            case terms.Pdf() | terms.Moment() | terms.Parameter():
                self.all(name)

    @singledispatchmethod
    def _build(self, one: Definition) -> list[Formula]:
        """One formula for each value of an observable. The methods below do this for one kind each."""
        raise NotImplementedError

    @_build.register
    def _pdf(self, one: terms.Pdf) -> list[Formula]:
        def parton(name: str, arguments: tuple[float, ...]) -> Formula:
            x, q = (*arguments, *(one.x, one.q)[len(arguments) :])[:2]
            if x is None or q is None or len(arguments) > 2:
                raise InputError(f"needs 'x' and 'q', or both in brackets: {name}(0.1, 100)")
            return self._model.density(name, q, x)

        return [expressions.parse(one.pdf, parton)]

    @_build.register
    def _moment(self, one: terms.Moment) -> list[Formula]:
        if one.power > _MAX_POWER:
            raise InputError(f"power: above {_MAX_POWER} a moment depends on x too close to 1")
        moment = expressions.parse(
            one.moment, lambda name, at: self._model.density(name, at[0] if at else one.q, None, one.power)
        )
        if one.power < 1:
            self._require_convergence(moment := _above(moment, self._x_min))
        return [moment]

    @_build.register
    def _expression(self, one: terms.Expression) -> list[Formula]:
        return [expressions.parse(one.expression, lambda name, at: self.single(self.known(name, at)))]

    @_build.register
    def _parameter(self, one: terms.Parameter) -> list[Formula]:
        if one.parameter not in (known := self._model.form.parameters.known):
            raise InputError(f"no parameter '{one.parameter}'; there are {', '.join(known)}")
        return [Function(lambda state: state.parameter([one.parameter]))]

    @_build.register
    def _network(self, one: terms.Learned) -> list[Formula]:
        if one.learned not in self._learned:
            raise InputError(
                f"no network was trained for '{one.learned}'; it must be an observable of the truth"
            )
        return [Function(self._learned[one.learned])]

    @_build.register
    def _calculation(self, one: Process | terms.Combined) -> list[Formula]:
        """Observables that differ only in their ``bin`` share one table, until one of its files is edited."""
        key = digest({key: value for key, value in plain(one, True).items() if key not in ("bin", "label")})
        if key not in self._tables:
            self._tables[key] = self._builder.build(one)
        return _bins(self._tables[key], one.bin)


def fixed_parameters(config: Config, model: FitModel) -> dict[str, float]:
    """The theory parameters that the configuration fixes, directly or by a tie to a fixed parameter."""
    free = {*model.form.parameters.names}
    tied = config.parametrisation.tied
    names = [name for name in config.theory_parameters if name not in free and tied.get(name) not in free]
    return {name: float(model.form.at_start().parameter([name]).value) for name in names}


def check_fittable(config: Config) -> None:
    """Find faults in Q0, theory parameters and expressions now, not after the stages that precede their use."""
    if not config.datasets and not config.compute_truth.external:
        raise InputError("datasets: there are none; start the file with 'extends: default', or add some")
    require_distinct_collisions(config)
    model, from_sets = model_without_data(config), bool(config.sample.sets)
    if (config.has_theory or not from_sets) and not config.parametrisation.set:
        model.evolution.qcd.require_three_flavours()
    if from_sets and any(fixed_parameters(config, model).values()):
        raise InputError("sample.sets: replicas of PDF sets have no theory parameters, so none can be fixed")
    formulas = Formulas(config, model, config.all_observables)
    for name in formulas.definitions:
        formulas.check(name)
    scans = config.lm_scan
    scales = [("bands", one.q) for one in scans.bands] + [
        ("sensitivities", one.q) for one in scans.sensitivities
    ]
    for key, q in [*scales, ("ratio_map", scans.ratio_map.q if scans.ratio_map else None)]:
        if q:
            with naming(f"lm_scan.{key}.q"):
                model.evolution.check_range(np.array([q]))


def _only(formulas: list[Formula], place: str) -> Formula:
    if len(formulas) > 1:
        raise InputError(f"{place} has {len(formulas)} bins; choose one with 'bin'")
    return formulas[0]


def _bins(built: FoldedTheory, chosen: int | list[int] | None) -> list[Formula]:
    """The formulas of a binned observable: one for each bin, that of a ``chosen`` bin, or the integral over a list.

    The observable's operations are a chain of quotients of weighted sums. They are written out as formulas from the
    last step back to the table's rows.
    """
    count = len(built.widths)
    steps = built.operation.steps or [Quotient.identity(count)]
    tops, bottoms = [one.numerator.dense() for one in steps], [one.divisor.dense() for one in steps]

    def weighted(column: Tensor, depth: int) -> Formula:
        """A sum of the inputs of step ``depth``: the table's rows, or the values of the step before."""
        weights = array(column)
        used = [(int(k), float(weights[k])) for k in np.flatnonzero(weights)]
        if depth == 0:
            return Rows(built.table, tuple(used))
        inner = tops[depth - 1]
        return _sum([Call("*", (weight, value(inner[:, k], k, depth - 1))) for k, weight in used])

    def value(top: Tensor, index: int, depth: int) -> Formula:
        if steps[depth].undivided[index]:
            return weighted(top, depth)
        return Call("/", (weighted(top, depth), weighted(bottoms[depth][:, index], depth)))

    depth = len(steps) - 1
    bins = list(range(count)) if chosen is None else chosen if isinstance(chosen, list) else [chosen]
    if max(bins) >= count:
        raise InputError(f"bin: there is no bin {max(bins)}; the bins are 0 to {count - 1}")
    if not isinstance(chosen, list):
        return [value(tops[-1][:, index], index, depth) for index in bins]
    if (bottoms[-1][:, bins] != bottoms[-1][:, bins[:1]]).any():
        raise InputError("bin: ratios cannot be summed over bins; use an expression of two sums")
    widths = known_widths(built.widths[bins], "bin: an integral over bins")
    return [value(tops[-1][:, bins] @ tensor(widths), bins[0], depth)]


def _sum(formulas: list[Formula]) -> Formula:
    """The sum of ``formulas`` as a balanced tree, so that a long sum stays within the limit on depth."""
    half = len(formulas) // 2
    return Call("+", (_sum(formulas[:half]), _sum(formulas[half:]))) if half else formulas[0]
