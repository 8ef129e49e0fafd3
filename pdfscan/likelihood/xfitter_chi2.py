"""xFitter's chi2, with errors that scale with the theory and the logarithm that goes with them.

    chi2 = min_b [ sum_i (D_i - T_i + sum_k G_ik b_k)^2 / v_i + sum_k b_k^2 ] + sum_i ln(T_i / D_i)

Here v_i is the uncorrelated variance times T_i / D_i, and multiplicative errors G scale with T.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pdfscan.data.measurement import Measurement
from pdfscan.errors import InputError
from pdfscan.jet import Jet
from pdfscan.likelihood.covariance import Covariance, shared_columns
from pdfscan.partons.form import State
from pdfscan.tensors import eye, indices, tensor
from pdfscan.theory.model import Predictor


class XFitterBlock:
    """The formula for some sets together."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self._data = tensor(np.concatenate([one.values for one in measurements]))
        self._variance = tensor(
            np.concatenate([(one.errors[:, one.shared == ""] ** 2).sum(1) for one in measurements])
        )
        self._relative, self._absolute = (
            tensor(
                shared_columns(
                    measurements, [one.errors * (one.multiplicative == kind) for one in measurements]
                )
            )
            for kind in (True, False)
        )
        self._relative /= self._data[:, None]

    def terms(self, theory: Jet, weight: Tensor) -> tuple[list[Jet], Jet]:
        """Residuals and the logarithmic term, from ``theory`` (row, point) and a weight for each point."""
        scale = theory**-0.5 * (weight * self._data / self._variance).sqrt()
        scaled = scale * theory
        design = scaled.value[:, :, None] * self._relative + scale.value[:, :, None] * self._absolute
        inverse = torch.linalg.inv_ex(design.mT @ design + eye(design.shape[2])).inverse
        plain = scale * self._data - scaled
        shifts = -(plain.value[:, None] @ design @ inverse)[:, 0]
        residuals = plain + scaled * (shifts @ self._relative.T) + scale * (shifts @ self._absolute.T)
        # A Newton step in the shifts vanishes at their optimum, but carries their dependence on the theory.
        step = (
            (residuals * scaled) @ self._relative + (residuals * scale) @ self._absolute + shifts
        ) @ -inverse
        residuals = residuals + scaled * (step @ self._relative.T) + scale * (step @ self._absolute.T)
        return [residuals, step + shifts], ((theory / self._data).log() * weight).sum()

    def chi2(self, theory: Tensor, weight: Tensor) -> Tensor:
        residuals, logarithm = self.terms(Jet(theory), weight)
        return torch.cat([part.value for part in residuals], 1).square().sum(1) + logarithm.value[:, 0]


class XFitterChi2:
    """``weights`` (variant, set) multiply each set's share, as in :class:`Gaussian`."""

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

    def _weight(self, variant: Tensor | None) -> Tensor:
        return self._weights[0] if len(self._weights) == 1 else self._weights[variant]

    def terms(self, state: State, variant: Tensor | None) -> tuple[list[Jet], Jet | None]:
        return self._all.terms(self._predictor.predictions(state, variant), self._weight(variant))

    def chi2(self, state: State, variant: Tensor | None) -> tuple[Tensor, Tensor]:
        theory = self._predictor.predictions(state, variant).value
        own = [block.chi2(theory[:, span], tensor(1.0)) for block, span in zip(self._own, self._spans)]
        return self._all.chi2(theory, self._weight(variant)), torch.stack(own, 1)
