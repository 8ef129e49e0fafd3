"""The paths that scans follow, and the points that they find on them. Every row is one path.

A scan does not pull on an observable X itself, whose size and error can be anything, but on a coordinate u in
which all scans look alike:

    u = (asinh(X / scale) - centre) W.

For a positive observable the scale is tiny, so the bracket is ln(X / X_best), and a ratio can be followed over
orders of magnitude. For one that may change its sign, the scale is its expected error, so the bracket is linear
near zero. The matrix W makes Delta chi2 about |u|^2 near the minimum. A path may pull k observables at once:
k is 1 for an interval, and 2 for a contour.
"""

from dataclasses import dataclass, replace
from typing import Final, TypeVar

import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.minimise import Rows
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.tensors import eye

#: How a path can end: at the tolerance, at a bound, with X running away, or in none of these ways.
STATUSES: Final = ("ok", "at_limit", "unbounded", "failed")
OK, AT_LIMIT, UNBOUNDED, FAILED = range(4)
#: An observable has run away, or has reached zero, once it has changed by this factor inside the tolerance.
RUNAWAY = 1e3
#: The usual stiffness k of a spring. The minimum of u^2 + k^2 (u - t)^2 lags behind the anchor t by 1 / (1 + k^2),
#: here a tenth. Such a soft spring lets a fit converge from far away.
SOFT = 3.0
#: The stiffness for a fit at a given X. The lag is then about a thousandth of the distance from the best fit.
PINNED = 30.0
#: The scale of a logarithmic coordinate, as a share of X_best. asinh is still a logarithm where X has run to zero.
_LOGARITHMIC_SCALE = 1e-3 / RUNAWAY
#: An observable below this share of its expected error is zero up to rounding, and cannot be scanned in ln X.
_ZERO = 1e-9
#: Floors that keep the coordinates finite for an observable that no parameter moves: on its error, on its scale as
#: a share of its value, and on the error of asinh(X / scale).
_LEAST_ERROR, _LEAST_SCALE, _LEAST_RELATIVE_ERROR = 1e-150, 1e-12, 1e-14
#: Added to the diagonal of the correlation matrix, so that it can be inverted for fully correlated observables.
_CORRELATION_RIDGE = 1e-6
#: Linear error propagation is not trusted if ln X would change by more than this up to the tolerance. The unit of u
#: is then shortened to fit, since the spring would otherwise be too soft to hold X.
_WIDEST_SPAN = 1.0
#: A second attempt has units of u that are this many times shorter, and so a spring that much stiffer.
_RETRY_STIFFENING = 4

_Values = TypeVar("_Values", Tensor, Dual)


@dataclass(frozen=True)
class Rays(Rows):
    """Straight lines in u from the minimum. A spring anchored at t adds stiffness^2 |u - t direction|^2 to chi2."""

    #: The observables that are pulled, as positions in their set, (row, k).
    which: Tensor
    #: A unit vector in u, (row, k). For an interval it is -1 or +1.
    direction: Tensor
    #: The variant of the likelihood from whose minimum the ray starts, (row,).
    variant: Tensor
    #: ``scale`` and ``centre`` (row, k), and W (row, k, k), in the definition of u.
    scale: Tensor
    centre: Tensor
    whiten: Tensor
    #: The change of asinh(X / scale) for one unit of u, (row,).
    unit: Tensor
    #: How many units of u are expected to cost Delta chi2 = 1, (row,). It is 1 unless the unit was shortened.
    expected: Tensor
    stiffness: Tensor
    #: Whether the coordinate is ln X, in which a scan cannot pass through zero, (row, k).
    logarithmic: Tensor

    def _compressed(self, values: _Values) -> _Values:
        return (values / self.scale).asinh()

    def displacement(self, values: _Values) -> _Values:
        """How far ``values`` (..., row, k) are from the minimum: ln(X / X_best) on a logarithmic ray."""
        return self._compressed(values) - self.centre

    def whitened(self, displacement: Dual) -> Dual:
        """u (..., row, k) for a ``displacement`` of the same shape."""
        return displacement @ self.whiten

    def coordinates(self, values: Dual) -> Dual:
        """u (..., row, k) for the ``values`` (..., row, k) of each row's observables."""
        return self.whitened(self.displacement(values))

    def growth(self, values: Tensor) -> Tensor:
        """About ln |X / X_best| (row,), for the observable that has grown most. It is negative if all have shrunk."""
        return (self._compressed(values).abs() - self.centre.abs()).amax(1)

    def pinned_through(self, values: Tensor) -> tuple["Rays", Tensor]:
        """Stiff rays that pass through ``values`` (row, k), and the t (row,) at which they do."""
        u = self.coordinates(Dual(values)).value
        t = u.norm(dim=1)
        return replace(self, direction=u / t[:, None], stiffness=torch.full_like(t, PINNED)), t


def choose_scale(
    value: Tensor, slopes: Tensor, prefer_logarithm: Tensor, delta_chi2: float
) -> tuple[Tensor, Tensor]:
    """The scale (row, k) of each observable, and whether it makes the coordinate a logarithm.

    ``value`` (row, k) is X at the minimum. ``slopes`` (row, k, par) is its gradient in parameters whose covariance
    is the unit matrix, so that its length is the error of X at Delta chi2 = 1.
    """
    error = slopes.norm(dim=2).clamp_min(_LEAST_ERROR) * delta_chi2**0.5
    logarithmic = prefer_logarithm & (value.abs() > _ZERO * error)
    scale = torch.where(logarithmic, _LOGARITHMIC_SCALE * value.abs(), error + _LEAST_SCALE * value.abs())
    return scale, logarithmic


def choose_whitening(
    value: Tensor, slopes: Tensor, scale: Tensor, delta_chi2: float, retry: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """``whiten``, ``unit`` and ``expected`` of the rays. The arguments are as for ``choose_scale``.

    y = asinh(X / scale) has the gradient dX / sqrt(X^2 + scale^2), which gives the covariance L L^T of a row's k
    observables. To first order, the profile is Delta chi2 = |L^-1 dy|^2, so W is L^-T, times ``expected``.
    """
    slopes = slopes / torch.hypot(value, scale)[..., None]
    errors = slopes.norm(dim=2).clamp_min(_LEAST_RELATIVE_ERROR)
    normalised = slopes / errors[..., None]
    correlation = normalised @ normalised.mT + _CORRELATION_RIDGE * eye(value.shape[1])
    root = errors[..., None] * torch.linalg.cholesky_ex(correlation.nan_to_num(1.0)).L
    largest, longest_unit = errors.amax(1), _WIDEST_SPAN / delta_chi2**0.5
    expected = (largest / longest_unit).clamp_min(1) * (_RETRY_STIFFENING if retry else 1)
    return torch.linalg.inv_ex(root).inverse.mT * expected[:, None, None], largest / expected, expected


@dataclass(frozen=True)
class Ends(Rows):
    """One constrained fit on each ray: the end of an interval, or a point of a profile."""

    #: Where the spring is anchored, (row,).
    t: Tensor
    parameters: Tensor
    #: The observables, (row, k).
    values: Tensor
    #: Delta chi2 from the minimum, on the final likelihood, and the penalty P there.
    change: Chi2
    penalty: Tensor
    #: The position in ``STATUSES``, (row,).
    status: Tensor
    #: A fit (row, par) in the lowest other valley that was seen near this X. With none, it equals ``parameters``.
    rival: Tensor
    #: Whether the profile passes from ``parameters`` to ``rival`` at this X, with P leaping over the tolerance.
    jump: Tensor

    @property
    def has_value(self) -> Tensor:
        """Whether the end is ``ok`` or ``at_limit``, so that ``values`` limit an interval."""
        return self.status <= AT_LIMIT
