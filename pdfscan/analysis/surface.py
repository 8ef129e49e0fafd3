"""The chi2 surface around a best fit: what every scan, band and Hessian set of one fit shares."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.best_fit import Minimum
from pdfscan.analysis.range_ends import within_ranges
from pdfscan.dual import Dual
from pdfscan.errors import InputError, StageError
from pdfscan.inference.hessian import Eigenvectors, eigenvector_sets
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import fit
from pdfscan.inference.pool import Pool, is_right_at, rises
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import Likelihood
from pdfscan.model import FitModel
from pdfscan.pdfsets.pdfset import uncertainty
from pdfscan.surrogate.expanding import Expander
from pdfscan.surrogate.expansion import Expansion
from pdfscan.surrogate.trained import Surrogate
from pdfscan.tensors import array
from pdfscan.theory.observables import Observables

#: With other weights, fits also start from this many of the pool's far points, those of lowest chi2.
_FAR_STARTS = 5
#: Several scans may end at one point, so two far points count as one if their chi2 is closer than this.
_SAME_CHI2 = 0.1
#: The fit from the old minimum is kept unless another is lower by this, so that a flat direction stays where it was.
_WORTH_MOVING = 1e-3
#: A guide may be wrong about which of two minima is the lower if their chi2 is closer than this.
_CLOSE_CALL = 2.0
#: The expansion is only quadratic in alpha_s and the masses. It misses Delta chi2 by 2% at 100 and by 7% at 300, so
#: beyond this tolerance it cannot tell which of two valleys is the lower.
_QCD_REACH = 120.0

Kept = TypeVar("Kept")


class Keep(Protocol):
    """Gives the result of ``build``, which it may have kept under this ``name`` from another time."""

    def __call__(self, name: str, build: Callable[[], Kept]) -> Kept: ...


class Surface:
    """The likelihood of ``model`` around its ``minimum``, optionally with a ``surrogate`` that speeds up scans.

    ``minimum`` is None if chi2 is known only through a surrogate of an outside program. ``weights`` multiply the
    chi2 of data sets, and the minimum is then found anew. ``hessian_step`` is the rise of chi2 over which the
    Hessian's finite differences are taken. A surface without a surrogate that ``expands`` makes the theory's expansion
    when a scan first needs it, and is then as quick as one with a surrogate. ``keep`` lets a stored fit skip what an
    earlier command has prepared.
    """

    def __init__(
        self,
        model: FitModel,
        minimum: Minimum | None,
        surrogate: Surrogate | None = None,
        weights: Mapping[str, float] | None = None,
        hessian_step: float = 10.0,
        expands: bool = False,
        keep: Keep = lambda name, build: build(),
    ) -> None:
        self._keep = keep
        self.model, self.form, self.minimum, self.surrogate = model, model.form, minimum, surrogate
        self.names = list(surrogate.points) if surrogate else model.names
        if unknown := set(weights or ()) - set(self.names):
            raise InputError(f"lm_scan.weights: there is no data set '{unknown.pop()}'")
        #: The weight (1, set) of each of ``names``.
        self.weights = keep("weights", lambda: model.weights(self.names, weights))
        if not self.weights.any():
            raise InputError("lm_scan.weights: every data set is removed")
        self._reweighted, self._hessian_step, self._expands = bool(weights), hessian_step, expands
        self._eigenvectors: dict[Tolerance, Eigenvectors] = {}
        self._scanners: dict[Tolerance, Scanner] = {}

    @property
    def checked(self) -> bool:
        """Whether an exact likelihood has the last word."""
        return self.surrogate is None or self.surrogate.exact_exists

    def final_for(self, weights: np.ndarray) -> Likelihood:
        """The likelihood with the last word, for ``weights`` (variant, set): the exact one, if there is one."""
        if self.surrogate and not self.checked:
            return self.surrogate.likelihood(self.model, weights)
        assert self.minimum is not None
        if self.minimum.likelihood and self._are_own(weights):
            return self.minimum.likelihood
        return self.model.likelihood(self.minimum.t0, weights)

    def _are_own(self, weights: np.ndarray) -> bool:
        """Whether ``weights`` are those with which the minimum was found."""
        return np.array_equal(weights, self.model.weights(self.model.names))

    @cached_property
    def _expansion(self) -> Expansion | None:
        if self.surrogate is not None:
            return self.surrogate.expansion
        if not self._expands or (minimum := self.minimum) is None:
            return None
        expander = minimum.expander or Expander(self.model, minimum.parameters, minimum.t0)
        return expander(minimum.pool.far)

    def guide_for(self, weights: np.ndarray) -> Likelihood | None:
        """The surrogate that takes the Newton steps of scans for the exact likelihood, if both exist."""
        if self._expansion and self.minimum:
            return self._expansion.likelihood(self.model, self.minimum.t0, weights)
        return self.surrogate.likelihood(self.model, weights) if self.surrogate and self.checked else None

    @cached_property
    def final(self) -> Likelihood:
        if not self.checked:
            return self.final_for(self.weights)
        return Likelihood(self.form, self._keep("exact", lambda: self.final_for(self.weights).data))

    @cached_property
    def guide(self) -> Likelihood | None:
        if not self._expansion:
            return self.learned
        data = self._keep("guide", lambda: guide.data if (guide := self.guide_for(self.weights)) else None)
        return Likelihood(self.form, data) if data else None

    @cached_property
    def learned(self) -> Likelihood | None:
        """The trained networks, if they are not the final likelihood. Near the best fit they beat the expansion."""
        return (
            self.surrogate.likelihood(self.model, self.weights) if self.surrogate and self.checked else None
        )

    @cached_property
    def guide_is_local(self) -> bool:
        """Whether the guide fails in the other valleys of chi2, as a network that was trained in one of them does."""
        if self.guide is None or (pool := self.pool) is None:
            return True
        return not is_right_at(
            self.guide, pool.far, rises(self.final, pool.far) if self._reweighted else pool.far_rise
        )

    def local_at(self, tolerance: Tolerance) -> bool:
        """Whether scans to ``tolerance`` must look for other valleys on the exact likelihood."""
        return self.guide_is_local or (bool(self.form.parameters.qcd) and tolerance.delta_chi2 > _QCD_REACH)

    @cached_property
    def pool(self) -> Pool | None:
        """Points in the other valleys of the exact likelihood. A surrogate of an outside program has none."""
        if self.minimum is None or not self.checked:
            return None
        # With other weights the heights of the other minima are unknown, and any of them may be low.
        pool = self.minimum.pool
        return replace(pool, minima_rise=torch.zeros_like(pool.minima_rise)) if self._reweighted else pool

    def minima(
        self, likelihood: Likelihood, start: Tensor, guide: Likelihood | None = None
    ) -> tuple[Tensor, Tensor]:
        """The lowest minimum (variant, par) of each variant of ``likelihood``, and whether its fit converged.

        Fits begin at ``start``, and at the pool's minima and far points. The latter find valleys that only
        open when a set is removed: they lie where that set stopped a scan, and have a low chi2 without it.
        A ``guide`` for the same variants makes these fits, and ``likelihood`` finishes those that may be the lowest.
        """
        count, scout = len(likelihood.data.points), likelihood if self.guide_is_local else guide or likelihood
        variants, starts = torch.arange(count), start.expand(1, count, -1)
        if (pool := self.pool) is not None:
            chi2 = scout.chi2(pool.far.repeat_interleave(count, 0), variants.repeat(len(pool.far)))
            height, order = chi2.total.view(len(pool.far), count).sort(0)
            height[1:][height.diff(dim=0) < _SAME_CHI2] = torch.inf
            lowest = order.gather(0, height.argsort(0)[:_FAR_STARTS])
            starts = torch.cat([starts, pool.minima[:, None].expand(-1, count, -1), pool.far[lowest]])
        variant = variants.repeat(len(starts))
        found = fit(scout, starts.flatten(0, 1), variant)
        if scout is not likelihood:
            height, order = found.value.view(-1, count).sort(dim=0, stable=True)
            wanted = height < height[0] + _CLOSE_CALL
            wanted[1:] &= height.diff(dim=0) > _WORTH_MOVING
            # The fit from the old minimum stands for all that have joined it.
            own = (height - found.value[:count]).abs() <= _WORTH_MOVING
            rows = (order.where(~own, 0) * count + variants)[wanted]
            found.converged[:] = False
            found.put(rows, fit(likelihood, found.parameters[rows], variant[rows]))
        values = torch.where(found.converged, found.value, torch.inf).view(-1, count)
        values[0] -= _WORTH_MOVING
        rows = values.argmin(0) * count + variants
        return found.parameters[rows], found.converged[rows]

    @cached_property
    def best(self) -> Tensor:
        """The parameters (par,) at the minimum of the final likelihood."""
        if self.minimum is not None and self.checked:
            if not self._reweighted:
                return self.minimum.parameters
            start = self.minimum.parameters
        else:
            assert self.surrogate is not None and self.surrogate.region is not None
            start = self.surrogate.region.centre
        parameters, converged = self.minima(self.final, start, self.guide)
        if not converged[0]:
            raise StageError(
                "no minimum was found for this likelihood; draw the replicas closer to the best fit"
            )
        return parameters[0]

    def scanner(self, tolerance: Tolerance) -> Scanner:
        """For one analysis. What a scanner has prepared is kept for the next, but not what it has found."""
        if tolerance not in self._scanners:
            self._scanners[tolerance] = Scanner(
                self.final, self.best[None], tolerance, self.guide, local=self.local_at(tolerance)
            )
        self._scanners[tolerance].lowest = (0.0, self.best)
        return self._scanners[tolerance]

    def eigenvectors(self, tolerance: Tolerance) -> Eigenvectors:
        """The Hessian sets. Their ends are found anew for each tolerance, since chi2 is no parabola.

        The trained networks take the finite differences. The expansion does so without them, and with other weights,
        since the minimum has then left the centre of their training points. Networks that were trained on replicas
        of LHAPDF sets have not seen the surroundings of this fit, so they are no guide to the curvature here.
        """
        if tolerance not in self._eigenvectors:

            def find() -> Eigenvectors:
                if self.surrogate is None or (self._reweighted and self.surrogate.expansion):
                    guide = self.guide
                else:
                    guide = self.learned if self.surrogate.region else None
                found = eigenvector_sets(
                    guide or self.final, self.final, self.best, tolerance, self._hessian_step
                )
                return within_ranges(self.model, found)

            self._eigenvectors[tolerance] = self._keep(
                f"eigenvectors {tolerance!r} {self._hessian_step}", find
            )
        return self._eigenvectors[tolerance]

    def member_values(self, observables: Observables, tolerance: Tolerance) -> np.ndarray:
        """The observables (member, observable) on the eigenvector sets; NaN on one whose end was not found."""
        sets = self.eigenvectors(tolerance)
        values = array(observables(self.form.at(Dual(sets.members))).value)
        return np.where(np.array(["", *sets.status])[:, None] == "failed", np.nan, values)

    def hessian_intervals(self, observables: Observables, tolerance: Tolerance) -> np.ndarray:
        """The central value and both ends, (3, observable), by the asymmetric Eq. (10) of arXiv:2201.06586."""
        return hessian_ends(self.member_values(observables, tolerance))


def hessian_ends(members: np.ndarray) -> np.ndarray:
    """(central, lower and upper; ...) from the values (member, ...) on a Hessian set."""
    central, down, up = uncertainty(members, "hessian")
    return np.array([central, central - down, central + up])
