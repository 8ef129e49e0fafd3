"""Values that carry their exact first and second derivatives in the fit parameters.

A Newton step needs the derivatives of every residual in every parameter a. These *tangents* go forward through the
calculation with the values, by the chain rule, as they do for dual numbers.

Second derivatives are needed only for one weighted sum of the results, sum_n w_n d2y_n/da2. For a step y = f(x),

    sum_n w_n d2y_n/da2 = sum_i (sum_n w_n df_n/dx_i) d2x_i/da2 + sum_nij w_n d2f_n/dx_i dx_j (dx_i/da) (dx_j/da)^T.

The first term is the same problem one step earlier, with new weights. The second needs only tangents, which are known.
So ``go_back`` goes back through the steps once, where general automatic differentiation would do so once for
each parameter.

A Dual without tangents only wraps its value. Every formula is thus written once, for use with derivatives or without.
Users' own torch functions come in through ``autograd_bridge.py``.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

#: One step back. It maps the weights (row, n) of a Dual to the weights of its parents, and to the second term of
#: the equation above, (row, par, par), which is None for a linear step.
Backward = Callable[[Tensor], tuple[Sequence[Tensor], Tensor | None]]

#: Numbers the Duals as they are made, so that each has a higher number than its parents.
_serial = itertools.count()


def symmetrised(matrix: Tensor) -> Tensor:
    """M + M^T, as the two mixed second derivatives of a product add up."""
    return matrix + matrix.mT


def weighted_outer(left: Tensor, weight: Tensor, right: Tensor) -> Tensor:
    """sum_n weight_n left_n right_n^T, for two tangents.

    Shapes: left, right (row, par, n) or (row, par, 1); weight (row, n) -> (row, par, par).
    """
    weighted = left * weight[:, None]
    return weighted.sum_to_size(right.shape) @ right.mT


class Dual:
    """n numbers for each row of a batch: a ``value`` (row, n) and, if wanted, a ``tangent`` (row, par, n).

    ``parents`` are the Duals that it was computed from, and ``backward`` is the step back to them. Arithmetic works
    as for tensors, with other Duals or with constants. Indexing selects among the n numbers, never among the rows.
    Duals that are combined must all have tangents, or all have none.
    """

    __slots__ = ("backward", "parents", "serial", "tangent", "value")

    def __init__(
        self,
        value: Tensor,
        tangent: Tensor | None = None,
        parents: Sequence[Dual] = (),
        backward: Backward | None = None,
    ) -> None:
        self.value, self.tangent, self.parents, self.backward = value, tangent, parents, backward
        self.serial = next(_serial)

    @staticmethod
    def variables(parameters: Tensor) -> Dual:
        """The parameters (row, par), to be differentiated: their tangent is the unit matrix."""
        rows, size = parameters.shape
        identity = torch.eye(size, dtype=parameters.dtype, device=parameters.device)
        return Dual(parameters, identity.expand(rows, size, size))

    @staticmethod
    def for_gradient(parameters: Tensor) -> Dual:
        """The parameters (row, par) with an empty tangent. That is enough for the gradient of ``go_back``."""
        return Dual(parameters, parameters[:, None][:, :0])

    @property
    def slope(self) -> Tensor:
        """The tangent of a Dual that is known to have one."""
        assert self.tangent is not None
        return self.tangent

    def curvature(self, weight: Tensor) -> Tensor:
        """sum_n weight_n d2(value_n)/da2. Shapes: weight (row, n) -> (row, par, par)."""
        return go_back([self], [weight])[1]

    def chain(self, value: Tensor, derivatives: Callable[[], tuple[Tensor, Tensor]]) -> Dual:
        """An elementwise function f of this Dual, given its ``value`` f(x).

        ``derivatives`` returns f'(x) and f''(x). It is called only if there are tangents.
        """
        if (tangent := self.tangent) is None:
            return Dual(value)
        first, second = derivatives()

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], Tensor]:
            return [weight * first], weighted_outer(tangent, weight * second, tangent)

        return Dual(value, tangent * first[:, None], [self], backward)

    def exp(self) -> Dual:
        value = self.value.exp()
        return self.chain(value, lambda: (value, value))

    def log(self) -> Dual:
        return self.chain(self.value.log(), lambda: (1 / self.value, -(self.value**-2)))

    def tanh(self) -> Dual:
        value = self.value.tanh()
        return self.chain(value, lambda: (1 - value**2, 2 * value * (value**2 - 1)))

    def asinh(self) -> Dual:
        x = self.value
        return self.chain(x.asinh(), lambda: ((1 + x * x).rsqrt(), -x * (1 + x * x) ** -1.5))

    def __pow__(self, power: float) -> Dual:
        x = self.value
        return self.chain(
            x**power, lambda: (power * x ** (power - 1), power * (power - 1) * x ** (power - 2))
        )

    def __add__(self, other: Dual | Tensor | float) -> Dual:
        parents = [self, other] if isinstance(other, Dual) else [self]
        value = self.value + (other.value if isinstance(other, Dual) else other)
        if self.tangent is None:
            return Dual(value)
        tangent = self.tangent + other.slope if isinstance(other, Dual) else self.tangent
        return Dual(value, tangent.expand(-1, -1, value.shape[1]), parents, lambda w: ([w, w], None))

    def __mul__(self, other: Dual | Tensor | float) -> Dual:
        if not isinstance(other, Dual):
            if self.tangent is None:
                return Dual(self.value * other)
            factor = other[:, None] if isinstance(other, Tensor) and other.ndim == 2 else other
            return Dual(self.value * other, self.tangent * factor, [self], lambda w: ([w * other], None))
        value = self.value * other.value
        if self.tangent is None:
            return Dual(value)

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], Tensor]:
            share = symmetrised(weighted_outer(self.slope, weight, other.slope))
            return [weight * other.value, weight * self.value], share

        tangent = torch.addcmul(self.tangent * other.value[:, None], other.slope, self.value[:, None])
        return Dual(value, tangent, [self, other], backward)

    def __truediv__(self, other: Dual | Tensor | float) -> Dual:
        if not isinstance(other, Dual):
            return self * (1 / other)
        value = self.value / other.value
        if self.tangent is None:
            return Dual(value)
        tangent = torch.addcmul(self.tangent, other.slope, value[:, None], value=-1) / other.value[:, None]

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], Tensor]:
            weight = weight / other.value
            return [weight, -weight * value], symmetrised(weighted_outer(tangent, -weight, other.slope))

        return Dual(value, tangent, [self, other], backward)

    def __neg__(self) -> Dual:
        return self * -1.0

    def __sub__(self, other: Dual | Tensor | float) -> Dual:
        return self + -other

    def __rsub__(self, other: float) -> Dual:
        return -self + other

    def __rtruediv__(self, other: float) -> Dual:
        return self**-1.0 * other

    __radd__ = __add__
    __rmul__ = __mul__

    def __matmul__(self, matrix: Tensor) -> Dual:
        """A constant linear map: one ``matrix`` (n, m) for all rows, or (row, n, m) with one for each.

        Values (..., row, n) may have further axes in front, over which each row's matrix is repeated.
        """

        def times(values: Tensor, right: Tensor) -> Tensor:
            return values @ right if right.ndim == 2 else (values.unsqueeze(-2) @ right).squeeze(-2)

        value = times(self.value, matrix)
        if self.tangent is None:
            return Dual(value)
        return Dual(value, self.tangent @ matrix, [self], lambda w: ([times(w, matrix.mT)], None))

    def __getitem__(self, columns: slice | Tensor) -> Dual:
        """Entries by slice, by a common index (m,) or by one index for each row (row, m)."""
        if isinstance(columns, slice):
            value = self.value[:, columns]
        else:
            columns = columns.expand(len(self.value), -1)
            value = self.value.gather(1, columns)
        if self.tangent is None:
            return Dual(value)

        def backward(weight: Tensor) -> tuple[Sequence[Tensor], None]:
            spread = torch.zeros_like(self.value)
            if isinstance(columns, slice):
                spread[:, columns] = weight
            else:
                spread.scatter_add_(1, columns, weight)
            return [spread], None

        if isinstance(columns, slice):
            return Dual(value, self.tangent[:, :, columns], [self], backward)
        tangent = self.tangent.gather(2, columns[:, None].expand(-1, self.tangent.shape[1], -1))
        return Dual(value, tangent, [self], backward)

    def projections(self, matrix: Tensor, sizes: list[int]) -> list[Dual]:
        """``self @ block`` for consecutive blocks of ``sizes`` columns of ``matrix``. One product serves them all."""
        whole = self @ matrix
        if whole.tangent is None:
            return [Dual(value) for value in whole.value.split(sizes, 1)]

        def transposed(block: Tensor) -> Backward:
            return lambda weight: ([weight @ block.T], None)

        parts = zip(whole.value.split(sizes, 1), whole.tangent.split(sizes, 2), matrix.split(sizes, 1))
        return [Dual(value, tangent, [self], transposed(block)) for value, tangent, block in parts]

    def sum(self) -> Dual:
        """The sum (row, 1) of each row."""
        return self @ self.value.new_ones(self.value.shape[1], 1)


class Blockwise(Dual):
    """Blocks of numbers that each depend on only a few variables, as every shape of a form does on its own.

    The tangent is ``inner`` (row, par, block, variable), the derivatives of those variables, times ``partial``
    (block, variable, row, n), the derivatives in them. A matrix is applied to ``partial`` alone, if that is
    smaller than the tangent. The tangent itself is formed only if something else asks for it.
    """

    __slots__ = ("_inner", "_partial")

    def __init__(
        self, value: Tensor, inner: Tensor, partial: Tensor, parents: Sequence[Dual], backward: Backward
    ) -> None:
        super().__init__(value, None, parents, backward)
        self._inner, self._partial = inner, partial
        del self.tangent

    def __getattr__(self, name: str) -> Tensor:
        if name != "tangent":
            raise AttributeError(name)
        by_block = self._inner.transpose(1, 2) @ self._partial.permute(2, 0, 1, 3)
        self.tangent = by_block.transpose(1, 2).flatten(2)
        return self.tangent

    def __matmul__(self, matrix: Tensor) -> Dual:
        blocks, variables, rows, size = self._partial.shape
        if matrix.ndim > 2 or self._inner.shape[1] <= variables:
            return super().__matmul__(matrix)
        partial = torch.bmm(self._partial.flatten(1, 2), matrix.unflatten(0, (blocks, size)))
        partial = partial.view(blocks * variables, rows, matrix.shape[1]).transpose(0, 1)
        tangent = torch.bmm(self._inner.flatten(2), partial)
        return Dual(self.value @ matrix, tangent, [self], lambda weight: ([weight @ matrix.T], None))


def go_back(results: Sequence[Dual], weights: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The gradient (row, par) and the Hessian of the sum of all ``results``, each times its ``weights`` (row, n).

    The newest Dual is always taken next, so each has received the weights of all its uses before it is visited. The
    last is that of the parameters, and the weight that arrives there is the gradient.
    """
    rows, size, _ = results[0].slope.shape
    hessian, waiting = weights[0].new_zeros(rows, size, size), dict[int, tuple[Dual, Tensor]]()

    def hand_to(nodes: Sequence[Dual], parts: Sequence[Tensor]) -> None:
        for node, part in zip(nodes, parts):
            if part.shape != node.value.shape:
                part = part.sum_to_size(node.value.shape)
            waiting[node.serial] = (node, part + waiting[node.serial][1] if node.serial in waiting else part)

    hand_to(results, weights)
    while waiting:
        node, weight = waiting.pop(max(waiting))
        if node.backward is not None:
            parts, share = node.backward(weight)
            if share is not None:
                hessian += share
            hand_to(node.parents, parts)
    return weight, hessian


def concatenate(parts: Sequence[Dual]) -> Dual:
    """The numbers of all ``parts`` side by side, (row, sum of n)."""
    if len(parts) == 1:
        return parts[0]
    value = torch.cat([part.value for part in parts], 1)
    if parts[0].tangent is None:
        return Dual(value)
    sizes = [part.value.shape[1] for part in parts]
    tangent = torch.cat([part.slope for part in parts], 2)
    return Dual(value, tangent, parts, lambda weight: (weight.split(sizes, 1), None))


def bilinear(left: Dual, core: Tensor, right: Dual) -> Dual:
    """sum_ij left_i core_inj right_j, as for a cross section with a PDF from each of two hadrons.

    If ``left`` is ``right``, the core must be symmetric in i and j, and half the work is saved.

    Shapes: left (row, i); core (i, n, j); right (row, j) -> (row, n).
    """
    rows, (size_left, size, size_right) = len(left.value), core.shape
    by_right = (left.value @ core.view(size_left, size * size_right)).view(rows, size, size_right)
    value = torch.bmm(right.value[:, None], by_right.mT)[:, 0]
    if left.tangent is None:
        return Dual(value)
    if not (curves := left.tangent.shape[1] > 0):
        tangent = value[:, None][:, :0]
    elif left is right:
        tangent = torch.bmm(2 * left.tangent, by_right.mT)
    else:
        by_left = (right.value @ core.view(size_left * size, size_right).T).view(rows, size_left, size)
        tangent = torch.baddbmm(left.tangent @ by_left, right.slope, by_right.mT)

    def backward(weight: Tensor) -> tuple[Sequence[Tensor], Tensor | None]:
        summed = (weight @ core).transpose(0, 1)
        to_right = torch.bmm(left.value[:, None], summed)[:, 0]
        to_left = to_right if left is right else torch.bmm(right.value[:, None], summed.mT)[:, 0]
        share = symmetrised(torch.bmm(torch.bmm(left.slope, summed), right.slope.mT)) if curves else None
        return [to_left, to_right], share

    return Dual(value, tangent, [left, right], backward)
