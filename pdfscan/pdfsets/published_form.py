"""A published PDF set as a parametrisation: the parameters are the steps along its error directions.

With the central member f_0, and the two ends f_k+ and f_k- of each direction,

    f(z) = f_0 + sum_k z_k (f_k+ - f_k-) / 2 + sum_k z_k^2 (f_k+ + f_k- - 2 f_0) / 2,

so z_k = 1 and -1 are the members themselves. A set with symmetric errors has no quadratic term. The data that the
set was fitted to are not at hand, and a Gaussian prior on each z_k stands in for their chi2. Fitting new data with
this form is called *profiling*.

f is a weighted sum of members. FK tables are folded with the set's own grid (``SetBasis``), and act on those weights.
If the members have their own alpha_s or quark masses, those follow z by the same formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.parametrisations.parameters import Affine, Parameters
from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.pdfsets.evolved import Mixture
from pdfscan.pdfsets.pdfset import PdfSet, gradients, split_variations
from pdfscan.qcd import flavours, xgrid
from pdfscan.tensors import array, eye, tensor

#: The most error directions of a set. Replicas with more are reduced to this many.
MAX_DIRECTIONS = 100
#: The principal directions of replicas are found from xf in this range of x, at so many points and at these scales
#: in GeV, as far as the set reaches.
_X_RANGE, _X_POINTS, _SCALES = (1e-5, 0.8), 40, (2.0, 100.0)
#: Sets are written with about nine digits, so a relative spread below this is rounding.
_ROUNDING = 1e-7


def _principal_directions(pdf_set: PdfSet, most: int) -> np.ndarray:
    """The steps (direction, member) of one standard deviation along the leading principal components of replicas."""
    x = xgrid.spaced(max(_X_RANGE[0], pdf_set.x_min), min(_X_RANGE[1], pdf_set.x_max), _X_POINTS)
    values = pdf_set.xf(np.maximum(x, pdf_set.x_min), np.clip(_SCALES, *pdf_set.q_range)).reshape(
        len(pdf_set), -1
    )
    deviations = gradients(values, "replicas")
    spread = np.linalg.norm(deviations, axis=0)
    varies = spread > _ROUNDING * np.abs(values[0])
    combinations, sizes, _ = np.linalg.svd(deviations[:, varies] / spread[varies], full_matrices=False)
    combinations = combinations[:, sizes > _ROUNDING * sizes[:1]][:, :most].T
    # The sign of a direction is arbitrary. It is fixed, since cached tables must mean the same on every machine.
    combinations *= np.sign(combinations @ np.log1p(np.arange(len(deviations))))[:, None]
    return np.asarray(combinations @ gradients(np.eye(len(pdf_set)), "replicas"))


def with_directions(pdf_set: PdfSet) -> PdfSet:
    """``pdf_set`` as a plain Hessian set. Replicas are turned into their principal directions around member 0.

    Those have the replicas' covariance exactly, unless there are more than ``MAX_DIRECTIONS`` of them. Each pair of
    members that varies a parameter, such as ``+as``, becomes one more direction, symmetric if the others are.
    """
    own, kind, pairs = split_variations(np.eye(len(pdf_set)), pdf_set.error_type)
    if kind == "hessian" or pdf_set.error_type == "symmhessian":
        return replace(pdf_set, error_type=kind)
    varied = gradients(pairs, "hessian")
    if kind == "replicas":
        steps = _principal_directions(pdf_set.members(0, len(own)), MAX_DIRECTIONS - len(varied)) @ own
    else:
        steps = gradients(own, kind)
    weights = own[0] + np.vstack([np.zeros(len(pdf_set)), steps, varied])
    return replace(pdf_set.mixed(weights), error_type="symmhessian")


@dataclass(frozen=True)
class PublishedDeclaration:
    """The form of ``pdf_set``, which has Hessian errors. ``q0`` is the scale that stands for the starting scale."""

    pdf_set: PdfSet
    hadron: str
    q0: float

    def __post_init__(self) -> None:
        if not 0 < len(self.start) <= MAX_DIRECTIONS:
            raise InputError(
                f"set: {self.pdf_set.name} has {len(self.start)} error directions, "
                f"and must have 1 to {MAX_DIRECTIONS}"
            )

    @property
    def start(self) -> dict[str, float]:
        count = (len(self.pdf_set) - 1) // (2 if self.pdf_set.error_type == "hessian" else 1)
        return {f"z{k}": 0.0 for k in range(1, count + 1)}

    @property
    def fixed(self) -> dict[str, float]:
        return {}

    @property
    def tied(self) -> dict[str, str]:
        return {}

    @property
    def bounds(self) -> dict[str, Affine]:
        return {}

    def form(self, parameters: Parameters, positive: bool) -> "PublishedForm":
        return PublishedForm(self, parameters)


class PublishedForm(Parametrisation):
    """Its shapes are the eleven partons. It has no bounds of its own, since a published set need not be positive."""

    positive = False
    error_directions = True

    def __init__(self, declared: PublishedDeclaration, parameters: Parameters) -> None:
        self.declared, self.parameters, self.hadron = declared, parameters, declared.hadron
        self.mixing, self.bound_names = eye(len(flavours.PIDS)), parameters.limit_names
        self._steps = parameters.affine_map([Affine({name: 1.0}) for name in declared.start])
        identity, kind = eye(len(declared.pdf_set)), declared.pdf_set.error_type
        self._centre, self._linear = identity[0], tensor(gradients(array(identity), kind))
        self._quadratic = (identity[1::2] + identity[2::2]) / 2 - identity[0] if kind == "hessian" else None

    def at(self, parameters: Dual) -> "PublishedPoint":
        z = parameters @ self._steps[0] + self._steps[1]
        weights = z @ self._linear + self._centre
        if self._quadratic is not None:
            weights = weights + (z * z) @ self._quadratic
        return PublishedPoint(weights, self.declared.pdf_set, self.declared.q0, self, parameters)

    def check_x(self, x_min: float) -> None:
        self.declared.pdf_set.check_x(x_min)


@dataclass(frozen=True)
class Members(Mixture):
    """Sums of the members of ``pdf_set``, with the weights ``grid`` (row, member). Their shapes are xf at ``q0``."""

    pdf_set: PdfSet
    q0: float

    def shapes(self, x: tuple[float, ...]) -> Dual:
        xf = self.pdf_set.xf(np.array(x), np.array([self.q0]))[:, :, 0]
        return self.grid @ tensor(xf).mT.flatten(1)


@dataclass(frozen=True)
class PublishedPoint(Members):
    form: PublishedForm
    parameters: Dual

    def parameter(self, names: Sequence[str]) -> Dual:
        return self.form.parameters.select(self.parameters, names)

    def slack(self) -> Dual:
        return self.form.parameters.slack(self.parameters)

    def integrable(self) -> Tensor:
        return torch.ones(len(self.grid.value), dtype=torch.bool)
