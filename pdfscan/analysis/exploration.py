"""Explore one functional form: its best fit, how far its gluon and its sea can go, and its Hessian errors.

One form understates the uncertainty, since others describe the data as well with other PDFs. arXiv:2505.13594
therefore combines the best fits of several. But a best fit shows only one end of a flat valley: the pion's chi2
rises by about 2 between a gluon momentum of 0.17 and no gluon at Q0, and no form has its minimum there. So the
extremes are sought on purpose, by Lagrange scans. ``ensemble.py`` weights and pools what is found here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.following import cross
from pdfscan.inference.hessian import eigenvectors_of
from pdfscan.inference.lagrange import Scanner
from pdfscan.inference.minimise import fit, local_curvature
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import DataTerm, Likelihood
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.pdfsets.moments import QUOTED_Q
from pdfscan.tensors import array, indices, tensor
from pdfscan.theory.observables import Observables
from pdfscan.theory.predictor import Predictor

#: The momentum fractions that are computed for every fit, and those of them that are scanned.
MOMENTA, SCANNED = ("valence", "sea", "gluon"), ("sea", "gluon")
#: A scan has this many evenly spaced fits on each side of the best one, the last of which is its end.
_FITS_PER_SIDE = 5
#: Each fit counts with its own chi2, so an end need not lie exactly at the level. It is found to this share of the
#: level, in at most so many moves, and the fits on the way to it get so many Newton steps.
_SCAN_ACCURACY, _SCAN_MOVES, _SCAN_ITERATIONS = 0.05, 10, 25
#: Forms are told apart by differences in chi2 of order 1, and are fitted to this precision, in at most so many steps.
_PRECISION, _ITERATIONS = 1e-3, 100
#: A scan has found another minimum if it passes this far below the best fit in chi2.
_LOWER = 0.1
#: A fit whose bounds add more than this to chi2 has broken them, and is no valid PDF.
_BROKEN = 1.0


def chi2_window(points: int, parameters: int) -> float:
    """One standard deviation of chi2, sqrt(2 (N_pts - N_par)), as in Eq. (1) of arXiv:2505.13594."""
    return float(np.sqrt(2 * max(points - parameters, 1)))


@dataclass(frozen=True)
class FittedForm:
    """A form at its best fit, ``best`` (par,). ``chi2`` is that of the data, without the priors."""

    name: str
    form: Parametrisation
    best: Tensor
    chi2: float


@dataclass(frozen=True)
class ExploredForm:
    """The ``fits`` (fit, par) of a form: the best one, and then those along its scans.

    ``held`` names the momentum that each was held at, ``chi2`` (fit,) is that of the data, and ``momenta`` (fit, 3)
    are the fractions of ``MOMENTA``. ``members`` (member, par) are the Hessian set around the best fit.
    """

    name: str
    form: Parametrisation
    fits: Tensor
    held: list[str]
    chi2: np.ndarray
    momenta: np.ndarray
    members: Tensor

    @property
    def central(self) -> FittedForm:
        return FittedForm(self.name, self.form, self.fits[0], float(self.chi2[0]))

    def reach(self, momentum: str) -> list[float] | None:
        """The lowest and the highest value of a ``momentum`` fraction among the fits, if it was scanned."""
        values = self.momenta[:, MOMENTA.index(momentum)]
        return [float(values.min()), float(values.max())] if momentum in self.held else None


class FixedData:
    """The data of ``model`` with the covariance at ``t0``, as a likelihood for any form.

    One covariance for all forms makes their chi2 comparable. ``predictor_for`` gives the predictions for a form's
    ``mixing``, by default the model's exact ones. The FK tables are folded once for each mixing that occurs.
    """

    def __init__(
        self, model: FitModel, t0: np.ndarray, predictor_for: Callable[[Tensor], Predictor] | None = None
    ) -> None:
        self._model, self._covariance = model, model.covariance(t0)
        self._predictor_for = predictor_for or model.predictor_for
        self._terms: dict[bytes, DataTerm] = {}
        self._momenta: dict[bytes, Observables] = {}
        edges = model.evolution.qcd.edges
        #: The scale in GeV at which momentum fractions are scanned and reported.
        self.q = float(np.clip(QUOTED_Q, edges[0], edges[-1]))

    @property
    def points(self) -> int:
        """The number of data points that count in chi2."""
        return sum(len(one.measurement) for one in self._model.datasets.values() if one.weight)

    def likelihood(self, form: Parametrisation) -> Likelihood:
        if (key := array(form.mixing).tobytes()) not in self._terms:
            predictor = self._predictor_for(form.mixing)
            self._terms[key] = self._model.data_term(self._covariance, predictor=predictor)
        return Likelihood(form, self._terms[key])

    def momenta(self, form: Parametrisation) -> Observables:
        """The fractions of ``MOMENTA`` for the PDFs of ``form``."""
        if (key := array(form.mixing).tobytes()) not in self._momenta:
            model = replace(self._model, form=form)
            self._momenta[key] = model.observables([model.density(name, self.q) for name in MOMENTA])
        return self._momenta[key]

    def fitted(self, name: str, form: Parametrisation, best: Tensor) -> FittedForm:
        return FittedForm(name, form, best, float(self.likelihood(form).chi2(best[None]).data))


def _valid(likelihood: Likelihood, fits: Tensor) -> Tensor:
    """Whether (row,) each of ``fits`` (row, par) has a chi2 and keeps the bounds."""
    chi2 = likelihood.chi2(fits)
    return chi2.total.isfinite() & (chi2.bounds < _BROKEN)


def _lowest_fit(likelihood: Likelihood, starts: Tensor) -> Tensor | None:
    """The parameters (par,) of the lowest fit from ``starts`` (row, par), unless none is a valid PDF.

    A fit counts even if it has run out of steps. The flexible forms, which fit best, are those that creep along flat
    valleys, and dropping them would narrow the ensemble.
    """
    solution = fit(likelihood, starts, precision=_PRECISION, iterations=_ITERATIONS)
    valid = _valid(likelihood, solution.parameters)
    return (
        solution.parameters[torch.where(valid, solution.value, torch.inf).argmin()] if valid.any() else None
    )


def scan_momenta(
    likelihood: Likelihood, momenta: Observables, best: Tensor, level: float
) -> tuple[Tensor, list[str]]:
    """Fits (fit, par) along the scans of ``SCANNED``, from ``best`` (par,) to Delta chi2 = ``level`` or a bound.

    Also returns which momentum each is held at. A fit that has not quite converged is kept, since it is a valid PDF
    whose chi2 is only a little too high.
    """
    # A fixed tolerance has no penalty, so its confidence level plays no part.
    scanner = Scanner(
        likelihood, best[None], Tolerance("fixed", level, 90), None, _SCAN_ACCURACY, _SCAN_MOVES
    )
    which = indices([MOMENTA.index(name) for name in SCANNED]).repeat_interleave(2)
    rays = scanner.rays(momenta, which[:, None], tensor([[-1.0], [1.0]] * len(SCANNED)), 0 * which)
    ends = cross(scanner, momenta, rays)[0]
    centres = scanner.values(momenta, best.expand(len(which), -1), rays.which)
    side = (ends.values != centres)[:, 0].nonzero()[:, 0].repeat_interleave(_FITS_PER_SIDE)
    if not len(side):
        return best[None][:0], []
    share = tensor((np.arange(len(side)) % _FITS_PER_SIDE + 1) / _FITS_PER_SIDE)[:, None]
    fits, inner = torch.lerp(best, ends.parameters[side], share), share[:, 0] < 1
    pinned, t = rays.take(side[inner]).pinned_through(
        torch.lerp(centres[side], ends.values[side], share)[inner]
    )
    found = scanner.pull(scanner.final, momenta, pinned, t, fits[inner], iterations=_SCAN_ITERATIONS)
    fits[inner] = found.parameters
    valid = _valid(likelihood, fits)
    return fits[valid], [MOMENTA[k] for k in which[side[valid]].tolist()]


def explore(
    name: str, form: Parametrisation, data: FixedData, starts: Tensor, tolerance: Tolerance, scans: bool
) -> ExploredForm | None:
    """Fit ``form`` from ``starts`` (row, par), run its ``scans`` if wanted, and find its errors at ``tolerance``.

    None if no fit is valid, or if the tolerance is not found along an eigenvector. The eigenvectors are those of
    the Gauss-Newton matrix, since finite differences would take ten times as long as all the rest. Their ends lie on
    the exact chi2 all the same.
    """
    likelihood, momenta = data.likelihood(form), data.momenta(form)
    if (best := _lowest_fit(likelihood, starts)) is None:
        return None
    fits, held = best[None], ["nothing"]
    if scans:
        level = chi2_window(data.points, len(best))
        along, names = scan_momenta(likelihood, momenta, best, level)
        chi2 = likelihood.chi2(fits := torch.cat([fits, along])).total
        below = fits[chi2 < chi2[0] - _LOWER]
        if len(below) and (lower := _lowest_fit(likelihood, below)) is not None:
            along, names = scan_momenta(likelihood, momenta, best := lower, level)
            fits = torch.cat([best[None], along])
        held += names
    errors = eigenvectors_of(local_curvature(likelihood, best[None])[0], likelihood, best, tolerance)
    if "failed" in errors.status:
        return None
    values = array(momenta(form.at(Dual(fits))).value)
    return ExploredForm(name, form, fits, held, array(likelihood.chi2(fits).data), values, errors.members)
