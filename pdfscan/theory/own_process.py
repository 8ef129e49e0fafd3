"""A user's subclass of ``Process``, made safe to use: its mistakes become one line that names their cause.

The settings of a user's process are an instance of a class that is made here. It inherits from the user's class,
and from ``_Guarded``, which checks what goes in and out of the user's methods. So the rest of pdfscan treats it
like any built-in process.
"""

import inspect
import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import create_model

from pdfscan.errors import InputError, StageError
from pdfscan.qcd import flavours
from pdfscan.sections import refuse
from pdfscan.theory.blocks import Block
from pdfscan.theory.process import Bins, Hadrons, Points, Process, Theory
from pdfscan.user_code import UserClass, errors_of

if TYPE_CHECKING:
    from pdfscan.theory.fk_tables import FkTable

#: The methods that users write, with the arguments that pdfscan passes.
_METHODS = {
    "blocks": ("self", "points", "theory"),
    "approximations": ("self", "theory"),
    "own_bins": ("self",),
}


class _Guarded(Process):
    process: UserClass

    def _errors(self) -> AbstractContextManager[None]:
        return errors_of(type(self).__bases__[1])

    def default_name(self) -> str:
        return self.process.name

    def cacheable(self) -> bool:
        """A class from a notebook has no file whose hash would show that it was redefined."""
        return self.process.file is not None

    def approximations(self, theory: Theory) -> list[str]:
        with self._errors():
            found: object = super().approximations(theory)  # type: ignore[safe-super]
        lines = [found] if isinstance(found, str) else found
        if not (isinstance(lines, list | tuple) and lines and all(isinstance(one, str) for one in lines)):
            raise InputError(f"{self.process.name}.approximations must return a list of one or more texts")
        return [f"{self.process.name}: {' '.join(line.split())}" for line in lines]

    def own_bins(self) -> Bins | None:
        with self._errors():
            bins = super().own_bins()
        if bins is not None and not (isinstance(bins, Bins) and isinstance(bins.widths, np.ndarray)):
            raise InputError(
                f"{self.process.name}.own_bins must return pdfscan.Bins.total() or pdfscan.Bins.between(...)"
            )
        return bins

    def fk_table(self, points: Points, theory: Theory, hadrons: Hadrons) -> "FkTable":
        # The table will be stored under the hash that the file has now, but this class is as old as the settings.
        if not isinstance(self, self.process.load(Process)):  # type: ignore[type-abstract]
            raise StageError(f"{self.process.file} was changed while it was in use; start again")
        if theory.variation and type(self).__bases__[1].fk_table is not Process.fk_table:  # type: ignore[attr-defined]
            raise InputError(
                f"{self.process.name} makes its own FK table, so its scales cannot be varied; "
                "keep them with 'vary_scales: false'"
            )
        with self._errors():
            return super().fk_table(points, theory, hadrons)

    def blocks(self, points: Points, theory: Theory) -> Iterator[Block]:
        """The user's blocks, checked for all that would otherwise give a wrong table in silence."""
        place, found = f"{self.process.name}.blocks", super().blocks(points, theory)
        rows, hadrons = [0], set[int]()
        for block in found if isinstance(found, Iterable) else [found]:
            if fault := _fault(block, rows[-1], len(points)):
                raise InputError(f"{place} {fault}")
            hadrons.add(len(block.x))
            if len(hadrons) > 1:
                raise InputError(f"{place} mixes blocks of one hadron with blocks of two")
            rows.append(block.row)
            yield block
        if missing := sorted(set(range(len(points))) - set(rows[1:])):
            raise InputError(
                f"{place} gave nothing for row {missing[0]}; the rows are 0 to {len(points) - 1}"
            )


def _fault(block: object, last_row: int, rows: int) -> str | None:
    """What is wrong with one of a user's blocks, if anything."""
    if not isinstance(block, Block):
        return f"must yield pdfscan.Block objects, not {type(block).__name__}"
    if not isinstance(block.row, int | np.integer) or not 0 <= block.row < rows:
        return f"gave the row {block.row}, but the rows are 0 to {rows - 1}"
    if block.row < last_row:
        return f"gave row {block.row} after row {last_row}; yield the rows in ascending order"
    shape = tuple(size for x in block.x for size in (len(flavours.NAMES), np.size(x))) if block.x else None
    if np.shape(block.weights) != shape:
        return "gave weights of the wrong shape; use Block.one_hadron or Block.two_hadrons"
    if np.imag(block.weights).any():
        return f"gave a complex weight in row {block.row}"
    if not (np.isfinite(block.q) and np.isfinite(block.weights).all()):
        return f"gave a scale or a weight that is not finite in row {block.row}"
    if block.power is not None and not (isinstance(block.power, int | np.integer) and block.power >= 0):
        return f"gave the power {block.power!r} of alpha_s in row {block.row}; it must be 0, 1, 2, ..."
    if block.mu_r is not None and not (isinstance(block.mu_r, Real) and 0 < float(block.mu_r) < np.inf):
        return f"gave a mu_r that is no positive number in row {block.row}"
    return None


def _check_class(own: type[Process]) -> None:
    if taken := [name for name in own.model_fields if name == "process" or hasattr(Process, name)]:
        raise InputError(f"{own.__name__} cannot have a setting '{taken[0]}', since pdfscan uses that name")
    if own.blocks is Process.blocks and own.fk_table is Process.fk_table:
        raise InputError(f"{own.__name__} must define 'blocks'; see help(pdfscan.Process)")
    for name, arguments in _METHODS.items():
        try:
            inspect.signature(getattr(own, name)).bind(*arguments)
        except TypeError:
            raise InputError(f"{own.__name__}.{name} must be 'def {name}({', '.join(arguments)})'") from None


def own_process(settings: Any) -> Process:
    """Check ``settings`` against the class that their key ``process`` names. This runs the user's file."""
    if isinstance(settings, Process):
        return settings
    try:
        named = UserClass.from_setting(settings["process"])
        own = named.load(Process)  # type: ignore[type-abstract]
        _check_class(own)
    except (InputError, ValueError) as error:
        raise refuse("process", str(error)) from None
    guarded: type[Process] = create_model(own.__name__, __base__=(_Guarded, own))
    process = guarded.model_validate(settings | {"process": named})
    for key, value in process.model_dump(include=set(own.model_fields)).items():
        try:
            json.dumps(value)
        except TypeError:
            message = "settings are stored as JSON, so declare it as a number, text, list or pdfscan.DataFile"
            raise refuse(key, message) from None
    return process
