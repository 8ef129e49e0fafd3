"""Finds the coefficients of the expansion from the exact theory. ``expansion.py`` defines the polynomial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pdfscan.dual import Dual, concatenate
from pdfscan.likelihood.covariance import Covariance
from pdfscan.likelihood.gaussian import Gaussian
from pdfscan.likelihood.total import DataTerm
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

#: Some results of the theory (row, n), from the exact hidden vector and the state that it belongs to.
_Results = Callable[[Dual, State], Dual]


def _above_and_below(model: FitModel, index: int) -> _Results:
    """The numerators, and then the denominators, of the first step of the operation of the data set ``index``."""
    operations = model.predictor.operations
    start, steps = sum(one.components for one in operations[:index]), operations[index].steps
    readout = model.predictor.components.readout.select(slice(start, start + operations[index].components))

    def both(hidden: Dual, _state: State) -> Dual:
        rows = readout.apply(hidden)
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
        self._components = model.predictor.components
        state = _FreeGrid(model.form.at(Dual(best[None])).grid, Dual(best[None]), declared)
        model.predictor.features(state)
        used = declared.select(Dual.variables(best[None]), sorted(state.asked)).slope[0]
        #: The positions of the free parameters that the theory reads, and the number of values on the grid.
        self.reads, self.nodes = used.any(1).nonzero()[:, 0], state.grid.value.shape[1]
        self.centre = self.inputs(best[None])
        varied = self._state(Dual.variables(self.centre))
        self._with_slopes = self._components.hidden(varied), varied

    def inputs(self, parameters: Tensor) -> Tensor:
        """v for the form's ``parameters`` (row, par)."""
        return torch.cat([self._model.form.at(Dual(parameters)).grid.value, parameters[:, self.reads]], 1)

    def _state(self, v: Dual) -> State:
        moved = (v - self.centre)[self.nodes :] @ eye(len(self._best))[self.reads]
        return _FreeGrid(v[: self.nodes], moved + self._best, self._model.form.parameters)

    def first_order(self, function: _Results) -> tuple[Tensor, Tensor]:
        """The value (1, n) of ``function`` at the best fit, and its derivatives (v, n)."""
        found = function(*self._with_slopes)
        return found.value, found.slope[0]

    def at(self, moves: Tensor) -> tuple[Dual, State]:
        """The hidden vector and the state at ``moves`` (row, v) from the best fit."""
        states = (self._state(Dual(self.centre + part)) for part in moves.split(_ROWS_AT_ONCE))
        hidden = torch.cat([self._components.hidden(state).value for state in states])
        return Dual(hidden), self._state(Dual(self.centre + moves))

    def second_order(self, basis: Tensor) -> Callable[[_Results], Tensor]:
        """Gives the coefficient (pair, n) of each c_i c_j with i <= j, in a function at v_best + c @ ``basis``.

        They are the finite differences f(s_i + s_j) - f(s_i) - f(s_j) + f(0), with steps s along the basis.
        """
        i, j = torch.triu_indices(len(basis), len(basis))
        steps, units = _STEP * pad(basis, (0, 0, 1, 0)), eye(1 + len(basis))
        without_cross, single = units[1 + i] + units[1 + j] - units[0], self.at(steps)
        if (cross := self._components.cross_terms(steps[1:, : self.nodes], i, j)) is None:
            mixed = self.at(without_cross @ steps)
        else:
            state = self._state(Dual(self.centre + without_cross @ steps))
            mixed = Dual(cross.addmm_(without_cross, single[0].value)), state
        divisors = tensor(1 + (i == j))[:, None] * _STEP**2

        def coefficients(function: _Results) -> Tensor:
            return (
                function(*mixed).value.addmm(without_cross, function(*single).value, alpha=-1).div_(divisors)
            )

        return coefficients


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


def _stacked(parts: Sequence[Tensor]) -> Tensor:
    """The rows of all ``parts``, filled up with zeros to the length of the longest."""
    width = max(one.shape[1] for one in parts)
    return torch.cat([pad(one, (0, width - one.shape[1])) for one in parts])


def _principal_weights(rows: Tensor, least: float) -> Tensor:
    """The weights (direction, row) that turn ``rows`` into their principal directions, down to the size ``least``."""
    squares, vectors = torch.linalg.eigh(rows @ rows.T)
    keep = squares > least**2
    return (vectors[:, keep] / squares[keep].sqrt()).T.flip(0)


@dataclass(frozen=True)
class _Changes:
    """Changes of the predictions. Their ``whitened`` residuals (row, residual) give lengths and angles.

    Each is a sum of the best fit's residuals, the slopes and the second-order terms, with the ``shares`` (row, term)
    of these in turn. Shares that are missing at the end are zero.
    """

    shares: Tensor
    whitened: Tensor

    def mixed(self, weights: Tensor) -> "_Changes":
        """Sums of the rows, with ``weights`` (sum, row)."""
        return _Changes(weights @ self.shares, weights @ self.whitened)

    def principal(self, least: float) -> "_Changes":
        """The orthonormal directions whose singular values are above ``least``, the largest first."""
        return self.mixed(_principal_weights(self.whitened, least))

    def extended(self, other: "_Changes", least: float) -> "_Changes":
        """These orthonormal rows, followed by the principal directions of what they leave of ``other``."""
        overlap = other.whitened @ self.whitened.T
        left = other.whitened.addmm(overlap, self.whitened, alpha=-1)
        weights = _principal_weights(left, least)
        own, added = _stacked([self.shares, weights @ other.shares]).split([len(self.shares), len(weights)])
        return _Changes(
            torch.cat([own, added - weights @ overlap @ own]), torch.cat([self.whitened, weights @ left])
        )


def _worst_ratios(model: FitModel, covariance: Covariance, misses: Tensor) -> list[bool]:
    """Which data sets to divide exactly, from the polynomial's ``misses`` at some drawn PDFs.

    Those are (row, point), for the points of the sets that are not linear in their components.
    """
    operations, worst = model.predictor.operations, {}
    curved = [k for k, operation in enumerate(operations) if not operation.is_linear]
    for k, own in zip(curved, misses.split([operations[k].points for k in curved], 1) if curved else ()):
        # A single PDF at which a denominator nearly vanishes counts as one error, and not as a thousand.
        worst[k] = float(covariance.whiten([k], own.T).norm(dim=0).nan_to_num(1).clamp_max(1).mean())
    divided, taken = [False] * len(operations), 0
    for k in sorted(worst, key=lambda k: -worst[k]):
        room = _MOST_IF_USELESS if worst[k] > _USELESS else _MOST_COMPONENTS
        if worst[k] > _POOR and taken + (size := as_ratio(operations[k]).components) <= room:
            divided[k], taken = True, taken + size
    return divided


class _Moves(NamedTuple):
    """Changes (row, v) of the PDFs, and those of the ``whitened`` residuals (row, residual) to first order.

    For the rows that are ``tried`` (row,), the predictor's ``exact`` features (tried, feature) are known too.
    """

    moves: Tensor
    whitened: Tensor
    tried: Tensor
    exact: Tensor


class Expander:
    """Expands the model's exact predictions around the fit ``best`` (par,), with the covariance at ``t0``.

    The first order is found once, and serves for any number of expansions. ``exact`` is the model's own data term at
    that t0, which saves time if the caller has it.
    """

    def __init__(self, model: FitModel, best: Tensor, t0: np.ndarray, exact: DataTerm | None = None) -> None:
        self._model, self._theory, self._covariance = model, _Theory(model, best), model.covariance(t0)
        # A set with a small weight is expanded as well as any other, since its own chi2 enters the penalty.
        weights = model.weights(model.names)
        if not isinstance(exact, Gaussian) or weights.min() < 1:
            exact = Gaussian(model.predictor, self._covariance, weights.clip(min=1))
        self._residuals = exact.residuals
        #: The predictor's features (1, feature) at the best fit, and their derivatives (v, feature).
        self._features, self._first = self._theory.first_order(model.predictor.features_from)
        self._slopes = self._whitened(self._first)
        self._drawn = self._moves(_drawn_around(model, self._theory, best, self._slopes))

    def _moves(self, parameters: Tensor) -> _Moves:
        """The moves towards ``parameters`` (row, par), scaled back to ``_REACH``."""
        moves = self._theory.inputs(parameters) - self._theory.centre
        whitened = moves @ self._slopes
        scale = (_REACH / whitened.square().sum(1, keepdim=True)).clamp_max(1).sqrt()
        moves, whitened = (one.mul_(scale).nan_to_num_(0, 0, 0) for one in (moves, whitened))
        tried = torch.arange(len(moves)) % _ONE_IN == 0
        exact = self._model.predictor.features_from(*self._theory.at(moves[tried])).value
        return _Moves(moves, whitened, tried, exact)

    def _whitened(self, changes: Tensor) -> Tensor:
        """The changes (row, residual) of the whitened residuals, for ``changes`` (row, feature) of the features."""
        return self._residuals(changes).sub_(self._residuals(torch.zeros_like(self._features)))

    def __call__(self, visited: Tensor | None = None) -> Expansion:
        """``visited`` (row, par) are further points at which it should be accurate, such as those of the pool."""
        model, theory, slopes = self._model, self._theory, self._slopes
        parts = [self._drawn] if visited is None else [self._drawn, self._moves(visited)]
        moves, whitened, tried, exact = map(torch.cat, zip(*parts))
        mean = len(moves) ** -0.5
        linear = _Changes(pad(mean * moves, (1, 0)), whitened.mul_(mean))

        # The quadratic term is a function of the leading y. Given those, v is what it is for the drawn PDFs.
        leading, own = linear.principal(_QUADRATIC), eye(moves.shape[1])[:, theory.nodes :]
        y = moves @ torch.cat([own, slopes @ leading.whitened.T], 1)
        spread = mean * y.norm(dim=0)
        basis = torch.linalg.pinv(y / spread, rtol=_DEPENDENT) @ moves
        second_order, (i, j) = theory.second_order(basis), torch.triu_indices(len(basis), len(basis))
        second, per_pair = second_order(model.predictor.features_from), 1 / (spread[i] * spread[j])
        curvatures, products = self._whitened(second), mean * y[:, i] * y[:, j] * per_pair
        whole = _Changes(torch.cat([linear.shares, products], 1), linear.whitened.addmm(products, curvatures))

        def of_features(shares: Tensor, columns: slice = slice(None)) -> Tensor:
            _, of_first, of_second = shares.split([1, len(own), len(i)], 1)
            return (of_first @ self._first[:, columns]).addmm_(of_second, second[:, columns])

        # With the best fit's residuals among the directions, those that are dropped change chi2 only in second order.
        misfit = _Changes(eye(1), self._residuals(self._features))
        directions = leading.extended(misfit, _LINEAR).extended(whole, _LINEAR)
        # Each group of hidden numbers: their values (1, n) at the best fit, their slopes (v, n) and second order.
        groups = [
            (
                zeros(1, len(directions.shares)),
                *(one @ directions.whitened.T for one in (slopes, curvatures)),
            ),
            (zeros(1, 1) + 1, zeros(len(own), 1), zeros(len(i), 1)),
        ]
        readout = model.predictor.matrix.apply(
            Dual(torch.cat([of_features(directions.shares), self._features]))
        ).value
        data = tensor(np.concatenate([one.values for one in self._covariance.measurements]))
        readout[:-1] += directions.shares[:, :1] * (readout[-1] - data)
        readouts = list(readout.split(model.predictor.sizes, 1))

        # The features that follow the hidden vector are the predictions that are not linear in it.
        derived = slice(model.predictor.components.readout.height, None)
        misses = (exact - self._features)[:, derived] - of_features(whole.shares[tried] / mean, derived)
        divided = _worst_ratios(model, self._covariance, misses)
        for k in np.flatnonzero(divided).tolist():
            both_parts, height = _above_and_below(model, k), sum(one[0].shape[1] for one in groups)
            groups.append((*theory.first_order(both_parts), second_order(both_parts)))
            readouts[k] = eye(height + groups[-1][0].shape[1])[:, height:]

        constant, project, pairs = (torch.cat(parts, 1) for parts in zip(*groups))
        readout = _stacked([one.T for one in readouts]).T.contiguous()
        core = zeros(len(basis), constant.shape[1], len(basis))
        core[i, :, j] = pairs * per_pair[:, None] / 2
        project = torch.cat([own, project], 1)
        bias = (pad(constant, (own.shape[1], 0)) - theory.centre @ project)[0]
        by_grid, by_theory = project[: theory.nodes], project[theory.nodes :]
        return Expansion(
            theory.reads, indices(divided), by_grid, by_theory, bias, core + core.permute(2, 1, 0), readout
        )


def expand(model: FitModel, best: Tensor, t0: np.ndarray, visited: Tensor | None = None) -> Expansion:
    """A single expansion. See ``Expander`` for the arguments."""
    return Expander(model, best, t0)(visited)
