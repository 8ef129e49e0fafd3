"""The component network, the default surrogate: a quadratic polynomial in the PDF values, fitted in closed form.

It learns *components*: the predictions themselves or, for a ratio, its numerator and denominator. DIS is linear in
the PDFs and hadron collisions are bilinear, so a quadratic polynomial can be almost exact. Ratios, theory parameters
and the covariance are applied afterwards, by the same code as for the exact theory.

Thousands of components move together in far fewer ways. The polynomial therefore gives a short *hidden* vector, and
a constant matrix, the *read-out*, turns that into the components.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations_with_replacement
from operator import mul

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate, quadratic
from pdfscan.errors import StageError
from pdfscan.surrogate.inputs import whitening
from pdfscan.tensors import eye, indices, tensor, zeros

#: Added to the diagonal of the normal equations, times their size. That is the level of their rounding errors,
#: and lets the Cholesky factorisation succeed when some terms of the polynomial are nearly dependent.
_RIDGE = 1e-15
#: The hidden vector is cut where the root-mean-square error of the components reaches this share of their size.
_TRUNCATION = 6e-8
#: The polynomial has at most about one term for so many training points, so that the fit is overdetermined.
_POINTS_PER_TERM = 2.5
#: The hidden vector is first sought among so many directions, and among more if it takes the second share of them.
_FIRST_SPAN, _FULL_SPAN = 640, 0.75
#: The longest product: a cubic dependence on alpha_s and the masses, as their tables have, times one PDF value.
_MOST_FACTORS = 4
#: Products of one such parameter with two PDF values, which hadron collisions need, take this share of all terms.
_CUBIC_SHARE = 0.25


def _products(z: Dual, factors: Tensor) -> Dual:
    """Shapes: z (row, n); factors (4, product), with n for a factor of 1 -> (row, product)."""
    padded = concatenate([z, z[:1] * 0.0 + 1.0])
    return reduce(mul, (padded[places] for places in factors))


def _varied_factors(pdfs: int, varied: int, terms: float) -> Tensor:
    """The ``factors`` for so many PDF directions, which ``varied`` parameters follow in z, within about ``terms``."""
    one, parameters = pdfs + varied, range(pdfs, pdfs + varied)
    powers = [own for degree in (1, 2, 3) for own in combinations_with_replacement(parameters, degree)]
    leading = min(pdfs, int((2 * _CUBIC_SHARE * terms / max(varied, 1)) ** 0.5))
    products = [own for own in powers if len(own) > 1] + [(*own, k) for own in powers for k in range(pdfs)]
    products += [(t, *pair) for t in parameters for pair in combinations_with_replacement(range(leading), 2)]
    return indices([[*own, one, one][:_MOST_FACTORS] for own in products]).view(-1, _MOST_FACTORS).T


@dataclass(frozen=True)
class ComponentNetwork:
    """components = hidden @ readout, where hidden_n = bias_n + sum_i z_i linear_in + sum_ij z_i core_inj z_j.

    z = (inputs - mean) @ whiten are the whitened inputs. Only the leading ones enter the quadratic term.

    If alpha_s or a mass is fitted, the coefficients depend on it. That adds products of up to four z, whose places
    are ``factors`` (4, product), with the weights ``by_product`` (product, hidden). The place after the last z is 1.
    """

    mean: Tensor
    whiten: Tensor
    bias: Tensor
    linear: Tensor
    core: Tensor
    readout: Tensor
    factors: Tensor = field(default_factory=lambda: zeros(_MOST_FACTORS, 0))
    by_product: Tensor = field(default_factory=lambda: zeros(0, 0))

    def hidden(self, inputs: Dual) -> Dual:
        """Shapes: (row, input) -> (row, hidden)."""
        z = (inputs - self.mean) @ self.whiten
        result = z @ self.linear + self.bias
        if len(self.by_product):
            result = result + _products(z, self.factors.long()) @ self.by_product
        if not len(self.core):
            return result
        return result + quadratic(z[: len(self.core)], self.core)


def _leading_directions(matrix: Tensor, error: float) -> Tensor:
    """The fewest left singular vectors (direction, row) that give ``matrix`` (row, column) to within this ``error``.

    They are sought within the span of some random sums of the columns, which is several times quicker than a whole
    singular value decomposition (arXiv:0909.4061). If they nearly fill that span, it is doubled.
    """
    size, generator = _FIRST_SPAN, np.random.default_rng(0)
    while True:
        whole = size >= min(matrix.shape)
        sums = matrix if whole else matrix @ tensor(generator.standard_normal((matrix.shape[1], size)))
        span = torch.linalg.qr(sums).Q
        _, sizes, directions = torch.linalg.svd(torch.linalg.qr(matrix.T @ span, mode="r").R)
        keep = sizes.square().flip(0).cumsum(0).flip(0) > error**2
        if whole or keep.sum() < _FULL_SPAN * size:
            return directions[keep] @ span.T
        size *= 2


def train(
    inputs: Tensor, batches: Iterable[tuple[Tensor, Tensor]], quadratic: int, varied: int = 0
) -> ComponentNetwork:
    """Fit the network to the training points ``inputs`` (point, input) by weighted least squares.

    ``batches`` yields the numbers of some points with their exact components (point, component). The normal
    equations are summed batch by batch, so the components of all points need never be in memory together.
    ``quadratic`` directions enter the quadratic term, or fewer if there are too few points for that. The last
    ``varied`` inputs are alpha_s and masses.
    """
    pdfs, parameters = inputs.tensor_split([inputs.shape[1] - varied], 1)
    mean, whiten = (
        inputs.mean(0),
        torch.block_diag(whitening(pdfs)[1], torch.diag(1 / parameters.std(0)) if varied else zeros(0, 0)),
    )
    size, terms = whiten.shape[1], len(inputs) / _POINTS_PER_TERM
    factors = _varied_factors(size - varied, varied, terms)
    if (linear := 1 + size + factors.shape[1]) > len(inputs) and varied:
        raise StageError(
            f"sample.train: {len(inputs)} points are too few; raise it to {int(_POINTS_PER_TERM * linear)} or more"
        )
    quadratic = min(quadratic, size - varied, int((2 * max(terms - linear + 1, 0)) ** 0.5))
    i, j = torch.triu_indices(quadratic, quadratic)
    gram, moments, squares, total = zeros(linear + len(i), linear + len(i)), None, zeros(), 0.0
    for rows, components in batches:
        z = (inputs[rows] - mean) @ whiten
        # Points far out in the tails would otherwise take up the whole fit.
        weight = 1 / (1 + z.square().mean(1, keepdim=True))
        features = torch.cat(
            [torch.ones_like(weight), z, _products(Dual(z), factors).value, z[:, i] * z[:, j]], 1
        ).mul_(weight)
        components = components * weight
        gram.addmm_(features.T, features)
        moments = features.T @ components if moments is None else moments.addmm_(features.T, components)
        squares, total = squares + components.square_().sum(0), total + float(weight.square().sum())
    assert moments is not None
    typical = (squares / total).sqrt().clamp_min(1e-300)
    root = torch.linalg.cholesky(gram / total + _RIDGE * len(gram) * eye(len(gram)))
    # Each component is divided by its typical size, so that the truncation treats small and large ones alike.
    # In these coordinates the features are orthonormal, so an SVD gives the best read-out of each rank.
    solution = torch.linalg.solve_triangular(root, moments.div_(total * typical), upper=False)
    del moments  # With many data points, it and the solution take most of the memory.
    directions = _leading_directions(solution, _TRUNCATION * len(typical) ** 0.5)
    weights = torch.linalg.solve_triangular(root.T, directions.T, upper=True)
    core = zeros(quadratic, weights.shape[1], quadratic)
    core[i, :, j] = weights[linear:] / 2
    core = core + core.permute(2, 1, 0)
    return ComponentNetwork(
        mean,
        whiten,
        weights[0],
        weights[1 : 1 + size],
        core,
        directions @ solution * typical,
        factors,
        weights[1 + size : linear],
    )
