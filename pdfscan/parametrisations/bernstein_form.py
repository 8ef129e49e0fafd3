"""The family of the built-in forms, with hand-written derivatives.

Each shape is ``xf = N x^a (1 - x)^b sum_j c_j B_j(y(x))``, with Bernstein polynomials B_j in a stretched variable
y(x). ``ct18.py`` and ``metamorph.py`` only declare how a, b and the c_j follow from their parameters. Here the
shapes are evaluated, normalised by the sum rules and bounded.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual, Outer, concatenate
from pdfscan.factored import Blockwise, mapped
from pdfscan.parametrisations import sum_rules
from pdfscan.parametrisations.bernstein import bernstein
from pdfscan.parametrisations.bounds import BOUND_MARGIN, MOMENTUM_LEFT, shape_bounds
from pdfscan.parametrisations.parameters import Affine, Parameters
from pdfscan.parametrisations.point import FormPoint
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.parametrisations.sum_rules import Norm, SumRules
from pdfscan.qcd import xgrid
from pdfscan.tensors import array, eye, tensor

_GRID = tuple(xgrid.NODES.tolist())


@dataclass(frozen=True)
class Shape:
    """One parametrised function: its y(x), its powers a and b, and its coefficients c_j.

    ``norm`` says what fixes N. If that needs an amount of momentum, ``log_amount`` is its logarithm, so that it
    is positive for any parameters.
    """

    name: str
    stretch: Callable[[np.ndarray], np.ndarray]
    small_x_power: Affine
    large_x_power: Affine
    coefficients: Sequence[Affine]
    norm: Norm
    log_amount: Affine = field(default_factory=Affine)


@dataclass(frozen=True)
class BernsteinDeclaration:
    """The ``Declaration`` of a form of this family. ``shapes`` are in the order of ``sum_rules.SHAPES``.

    ``quadrature_step`` is that of the sum rules. A y(x) with sharp bends needs a smaller one.
    """

    hadron: str
    shapes: Sequence[Shape]
    start: Mapping[str, float]
    fixed: Mapping[str, float]
    tied: Mapping[str, str]
    quadrature_step: float
    bounds: Mapping[str, Affine] = field(default_factory=dict)

    def form(self, parameters: Parameters, positive: bool) -> "BernsteinForm":
        return BernsteinForm(self, parameters, positive)


@dataclass(frozen=True)
class Nodes:
    """The factors that depend on x alone: 1, ln x and ln(1 - x), (3, x), and the B_j, (shape, coefficient, x).

    ``counts`` (3, variable) is for the second derivatives of ``_shapes``.
    """

    factors: Tensor
    basis: Tensor
    counts: Tensor

    @cached_property
    def products(self) -> tuple[Tensor, Tensor]:
        """Each factor times each factor, (x, 3 * 3), and times each B_j, (shape, x, 3 * coefficient)."""
        each = self.factors[:, None]
        return (each * self.factors).flatten(0, 1).T, (each * self.basis[:, None]).flatten(1, 2).mT


class BernsteinForm(Parametrisation):
    """The shapes of a ``declaration`` as functions of ``parameters``.

    Each shape has the *variables* (log amount, a, b, c_0, c_1, ...). They are padded with zeros to a common width,
    so that all shapes are evaluated together from one tensor (row, shape * width).
    """

    def __init__(self, declaration: BernsteinDeclaration, parameters: Parameters, positive: bool) -> None:
        self._declared = shapes = declaration.shapes
        self.parameters, self.hadron, self.positive = parameters, declaration.hadron, positive
        self.mixing = tensor(sum_rules.mixing(self.hadron))
        self._prepared: dict[tuple[float, ...], Nodes] = {}

        self._width = 3 + max(len(shape.coefficients) for shape in shapes)
        variables: list[Affine] = []
        for shape in shapes:
            own = [shape.log_amount, shape.small_x_power, shape.large_x_power, *shape.coefficients]
            variables += own + [Affine()] * (self._width - len(own))
        self._matrix, self._offset = parameters.affine_map(variables)
        self._sinh = tensor([variable.sinh for variable in variables]).bool()

        self.rules = SumRules(
            self.hadron, {one.name: one.norm for one in shapes}, declaration.quadrature_step
        )
        self._quadrature = self._nodes(self.rules.log_x, self.rules.log_rest)
        self._prepare_bounds(declaration.start)

    def _prepare_bounds(self, declared: Mapping[str, float]) -> None:
        """The bounds of the shapes are linear in the variables, so one matrix holds them all.

        Their margins are sized at the form's ``declared`` start, so that they do not depend on where a fit starts.
        """
        start = self._variables(Dual(tensor([[declared.get(name, 0.0) for name in self.parameters.names]])))
        values = array(start.value).reshape(len(self._declared), -1)
        free = array(self._matrix.any(0)).reshape(values.shape)
        blocks, limits, bound_names = [], [], list[str]()
        for shape, own_values, own_free in zip(self._declared, values, free):
            degree, ends = len(shape.coefficients) - 1, shape.stretch(np.array([0.0, 1.0]))
            block, own_limits, names = shape_bounds(
                shape.name, degree, ends, own_values, own_free, self.positive
            )
            blocks.append(tensor(block))
            limits += own_limits.tolist()
            bound_names += names
        # The limits on parameters and the momentum that is left follow the variables, and are their own slack.
        further = [0.0] * len(self.parameters.limit_names) + [BOUND_MARGIN] * self.positive
        self._bound_matrix = torch.block_diag(*blocks, eye(len(further)))
        self._bound_offset = -tensor([*limits, *further])
        self.bound_names = [*bound_names, *self.parameters.limit_names, *[MOMENTUM_LEFT] * self.positive]

    def _nodes(self, log_x: np.ndarray, log_rest: np.ndarray) -> Nodes:
        basis = np.zeros((len(self._declared), self._width - 3, len(log_x)))
        for k, shape in enumerate(self._declared):
            basis[k, : len(shape.coefficients)] = bernstein(
                len(shape.coefficients) - 1, shape.stretch(np.exp(log_x))
            )
        counts = np.full((3, self._width), 2.0)
        counts[:, 0], counts[1:, 1:3] = 0, 1
        return Nodes(tensor(np.array([np.ones_like(log_x), log_x, log_rest])), tensor(basis), tensor(counts))

    def nodes(self, x: tuple[float, ...]) -> Nodes:
        """Prepare evaluation at 0 < x < 1. A fit asks for the same x at every step, so the result is kept."""
        if x not in self._prepared:
            self._prepared[x] = self._nodes(np.log(x), np.log1p(-np.array(x)))
        return self._prepared[x]

    def _variables(self, parameters: Dual) -> Dual:
        raw = parameters @ self._matrix + self._offset
        sinh = torch.where(self._sinh, raw.value.sinh(), raw.value)
        return raw.chain(sinh, lambda: (torch.where(self._sinh, raw.value.cosh(), 1.0), sinh * self._sinh))

    def at(self, parameters: Dual, reserved: Dual | None = None) -> "BernsteinPoint":
        """``reserved`` (row, 1) is any momentum that partons outside these shapes carry."""
        variables = self._variables(parameters)
        unnormalised = _shapes(variables, None, self._quadrature)
        norms, left = self.rules.normalise(unnormalised, variables[:: self._width].exp(), reserved)
        return BernsteinPoint(self, parameters, variables, norms, left)

    def slack(self, point: "BernsteinPoint") -> Dual:
        parts = [point.variables]
        parts += [self.parameters.slack(point.parameters)] if self.parameters.limit_names else []
        parts += [point.left] if self.positive else []
        return mapped(concatenate(parts), self._bound_matrix, self._bound_offset)

    def integrable(self, point: "BernsteinPoint") -> Tensor:
        small_x, large_x = point.variables.value.view(-1, len(self._declared), self._width).unbind(2)[1:3]
        lowest = tensor([sum_rules.divergent_power(shape.name) for shape in self._declared])
        return ((small_x > lowest) & (large_x > -1) & point.norms.value.isfinite()).all(1)


@dataclass(frozen=True)
class BernsteinPoint(FormPoint[BernsteinForm]):
    """The ``Point`` of a Bernstein form, with its ``variables`` and the normalisations ``norms`` (row, shape)."""

    variables: Dual
    norms: Dual
    #: The momentum (row, 1) that the sum rule leaves for the shapes that it normalises.
    left: Dual

    @cached_property
    def grid(self) -> Dual:
        return self.shapes(_GRID)

    def shapes(self, x: tuple[float, ...]) -> Dual:
        return _shapes(self.variables, self.norms, self.form.nodes(x))


def _shapes(variables: Dual, norms: Dual | None, nodes: Nodes) -> Dual:
    """xf = N x^a (1 - x)^b sum_j c_j B_j with its derivatives, (row, shape * x). Without ``norms``, N is 1.

    A derivative in a multiplies xf by ln x, and one in b by ln(1 - x). xf is linear in N and in each c_j. So every
    second derivative that is not zero is a first derivative times 1 / N, ln x or ln(1 - x).
    """
    rows, (count, _, size) = len(variables.value), nodes.basis.shape
    local = variables.value.view(rows, count, -1).transpose(0, 1)
    carrier = (local[:, :, 1:3] @ nodes.factors[1:]).exp_()
    plain = carrier * torch.bmm(local[:, :, 3:], nodes.basis)
    value = plain.transpose(0, 1) if norms is None else plain.transpose(0, 1) * norms.value[:, :, None]
    if variables.tangent is None:
        return Dual(value.reshape(rows, -1))

    # `partial` holds the derivatives in (N, a, b, c_j), apart from a factor N on all but the first. `inner` holds
    # the derivatives of those variables in the fit parameters, and `scaled` the same with that factor N put back.
    partial = plain.new_empty(count, local.shape[2], rows, size)
    torch.mul(plain[:, None], nodes.factors[:, None], out=partial[:, :3])
    torch.mul(carrier[:, None], nodes.basis[:, :, None], out=partial[:, 3:])
    scale = plain.new_ones(rows, count, 1) if norms is None else norms.value[:, :, None]
    inner = variables.tangent.unflatten(2, (count, -1))
    scaled = inner * scale[:, None]
    scaled[..., 0] = 0 if norms is None else norms.slope

    def backward(weight: Tensor) -> tuple[Sequence[Tensor], Outer]:
        # moments[m, l] is the weighted sum over x of factor m times derivative l, which is the second derivative
        # in the variables m and l. It has only m < 3, so an entry whose mirror image is left out counts twice.
        weight, (with_factors, with_basis) = weight.reshape(rows, count, size).transpose(0, 1), nodes.products
        by_powers = ((plain * weight) @ with_factors).view(count, rows, 3, 3)
        by_coefficients = torch.bmm(carrier * weight, with_basis).view(count, rows, 3, -1)
        moments = torch.cat([by_powers, by_coefficients], 3).mul_(nodes.counts).transpose(0, 1)
        first = moments[:, :, 0] * (scale / 2)
        right = moments.reshape(-1, 3, local.shape[2]).bmm(inner.transpose(1, 2).flatten(0, 1).mT)
        by_norm, right = by_powers[:, :, 0, 0].T, right.view(rows, 3 * count, inner.shape[1]).mT
        return [first.reshape(rows, -1), by_norm], (scaled[..., :3].flatten(2), right)

    parents = [variables] if norms is None else [variables, norms]
    return Blockwise(value.reshape(rows, -1), scaled, partial, parents, backward)
