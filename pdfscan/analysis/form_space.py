"""Draw the random metamorphs that an exploration fits.

A metamorph is a carrier A x^B (1 - x)^C times a polynomial in x^stretch. Which functions it can take depends on the
stretch, the number of free control points and the fixed ones. Where the free ones lie matters only for the priors,
so that is not varied.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pdfscan.parametrisations import metamorph, sum_rules
from pdfscan.parametrisations.metamorph import Metamorph

#: The control points at which a shape with two fixed ones equals its carrier.
_ENDS = (0.001, 0.8)
#: A shape with one fixed control point has it near this x, where the data keep every shape away from zero. Fixed
#: at small x instead, the sea of the zero-gluon pion of arXiv:2505.13594 needs Bezier coefficients above 200.
_ANCHOR = 0.4


def _anchored(shape: Metamorph) -> Metamorph:
    """The shape through the free control points of ``shape`` alone, of which the one nearest ``_ANCHOR`` is fixed."""
    heights = {x: 1 + value for x, value in shape.points if value is not None}
    anchor = min(heights, key=lambda x: abs(x - _ANCHOR))
    points = tuple((x, None if x == anchor else own / heights[anchor] - 1) for x, own in heights.items())
    return replace(shape, points=points)


def lattice(count: int, dimensions: int, generator: np.random.Generator) -> np.ndarray:
    """``count`` points (point, dimension) that fill the unit cube evenly: a rank-1 lattice with a random shift.

    Point i has the coordinates (i z + shift + 1/2) / count, modulo 1. Each whole number z is coprime to ``count``, so
    every coordinate takes the middle of each of ``count`` equal intervals once. It is chosen to keep the points as
    far apart as possible in the planes that it forms with the earlier coordinates.
    """
    steps = np.flatnonzero(np.gcd(np.arange(1, count + 1), count) == 1) + 1
    positions = np.outer(steps, np.arange(count)) % count
    squares = np.minimum(positions, count - positions)[:, 1:] ** 2
    chosen, crowding = [0], np.zeros(len(steps))
    while len(chosen) < dimensions:
        crowding += (1 / (squares + squares[chosen[-1]]) ** 2).sum(1)
        chosen.append(int(crowding.argmin()))
    return ((positions[chosen].T + generator.integers(count, size=dimensions)) % count + 0.5) / count


def _whole_numbers(ends: Sequence[int]) -> range:
    return range(min(ends), max(ends) + 1)


@dataclass(frozen=True)
class FormSpace:
    """The ranges from which random metamorphs are drawn, each given by its two ends.

    A shape keeps the carrier of its namesake in ``carriers``. Without one it starts from CT18NNLO.
    """

    hadron: str
    carriers: Mapping[str, Metamorph]
    free_points: Sequence[int]
    fixed_points: Sequence[int]
    x_range: Sequence[float]
    stretch: Sequence[float]

    def places(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Where each of ``count`` forms lies in this space, (form, shape), as numbers between 0 and 1.

        A shape's number runs through all kinds of control points, and for each kind through the range of stretches.
        The forms lie on a ``lattice``, so no seed favours stiff or flexible ones. The seed decides which shapes meet
        in one form. Results then settle with far fewer forms than if each were drawn on its own.
        """
        return lattice(count, len(sum_rules.SHAPES[self.hadron]), generator)

    def shapes(self, places: np.ndarray) -> dict[str, Metamorph]:
        """All shapes of the form at ``places`` (shape,)."""
        kinds, shapes = list(product(_whole_numbers(self.free_points), _whole_numbers(self.fixed_points))), {}
        for name, place in zip(sum_rules.SHAPES[self.hadron], places):
            kind, share = divmod(place * len(kinds), 1)
            free, fixed = kinds[int(kind)]
            anchored = fixed == 1
            points = self._control_points(free + anchored)
            stretch = round(float(np.interp(share, [0, 1], sorted(self.stretch))), 2)
            if name in self.carriers:
                ends = tuple((x, None) for x in _ENDS)
                shape = replace(self.carriers[name], stretch=stretch, points=ends).raised(points)
            else:
                shape = metamorph.like_ct18(name, stretch, _ENDS, points)
            shapes[name] = _anchored(shape) if anchored else shape
        return shapes

    def _control_points(self, count: int) -> list[float]:
        """The middles of ``count`` equal intervals of sqrt(x), rounded so that a form can be written as reported."""
        low, high = np.sqrt(sorted(self.x_range))
        places = (np.arange(count) + 0.5) / max(count, 1)
        return [float(f"{x:.3g}") for x in (low + (high - low) * places) ** 2]
