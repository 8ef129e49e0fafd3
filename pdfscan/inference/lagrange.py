"""Lagrange-multiplier scans, Eqs. (9) and (12) of arXiv:2201.06586, for many observables at once.

The multiplier is applied as a spring that pulls the observable towards a target. Its minimum is
the minimum of chi2 at the value that the observable takes there, also where the profile is not convex.
Targets move along a ray until the tolerance is met: first on the surrogate, then on the exact likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pdfscan.inference.crossing import Crossings, Probe, first_crossings
from pdfscan.inference.minimise import Solution, local_curvature, minimise
from pdfscan.jet import Jet
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import PRIORS, TOTAL, Likelihood, Terms
from pdfscan.tensors import eye, indices, tensor
from pdfscan.theory.observables import Observables

STATUSES = ("ok", "at_limit", "unbounded", "failed")
OK, AT_LIMIT, UNBOUNDED, FAILED = range(4)
#: An observable has run away, or reached zero, once it has changed by this factor.
RUNAWAY = 1e3
#: If a bound stops it after it has grown by this factor, only the bound's margin kept it finite.
_POLE = 10.0
_STIFFNESS, _LONGEST_UNIT, _LONGEST_STRIDE = 3.0, 0.1, 1.5
_LOWER_VALLEY = 3e-3
#: A profile may have changed valleys where its parameters move this many times further than usual.
_LEAP = 3.0
_PRECISION, _ROUGH, _ITERATIONS = 2e-4, 30.0, 15


class _Rows:
    """A dataclass of tensors that share their first axis."""

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))  # type: ignore[arg-type]

    def put(self, rows: Tensor, other: Self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            getattr(self, field.name)[rows] = getattr(other, field.name)


@dataclass(frozen=True)
class Rays(_Rows):
    """Each row pulls the observables ``which`` (row, k) in ``direction`` (row, k), from the minimum of ``variant``.

    Pulls act on u = asinh(X / ``scale``) - ``centre``, which is ln X if the scale is small. ``whiten`` (row, k, k)
    turns u into units of the spring's length, of which ``expected`` make Delta chi2 = 1.
    """

    which: Tensor
    direction: Tensor
    variant: Tensor
    scale: Tensor
    centre: Tensor
    whiten: Tensor
    unit: Tensor
    expected: Tensor
    logarithmic: Tensor


@dataclass(frozen=True)
class Ends(_Rows):
    """Points on the profile. ``change`` is that of ``Likelihood.breakdown``; ``status`` indexes STATUSES."""

    t: Tensor
    parameters: Tensor
    values: Tensor
    change: Tensor
    penalty: Tensor
    status: Tensor

    @property
    def prior_dominated(self) -> Tensor:
        """Whether the priors make up more than half of Delta chi2 + P."""
        return self.change[:, PRIORS] > 0.5 * (self.change[:, TOTAL] + self.penalty)


class Scanner:
    """``likelihoods`` are used in turn, and the last has the final word. ``origins`` are the minima (variant, par)."""

    def __init__(self, likelihoods: Sequence[Likelihood], origins: Tensor, tolerance: Tolerance) -> None:
        self.likelihoods, self.origins, self.tolerance = likelihoods, origins, tolerance
        self.form, variants = likelihoods[-1].form, torch.arange(len(origins))
        self.best = [likelihood.breakdown(origins, variants) for likelihood in likelihoods]
        self._points = likelihoods[-1].points(variants).expand(len(origins), -1)
        self._roots = torch.linalg.cholesky(local_curvature(likelihoods[0], origins, variants))
        #: The lowest Delta chi2 seen on the final likelihood, and its parameters.
        self.lowest: tuple[float, Tensor] = (0.0, origins[0])

    def values(self, observables: Observables, parameters: Tensor, which: Tensor | None = None) -> Tensor:
        return observables(self.form.at(Jet(parameters)), which).value

    def rays(
        self, observables: Observables, which: Tensor, direction: Tensor, variant: Tensor, retry: bool = False
    ) -> Rays:
        """Choose coordinates from the linearised problem. A ``retry`` takes the other kind, and a stiffer spring."""
        at_origins = observables(self.form.at(Jet.variables(self.origins)))
        value = at_origins.value[variant[:, None], which]
        slopes = torch.linalg.solve_triangular(self._roots, at_origins.slope, upper=False).mT[
            variant[:, None], which
        ]
        spread = slopes.norm(dim=2).clamp_min(1e-150) * self.tolerance.delta_chi2**0.5
        logarithmic = (observables.signed[which] == retry) & (value.abs() > 1e-9 * spread)
        scale = torch.where(logarithmic, 1e-3 / RUNAWAY * value.abs(), spread + 1e-12 * value.abs())
        slopes = slopes / torch.hypot(value, scale)[..., None]
        sizes = slopes.norm(dim=2).clamp_min(1e-14)
        correlation = (slopes / sizes[..., None]) @ (slopes / sizes[..., None]).mT + 1e-6 * eye(
            which.shape[1]
        )
        root = sizes[..., None] * torch.linalg.cholesky_ex(correlation.nan_to_num(1.0)).L
        longest = _LONGEST_UNIT * 10 / self.tolerance.delta_chi2**0.5
        expected = (sizes.amax(1) / longest).clamp_min(1) * (4 if retry else 1)
        whiten = torch.linalg.inv_ex(root).inverse.mT * expected[:, None, None]
        centre = (value / scale).asinh()
        return Rays(
            which, direction, variant, scale, centre, whiten, sizes.amax(1) / expected, expected, logarithmic
        )

    def pull(
        self,
        level: int,
        observables: Observables,
        rays: Rays,
        t: Tensor,
        start: Tensor,
        rough: Tensor | bool = False,
    ) -> Solution:
        """Minimise ``likelihoods[level]`` with each row's spring anchored at ``t``; less precisely where ``rough``."""
        targets = t[:, None] * rays.direction

        def objective(parameters: Jet, rows: Tensor) -> Terms:
            point = self.form.at(parameters)
            terms = self.likelihoods[level].terms(point, rays.variant[rows])
            moved = (observables(point, rays.which[rows]) / rays.scale[rows]).asinh() - rays.centre[rows]
            spring = (moved @ rays.whiten[rows] - targets[rows]) * _STIFFNESS
            return replace(terms, residuals=[*terms.residuals, spring])

        precision = _PRECISION * self.tolerance.delta_chi2 * (1 + _ROUGH * rough)
        return minimise(objective, start, precision, _ITERATIONS)

    def _change(self, level: int, parameters: Tensor, variant: Tensor) -> Tensor:
        change = self.likelihoods[level].breakdown(parameters, variant) - self.best[level][variant]
        if level == len(self.likelihoods) - 1:
            lowest, row = change[:, TOTAL].nan_to_num(0).min(0)
            if lowest < self.lowest[0]:
                self.lowest = (float(lowest), parameters[row].clone())
        return change

    def _follow(
        self,
        level: int,
        observables: Observables,
        rays: Rays,
        t: Tensor,
        parameters: Tensor,
        bend: Tensor | None,
    ) -> Crossings:
        """Move ``parameters`` in place along the rays. Unresolved rows are left at their last point inside."""
        safe, safe_t, last_t = self.origins[rays.variant], torch.zeros_like(t), t.clone()
        beyond, beyond_t = parameters.clone(), t.clone()
        troubled, velocity = torch.zeros_like(t).bool(), torch.zeros_like(parameters)

        def probe(t: Tensor, rows: Tensor, inside: Tensor) -> Probe:
            safe[rows[inside]], safe_t[rows[inside]] = parameters[rows[inside]], last_t[rows[inside]]
            beyond[rows[~inside]], beyond_t[rows[~inside]] = parameters[rows[~inside]], last_t[rows[~inside]]
            own, last, advance = rays.take(rows), parameters[rows], (t - last_t[rows])[:, None]
            # A short move goes on along the path's secant. After trouble it starts from the last point inside.
            start = last + advance * velocity[rows] * (advance.abs() < 0.1 * t[:, None])
            start = torch.where((advance != 0) & troubled[rows, None], safe[rows], start)
            far = (advance[:, 0].abs() > 0.05 * t) | (start == self.origins[own.variant]).all(1)
            solution = self.pull(level, observables, own, t, start, far & (level < len(self.likelihoods) - 1))
            secant = (solution.parameters - last) / advance
            velocity[rows] = torch.where(
                (secant.norm(dim=1) * t < 30)[:, None] & ~troubled[rows, None], secant, 0
            )
            parameters[rows], last_t[rows], troubled[rows] = solution.parameters, t, ~solution.converged
            moved = (
                self.values(observables, solution.parameters, own.which) / own.scale
            ).asinh() - own.centre
            lag = t - ((moved[:, None] @ own.whiten)[:, 0] * own.direction).sum(1)
            stride = torch.minimum(2 * t, _LONGEST_STRIDE / own.unit) + 3 * lag.nan_to_num(0).clamp_min(0)
            change = self._change(level, solution.parameters, own.variant)
            return Probe(change, solution.converged, moved.abs().amax(1) > np.log(RUNAWAY), t + stride)

        found = first_crossings(
            probe, self.tolerance, self.best[level][rays.variant], self._points[rays.variant], t, bend
        )
        if level < len(self.likelihoods) - 1:
            lost = ~found.resolved
            parameters[lost], found.t[lost], found.bend[lost] = (
                safe[lost],
                torch.maximum(safe_t, 0.3 * t)[lost],
                0,
            )
            # After a jump, the next likelihood follows the other valley back from outside.
            parameters[found.jumped], found.t[found.jumped] = beyond[found.jumped], beyond_t[found.jumped]
        return found

    def _describe(
        self, observables: Observables, rays: Rays, t: Tensor, parameters: Tensor, change: Tensor
    ) -> Ends:
        penalty = self.tolerance.penalty(self.best[-1][rays.variant], change, self._points[rays.variant])
        values = self.values(observables, parameters, rays.which)
        return Ends(t, parameters, values, change, penalty, indices([OK] * len(t)))

    def cross(
        self, observables: Observables, rays: Rays, start: Ends | None = None
    ) -> tuple[Ends, Tensor, Tensor]:
        """The first crossing on each ray, and which rows ran to zero, or jumped across the tolerance."""
        if start is None:
            t = torch.minimum(
                0.7 * self.tolerance.delta_chi2**0.5 * rays.expected, 0.5 * _LONGEST_STRIDE / rays.unit
            )
            parameters = self.origins[rays.variant]
        else:
            t, parameters = start.t, start.parameters.clone()
        bend, switched = None, torch.zeros_like(t).bool()
        for level in range(len(self.likelihoods)):
            found = self._follow(level, observables, rays, t, parameters, bend)
            t, bend, switched = found.t, found.bend, switched | found.jumped
        ends = self._describe(observables, rays, t, parameters, found.change)
        growth = ((ends.values / rays.scale).asinh().abs() - rays.centre.abs()).amax(1)
        vanished = found.runaway & (growth < 0)
        ends.status[found.at_limit | found.runaway] = AT_LIMIT
        ends.status[(ends.status == AT_LIMIT) & (growth > np.log(_POLE))] = UNBOUNDED
        ends.status[~found.resolved] = FAILED
        # An end in another valley only counts if that valley is the lower one there.
        switched |= start is not None
        if len(rows := (switched & found.crossed).nonzero()[:, 0]):
            first_valley = self.origins[rays.variant[rows]]
            ends.status[
                rows[self._undercut(observables, rays.take(rows), ends.take(rows), first_valley)[0]]
            ] = FAILED
        return ends, vanished, switched

    def ends(
        self,
        observables: Observables,
        which: Tensor,
        direction: Tensor,
        variant: Tensor,
        positive: bool = False,
    ) -> tuple[Rays, Ends]:
        """Crossings, with a second attempt where the first failed or, unless ``positive``, ran to zero."""
        rays = self.rays(observables, which, direction, variant)
        ends, vanished, jumped = self.cross(observables, rays)
        if len(rows := ((ends.status == FAILED) & ~jumped | (vanished & (not positive))).nonzero()[:, 0]):
            other_rays = self.rays(observables, which[rows], direction[rows], variant[rows], retry=True)
            other = self.cross(observables, other_rays)[0]
            crossed_zero = (other.values * ends.values[rows] < 0).any(1)
            better = ((other.status != FAILED) & (crossed_zero | ~vanished[rows])).nonzero()[:, 0]
            rays.put(rows[better], other_rays.take(better))
            ends.put(rows[better], other.take(better))
        return rays, ends

    def intervals(
        self, observables: Observables, variant: Tensor | None = None, positive: bool = False
    ) -> tuple[Rays, Ends]:
        """Both ends of every observable for every variant: rows run over (variant, observable, lower and upper)."""
        variant = indices([0]) if variant is None else variant
        grid = torch.cartesian_prod(variant, torch.arange(len(observables)), indices([-1, 1]))
        return self.ends(observables, grid[:, 1:2].clone(), tensor(grid[:, 2:]), grid[:, 0].clone(), positive)

    def _rival(
        self, level: int, observables: Observables, rays: Rays, points: Ends, start: Tensor, rough: bool
    ) -> tuple[Solution, Tensor]:
        """Fits from ``start`` at the targets of ``points``, and whether each lies in a lower valley."""
        rows = torch.arange(len(start))
        both, starts = rows.repeat(2), torch.cat([points.parameters, start])
        found = self.pull(level, observables, rays.take(both), points.t[both], starts, rough)
        own, other = found.value.view(2, -1)
        rival = Solution(found.parameters[len(rows) :], other, found.converged[len(rows) :])
        return rival, other < own - _LOWER_VALLEY * self.tolerance.delta_chi2

    def _undercut(
        self, observables: Observables, rays: Rays, ends: Ends, start: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The rows in which a fit from ``start`` finds a lower valley than ``ends``, and those fits."""
        rival, lower = self._rival(0, observables, rays, ends, start, rough=True)
        rows = (lower & (ends.status == OK)).nonzero()[:, 0]
        return rows, rival.parameters[rows]

    def look_for_lower_valleys(self, observables: Observables, rays: Rays, ends: Ends) -> None:
        """Refit each end from its mirror image, and follow any lower valley that this finds.

        If the first valley is then the lower one, the penalty jumps between the two, and the end has failed.
        """
        mirrored = 2 * self.origins[rays.variant] - ends.parameters
        rows, parameters = self._undercut(observables, rays, ends, mirrored)
        if len(rows):
            start = replace(ends.take(rows), parameters=parameters)
            ends.put(rows, self.cross(observables, rays.take(rows), start)[0])

    def _mend_leaps(self, observables: Observables, rays: Rays, points: Ends, count: int) -> None:
        """Where a path of ``count`` points leaps between two valleys, extend in place the one that is lower."""
        level = len(self.likelihoods) - 1
        for neighbour in (-1, 1):
            for _ in range(count - 1):
                steps = points.parameters.unflatten(0, (-1, count)).diff(dim=1).norm(dim=2)
                path, inner = (steps > _LEAP * steps.median(1, keepdim=True).values).nonzero().T
                if not len(rows := path * count + inner + (neighbour < 0)):
                    return
                start = points.parameters[rows + neighbour]
                rival, lower = self._rival(
                    level, observables, rays.take(rows), points.take(rows), start, rough=False
                )
                lower &= rival.converged
                if not lower.any():
                    break
                rows, parameters = rows[lower], rival.parameters[lower]
                change = self._change(level, parameters, rays.variant[rows])
                points.put(
                    rows, self._describe(observables, rays.take(rows), points.t[rows], parameters, change)
                )

    def profile(self, observables: Observables, rays: Rays, ends: Ends, fractions: Tensor) -> Ends:
        """The profile at ``fractions`` of the way to each end: rows run over (end, fraction).

        An end that turns out not to be the first crossing is replaced in ``ends``.
        """
        rows = torch.arange(len(ends.t)).repeat_interleave(len(fractions))
        own, share = rays.take(rows), fractions.repeat(len(ends.t))
        t, origins = ends.t[rows] * share, self.origins[own.variant]
        start = torch.lerp(origins, ends.parameters[rows], share.clamp_max(1)[:, None])
        solution = self.pull(0, observables, own, t, start)
        parameters, converged = solution.parameters, solution.converged
        change = self._change(0, parameters, own.variant)
        for level in range(1, len(self.likelihoods)):
            # A side is refitted unless the two likelihoods agree on every data set at all of its points.
            before, change = change, self._change(level, parameters, own.variant)
            agrees = converged & ((change - before).abs().amax(1) < _PRECISION * self.tolerance.delta_chi2)
            if len(off := (~agrees.view(len(ends.t), -1).all(1))[rows].nonzero()[:, 0]):
                refit = self.pull(level, observables, own.take(off), t[off], parameters[off])
                parameters[off], converged[off] = refit.parameters, refit.converged
                change[off] = self._change(level, refit.parameters, own.variant[off])
        points = self._describe(observables, own, t, parameters, change)
        points.status[~converged] = FAILED
        self._mend_leaps(observables, own, points, len(fractions))
        measure = self.tolerance.measure(self.best[-1][own.variant], points.change, self._points[own.variant])
        early = ((points.status == OK) & (share < 0.99) & (measure > 1.01 * self.tolerance.delta_chi2)).view(
            len(ends.t), -1
        )
        if len(again := early.any(1).nonzero()[:, 0]):
            first = again * len(fractions) + early[again].byte().argmax(1)
            ends.put(again, self.cross(observables, rays.take(again), points.take(first))[0])
        return points
