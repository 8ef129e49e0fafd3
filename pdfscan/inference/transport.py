"""Coordinates z in which the posterior is nearly a unit Gaussian, for each valley of chi2.

The data fix combinations of parameters that are far from linear, so the posterior is a thin, curved ridge. A Markov
chain in the parameters, however they are rescaled, needs steps as short as the ridge is thin wherever it bends. So
chains move in z, and a polynomial a(z) bends their paths along the ridge. With y the distances from the minimum along
the eigenvectors of its Hessian, the softest first, the polynomial is triangular:

    y_n = s_n z_n + (a polynomial in z_1 ... z_(n-1)).

It is therefore one to one, and its Jacobian is the constant product of the s_n. A poor map slows a chain down, but
cannot change the distribution that it samples.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from pdfscan.tensors import eye, indices, zeros

#: Only soft directions reach far enough for the ridge to bend. The k softest enter the polynomial's quadratic terms,
#: and half as many its cubic ones. k is at most the first number, and k^2 at most the samples over the second. With
#: more terms the map fits the noise, takes the ridge for thinner than it is, and the next samples are worse still.
_MOST_CURVED, _SAMPLES_PER_SQUARE = 18, 16
#: The first regression has this added to the diagonal of its normal equations, which may be singular. So many more
#: follow, which remove the coefficients that are only noise.
_DAMPING, _SHRINKINGS = 0.03, 4
#: About so many successive samples of a chain hold the information of one independent sample.
_CORRELATED = 2.0
#: No s_n is below this share of the largest, so that the map stays finite even if no chain has moved.
_THINNEST = 1e-9


def _terms(size: int, curved: int) -> Tensor:
    """Each term (3, term) as the three ascending positions in (1, z) whose product it is. 1 and z come first."""
    linear = [(0, 0, n) for n in range(size + 1)]
    pairs = combinations_with_replacement(range(1, min(curved, size) + 1), 2)
    triples = combinations_with_replacement(range(1, min(curved // 2, size) + 1), 3)
    return indices([*linear, *((0, *pair) for pair in pairs), *triples]).T


def _factors(z: Tensor, terms: Tensor) -> Tensor:
    """The three factors (row, 3, term) of each of the ``terms`` (3, term) at ``z`` (row, par)."""
    return torch.cat([torch.ones_like(z[:, :1]), z], 1)[:, terms]


def _regression(design: Tensor, values: Tensor) -> Tensor:
    """The coefficients (term,) with which the columns of ``design`` (row, term) best give ``values`` (row,).

    Noise in a cubic term would make the map leave the ridge just beyond the samples, and so keep the chains from
    ever going there. Each coefficient therefore gets a Gaussian prior as wide as its own last estimate. Repeating
    that takes one below twice its error to zero, and hardly changes a large one.
    """
    gram, moments = design.T @ design, design.T @ values
    found = torch.linalg.solve(gram + _DAMPING * eye(len(gram)), moments)
    variance = _CORRELATED * (values - design @ found).square().mean() + torch.finfo(values.dtype).tiny
    for _ in range(_SHRINKINGS):
        found = (
            found
            * torch.linalg.solve_ex(
                found[:, None] * gram * found + variance * eye(len(gram)), found * moments
            )[0]
        )
    return found


def _fitted(samples: Tensor, axes: Tensor, terms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The coefficients (term, par) and ln(Jacobian) of the map for ``samples`` (row, par), and the samples' own z.

    ``axes`` (par, n) are the eigenvectors. Each y_n is regressed on the z before it, and what remains, scaled to a
    unit spread, is z_n.
    """
    mean, size = samples.mean(0), samples.shape[1]
    components = (samples - mean) @ axes
    z, coefficients, floor = torch.zeros_like(samples), zeros(terms.shape[1], size), components[:, 0].std()
    for n in range(size):
        known = terms[2] <= n
        design = _factors(z, terms[:, known]).prod(1)
        coefficients[known, n] = _regression(design, components[:, n])
        rest = components[:, n] - design @ coefficients[known, n]
        coefficients[1 + n, n] = rest.std().clamp_min(_THINNEST * floor + torch.finfo(floor.dtype).tiny)
        z[:, n] = rest / coefficients[1 + n, n]
    log_jacobian = coefficients[1 : 1 + size].diagonal().log().sum()
    coefficients = coefficients @ axes.T
    coefficients[0] += mean
    return coefficients, log_jacobian, z


@dataclass(frozen=True)
class Transport:
    """One map for each of the ``minima`` (valley, par). A valley is all points that lie nearest to its minimum.

    ``axes`` (valley, par, n) are the eigenvectors, and ``coefficients`` (valley, term, par) belong to the ``terms``
    (3, term). Methods take the ``valley`` (row,) of each row.
    """

    minima: Tensor
    axes: Tensor
    terms: Tensor
    coefficients: Tensor
    log_jacobian: Tensor

    @staticmethod
    def linear(minima: Tensor, curvature: Tensor) -> "Transport":
        """The maps for Gaussians around ``minima``, whose inverse covariances are ``curvature`` (valley, par, par)."""
        values, axes = torch.linalg.eigh(curvature)
        widths, terms = values.abs().rsqrt(), _terms(minima.shape[1], 0)
        coefficients = torch.cat([minima[:, None], widths[:, :, None] * axes.mT], 1)
        return Transport(minima, axes, terms, coefficients, widths.log().sum(1))

    def refitted(self, samples: Tensor) -> tuple["Transport", Tensor]:
        """The maps for ``samples`` (valley, row, par), and the z of those samples in them."""
        terms = _terms(
            samples.shape[2], min(_MOST_CURVED, math.isqrt(samples.shape[1] // _SAMPLES_PER_SQUARE))
        )
        coefficients, log_jacobian, z = map(
            torch.stack, zip(*(_fitted(own, axes, terms) for own, axes in zip(samples, self.axes)))
        )
        return Transport(self.minima, self.axes, terms, coefficients, log_jacobian), z

    def valley_of(self, parameters: Tensor) -> Tensor:
        return nearest(self.minima, parameters)

    def parameters(self, z: Tensor, valley: Tensor) -> Tensor:
        """a(z), (row, par)."""
        return (_factors(z, self.terms).prod(1) @ self.coefficients)[valley, torch.arange(len(z))]

    def pulled_back(self, z: Tensor, valley: Tensor, gradient: Tensor) -> Tensor:
        """The gradient (row, par) in z of a function that has this ``gradient`` in the parameters."""
        by_term = (gradient @ self.coefficients.mT)[valley, torch.arange(len(z))]
        factors = _factors(z, self.terms)
        # The derivative of a term in one of its factors is the product of the other two.
        by_factor = factors.roll(1, 1) * factors.roll(2, 1) * by_term[:, None]
        return zeros(len(z), 1 + z.shape[1]).index_add_(1, self.terms.flatten(), by_factor.flatten(1))[:, 1:]


def nearest(minima: Tensor, parameters: Tensor) -> Tensor:
    """Which of the ``minima`` (valley, par) each row of ``parameters`` (row, par) lies nearest to."""
    return (parameters[:, None] - minima).square().sum(2).argmin(1)
