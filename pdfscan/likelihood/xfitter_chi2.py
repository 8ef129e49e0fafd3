"""xFitter's chi2, with errors that scale with the theory and the logarithm that goes with them.

    chi2 = min_b [ sum_i (D_i - T_i + sum_k G_ik b_k)^2 / v_i + sum_k b_k^2 ] + sum_i ln(v_i / v_i(T = D))

D are the data, T the predictions, and b_k is the nuisance parameter of the correlated source k, with the errors G_ik.
v_i is the uncorrelated variance times T_i / D_i, so that the logarithm is ln(T_i / D_i), unless a table marks some of
that variance as constant. Multiplicative errors G scale with T, and Poisson ones with its square root.

The covariance thus changes with the parameters, and cannot be folded in beforehand as in ``gaussian.py``. But the
bracket is quadratic in b, so its minimum takes one small linear solve for each evaluation.
"""

from collections.abc import Sequence
from copy import copy
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from pdfscan.data.measurement import POWERS, Measurement
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.likelihood.covariance import Covariance, shared_columns
from pdfscan.parametrisations.protocol import State
from pdfscan.tensors import eye, indices, tensor
from pdfscan.theory.predictor import Predictor


def _variance(measurements: Sequence[Measurement], chosen: Sequence[np.ndarray]) -> Tensor:
    """The sum (point,) of the squared errors of the sources that ``chosen`` (source,) marks in each set."""
    return tensor(
        np.concatenate([(one.errors[:, own] ** 2).sum(1) for one, own in zip(measurements, chosen)])
    )


def running_errors(measurement: Measurement, theory: np.ndarray) -> np.ndarray:
    """The errors (point, source) that the formula gives a set where its predictions are ``theory`` (point,)."""
    growth = np.where(
        measurement.scaling == "constant", 1, np.sqrt(np.abs(theory / measurement.values))[:, None]
    )
    return np.where(measurement.shared == "", measurement.errors * growth, measurement.errors_at(theory))


class XFitterBlock:
    """The module's formula for ``measurements`` taken together, with one nuisance parameter for each shared source."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self._data = tensor(np.concatenate([one.values for one in measurements]))
        constant = [(one.shared == "") & (one.scaling == "constant") for one in measurements]
        self._variance = _variance(measurements, [one.shared == "" for one in measurements])
        self._constant_share = _variance(measurements, constant) / self._variance
        powers = [
            np.where(one.multiplicative, 1, (one.scaling == "poisson") * POWERS["poisson"])
            for one in measurements
        ]
        #: For each power p, the errors (point, source) that scale as (T / D)^p.
        self._sources = {
            power: tensor(
                shared_columns(measurements, [m.errors * (p == power) for m, p in zip(measurements, powers)])
            )
            for power in sorted({0.0, *np.concatenate(powers).tolist()})
        }

    def terms(
        self, theory: Dual, weight: Tensor, values: Tensor | None = None, steps: int = 1
    ) -> tuple[list[Dual], Dual]:
        """The residuals of the points and of the nuisance parameters, and the logarithmic term (row, 1).

        ``theory`` is (row, point), and ``weight`` multiplies the terms of each point. With r = (D - T) / sqrt(v) and
        the design matrix A = G / sqrt(v), the bracket is |r + A b|^2 + |b|^2, and is least at
        b = -(A^T A + 1)^-1 A^T r.

        That b is computed without derivatives, as those of a matrix inverse would be costly. One Newton step in b
        follows, with derivatives. Its value is zero, but it carries the first derivatives of b. Since chi2 is
        stationary in b, those are enough to make its first and second derivatives exact. The second derivatives of
        the single residuals are exact only after two such ``steps``.

        ``values`` (row, point) are pseudo-data that take the place of D in D - T. The errors remain the same functions
        of T, as they would if the experiment had restated them at those values.
        """
        ratio = theory / self._data
        growth = ratio * (1 - self._constant_share) + self._constant_share
        scale = growth**-0.5 * (weight / self._variance).sqrt()
        # A is a sum over the ways to scale: a factor (row, point) that depends on T, times fixed errors.
        factors = [
            (scale * ratio if power == 1 else scale * ratio**power if power else scale, sources)
            for power, sources in self._sources.items()
        ]
        design = reduce(add, [own.value[:, :, None] * sources for own, sources in factors])
        inverse = torch.linalg.inv_ex(design.mT @ design + eye(design.shape[2])).inverse
        residuals = scale * (self._data if values is None else values) - scale * theory
        shifts = -(residuals.value[:, None] @ design @ inverse)[:, 0]
        for own, sources in factors:
            residuals = residuals + own * (shifts @ sources.T)
        nuisances: Dual | Tensor = shifts
        for _ in range(steps):
            gradients = [(residuals * own) @ sources for own, sources in factors]
            step = (reduce(add, gradients) + nuisances) @ -inverse
            for own, sources in factors:
                residuals = residuals + own * (step @ sources.T)
            nuisances = step + nuisances
        assert isinstance(nuisances, Dual)
        return [residuals, nuisances], (growth.log() * weight).sum()

    def chi2(self, theory: Tensor, weight: Tensor, values: Tensor | None = None) -> Tensor:
        """The value (row,) of the formula, for the same arguments as ``terms``."""
        residuals, logarithm = self.terms(Dual(theory), weight, values)
        return torch.cat([part.value for part in residuals], 1).square().sum(1) + logarithm.value[:, 0]


class XFitterChi2:
    """xFitter's chi2 of the sets of ``covariance``, as a ``DataTerm``.

    Each row of ``weights`` (variant, set) is a variant, and multiplies the terms of each set's points.
    """

    def __init__(self, predictor: Predictor, covariance: Covariance, weights: np.ndarray) -> None:
        for k, (name, one) in enumerate(zip(covariance.names, covariance.measurements)):
            if one.covariance is not None or one.values.min() <= 0 or covariance.variance(k).min() <= 0:
                raise InputError(
                    f"datasets.{name}: xFitter's chi2 needs positive values, positive uncorrelated errors and no "
                    "covariance matrix; use 'likelihood.definition: t0'"
                )
        self._predictor, self._spans = predictor, covariance.spans
        self._all = XFitterBlock(covariance.measurements)
        self._own = [XFitterBlock([one]) for one in covariance.measurements]
        self._weights = tensor(np.repeat(weights, predictor.sizes, 1))
        self.points = indices(predictor.sizes) * indices(weights > 0)
        self._values: Tensor | None = None
        self._steps = 1

    def with_exact_residuals(self) -> "XFitterChi2":
        """The same chi2, with exact second derivatives of each residual and not only of their sum of squares."""
        other = copy(self)
        other._steps = 2
        return other

    def with_values(self, values: Tensor) -> "XFitterChi2":
        other = copy(self)
        other._values = values
        return other

    def _data(self, variant: Tensor | None, span: slice = slice(None)) -> Tensor | None:
        return None if self._values is None else self._values[variant, span]

    def _weight(self, variant: Tensor | None) -> Tensor:
        return self._weights[0] if len(self._weights) == 1 else self._weights[variant]

    def terms(self, state: State, variant: Tensor | None) -> tuple[list[Dual], Dual | None]:
        return self._all.terms(
            self._predictor.predictions(state, variant),
            self._weight(variant),
            self._data(variant),
            self._steps,
        )

    def chi2(self, state: State, variant: Tensor | None) -> tuple[Tensor, Tensor]:
        theory = self._predictor.predictions(state, variant).value
        own = [
            block.chi2(theory[:, span], tensor(1.0), self._data(variant, span))
            for block, span in zip(self._own, self._spans)
        ]
        return self._all.chi2(theory, self._weight(variant), self._data(variant)), torch.stack(own, 1)
