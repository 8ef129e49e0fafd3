"""The shapes that make up each hadron, and the sum rules that normalise them.

The valence sum rules fix the integral of f over x for each valence shape. The momentum sum rule says that the
integrals of xf over all partons add up to 1. Both are solved for the normalisations N of the shapes, so they hold
at every point in parameter space and need no penalty in chi2.
"""

from collections.abc import Mapping
from enum import Enum, auto

import numpy as np

from pdfscan.dual import Dual
from pdfscan.qcd.flavours import vector
from pdfscan.tensors import tensor

#: What one unit of each shape adds to the partons. A proton has u = uv + ubar, d = dv + dbar and sbar = s.
#: The pion is a pi+, whose valence is shared by u and dbar, and whose sea by the six light quarks and antiquarks.
SHAPES = {
    "proton": {
        "uv": vector(u=1),
        "dv": vector(d=1),
        "g": vector(g=1),
        "ubar": vector(u=1, ubar=1),
        "dbar": vector(d=1, dbar=1),
        "s": vector(s=1, sbar=1),
    },
    "pion": {
        "valence": vector(u=1, dbar=1) / 2,
        "sea": vector(u=1, d=1, s=1, ubar=1, dbar=1, sbar=1) / 6,
        "gluon": vector(g=1),
    },
}
#: The number of quarks in each valence shape.
VALENCE = {"uv": 2.0, "dv": 1.0, "valence": 2.0}
#: The quadrature covers this range of t, which is 1e-151 < x < 1 - 1e-12. It must reach so far since the integrands
#: may be almost as singular as 1 / x: the integral of x^-0.95 still has 3e-8 of its value below that.
_RANGE = (-5.4, 3.0)


def mixing(hadron: str) -> np.ndarray:
    """How much of each shape each parton holds, (flavour, shape)."""
    return np.transpose(list(SHAPES[hadron].values()))


def divergent_power(shape: str) -> float:
    """The power a of xf ~ x^a at small x at which the sum rule of a shape diverges."""
    return 0.0 if shape in VALENCE else -1.0


class Norm(Enum):
    """What fixes the normalisation of a shape. Two of the choices use a number that the form gives, its *amount*."""

    #: Its valence sum rule.
    NUMBER = auto()
    #: Its partons carry the amount as their fraction of the hadron's momentum.
    MOMENTUM = auto()
    #: Nothing: the form's own normalisation stands.
    AS_GIVEN = auto()
    #: The momentum sum rule, which multiplies all such shapes by one common factor.
    REST = auto()
    #: Its partons carry the amount times the momentum of the ``REST`` shapes.
    SHARE = auto()


class SumRules:
    """The sum rules of a ``hadron`` whose shapes are normalised by ``norms``.

    The integrals use the tanh-sinh rule: the trapezoidal rule with a ``step`` in t, where
    x = 1 / (1 + exp(-pi sinh t)). For smooth shapes its error falls exponentially with the number of nodes,
    whatever the powers of x and 1 - x at the ends.
    """

    def __init__(self, hadron: str, norms: Mapping[str, Norm], step: float) -> None:
        t = np.arange(*_RANGE, step)
        #: ln x and ln(1 - x) at the nodes.
        self.log_x = -np.logaddexp(0, -np.pi * np.sinh(t))
        self.log_rest = -np.logaddexp(0, np.pi * np.sinh(t))
        #: The weights (node,) that turn xf into the integral of f.
        self.dx_over_x = dx_over_x = step * np.pi * np.cosh(t) * np.exp(self.log_rest)
        own = np.array([norms[name] for name in SHAPES[hadron]])
        self._count = count = len(own)
        weights = np.zeros((count, len(t), 2 * count))
        for k, (name, partons) in enumerate(SHAPES[hadron].items()):
            weights[k, :, k] = momentum = partons.sum() * dx_over_x * np.exp(self.log_x)
            if own[k] is Norm.NUMBER:
                weights[k, :, count + k] = dx_over_x / VALENCE[name]
            elif own[k] is Norm.REST:
                weights[k, :, count + np.flatnonzero(own == Norm.REST)] = momentum
            elif own[k] is not Norm.AS_GIVEN:
                weights[k, :, count + k] = momentum
        self._weights = tensor(weights).flatten(0, 1)
        as_given = np.concatenate([np.zeros(count), own == Norm.AS_GIVEN])
        self._ones = tensor(as_given) if as_given.any() else None
        #: 1 for the shapes whose momentum is settled before the momentum sum rule is applied.
        self._settled = tensor((own != Norm.REST) & (own != Norm.SHARE))
        self._shared = tensor(own == Norm.SHARE)[:, None]

    def integrals(self, xf: Dual) -> Dual:
        """The momentum of each shape, followed by the integral that each is to be divided by.

        Shapes: xf (row, shape * node), at the nodes and not yet normalised -> (row, 2 * shape).
        """
        integrals = xf @ self._weights
        return integrals if self._ones is None else integrals + self._ones

    def normalise(self, xf: Dual, amounts: Dual, reserved: Dual | None = None) -> tuple[Dual, Dual]:
        """The factors N (row, shape) on ``xf``, and the momentum (row, 1) that is left for the ``REST`` shapes.

        ``amounts`` (row, shape) are 1 for the shapes that use none. Together the shapes carry all of the hadron's
        momentum, apart from any that is ``reserved`` (row, 1) for fitted charm.
        """
        integrals, count = self.integrals(xf), self._count
        norms = amounts / integrals[count:]
        taken = (norms * integrals[:count]) @ self._settled[:, None]
        left = (1 - (taken if reserved is None else taken + reserved)) / (amounts @ self._shared + 1)
        return norms * (left * (1 - self._settled) + self._settled), left
