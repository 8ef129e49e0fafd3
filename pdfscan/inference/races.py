"""Fit one point of a profile from several starts, of which only the lowest valleys matter.

The fits with the same spring form a *race*. Most of them slide into a valley that another has already reached, or
level off far above the lowest. They are given up as soon as that shows, which saves most of their Newton steps.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import Solution
from pdfscan.inference.observable_set import ObservableSet
from pdfscan.inference.pool import Pool
from pdfscan.inference.rays import Rays

#: A fit has joined a lower one once it is within this ``Scanner.distance`` of it. Of 300 refits that found a lower
#: valley for ratios of the global fit, none had passed within twice that of the end.
_JOINED = 0.25
#: A fit from a landmark has left that valley once it is back at this share of its distance from the best fit.
_HOME = 0.5
#: A fit has levelled off once a step promises less than this share of what it still lies above the lowest.
_HOPELESS = 0.1
#: A fit within this share of the tolerance above the lowest is too close to call, and is not dropped for its height.
_CLOSE = 0.02
#: The Newton steps of each fit. It may start far from its goal, so it gets twice as many as a move of the anchor.
_ITERATIONS = 30

#: A group of starts: the race (start,) that each belongs to, and its parameters (start, par).
Starts = tuple[Tensor, Tensor]


def ranked(races: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The order (fit,) that sorts fits by their ``races`` and then by ``values``, and which places begin a race."""
    order = values.argsort(stable=True)
    order = order[races[order].argsort(stable=True)]
    return order, torch.cat([torch.ones_like(races[:1]), races[order].diff()]) != 0


def lowest_of_each(races: Tensor, values: Tensor) -> Tensor:
    """For each distinct number in ``races`` (fit,), the position at which ``values`` (fit,) is least."""
    order, first = ranked(races, values)
    return order[first]


@dataclass(frozen=True)
class Results:
    """All ``fits`` on the scout, with the ``race`` (fit,) and the ``start`` of each. The favourites come first."""

    race: Tensor
    start: Tensor
    fits: Solution
    #: Whether (fit,) it has not slid into the valley of a lower fit.
    distinct: Tensor


def race(
    scanner: Scanner,
    observables: ObservableSet,
    rays: Rays,
    t: Tensor,
    favourites: Tensor,
    others: list[Starts],
    pool: Pool | None = None,
    lead: Tensor | float = 0.0,
) -> Results:
    """One race for each of ``rays``, anchored at ``t`` (race,), between ``favourites`` (race, par) and ``others``.

    With a ``pool``, its landmark starts in every race too. A favourite is not given up for its height. ``lead`` is how
    far, as a share of the tolerance, a further valley may lie above the lowest and still be of interest.
    """
    every = torch.arange(len(t))
    landmarks = [(every, point.expand_as(favourites)) for point in (pool.landmark(scanner) if pool else ())]
    races, starts = map(torch.cat, zip((every, favourites), *others, *landmarks))
    is_other = torch.arange(len(races)) >= len(t)
    level = scanner.tolerance.delta_chi2
    merged, origins = torch.zeros_like(is_other), scanner.origins[rays.variant[races]]
    home = _HOME * scanner.distance(starts, origins)
    home[: len(races) - len(landmarks) * len(t)] = 0

    def give_up(parameters: Tensor, value: Tensor, promise: Tensor) -> Tensor:
        # Each fit is compared with the lowest of its race and with the next lower one, of those that have not merged.
        order, first = ranked(races, value.masked_fill(merged, torch.inf))
        lowest, ahead = order[first][races], torch.empty_like(order)
        ahead[order] = order.roll(1).where(~first, order)
        near = scanner.distance(parameters, parameters[torch.stack([lowest, ahead])]).amin(0) < _JOINED
        above = value - value[lowest]
        near |= (scanner.distance(parameters, origins) < home) & (above > _CLOSE * level)
        merged.logical_or_(is_other & near & (lowest != torch.arange(len(races))))
        return merged | (is_other & (promise < _HOPELESS * (above - (_CLOSE + lead) * level)))

    found = scanner.pull(
        scanner.scout, observables, rays.take(races), t[races], starts, False, _ITERATIONS, give_up
    )
    return Results(races, starts, found, ~merged)
