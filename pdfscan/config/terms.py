"""Settings that say how to compute something: the theory of a data set, or an observable.

Processes declare their own settings, in ``theory/processes/``. This module adds the operations on them and the
observables that are no process, and tells from its keys which of all these an entry of a configuration is.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, Discriminator, Field, Tag, model_validator

from pdfscan.sections import Fraction, Many, Name, Order, Positive, add_descriptions, choices, refuse
from pdfscan.theory.own_process import own_process
from pdfscan.theory.process import Process
from pdfscan.theory.processes import BUILT_IN
from pdfscan.theory.processes.grid import Grid
from pdfscan.theory.processes.luminosity import Luminosity
from pdfscan.theory.terms import Definition, KFactor, Term
from pdfscan.user_code import UserClass, names_class


class Combined(Term):
    """An operation on processes, or on other operations."""

    operation: Literal["ratio", "asymmetry", "normalised", "sum", "concatenate"]
    operands: Annotated[Many["Calculation"], Field(min_length=1, max_length=100)]

    @property
    def joins(self) -> bool:
        """Whether the operands' bins follow each other. Otherwise they are combined bin by bin."""
        return self.operation in ("concatenate", "normalised")

    @model_validator(mode="after")
    def _count(self) -> Self:
        if self.operation in ("ratio", "asymmetry") and len(self.operands) != 2:
            raise refuse("operands", f"a {self.operation} has two operands")
        if any(operand.bin is not None for operand in self.operands):
            raise refuse("operands", "'bin' belongs beside 'operation'; an operand's grid takes 'bins'")
        if self.factor == 0:
            raise refuse("factor", "must not be zero")
        return self

    def _below(self, order: Order, factors: Sequence[KFactor]) -> Self:
        return self.model_copy(update={"operands": [one.at_order(order, factors) for one in self.operands]})

    def processes_with_factors(self) -> Iterator[tuple[Process, list[KFactor]]]:
        for operand in self.operands:
            for process, factors in operand.processes_with_factors():
                yield process, [*factors, *self.k_factors]


class Pdf(Definition):
    pdf: str
    """An expression in xf of partons. `g(0.01, 125)` gives one its own x and Q."""
    x: Fraction | None = None
    q: Positive | None = None

    def default_label(self, name: str) -> str:
        at = [form.format(value) for form, value in (("x = {:g}", self.x), ("Q = {:g} GeV", self.q)) if value]
        return f"{self.pdf} at {', '.join(at)}" if at else self.pdf


class Moment(Definition):
    moment: str
    """An expression in the integrals of x^power f of partons."""
    q: Positive
    power: Annotated[float, Field(ge=0)] = 1.0
    """0 counts partons, and 1 gives their momentum."""

    def default_label(self, name: str) -> str:
        return f"<x^{self.power:g}> of {self.moment} at Q = {self.q:g} GeV"


class Expression(Definition):
    expression: str
    """An expression in other observables."""


class Parameter(Definition):
    needs_fit: ClassVar[bool] = True

    parameter: Name


class Learned(Definition):
    needs_fit: ClassVar[bool] = True

    learned: Name
    """An observable of the truth, through its network."""


class OwnProcess(BaseModel, extra="allow", json_schema_extra=add_descriptions, defer_build=True):
    """A process of your own, with the settings that its class declares."""

    process: UserClass
    """A subclass of pdfscan.Process, as my_file.py:ClassName."""


#: The built-in processes, by the values of the key ``process``.
_BY_PROCESS = {
    name: kind
    for kind in BUILT_IN
    if "process" in kind.model_fields
    for name in choices(kind.model_fields["process"].annotation)
}
#: All other kinds, by the key that marks them.
_BY_KEY: dict[str, type[Definition]] = {
    "operation": Combined,
    "grid": Grid,
    "luminosity": Luminosity,
    "pdf": Pdf,
    "moment": Moment,
    "expression": Expression,
    "parameter": Parameter,
    "learned": Learned,
}


def _tag(value: Any) -> str | None:
    """The kind of an entry. Tags are in angle brackets, so that the paths in error messages can leave them out."""
    is_mapping = isinstance(value, dict)
    process = value.get("process") if is_mapping else getattr(value, "process", None)
    if names_class(process):
        return "<own>"
    if not is_mapping:
        return f"<{type(value).__name__}>"
    kind = _BY_PROCESS.get(str(process).lower()) or next(
        (_BY_KEY[key] for key in _BY_KEY if key in value), None
    )
    return f"<{kind.__name__}>" if kind else None


def _one_of(kinds: Sequence[type[Definition]], keys: str) -> Any:
    """The type of a setting that is one of ``kinds`` or a user's process. ``keys`` are listed if it is none."""
    own = Annotated[Process, BeforeValidator(own_process, json_schema_input_type=OwnProcess), Tag("<own>")]
    members = [Annotated[kind, Tag(f"<{kind.__name__}>")] for kind in dict.fromkeys(kinds)]
    message = f"needs one of the keys {keys}, or a process: {', '.join(_BY_PROCESS)}, or my_file.py:MyClass"
    return Annotated[
        reduce(operator.or_, [*members, own]),
        Discriminator(_tag, custom_error_type="kind", custom_error_message=message),
    ]


# A type checker cannot follow a union that is made from a list, so it is given the common bases.
if TYPE_CHECKING:
    Calculation = Process | Combined
    Observable = Definition
else:
    Calculation = _one_of([*BUILT_IN, Combined], "grid or operation")
    Observable = _one_of([*BUILT_IN, *_BY_KEY.values()], ", ".join(_BY_KEY))
