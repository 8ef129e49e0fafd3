"""Weight the fits of many explored forms, and pool them into one set of PDFs.

The weights follow two principles of arXiv:2505.13594. Fits that agree less with the data count less: the *merit* of
a fit falls linearly from 1 at the lowest chi2 to 0 at the limit of that paper's Eq. (1),

    merit = 1 - (chi2 - lowest chi2) / sqrt(2 (N_pts - N_par)).

And a corner of PDF space is no more likely because many forms land in it. So the range of a scanned momentum
fraction is cut into equal slices. Each slice weighs as much as the merit of its best fit, and its fits share that
by their merits. The weights from the gluon's and the sea's slices are averaged.

Each fit carries the Hessian errors of its form, as each of that paper's models carries its own. The pool is formed at
Q0 and evolved afterwards, which is the same as evolving every fit, and far cheaper.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from pdfscan.analysis.exploration import MOMENTA, SCANNED, ExploredForm, chi2_window
from pdfscan.analysis.results.curves import CandidateCurves
from pdfscan.analysis.results.ensemble import EnsembleFits, EnsembleSummary, WidthError
from pdfscan.confidence import ONE_SIGMA
from pdfscan.dual import Dual
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.parametrisations.tabulated import TabulatedForm
from pdfscan.pdfsets.combination import Recipe
from pdfscan.pdfsets.evolved import Knots, SetBasis, tabulate
from pdfscan.pdfsets.moments import check_sum_rules
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.pdfsets.reduction import reduce
from pdfscan.pdfsets.replicas import Spread, target_spread
from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import Evolution
from pdfscan.tensors import array, indices, tensor

#: Where the shapes of forms are compared and drawn.
X = xgrid.spaced(1e-3, 0.9, 60)
#: As many slices as one scan has steps. With more, some would be hit by few scans, and the result would be noisy.
_SLICES = 10
#: Where all forms agree, their spread counts as this share of their size. Otherwise a tiny difference there
#: would weigh as much as a large one elsewhere.
_LEAST_SPREAD = 0.01
#: The error of the widths comes from so many resamplings of the forms, which gives it to 5% of itself. It is taken
#: below the given x, as is the loss in the reduction.
_RESAMPLINGS, _CHECKED_X = 200, 0.6
#: The pool keeps at least this many directions for the combination to choose from. They are found from every third
#: of its values at Q0, since neighbours in x say nearly the same.
_DIRECTIONS, _STRIDE = 150, 3
#: This follows the seed, so that resamplings and replicas get random numbers that nothing else has.
_STREAM = 3

#: Evaluates the rows (row, par) of a form's parameters at some points, (row, point).
Evaluate = Callable[[Parametrisation, Tensor], Tensor]


def shapes_at_x(form: Parametrisation, parameters: Tensor) -> Tensor:
    """xf (row, shape * x) at Q0 and ``X``."""
    return form.at(Dual(parameters)).shapes(tuple(X)).value


def merits(forms: Sequence[ExploredForm], points: int) -> list[np.ndarray]:
    """The merit (fit,) of the fits of each form to so many data ``points``. It is zero if a fit fails Eq. (1)."""
    lowest = min(one.chi2.min() for one in forms)
    return [np.maximum(1 - (one.chi2 - lowest) / chi2_window(points, one.fits.shape[1]), 0) for one in forms]


def sliced_weights(merit: np.ndarray, values: np.ndarray, copies: np.ndarray | float = 1.0) -> np.ndarray:
    """The module's weights (fit,), which sum to 1, from the ``merit`` (fit,) and the scanned ``values`` (fit, scan).

    Without any scan they follow the merit. In a resampling, each fit occurs as so many ``copies`` (fit,).
    """
    own, present = merit * copies, merit * copies > 0
    parts = []
    for column in values.T:
        edges = np.linspace(column[present].min(), column[present].max(), _SLICES + 1)
        place, best = np.digitize(column, edges[1:-1]), np.zeros(_SLICES)
        np.maximum.at(best, place[present], merit[present])
        total = np.bincount(place, own, _SLICES)[place]
        parts.append(np.divide(own * best[place], total, out=0 * own, where=present))
    return np.mean([part / part.sum() for part in parts or [own]], 0)


def diverse(forms: Sequence[ExploredForm], count: int) -> list[str]:
    """The names of ``count`` forms: that with the lowest chi2, and then always the furthest from those chosen.

    The distance is the root mean square difference of the best fits, in units of the forms' spread at each point.
    """
    curves = np.array([array(shapes_at_x(one.form, one.fits[:1]))[0] for one in forms])
    scaled = curves / (curves.std(0) + _LEAST_SPREAD * np.abs(curves).mean(0) + 1e-12)
    chosen, distance = [int(np.argmin([one.chi2[0] for one in forms]))], np.full(len(curves), np.inf)
    while len(chosen) < min(count, len(curves)):
        distance = np.minimum(distance, np.sqrt(((scaled - scaled[chosen[-1]]) ** 2).mean(1)))
        distance[chosen] = -1
        chosen.append(int(distance.argmax()))
    return [forms[k].name for k in chosen]


@dataclass(frozen=True)
class Ensemble:
    """The fits of ``forms`` with their ``merit``, one array (fit,) for each form.

    The forms' Hessian sets are at ``confidence`` per cent, and the ``recipe`` draws their replicas.
    ``qcd_parameters`` names the parameters on which the evolution depends, such as a fitted alpha_s.
    """

    forms: Sequence[ExploredForm]
    merit: Sequence[np.ndarray]
    confidence: float
    recipe: Recipe
    qcd_parameters: Sequence[str] = ()

    def _weights(self, copies: np.ndarray) -> np.ndarray:
        """Those of all fits in turn, if each form occurs as so many ``copies`` (form,)."""
        scanned = [name for name in SCANNED if any(name in one.held for one in self.forms)]
        values = np.concatenate([one.momenta for one in self.forms])[:, [*map(MOMENTA.index, scanned)]]
        sizes = [len(one.fits) for one in self.forms]
        return sliced_weights(np.concatenate(self.merit), values, np.repeat(copies, sizes))

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The weights (fit,) of each form's fits, by its name."""
        ends = np.cumsum([len(one.fits) for one in self.forms])
        parts = np.split(self._weights(np.ones(len(self.forms))), ends[:-1])
        return {one.name: part for one, part in zip(self.forms, parts)}

    @property
    def selected(self) -> list[ExploredForm]:
        """The forms that have any weight."""
        return [one for one, merit in zip(self.forms, self.merit) if merit.any()]

    def _errors(self, one: ExploredForm, evaluate: Evaluate, linear: bool = False) -> Spread:
        """The replicas of a form's Hessian set, less its best fit. ``linear`` ones may also be negative."""
        sampler, members = self.recipe.sampler, evaluate(one.form, one.members)
        if linear and sampler.sampling.startswith("log-normal"):
            sampler = replace(sampler, sampling="symmetric")
        seed = [self.recipe.seed, _STREAM, *one.name.encode()]
        spread = sampler.spread(one.name, members, "hessian", self.confidence, seed)
        return replace(spread, mean=spread.mean - members[0])

    def pdf_set(self, evolution: Evolution | SetBasis, refits: Mapping[str, Tensor] | None = None) -> PdfSet:
        """The pool as a set with symmetric errors at 68% CL.

        ``refits`` (refit, par), by the form's name, add the uncertainty of a fixed target.
        """
        knots, weights = Knots.covering(xgrid.X_MIN, evolution.qcd.edges), self.weights
        forms, hadron = self.selected, self.forms[0].form.hadron
        table, theory = TabulatedForm(hadron, knots.x[:-1], self.qcd_parameters), len(self.qcd_parameters)
        fitted = indices([*range(theory), *range(theory, len(table.parameters.names), _STRIDE)])

        def spread(one: ExploredForm, points: Tensor | slice) -> Spread:
            def evaluate(form: Parametrisation, parameters: Tensor) -> Tensor:
                return table.values(form, parameters)[:, points]

            fits = evaluate(one.form, one.fits)
            own = Spread.of(fits, tensor(weights[one.name])) + self._errors(one, evaluate)
            if refits and len(refits[one.name]):
                return own + target_spread(
                    evaluate(one.form, refits[one.name]) - fits[0], self.recipe.recentre
                )
            return own

        result = reduce(
            (spread(one, fitted) for one in forms),
            (spread(one, slice(None)) for one in forms),
            [float(weights[one.name].sum()) for one in forms],
            fitted,
            max(_DIRECTIONS, self.recipe.directions),
        )
        plain = tabulate(table, result.members, evolution, knots, hadron)
        return replace(plain, name="explored", error_type="symmhessian", confidence=ONE_SIGMA)

    def width_error(self) -> WidthError:
        """How well the widths have settled: their relative spread if the forms are drawn anew from those at hand.

        This bootstrap takes the forms to be independent, so it overstates the error of forms on a lattice.
        """

        def evaluate(form: Parametrisation, parameters: Tensor) -> Tensor:
            return shapes_at_x(form, parameters).unflatten(1, (-1, len(X)))[..., X < _CHECKED_X].flatten(1)

        values = np.concatenate([array(evaluate(one.form, one.fits)) for one in self.forms])
        own = [array(self._errors(one, evaluate, linear=True).variance()) for one in self.forms]
        variances = np.repeat(own, [len(one.fits) for one in self.forms], 0)
        generator, count = np.random.default_rng([self.recipe.seed, _STREAM]), len(self.forms)
        draws = generator.multinomial(count, np.full(count, 1 / count), _RESAMPLINGS)
        has_merit = np.array([merit.any() for merit in self.merit])
        weights = np.array([self._weights(copies) for copies in draws if copies[has_merit].any()])
        values -= weights.mean(0) @ values
        widths = np.sqrt(np.maximum(weights @ (values**2 + variances) - (weights @ values) ** 2, 0))
        varies = widths.mean(0) > 0
        errors = widths.std(0)[varies] / widths.mean(0)[varies]
        return WidthError(median=float(np.median(errors)), max=float(errors.max()))

    def summary(self, random: bool) -> EnsembleSummary:
        """The widths' error is given only for forms that are a ``random`` sample."""
        weights = self.weights
        return EnsembleSummary(
            fits=sum(int((own > 0).sum()) for own in weights.values()),
            lowest_chi2=float(min(one.chi2.min() for one in self.forms)),
            effective_forms=float(1 / sum(own.sum() ** 2 for own in weights.values())),
            width_error=self.width_error() if random and len(self.forms) > 1 else None,
            sum_rules=check_sum_rules(
                (one.form, one.fits[indices(np.flatnonzero(weights[one.name]))]) for one in self.selected
            ),
        )

    def curves(self) -> CandidateCurves:
        """The shapes of each form's best fit."""
        best = {
            one.name: array(shapes_at_x(one.form, one.fits[:1])).reshape(-1, len(X)) for one in self.forms
        }
        return CandidateCurves(x=X, curves=best)

    def fits(self, q: float) -> EnsembleFits:
        """All fits as a table, with their momentum fractions at the scale ``q``."""
        valence, sea, gluon = np.concatenate([one.momenta for one in self.forms]).T
        return EnsembleFits(
            q=q,
            name=[one.name for one in self.forms for _ in one.held],
            held=[name for one in self.forms for name in one.held],
            valence=valence,
            sea=sea,
            gluon=gluon,
            chi2=np.concatenate([one.chi2 for one in self.forms]),
            weight=np.concatenate(list(self.weights.values())),
        )
