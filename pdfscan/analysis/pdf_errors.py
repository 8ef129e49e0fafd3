"""chi2 of given predictions, without and with their PDF errors."""

from collections.abc import Sequence

import numpy as np
import torch

from pdfscan.dual import Dual
from pdfscan.model import FitModel
from pdfscan.pdfsets.evolved import Mixture
from pdfscan.tensors import eye, tensor
from pdfscan.theory.predictor import Components
from pdfscan.theory.strips import StripMatrix


def chi2_with_errors(
    model: FitModel,
    names: Sequence[str],
    theory: np.ndarray,
    errors: np.ndarray,
    t0: np.ndarray,
    weighted: bool,
) -> tuple[float, float]:
    """chi2 of the data sets ``names`` for the predictions ``theory`` (point,), without and with ``errors``.

    Each row g of ``errors`` (direction, point) is a correlated error of the theory, so the covariance grows by
    sum g g^T. With the whitened residuals r, and their changes G along the directions, that lowers chi2 by
    (G r)^T (1 + G G^T)^-1 (G r). ``weighted`` says whether the sets count with their own weights.
    """
    given = Components(lambda state: state.grid, StripMatrix.identities(len(theory)))
    weights = None if weighted else np.ones((1, len(names)))
    data = model.data_term(model.covariance(t0, names), weights, model.direct_predictor(given, names))
    blocks, offset = data.terms(Mixture(Dual(tensor(np.vstack([theory, theory + errors])))), None)
    residuals = torch.cat([block.value for block in blocks], 1)
    chi2 = residuals[0].square().sum() + (0 if offset is None else offset.value[0, 0])
    slopes = residuals[1:] - residuals[0]
    pull = slopes @ residuals[0]
    gain = pull @ torch.linalg.solve_ex(eye(len(slopes)) + slopes @ slopes.T, pull)[0]
    return float(chi2), float(chi2 - gain)
