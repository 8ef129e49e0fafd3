"""What the points of all forms with sum rules have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.parametrisations.parameters import Parameters


class BoundedForm(Protocol):
    """A form that judges its own points, since it holds the constant matrices of the bounds."""

    parameters: Parameters

    def slack(self, point: Any) -> Dual: ...

    def integrable(self, point: Any) -> Tensor: ...


Owner = TypeVar("Owner", bound=BoundedForm)


@dataclass(frozen=True)
class FormPoint(Generic[Owner]):
    """A ``Point`` of ``form`` at the free ``parameters`` (row, par). A subclass adds ``grid`` and ``shapes``."""

    form: Owner
    parameters: Dual

    def slack(self) -> Dual:
        return self.form.slack(self)

    def integrable(self) -> Tensor:
        return self.form.integrable(self)

    def parameter(self, names: Sequence[str]) -> Dual:
        return self.form.parameters.select(self.parameters, names)
