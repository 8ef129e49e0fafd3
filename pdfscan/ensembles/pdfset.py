"""A PDF set in memory, interpolated as LHAPDF 6 does: cubic in ln x and ln Q^2."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import norm

from pdfscan.errors import InputError
from pdfscan.partons import flavours, xgrid

ONE_SIGMA = 68.268949
#: Ranges in files are rounded to about this.
_ROUNDING = 1e-5


def sigmas(confidence: float) -> float:
    """Half the width of a Gaussian interval at a confidence level in per cent. 68 stands for one sigma."""
    return 1.0 if 68 <= confidence < 68.4 else float(norm.ppf(0.5 + confidence / 200))


def cubic_weights(knots: np.ndarray, at: np.ndarray, cubic: bool = True) -> np.ndarray:
    """Weights (point, knot) of a Hermite spline in the logarithm, with finite-difference slopes."""
    knots, at = np.log(knots), np.log(np.clip(at, knots[0], knots[-1]))
    identity, steps = np.eye(len(knots)), np.diff(knots)[:, None]
    left = np.clip(np.searchsorted(knots, at, "right") - 1, 0, len(knots) - 2)
    t = (at - knots[left])[:, None] / steps[left]
    if not cubic:
        return (1 - t) * identity[left] + t * identity[left + 1]
    secants = np.diff(identity, axis=0) / steps
    slopes = (np.vstack([secants[:1], secants]) + np.vstack([secants, secants[-1:]])) / 2
    values = (1 + 2 * t) * (1 - t) ** 2 * identity[left] + t**2 * (3 - 2 * t) * identity[left + 1]
    return values + steps[left] * t * (1 - t) * ((1 - t) * slopes[left] - t * slopes[left + 1])


@dataclass(frozen=True)
class Subgrid:
    """``xf`` (member, x, Q, flavour) between two thresholds."""

    x: np.ndarray
    q: np.ndarray
    xf: np.ndarray


def _owner(lowest: Sequence[float], q: np.ndarray) -> np.ndarray:
    """The subgrid of each scale. A scale on a threshold belongs to the upper one."""
    return np.maximum(np.searchsorted(lowest, q, "right") - 1, 0)


@dataclass(frozen=True)
class PdfSet:
    """``groups`` are runs of consecutive members that share their knots, each a list of subgrids.

    ``error_type`` is hessian, symmhessian or replicas, and ``confidence`` is in per cent.
    """

    name: str
    groups: list[list[Subgrid]]
    error_type: str
    confidence: float
    info: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(len(group[0].xf) for group in self.groups)

    @property
    def x_min(self) -> float:
        return max(grid.x[0] for group in self.groups for grid in group)

    @property
    def q_range(self) -> tuple[float, float]:
        return max(group[0].q[0] for group in self.groups), min(group[-1].q[-1] for group in self.groups)

    def check_x(self, x_min: float) -> None:
        if x_min < self.x_min * (1 - _ROUNDING):
            raise InputError(f"x = {x_min:.3g} is needed, but {self.name} starts at x = {self.x_min:g}")

    def xf(self, x: np.ndarray, q: np.ndarray) -> np.ndarray:
        """(member, x, Q, flavour). Points outside the set's range are refused."""
        self.check_x(np.min(x, initial=1))
        low, high = self.q_range
        if len(bad := q[(q < low * (1 - _ROUNDING)) | (q > high * (1 + _ROUNDING))]):
            raise InputError(
                f"Q = {bad[0]:.4g} GeV is needed, but {self.name} covers {low:g} to {high:g} GeV"
            )
        parts = []
        for group in self.groups:
            part = np.zeros((len(group[0].xf), len(x), len(q), len(flavours.PIDS)))
            owner = _owner([grid.q[0] for grid in group], q)
            for index in np.unique(owner):
                grid, cubic = group[index], len(group[index].q) > 2
                in_q = cubic_weights(grid.q, q[owner == index], cubic)
                used = np.flatnonzero(in_q.any(0))
                at_q = in_q[:, used] @ grid.xf[:, :, used]
                at_x = cubic_weights(grid.x, x, cubic) @ at_q.reshape(*at_q.shape[:2], -1)
                part[:, :, owner == index] = at_x.reshape(len(part), len(x), *at_q.shape[2:])
            parts.append(part)
        floor = {1: 0.0, 2: 1e-10}.get(self.info.get("ForcePositive", 0), -np.inf)
        return np.maximum(np.concatenate(parts), floor)

    def padded(self, x: np.ndarray, q: float) -> np.ndarray:
        """(member, flavour, x), continued below the set's range as a power of x.

        The continuation only feeds the edge of an interpolation stencil: callers check the x they need.
        """
        inside = np.concatenate([np.maximum(x, self.x_min), [self.x_min, 2 * self.x_min]])
        xf = self.xf(inside, np.array([q]))[:, :, 0].transpose(0, 2, 1)
        first, second = xf[..., -2:-1], xf[..., -1:]
        power = np.log2(np.divide(second, first, out=np.ones_like(first), where=first * second > 0))
        return xf[..., :-2] * np.minimum(x / self.x_min, 1) ** np.clip(power, -1, 2)

    def moments(self, q: float, power: float, x_min: float = 0.0) -> np.ndarray:
        """Integrals (member, flavour) of x^power f over the set's own range in x, or above ``x_min``."""
        nodes, widths = xgrid.gauss_legendre(400)
        x_min = max(x_min, self.x_min)
        x = x_min ** (nodes**2)
        measure = -np.log(x_min) * 2 * nodes * widths * x**power
        return measure @ self.xf(x, np.array([q]))[:, :, 0]

    def alpha_s(self, q: np.ndarray) -> np.ndarray:
        """From the table in the set's metadata."""
        try:
            knots, values = (np.array(self.info[key], dtype=float) for key in ("AlphaS_Qs", "AlphaS_Vals"))
            pieces = np.split(np.array([knots, values]), np.flatnonzero(np.diff(knots) <= 0) + 1, 1)
        except (KeyError, ValueError, TypeError):
            raise InputError(
                f"{self.name} has no usable table of alpha_s (AlphaS_Qs and AlphaS_Vals)"
            ) from None
        pieces = [piece for piece in pieces if piece.shape[1] > 1]
        owner, result = _owner([piece[0, 0] for piece in pieces], q), np.zeros(len(q))
        for index, (scales, couplings) in enumerate(pieces):
            result[owner == index] = cubic_weights(scales, q[owner == index]) @ couplings
        return result

    def hadron(self) -> str:
        """Judged by the valence sums, since ``Particle`` is often missing or wrong."""
        low, high = self.q_range
        number = self.moments(float(np.clip(2.0, low, high)), 0)[0]
        up, down = (number @ flavours.COMBINATIONS[name] for name in ("uv", "dv"))
        if abs(up + down) < 0.5:
            return "pion" if up > 0.3 else "negative pion" if up < -0.3 else "neutral meson"
        return "antibaryon" if up < 0 else "proton" if up > 1.6 * down else "nucleus or neutron"


def uncertainty(values: np.ndarray, error_type: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre and the errors down and up of ``values`` (member, ...), at the set's own confidence level.

    For a Hessian set this is Eq. (10) of arXiv:2201.06586.
    """
    shifts = values[1:] - values[0]
    if error_type == "hessian":
        pairs = shifts.reshape(len(shifts) // 2, 2, *values.shape[1:])
        down, up = (np.sqrt((np.maximum(sign * pairs, 0).max(1) ** 2).sum(0)) for sign in (-1, 1))
        return values[0], down, up
    if error_type == "symmhessian" or len(shifts) < 2:
        error = np.sqrt((shifts**2).sum(0))
        return values[0], error, error
    error = values[1:].std(0, ddof=1)
    return values[1:].mean(0), error, error


def gradients(values: np.ndarray, error_type: str) -> np.ndarray:
    """Deviations (direction, ...) whose products sum to the covariance of ``values`` (member, ...)."""
    if error_type == "hessian":
        return (values[1::2] - values[2::2]) / 2
    if error_type == "symmhessian":
        return values[1:] - values[0]
    return (values[1:] - values[1:].mean(0)) / np.sqrt(len(values) - 2)


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Correlation cosines (i, j) from gradients (direction, i) and (direction, j)."""
    sizes = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return np.divide(first.T @ second, sizes, out=np.zeros_like(sizes), where=sizes > 0)
