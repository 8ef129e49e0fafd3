"""xf at many points (x, Q) at once, for any parameters."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.model import FitModel
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import SAME_SCALE, Evolution
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.tensors import array, tensor, zeros

#: The points that are evaluated together. It bounds the memory of their interpolation weights to some 50 MB.
_POINTS_AT_ONCE = 2000


def as_points(x: Any, q: Any) -> tuple[np.ndarray, np.ndarray]:
    """Numbers, lists, arrays or tensors of x and Q, as two arrays of one shape."""
    try:
        arrays = [np.asarray(array(one) if isinstance(one, Tensor) else one, dtype=float) for one in (x, q)]
        x, q = np.broadcast_arrays(*arrays)
    except (TypeError, ValueError):
        raise InputError("x and q must be numbers, or arrays whose shapes broadcast together") from None
    if not (x.size and np.isfinite([x, q]).all()):
        raise InputError("x and q must be finite, and not empty")
    return x, q


def _in_parts(chosen: np.ndarray) -> list[np.ndarray]:
    """The indices of the ``chosen`` points, a few at a time."""
    points = np.flatnonzero(chosen)
    return [points[start : start + _POINTS_AT_ONCE] for start in range(0, len(points), _POINTS_AT_ONCE)]


def _above_q0(
    basis: Evolution | SetBasis,
    form: Parametrisation,
    parameters: Tensor,
    weights: Tensor,
    x: np.ndarray,
    q: np.ndarray,
) -> Tensor:
    """xf (row, point) of the sum of flavours with ``weights`` (flavour,)."""
    state = form.at(Dual(parameters))
    match basis:
        case SetBasis(pdf_set=published):
            members = np.zeros((len(published), len(x)))
            for scale in np.unique(q):
                members[:, q == scale] = published.xf(x[q == scale], scale[None])[:, :, 0] @ array(weights)
            return state.grid.value @ tensor(members)
        case VariedEvolution():
            at_nodes = torch.stack(
                [_above_q0(node, form, parameters, weights, x, q) for node in basis.nodes], -1
            )
            return (at_nodes * basis.node_weights(state.parameter(basis.names).value)[:, None]).sum(-1)
    on_grid = basis.at_knots(form.xf(parameters, xgrid.NODES)[:, basis.qcd.inputs].flatten(1), weights)
    in_q, in_x = tensor(basis.knot_weights(q)), tensor(xgrid.weights(x))
    return on_grid.flatten(1) @ (in_q[:, :, None] * in_x[:, None]).flatten(1).T


def xf(model: FitModel, parameters: Tensor, flavour: str, x: np.ndarray, q: np.ndarray) -> Tensor:
    """Shapes: parameters (row, par); x, q (point,) -> (row, point).

    At Q0 the form itself is evaluated. Elsewhere its values on the x grid are evolved and interpolated.
    """
    at_q0 = np.abs(q / model.evolution.qcd.q0 - 1) < SAME_SCALE
    # The ranges of x and Q are checked as for an observable, at the points that could break them.
    first_of_scale = (
        np.unique(q, return_index=True)[1] if isinstance(model.evolution, VariedEvolution) else ()
    )
    for k in (
        x.argmin(),
        x.argmax(),
        np.where(at_q0, 0, x).argmax(),
        q.argmin(),
        q.argmax(),
        *first_of_scale,
    ):
        weights = tensor(model.density(flavour, float(q[k]), float(x[k])).flavours)
    result = zeros(len(parameters), len(x))
    for points in _in_parts(at_q0):
        result[:, points] = weights @ model.form.xf(parameters, x[points])
    for points in _in_parts(~at_q0):
        result[:, points] = _above_q0(model.evolution, model.form, parameters, weights, x[points], q[points])
    return result
