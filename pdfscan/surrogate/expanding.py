"""Finds the coefficients of the expansion from the exact theory. ``expansion.py`` defines the polynomial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pdfscan.dual import Dual, concatenate
from pdfscan.likelihood.covariance import Covariance
from pdfscan.model import FitModel
from pdfscan.parametrisations.parameters import Parameters
from pdfscan.parametrisations.protocol import State
from pdfscan.surrogate.expansion import Expansion, as_ratio
from pdfscan.tensors import eye, indices, tensor, zeros
from pdfscan.theory.operations import Quotient

#: The directions are chosen from PDFs drawn around the best fit, so many for each free parameter. Their spreads
#: cover this range, in units of the errors at Delta chi2 = 1, so that they reach as far as scans do.
_SAMPLES_PER_PARAMETER, _SPREADS = 15, (0.5, 10.0)
#: A drawn PDF that raises chi2 by more than this, the usual tolerance, is scaled back to it.
_REACH = 100.0
#: A direction is kept if those PDFs move the whitened residuals along it by this much, in the root mean square.
#: One that is dropped thus costs about the square of this in chi2. The second number is for the quadratic term,
#: which is itself only a small correction, and much more costly.
_LINEAR, _QUADRATIC = 4e-3, 3e-2
#: The step of the finite differences for the quadratic term, as a share of the spread along each direction. They
#: are exact for DIS and hadron collisions at any step, so it only has to be small for ratios.
_STEP = 1e-2
#: A theory parameter may be all but a function of the leading y. It counts as one if only this share of it is not.
_DEPENDENT = 1e-3
#: A data set is divided exactly if the polynomial misses its points by more than this many errors, in quadrature and
#: on average over the drawn PDFs. The worst come first, up to the second number of hidden ones, which bounds the cost.
_POOR, _MOST_COMPONENTS = 0.003, 48
#: A set that is missed by more than this would make the expansion useless, and may take this many hidden numbers.
_USELESS, _MOST_IF_USELESS = 0.008, 600
#: That is judged on one in so many of the drawn PDFs.
_ONE_IN = 4
#: The predictions are computed for so many PDFs at once, which bounds the memory.
_ROWS_AT_ONCE = 256


def _above_and_below(model: FitModel, name: str) -> Callable[[State], Dual]:
    """The numerators, and then the denominators, of the first step of a data set's operation."""
    components = replace(model, datasets={name: model.datasets[name]}).predictor.components
    steps = model.theories[name].operation.steps

    def both(state: State) -> Dual:
        rows = components(state)
        if not steps:
            return concatenate([rows, rows * 0.0 + 1.0])
        above, below = (Quotient(matrix)(rows) for matrix in (steps[0].numerator, steps[0].divisor))
        return concatenate([above, below + steps[0].undivided])

    return both


@dataclass
class _FreeGrid:
    """A ``State`` whose xf on the grid need not follow the form. It notes which parameters the theory asks for."""

    grid: Dual
    parameters: Dual
    declared: Parameters
    asked: set[str] = field(default_factory=set)

    def shapes(self, x: tuple[float, ...]) -> Dual:
        raise TypeError("the predictions of data sets read the PDFs only on the x grid")

    def parameter(self, names: Sequence[str]) -> Dual:
        self.asked.update(names)
        return self.declared.select(self.parameters, names)


class _Theory:
    """The exact theory as a function of v (row, node + theory), around the fit ``best`` (par,)."""

    def __init__(self, model: FitModel, best: Tensor) -> None:
        self._model, self._best, declared = model, best, model.form.parameters
        state = _FreeGrid(model.form.at(Dual(best[None])).grid, Dual(best[None]), declared)
        model.predictor.predictions(state)
        used = declared.select(Dual.variables(best[None]), sorted(state.asked)).slope[0]
        #: The positions of the free parameters that the theory reads, and the number of values on the grid.
        self.reads, self.nodes = used.any(1).nonzero()[:, 0], state.grid.value.shape[1]
        self.centre = self.inputs(best[None])

    def inputs(self, parameters: Tensor) -> Tensor:
        """v for the form's ``parameters`` (row, par)."""
        return torch.cat([self._model.form.at(Dual(parameters)).grid.value, parameters[:, self.reads]], 1)

    def state(self, v: Dual) -> State:
        moved = (v - self.centre)[self.nodes :] @ eye(len(self._best))[self.reads]
        return _FreeGrid(v[: self.nodes], moved + self._best, self._model.form.parameters)

    def first_order(self, function: Callable[[State], Dual]) -> tuple[Tensor, Tensor]:
        """The value (1, n) of ``function`` at the best fit, and its derivatives (v, n)."""
        found = function(self.state(Dual.variables(self.centre)))
        return found.value, found.slope[0]

    def values(self, function: Callable[[State], Dual], moves: Tensor) -> Tensor:
        """``function`` (row, n) at ``moves`` from the best fit's v."""
        parts = moves.split(_ROWS_AT_ONCE)
        return torch.cat([function(self.state(Dual(self.centre + part))).value for part in parts])

    def second_order(self, function: Callable[[State], Dual], basis: Tensor) -> Tensor:
        """The coefficient (pair, n) of each c_i c_j with i <= j, in ``function`` at v_best + c @ ``basis``."""
        i, j = torch.triu_indices(len(basis), len(basis))
        steps = _STEP * basis
        centre, single, mixed = (
            self.values(function, moves) for moves in (zeros(1, steps.shape[1]), steps, steps[i] + steps[j])
        )
        return mixed.sub_(single[i]).sub_(single[j]).add_(centre).div_((1 + (i == j))[:, None]).div_(_STEP**2)


def _whitened(covariance: Covariance, weights: np.ndarray, rows: Tensor) -> Tensor:
    """``rows`` (n, point) times a matrix that turns residuals into the terms of chi2, for ``weights`` (set,)."""
    parts = []
    for group in covariance.groups(range(len(weights))):
        columns = torch.cat([rows[:, covariance.spans[k]] * float(weights[k]) ** 0.5 for k in group], 1)
        parts.append(covariance.whiten(group, columns.T).T)
    return torch.cat(parts, 1)


def _drawn_around(model: FitModel, theory: _Theory, best: Tensor, slopes: Tensor) -> Tensor:
    """Parameters (row, par) from the Gaussian errors of the fit, widened by ``_SPREADS``.

    ``slopes`` (v, residual) are those of the whitened residuals. Parameters are of order one, so the errors are
    limited to that where the data leave them free.
    """
    size, point = len(best), model.form.at(Dual.variables(best[None]))
    jacobian = concatenate([point.grid, point.parameters[theory.reads]]).slope[0] @ slopes
    root = torch.linalg.cholesky(jacobian @ jacobian.T + torch.diag(model.form.parameters.precision**2 + 1))
    count = _SAMPLES_PER_PARAMETER * size
    normals = (
        np.random.default_rng(0).standard_normal((count, size)) * np.geomspace(*_SPREADS, count)[:, None]
    )
    drawn = best + torch.linalg.solve_triangular(root, tensor(normals), upper=False, left=False)
    return drawn[model.form.at(Dual(drawn)).integrable()]


@dataclass(frozen=True)
class _Changes:
    """Changes (row, point) of the predictions, ``plain`` and ``whitened``. The latter give lengths and angles."""

    plain: Tensor
    whitened: Tensor

    def mixed(self, weights: Tensor) -> "_Changes":
        """Sums of the rows, with ``weights`` (sum, row)."""
        return _Changes(weights @ self.plain, weights @ self.whitened)

    def __add__(self, other: "_Changes") -> "_Changes":
        return _Changes(self.plain + other.plain, self.whitened + other.whitened)

    def principal(self, least: float) -> "_Changes":
        """The orthonormal directions whose singular values are above ``least``, the largest first."""
        squares, vectors = torch.linalg.eigh(self.whitened @ self.whitened.T)
        keep = squares > least**2
        return self.mixed((vectors[:, keep] / squares[keep].sqrt()).T.flip(0))

    def extended(self, other: "_Changes", least: float) -> "_Changes":
        """These orthonormal rows, followed by the principal directions of what they leave of ``other``."""
        new = (other + self.mixed(-other.whitened @ self.whitened.T)).principal(least)
        return _Changes(torch.cat([self.plain, new.plain]), torch.cat([self.whitened, new.whitened]))


def _worst_ratios(model: FitModel, covariance: Covariance, misses: Tensor) -> list[bool]:
    """Which data sets to divide exactly, from the polynomial's ``misses`` (row, point) at some drawn PDFs."""
    operations, worst = [theory.operation for theory in model.theories.values()], {}
    for k, (operation, span) in enumerate(zip(operations, covariance.spans)):
        if not operation.is_linear:
            # A single PDF at which a denominator nearly vanishes counts as one error, and not as a thousand.
            off = covariance.whiten([k], misses[:, span].T).norm(dim=0)
            worst[k] = float(off.nan_to_num(1).clamp_max(1).mean())
    divided, taken = [False] * len(operations), 0
    for k in sorted(worst, key=lambda k: -worst[k]):
        room = _MOST_IF_USELESS if worst[k] > _USELESS else _MOST_COMPONENTS
        if worst[k] > _POOR and taken + (size := as_ratio(operations[k]).components) <= room:
            divided[k], taken = True, taken + size
    return divided


def expand(model: FitModel, best: Tensor, t0: np.ndarray, visited: Tensor | None = None) -> Expansion:
    """The expansion of the model's exact predictions around the fit ``best`` (par,), with the covariance at ``t0``.

    ``visited`` (row, par) are further points at which it should be accurate, such as those of the pool.
    """
    theory, covariance, predictions = _Theory(model, best), model.covariance(t0), model.predictor.predictions
    # A set with a small weight is expanded as well as any other, since its own chi2 enters the penalty.
    weights = model.weights(model.names)[0].clip(min=1)

    def changes(rows: Tensor) -> _Changes:
        return _Changes(rows, _whitened(covariance, weights, rows))

    at_best, first = theory.first_order(predictions)
    data = tensor(np.concatenate([one.values for one in covariance.measurements]))
    both = changes(torch.cat([at_best - data, first]))
    misfit, slopes = (_Changes(both.plain[own], both.whitened[own]) for own in (slice(1), slice(1, None)))

    points = _drawn_around(model, theory, best, slopes.whitened)
    moves = theory.inputs(points if visited is None else torch.cat([points, visited])) - theory.centre
    rise = ((moves @ (slopes.whitened @ slopes.whitened.T)) * moves).sum(1, keepdim=True)
    moves, mean = (moves * (_REACH / rise).clamp_max(1).sqrt()).nan_to_num(0, 0, 0), len(moves) ** -0.5
    linear = slopes.mixed(mean * moves)

    # The quadratic term is a function of the leading y. Given those, v is taken to be what it is for the drawn PDFs.
    leading, own = linear.principal(_QUADRATIC), eye(moves.shape[1])[:, theory.nodes :]
    y = moves @ torch.cat([own, slopes.whitened @ leading.whitened.T], 1)
    spread = mean * y.norm(dim=0)
    basis = torch.linalg.pinv(y / spread, rtol=_DEPENDENT) @ moves
    second, (i, j) = (
        changes(theory.second_order(predictions, basis)),
        torch.triu_indices(len(basis), len(basis)),
    )
    per_pair = 1 / (spread[i] * spread[j])
    whole = linear + second.mixed(mean * y[:, i] * y[:, j] * per_pair)

    # With the best fit's own residuals among the directions, those that are dropped change chi2 only in second order.
    directions = leading.extended(misfit, _LINEAR).extended(whole, _LINEAR)
    # Each group of hidden numbers: their values (1, n) at the best fit, their slopes (v, n), and their second order.
    groups = [
        (
            zeros(1, len(directions.plain)),
            *(one.whitened @ directions.whitened.T for one in (slopes, second)),
        ),
        (zeros(1, 1) + 1, zeros(len(own), 1), zeros(len(i), 1)),
    ]
    readouts = list(torch.cat([directions.plain, at_best]).split(model.predictor.sizes, 1))

    tried = slice(None, None, _ONE_IN)
    misses = theory.values(predictions, moves[tried]) - at_best - whole.plain[tried] / mean
    divided = _worst_ratios(model, covariance, misses)
    for k in np.flatnonzero(divided):
        both_parts, height = _above_and_below(model, model.names[k]), sum(one[0].shape[1] for one in groups)
        groups.append((*theory.first_order(both_parts), theory.second_order(both_parts, basis)))
        readouts[k] = eye(height + groups[-1][0].shape[1])[:, height:]

    constant, project, pairs = (torch.cat(parts, 1) for parts in zip(*groups))
    readout = torch.cat([pad(one, (0, 0, 0, constant.shape[1] - len(one))) for one in readouts], 1)
    core = zeros(len(basis), constant.shape[1], len(basis))
    core[i, :, j] = pairs * per_pair[:, None] / 2
    project = torch.cat([own, project], 1)
    bias = (pad(constant, (own.shape[1], 0)) - theory.centre @ project)[0]
    by_grid, by_theory = project[: theory.nodes], project[theory.nodes :]
    return Expansion(
        theory.reads, indices(divided), by_grid, by_theory, bias, core + core.permute(2, 1, 0), readout
    )
