"""Blocks: partonic cross sections as weights on the PDFs at one factorisation scale.

Every process hands over its calculation in this form, and ``fk_tables`` folds it with the evolution. The weights
always multiply xf(x) = x f(x), never f(x). This module needs NumPy alone, as do the modules of processes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pdfscan.errors import InputError
from pdfscan.qcd import flavours, xgrid

#: The largest share of a bin that may come from x above ``xgrid.X_MAX``, where evolved PDFs are inaccurate.
_LARGE_X_SHARE = 0.1
#: The lowest node of the x grid equals ``xgrid.X_MIN`` only up to rounding, and must not be refused.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Block:
    """One contribution to one prediction of a ``Process``: weights on the PDFs at the factorisation scale ``q``.

    A prediction is the sum of all blocks with its ``row``, counted from 0. Make blocks with ``one_hadron`` or
    ``two_hadrons``. Their weights multiply xf(x) = x f(x), and hold everything else: couplings, the partonic cross
    section, and the weights of your quadrature in x. Partons are g, u, d, s, c, b, ubar, ..., bbar, uv, dv
    and singlet. ``q`` is in GeV.

    The leading-order F2 at x = 0.1 and Q = 10 GeV, for u and d quarks alone:

    >>> block = pdfscan.Block.one_hadron(0, 10.0, {"u": 4 / 9, "ubar": 4 / 9, "d": 1 / 9, "dbar": 1 / 9}, x=0.1)

    The integral of xg(x1) xg(x2) over the rapidity y, where x1 = 0.01 e^y and x2 = 0.01 e^-y:

    >>> nodes, widths = np.polynomial.legendre.leggauss(40)
    >>> y, dy = np.log(100) * nodes, np.log(100) * widths
    >>> block = pdfscan.Block.two_hadrons(0, 125.0, {("g", "g"): 1}, 0.01 * np.exp(y), 0.01 * np.exp(-y), dy)

    A block keeps one array of momentum fractions in ``x`` for each hadron, and ``weights`` of the shape
    (flavour, x1) or (flavour, x1, flavour, x2).

    For scale variations, give each order of the calculation its own blocks, with the ``power`` of alpha_s that their
    weights hold. That coupling is taken to be alpha_s(``q``), unless the block has a scale ``mu_r`` in GeV.
    """

    row: int
    q: float
    x: tuple[np.ndarray, ...]
    weights: np.ndarray
    power: int | None = None
    mu_r: float | None = None

    @staticmethod
    def one_hadron(
        row: int,
        q: float,
        partons: Mapping[str, float],
        x: ArrayLike,
        weights: ArrayLike = 1.0,
        *,
        power: int | None = None,
        mu_r: float | None = None,
    ) -> "Block":
        """The sum over k and a of  weights[k] * partons[a] * xf_a(x[k], q).  Points at x >= 1 add nothing."""
        own, fractions = _integration_points(weights, x)
        channel = sum((factor * _parton(name) for name, factor in partons.items()), flavours.vector())
        return Block(row, float(q), (fractions,), np.outer(channel, own), power, mu_r)

    @staticmethod
    def two_hadrons(
        row: int,
        q: float,
        partons: Mapping[tuple[str, str], float],
        x1: ArrayLike,
        x2: ArrayLike,
        weights: ArrayLike = 1.0,
        *,
        power: int | None = None,
        mu_r: float | None = None,
    ) -> "Block":
        """The sum over k and (a, b) of  weights[k] * partons[a, b] * xf_a(x1[k], q) * xf_b(x2[k], q).

        The first parton of each pair comes from the beam and the second from the target. Nothing is symmetrised,
        so list both ("u", "ubar") and ("ubar", "u"). Points with x1 >= 1 or x2 >= 1 add nothing.
        """
        own, *fractions = _integration_points(weights, x1, x2)
        channel = np.zeros((len(flavours.NAMES),) * 2)
        for pair, factor in partons.items():
            if isinstance(pair, str) or len(pair) != 2:
                raise InputError(f"two hadrons need pairs of partons, such as ('u', 'ubar'), not {pair!r}")
            channel += factor * np.outer(*map(_parton, pair))
        on_nodes = node_weights(fractions[0], fractions[1], own[None])
        return replace(luminosity_block(row, float(q), on_nodes, channel[None], power), mu_r=mu_r)


def _parton(name: str) -> np.ndarray:
    if name not in flavours.COMBINATIONS:
        raise InputError(f"{name!r} is no parton; use {', '.join(flavours.COMBINATIONS)}")
    return flavours.COMBINATIONS[name]


def _integration_points(weights: ArrayLike, *fractions: ArrayLike) -> np.ndarray:
    """The weights and each hadron's x as rows (1 + hadron, point), without the points that lie beyond x = 1."""
    points = np.array([np.ravel(one) for one in np.broadcast_arrays(weights, *fractions)])
    if points.imag.any():
        raise InputError("x and the weights must be real; is there a root of a negative number?")
    points = points.real.astype(float)
    if not (points[1:] > 0).all():
        raise InputError("every x must be a positive number")
    return points[:, (points[1:] < 1).all(0)]


def luminosity_block(
    row: int, q: float, weights: np.ndarray, channels: np.ndarray, power: int | None = None
) -> Block:
    """A block of two hadrons on the x grid. A channel is a sum of parton pairs that share their weights.

    Shapes: weights (channel, node, node); channels (channel, flavour, flavour).
    """
    spread = np.tensordot(channels, weights, (0, 0)).transpose(0, 2, 1, 3)
    return Block(row, q, (xgrid.NODES, xgrid.NODES), spread, power)


def order_blocks(
    row: int, q: float, total: np.ndarray, born: np.ndarray | None, channels: np.ndarray
) -> Iterator[Block]:
    """A ``luminosity_block`` of the weights ``total`` or, given their ``born`` term, one block for LO and one for NLO.

    Only scale variations need the orders apart, and one block is folded twice as fast. The LO has no alpha_s.
    """
    if born is None:
        yield luminosity_block(row, q, total, channels)
        return
    yield luminosity_block(row, q, born, channels, 0)
    if (total != born).any():
        yield luminosity_block(row, q, total - born, channels, 1)


def node_weights(x1: np.ndarray, x2: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn weights on xf(x1) xf(x2) at any points into weights on the nodes of the x grid, by interpolation.

    Shapes: x1, x2 (point,); weights (channel, point) -> (channel, node, node).
    """
    check_x(np.minimum(x1, x2)[weights.any(0) & (np.maximum(x1, x2) < 1)])
    return xgrid.weights(x1).T @ (weights[:, :, None] * xgrid.weights(x2))


def check_x(x: np.ndarray | float) -> float:
    """Return the smallest of the momentum fractions ``x``, and refuse it if it lies below the x grid."""
    if (x_min := float(np.min(x, initial=1.0))) < xgrid.X_MIN * (1 - _ROUNDING):
        raise InputError(f"needs PDFs at x = {x_min:.3g}, below the x grid's limit of {xgrid.X_MIN:g}")
    return x_min


def check_points(x: np.ndarray | float) -> float:
    """As ``check_x``, for PDFs or structure functions at single points, which must also lie below ``xgrid.X_MAX``."""
    if (x_max := float(np.max(x))) > xgrid.X_MAX:
        raise InputError(f"needs PDFs at x = {x_max:g}, but evolution is accurate only up to {xgrid.X_MAX:g}")
    return check_x(x)


def below_large_x(blocks: Iterable[Block], sides: int) -> Iterator[Block]:
    """Pass ``blocks`` on unchanged, and after the last one refuse any bin that depends on x too close to 1.

    Every hadronic bin is an integral up to x = 1, so what counts is the share that comes from above ``xgrid.X_MAX``.
    It is estimated with xf = (1 - x)^3 for every parton. Only the first ``sides`` hadrons are evolved protons; a
    fixed target is read from its own grid, and has no such limit.
    """
    totals: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for block in blocks:
        for k, limit in enumerate((1.0, xgrid.X_MAX)):
            rates = block.weights
            for side, x in reversed(list(enumerate(block.x))):
                xf = (1 - x) ** 3 * (x <= (limit if side < sides else 1.0))
                rates = np.moveaxis(rates, 2 * side + 1, -1) @ xf
            totals[block.row][k] += np.abs(rates).sum()
        yield block
    for row, (whole, below) in totals.items():
        if abs(whole - below) > _LARGE_X_SHARE * whole:
            raise InputError(
                f"bin {row} (counted from 0, after cuts) depends on PDFs above x = {xgrid.X_MAX:g}, "
                "where evolution is not accurate"
            )
