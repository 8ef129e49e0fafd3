"""The parameters of a fit: their names and starting values, which are fixed or tied, their priors and limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.sections import QCD_PARAMETERS
from pdfscan.tensors import tensor

#: The message for a bound that is broken whatever the free parameters are.
CANNOT_KEEP = "no free parameter can keep {}; check 'fixed', 'tied' and 'limits'"


@dataclass(frozen=True)
class Affine:
    """``constant + sum(weight * parameter)``, optionally passed through sinh. ``terms`` holds the weights by name."""

    terms: Mapping[str, float] = field(default_factory=dict)
    constant: float = 0.0
    sinh: bool = False


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior, which adds ((parameter - centre) / width)^2 to chi2.

    Most priors are only an assumption. A ``measured`` one stands for other data, as that of a published set does.
    """

    centre: float
    width: float
    measured: bool = False


class Parameters:
    """All parameters of a fit, those of the PDFs and those of the theory alike.

    ``start`` gives every parameter its starting value. One that is ``fixed`` keeps the given value, and one that is
    ``tied`` equals the parameter that it names. All others are free. A tensor of parameters, (row, par), always
    holds the free ones alone, in the order of ``names``. Each of the ``limits`` must not turn negative, and its key
    says in words what it keeps.
    """

    def __init__(
        self,
        start: Mapping[str, float],
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, str] | None = None,
        priors: Mapping[str, Prior] | None = None,
        limits: Mapping[str, Affine] | None = None,
    ) -> None:
        self.fixed, self.tied, limits = dict(fixed or {}), dict(tied or {}), limits or {}
        for name in (*self.fixed, *self.tied, *self.tied.values()):
            if name not in start:
                raise InputError(f"no parameter '{name}'; this form has {', '.join(start)}")
        #: The names of all parameters, and of the free ones.
        self.known = list(start)
        self.names = [name for name in start if name not in self.fixed and name not in self.tied]
        if not self.names:
            raise InputError("every parameter is fixed")
        self.start = tensor([start[name] for name in self.names])
        own = [(priors or {}).get(name, Prior(0.0, np.inf)) for name in self.names]
        #: The centre (par,) of each prior, and 1 / width, which is zero for a parameter without one.
        self.centre = tensor([prior.centre for prior in own])
        self.precision = tensor([1 / prior.width for prior in own])
        #: Whether each parameter (par,) has a prior that is only an assumption.
        self.assumed = (self.precision > 0) & (tensor([prior.measured for prior in own]) == 0)
        #: The places of those of alpha_s, mc and mb that are free.
        self.qcd = [self.names.index(name) for name in QCD_PARAMETERS if name in self.names]

        self.limit_names = list(limits)
        matrix, offset = self.affine_map(list(limits.values()))
        constant = ~matrix.any(0)
        if broken := [name for name, flag in zip(limits, (constant & (offset < 0)).tolist()) if flag]:
            raise InputError(CANNOT_KEEP.format(broken[0]))
        # A limit on fixed parameters holds, so it is moved away, where no fit can feel it.
        self._limits = matrix, offset + constant

    def loosened(self, factor: float) -> Tensor:
        """1 / width (par,) of the priors, with the assumed ones ``factor`` times as wide."""
        return self.precision.where(~self.assumed, self.precision / factor)

    def affine_map(self, variables: Sequence[Affine]) -> tuple[Tensor, Tensor]:
        """The matrix (par, variable) and the offset (variable,) that give ``variables`` from the free parameters."""
        matrix = np.zeros((len(self.names), len(variables)))
        offset = np.array([variable.constant for variable in variables], dtype=float)
        for column, variable in enumerate(variables):
            for name, weight in variable.terms.items():
                # Follow a chain of ties. One that is longer than the number of ties goes round in a circle.
                for _ in self.tied:
                    name = name if name in self.fixed else self.tied.get(name, name)
                if name in self.fixed:
                    offset[column] += weight * self.fixed[name]
                elif name in self.tied:
                    raise InputError(f"the ties of '{name}' form a circle")
                else:
                    matrix[self.names.index(name), column] += weight
        return tensor(matrix), tensor(offset)

    def select(self, free: Dual, names: Sequence[str]) -> Dual:
        """The parameters ``names``, whether free, fixed or tied. Shapes: free (row, par) -> (row, name)."""
        matrix, offset = self.affine_map([Affine({name: 1.0}) for name in names])
        return free @ matrix + offset

    def slack(self, free: Dual) -> Dual:
        """The distance (row, limit) from each limit; negative beyond it."""
        matrix, offset = self._limits
        return free @ matrix + offset

    def named(self, free: Tensor) -> dict[str, float]:
        """One row (par,) of free parameters, by name."""
        return dict(zip(self.names, free.tolist()))
