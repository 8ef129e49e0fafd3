"""Two bases that are made from another ``PdfBasis``, for scale variations."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import LOWEST_SCALE, Evolution, PdfBasis, Qcd
from pdfscan.tensors import array, eye

#: Masses in GeV for HOPPET that keep charm and bottom active, or absent, throughout the backward evolution.
_ACTIVE, _ABSENT = (0.6, 0.7), (1e3, 2e3)
#: alpha_s is rounded to this many decimals, so that noise in its last bits does not change the key of a cached table.
_COUPLING_DIGITS = 9


class Backwards:
    """The PDFs and alpha_s of ``basis``, continued by backward evolution from its lowest scale to ``LOWEST_SCALE``.

    The continuation keeps the flavours that are active at that scale, so fitted charm stays. HOPPET runs only if a
    lower scale is asked for.
    """

    def __init__(self, basis: PdfBasis) -> None:
        self._basis, self._start = basis, basis.qcd.q_min
        self.lowest = min(self._start, LOWEST_SCALE)

    @cached_property
    def _below(self) -> Evolution:
        qcd, start = self._basis.qcd, self._start
        coupling = round(float(self._basis.alpha_s(np.array([start]))[0]), _COUPLING_DIGITS)
        mc, mb = np.where(np.array([qcd.mc, qcd.mb]) <= start, _ACTIVE, _ABSENT).tolist()
        below = Qcd(qcd.loops, start, coupling, start, mc, mb, self.lowest, qcd.frozen_charm)
        return Evolution(below, q_max=start)

    @cached_property
    def _at_start(self) -> Tensor:
        return self._basis.operator(self._start, xgrid.NODES)[self._below.qcd.inputs].flatten(0, 1)

    def alpha_s(self, q: np.ndarray) -> np.ndarray:
        values = self._basis.alpha_s(np.maximum(q, self._start))
        if (low := q < self._start).any():
            values[low] = self._below.alpha_s(q[low])
        return values

    def operator(self, q: float, x: np.ndarray) -> Tensor:
        """As ``PdfBasis.operator``."""
        return self._basis.operator(q, x) if q >= self._start else self._below.operator(q, x) @ self._at_start


class OnePdf:
    """The single PDF that ``basis`` makes from the input ``weights`` (input,), as a basis of ``copies`` equal inputs.

    A table that is folded with it holds plain predictions, one for each copy, and is far quicker to make than an FK
    table. Each copy can then be given other scales. ``backwards`` says whether scales below the range of ``basis``
    are to be reached by backward evolution.
    """

    def __init__(self, basis: PdfBasis, weights: Tensor, copies: int, backwards: bool) -> None:
        self._basis, self._weights, self._copies, self.backwards = basis, weights, copies, backwards
        self.qcd, self.key = basis.qcd, [basis.key, array(weights), copies]
        self._xf = (
            basis.of_input(weights)
            if isinstance(basis, Evolution)
            else lambda q, x: basis.operator(q, x) @ weights
        )

    def typical(self) -> tuple[Tensor, Tensor]:
        return eye(self._copies)[0], eye(self._copies)

    def alpha_s(self, q: np.ndarray) -> np.ndarray:
        return self._basis.alpha_s(q)

    def operator(self, q: float, x: np.ndarray) -> Tensor:
        return self._xf(q, x)[..., None].expand(-1, -1, self._copies)

    def pull_back(self, weights: Tensor, q: np.ndarray) -> Tensor:
        return torch.outer(self._basis.pull_back(weights, q) @ self._weights, weights.new_ones(self._copies))
