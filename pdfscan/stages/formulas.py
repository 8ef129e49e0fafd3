"""Turn the settings of observables into formulas."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from pdfscan.errors import InputError, naming
from pdfscan.jet import Jet
from pdfscan.partons import flavours, xgrid
from pdfscan.partons.evolution import Source
from pdfscan.partons.form import State
from pdfscan.stages.config import terms
from pdfscan.stages.config.base import suggestion
from pdfscan.stages.config.references import plain
from pdfscan.stages.problem import Problem
from pdfscan.stages.theory_tables import Built, TableBuilder
from pdfscan.storage import digest
from pdfscan.tensors import array, eye
from pdfscan.theory import expressions
from pdfscan.theory.expressions import Call, Formula
from pdfscan.theory.observables import Density, Function, Rows


class Formulas:
    """The observables of ``definitions``, which stand under ``place`` in the configuration."""

    def __init__(
        self,
        problem: Problem,
        definitions: Mapping[str, Any],
        place: str = "observables",
        source: Source | None = None,
        learned: Mapping[str, Callable[[State], Jet]] | None = None,
    ) -> None:
        self._problem, self.definitions, self._place, self._learned = (
            problem,
            definitions,
            place,
            learned or {},
        )
        self._builder = TableBuilder(problem.config, source or problem.evolution)
        self._partons = flavours.combinations(problem.config.parametrisation.hadron)
        self._found: dict[str, list[Formula]] = {}
        self._tables: dict[str, Built] = {}
        self._open: list[str] = []

    def density(self, name: str, q: float, x: float | None = None, power: float = 1.0) -> Density:
        if name.lower() not in self._partons:
            raise InputError(f"'{name}' is no parton; use {', '.join(self._partons)}")
        if x is not None and not xgrid.X_MIN <= x < 1:
            raise InputError(f"x = {x:g} is outside {xgrid.X_MIN:g} <= x < 1")
        self._problem.evolution.check_range(np.array([q]))
        return Density(tuple(self._partons[name.lower()].tolist()), q, x, power)

    def all(self, name: str) -> list[Formula]:
        """One formula for each value of an observable."""
        if name not in self._found:
            if name in self._open or len(self._open) > 20:
                raise InputError(f"'{name}' is defined through itself, or through too many others")
            self._open.append(name)
            with naming(f"{self._place}.{name}"):
                self._found[name] = self._build(self.definitions[name])
                expressions.check_size(self._found[name][0])
            self._open.pop()
        return self._found[name]

    def single(self, name: str) -> Formula:
        return _only(self.all(name), f"{self._place}.{name}")

    def of(self, definition: Any) -> Formula:
        """The formula of a definition that has no name."""
        return _only(self._build(definition), "the observable")

    def known(self, name: str, arguments: tuple[float, ...]) -> str:
        if arguments or name not in self.definitions:
            raise InputError(f"there is no observable '{name}'{suggestion(name, self.definitions)}")
        return name

    def _build(self, one: Any) -> list[Formula]:
        if isinstance(one, terms.Pdf):

            def parton(name: str, arguments: tuple[float, ...]) -> Formula:
                x, q = (*arguments, *(one.x, one.q)[len(arguments) :])[:2]
                if x is None or q is None or len(arguments) > 2:
                    raise InputError(f"needs 'x' and 'q', or both in brackets: {name}(0.1, 100)")
                return self.density(name, q, x)

            return [expressions.parse(one.pdf, parton)]
        if isinstance(one, terms.Moment):
            return [
                expressions.parse(
                    one.moment, lambda name, at: self.density(name, at[0] if at else one.q, None, one.power)
                )
            ]
        if isinstance(one, terms.Expression):
            return [expressions.parse(one.expression, lambda name, at: self.single(self.known(name, at)))]
        if isinstance(one, terms.Parameter):
            if one.parameter not in self._problem.form.known:
                raise InputError(
                    f"no parameter '{one.parameter}'; there are {', '.join(self._problem.form.known)}"
                )
            return [Function(lambda state: state.parameter([one.parameter]))]
        if isinstance(one, terms.Learned):
            if one.learned not in self._learned:
                raise InputError(
                    f"no network was trained for '{one.learned}'; it must be an observable of the truth"
                )
            return [Function(self._learned[one.learned])]
        key = digest({key: value for key, value in plain(one).items() if key not in ("bin", "label")})
        if key not in self._tables:
            self._tables[key] = self._builder.build(one)
        return _bins(self._tables[key], one.bin)


def check_observables(problem: Problem) -> None:
    """Find faults in expressions now, not after the stages that come before their use."""
    formulas = Formulas(problem, problem.config.all_observables)
    for name, definition in formulas.definitions.items():
        if isinstance(definition, terms.Pdf | terms.Moment | terms.Parameter):
            formulas.all(name)
        elif isinstance(definition, terms.Expression):
            with naming(f"observables.{name}"):
                expressions.parse(definition.expression, formulas.known)


def _only(formulas: list[Formula], place: str) -> Formula:
    if len(formulas) > 1:
        raise InputError(f"{place} has {len(formulas)} bins; choose one with 'bin'")
    return formulas[0]


def _bins(built: Built, chosen: int | list[int] | None) -> list[Formula]:
    """All bins, one, or the integral over several."""
    operation, count = built.operation, len(built.widths)
    numerator = eye(count) if operation.numerator is None else operation.numerator

    def rows(column: Tensor) -> Rows:
        weights = array(column)
        return Rows(built.table, tuple((int(row), float(weights[row])) for row in np.flatnonzero(weights)))

    def value(top: Tensor, index: int) -> Formula:
        return (
            rows(top)
            if operation.denominator is None
            else Call("/", (rows(top), rows(operation.denominator[:, index])))
        )

    bins = list(range(count)) if chosen is None else chosen if isinstance(chosen, list) else [chosen]
    if max(bins) >= count:
        raise InputError(f"bin: there is no bin {max(bins)}; the bins are 0 to {count - 1}")
    if not isinstance(chosen, list):
        return [value(numerator[:, index], index) for index in bins]
    if (
        operation.denominator is not None
        and (operation.denominator[:, bins] != operation.denominator[:, bins[:1]]).any()
    ):
        raise InputError("bin: ratios cannot be summed over bins; use an expression of two sums")
    return [value(numerator[:, bins] @ numerator.new_tensor(built.widths[bins]), bins[0])]
