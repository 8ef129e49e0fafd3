"""Evolution for a whole range of alpha_s and the quark masses, so that a fit can vary them.

Every new value of one of them needs a new evolution and new FK tables, which take a minute. But all of those depend
on it smoothly. So they are made at a few values, the *nodes*, and any quantity y is interpolated between them:

    y(t) = sum_m c_m T_m(t),

where t maps each parameter's range onto [-1, 1], and T_m are products of Chebyshev polynomials. The coefficients c_m
fall quickly with the degree, which lets ``theory/interpolated.py`` store the higher ones with less detail.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce
from itertools import product
from operator import mul

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.qcd.evolution import Evolution, Qcd
from pdfscan.tensors import array, indices, tensor

#: A cubic polynomial serves for a range up to this wide. A wider range gets one more degree for each half of that.
#: docs/alpha-s.md has the accuracy that this gives.
_CUBIC_WIDTH = {"alpha_s": 0.011, "mc": 0.6, "mb": 1.2}
#: The bounds of a fit are steep walls, which a minimiser's trial step may pass. Beyond this |t| the polynomials are
#: held constant, so that predictions stay sensible until the wall has pushed the fit back.
_HELD_BEYOND = 1.5
#: A fit that leans on the end of a range oversteps it by up to this share of the half-width.
_OVERSTEP = 0.01
#: A threshold in a written set stays this far above its lowest scale, relatively, so that a subgrid fits below it.
_ABOVE_LOWEST = 1e-4


def _spread_nodes(degree: int) -> list[float]:
    """The Chebyshev points for a ``degree``, ordered so that the first few already span the range (Leja's order)."""
    waiting = chebyshev.chebpts1(degree + 1).round(12).tolist()
    chosen = [waiting.pop(degree // 2)]
    while waiting:
        distances = [abs(np.prod(np.subtract(point, chosen))).round(9) for point in waiting]
        chosen.append(waiting.pop(int(np.argmax(distances))))
    return chosen


class VariedEvolution(Evolution):
    """The evolutions for the ``ranges`` (lowest, highest) of some of alpha_s, mc and mb.

    As a plain ``Evolution`` it is that of ``qcd``, the configured values. With several parameters, a term is
    kept if its shares of their highest degrees add up to at most 1. There are as many nodes as terms: 4, 10 and 20 for
    cubic polynomials in one, two and three parameters.
    """

    def __init__(self, qcd: Qcd, ranges: Mapping[str, tuple[float, float]]) -> None:
        super().__init__(qcd)
        self.names, self.ranges = list(ranges), dict(ranges)
        low, high = np.transpose(list(ranges.values()))
        self._middle, self._half = tensor((high + low) / 2), tensor((high - low) / 2)
        degrees = [
            max(3, 1 + int(np.ceil(round(2 * (top - bottom) / _CUBIC_WIDTH[name], 6))))
            for name, (bottom, top) in ranges.items()
        ]
        every = product(*(range(degree + 1) for degree in degrees))
        #: The degree (term, parameter) of each term in each parameter. The first term is the constant.
        self._degrees = np.array([own for own in every if np.divide(own, degrees).sum().round(6) <= 1])
        t = np.transpose([np.array(_spread_nodes(top))[own] for top, own in zip(degrees, self._degrees.T)])
        values = ((high + low) / 2 + (high - low) / 2 * t).round(9)
        self.nodes = [Evolution(self.qcd_at(own)) for own in values]
        #: The matrix (term, node) that turns the values at the nodes into the coefficients c_m.
        self.to_coefficients = self.polynomials(Dual(tensor(values))).value.inverse()

    def qcd_at(self, values: np.ndarray) -> Qcd:
        """The settings with the ``values`` (parameter,) of ``names``."""
        return replace(self.qcd, **dict(zip(self.names, values.tolist())))

    @cached_property
    def smooth(self) -> tuple[Tensor, Tensor]:
        """``typical``, which is the same at all nodes."""
        return self.typical()

    @cached_property
    def _series(self) -> Tensor:
        """The power series (derivative, power, degree) of the Chebyshev polynomials and their first two derivatives."""
        size = self._degrees.max() + 1
        series = np.zeros((3, size, size))
        for order, degree in product(range(3), range(size)):
            own = chebyshev.cheb2poly(chebyshev.Chebyshev.basis(degree).deriv(order).coef)
            series[order, : len(own), degree] = own
        return tensor(series)

    def polynomials(self, values: Dual) -> Dual:
        """T_m at the ``values`` of ``names``. Shapes: (row, parameter) -> (row, term)."""
        scaled = (values - self._middle) * (1 / self._half)

        def factor(column: int) -> Dual:
            t = scaled[indices([column] * len(self._degrees))]
            powers = t.value[:, :1].clamp(-_HELD_BEYOND, _HELD_BEYOND) ** torch.arange(self._series.shape[1])
            value, first, second = powers @ self._series[:, :, indices(self._degrees[:, column])]
            inside = t.value.abs() < _HELD_BEYOND
            return t.chain(value, lambda: (first * inside, second * inside))

        return reduce(mul, map(factor, range(len(self.names))))

    def node_weights(self, values: Tensor) -> Tensor:
        """The weights (row, node) that interpolate to ``values`` (row, parameter), which must lie in the ranges."""
        self.require_inside(values)
        return self.polynomials(Dual(values)).value @ self.to_coefficients

    def inside(self, values: Tensor) -> Tensor:
        """Whether each of ``values`` (row, parameter) lies in its range."""
        return (values - self._middle).abs() <= (1 + _OVERSTEP) * self._half

    def clamped(self, values: Tensor) -> Tensor:
        """``values`` (row, parameter) without any overstep, as the members of a written set must have them."""
        low, high = tensor(list(self.ranges.values())).T
        lowest = self.qcd.q_min * (1 + _ABOVE_LOWEST)
        floors = tensor(
            [lowest * (name != "alpha_s" and top > lowest) for name, top in zip(self.names, high.tolist())]
        )
        return values.clamp(low.maximum(floors), high)

    def require_inside(self, values: Tensor) -> None:
        """Refuse ``values`` (row, parameter) that would be an extrapolation."""
        for row, column in np.argwhere(array(~self.inside(values))):
            name = self.names[column]
            raise InputError(
                "{} = {:g} is outside the tables' range of {:g} to {:g}; widen theory_parameters.{}.range".format(
                    name, float(values[row, column]), *self.ranges[name], name
                )
            )

    def check_smooth(self, q: float) -> None:
        """Refuse PDFs at a scale that a threshold can cross. They have a kink there, which no polynomial follows."""
        for name, (low, high) in self.ranges.items():
            if name != "alpha_s" and low < q < high:
                raise InputError(
                    f"Q = {q:g} GeV lies within the range of {name}, {low:g} to {high:g} GeV, where PDFs cannot be "
                    f"interpolated in it; choose another scale, or narrow theory_parameters.{name}.range"
                )
