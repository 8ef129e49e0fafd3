"""Are the ends of scans on the global profile? A separate search from many starts.

Usage: python benchmarks/valleys.py [CONFIG [OBSERVABLES [SEED]]].
With the defaults it takes about three minutes on one core.
The search does not use the fit's pool. A third of its starts are random around the best fit, a third are random
around the end, and a third are the ends of other observables. As in a scan, the exact chi2 judges the fits.
At the end, the flag ``prior_dominated`` is compared with whole scans under looser priors.
"""

import sys
import time
from dataclasses import replace

import pdfscan  # before PyTorch, or pdfscan would use a single thread

# isort: split
import numpy as np
import torch
from random_observables import random_formulas
from torch import Tensor

from pdfscan.analysis.ends import both_ends
from pdfscan.analysis.surface import Surface
from pdfscan.inference.intervals import find_ends
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.prior_check import PRIOR_SHIFT
from pdfscan.inference.rays import OK, SOFT, STATUSES, Ends, Rays
from pdfscan.inference.valleys import follow_lowest_valleys
from pdfscan.tensors import indices, tensor
from pdfscan.theory.observables import Observables
from pdfscan.workflow.machine import Machine

#: The starts for each end, and the observables that are scanned in one batch.
STARTS, AT_ONCE = 30, 25
#: A rough fit that lies more than this above its end in chi2 is not refined.
HOPELESS = 40
#: An end is scanned again if a fit at its X is lower by this in chi2, as in a scan with a tolerance of 100.
LOWER = 0.1


def lowest_other_valley(
    scanner: Scanner,
    observables: Observables,
    rays: Rays,
    ends: Ends,
    others: Tensor,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """For each end: by how much the lowest fit at its X lies below it, and that fit's parameters."""
    rows = torch.arange(len(ends.t)).repeat_interleave(STARTS)
    kind = (torch.arange(len(rows)) % 3)[:, None]
    sizes = random.uniform(0.05, 0.4, (len(rows), 1))
    noise = scanner.reach * tensor(sizes * random.standard_normal((len(rows), len(scanner.reach))))
    starts = torch.where(kind == 0, scanner.origins[0], ends.parameters[rows]) + noise
    starts = torch.where(kind == 2, others[indices(random.integers(len(others), size=len(rows)))], starts)
    pinned, t = rays.take(rows).pinned_through(ends.values[rows])
    # A soft spring first, since that converges from further away. Only fits that end up elsewhere go on.
    soft = replace(pinned, stiffness=torch.full_like(t, SOFT))
    fits = scanner.pull(scanner.scout, observables, soft, 1.05 * t, starts, rough=True, iterations=30)
    own = scanner.final.best.total + ends.change[rows].total
    going = (scanner.apart(fits.parameters, ends.parameters[rows]) & (fits.value < own + HOPELESS)).nonzero()[
        :, 0
    ]
    gains, parameters = torch.full_like(t, -torch.inf), fits.parameters
    if len(going):
        own_rays, start = pinned.take(going), parameters[going]
        exact = scanner.pull(scanner.scout, observables, own_rays, t[going], start, iterations=30)
        scanner.confirm(observables, own_rays, t[going], start, exact)
        parameters[going] = exact.parameters
        elsewhere = scanner.apart(exact.parameters, ends.parameters[rows[going]])
        gains[going] = torch.where(elsewhere, own[going] - exact.value, -torch.inf)
    gain, index = gains.view(-1, STARTS).max(1)
    return gain, parameters[torch.arange(len(gain)) * STARTS + index]


def flags_against_scans(surface: Surface, scanner: Scanner, observables: Observables) -> Tensor:
    """For each end of an ``ok`` interval: its flag, and how far a whole scan with looser priors moves it."""
    judged, loose = both_ends(surface, scanner, observables), scanner.loosened
    precise = Scanner(loose.final.likelihood, loose.origins, loose.tolerance, loose.surrogate)
    ends, looser = judged.ends, find_ends(precise, observables, precise.both_sides(observables), surface.pool)
    widths = (ends.values[1::2] - ends.values[::2]).repeat_interleave(2)
    ok = (ends.status == OK).view(-1, 2).all(1).repeat_interleave(2) & looser.has_value
    shifts = (looser.values - ends.values)[:, 0].abs() / widths
    return torch.stack([tensor(judged.prior_dominated), shifts])[:, ok]


def main(config: str = "global", count: str = "250", seed: str = "1") -> None:
    analyses, random = (
        pdfscan.run(config, until="validate")._origin.for_scans(),
        np.random.default_rng(int(seed)),
    )
    formulas = random_formulas(analyses, int(count), random)
    scanner, names, batches = analyses.surface.scanner(analyses.tolerance()), list(formulas), []
    began = time.process_time()
    for first in range(0, len(names), AT_ONCE):
        observables = analyses.surface.model.observables(
            [formulas[name] for name in names[first : first + AT_ONCE]]
        )
        rays = scanner.both_sides(observables)
        batches.append(
            (first, observables, rays, find_ends(scanner, observables, rays, analyses.surface.pool))
        )
    statuses, changed, jumps, others = map(
        torch.cat,
        zip(
            *((ends.status, rays.stiffness > SOFT, ends.jump, ends.parameters) for *_, rays, ends in batches)
        ),
    )
    print(f"{len(statuses)} ends in {time.process_time() - began:.0f} CPU s:", end=" ")
    print(dict(zip(STATUSES, statuses.bincount(minlength=4).tolist())))
    print(f"{int(changed.sum())} changed valleys, {int(jumps.sum())} of them at a jump", flush=True)
    moves = []
    for first, observables, rays, ends in batches:
        widths = (ends.values[1::2] - ends.values[::2])[:, 0].repeat_interleave(2)
        widths = torch.where(
            ends.has_value.view(-1, 2).all(1).repeat_interleave(2), widths, ends.values[:, 0].abs()
        )
        rows = (ends.status == OK).nonzero()[:, 0]
        gain, parameters = lowest_other_valley(
            scanner, observables, rays.take(rows), ends.take(rows), others, random
        )
        lower, before = gain > LOWER, ends.values[:, 0].clone()
        ends.rival[rows[lower]], ends.jump[rows[lower]] = parameters[lower], False
        follow_lowest_valleys(scanner, observables, rays, ends, None, rows[lower])
        moved = ((ends.values[:, 0] - before) / widths)[rows]
        moves += moved.abs().tolist()
        for row, own_gain, own_move in zip(rows[lower].tolist(), gain[lower].tolist(), moved[lower].tolist()):
            side = ("lower", "upper")[row % 2]
            print(
                f"  {names[first + row // 2]}, {side} end: chi2 lower by {own_gain:.2f}, moves {own_move:+.2%}",
                flush=True,
            )
    print(f"{len(moves)} ok ends searched; the largest move is {max(moves):.2%} of the interval")
    flagged, shift = torch.cat(
        [flags_against_scans(analyses.surface, scanner, own) for _, own, *_ in batches], 1
    )
    wrong = (flagged > 0) != (shift > PRIOR_SHIFT)
    print(
        f"{int(flagged.sum())} of {len(flagged)} ends are prior_dominated; looser scans disagree where they move one by"
    )
    print(f"  {shift[wrong].round(decimals=3).tolist()}")


if __name__ == "__main__":
    with Machine().active():
        main(*sys.argv[1:])
