"""Which scales a table is made for, and the seven-point covariance that estimates missing higher orders.

The covariance is NNPDF's seven-point prescription, as validphys has it (``covmat_7pt``). Let D(r, f) be the change
of a prediction when mu_R and mu_F are doubled (+), halved (-) or kept (0). For two points of the same kind of process,

    S = [D(0,+) D(0,+) + D(0,-) D(0,-) + D(+,0) D(+,0) + D(-,0) D(-,0) + D(+,+) D(+,+) + D(-,-) D(-,-)] / 3.

Different kinds share mu_F but not mu_R. With R = D(+,0) + D(-,0) and B = D(+,+) + D(-,-), they have

    S = [D(0,+) D(0,+) + D(0,-) D(0,-)] / 3 + [R R + B B] / 6.

Since u u + d d = [(u + d)(u + d) + (u - d)(u - d)] / 2, the first is the second plus the squares of two differences.
So S is exactly the covariance of four sources of error that all data share, and two more for each kind of process.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class ScaleFactors(NamedTuple):
    """Factors on the renormalisation and the factorisation scale that a process would use by itself."""

    mu_r: float = 1.0
    mu_f: float = 1.0


CENTRAL = ScaleFactors()
SEVEN_POINTS = tuple(
    ScaleFactors(*pair) for pair in ((1, 1), (1, 2), (1, 0.5), (2, 1), (0.5, 1), (2, 2), (0.5, 0.5))
)


@dataclass(frozen=True)
class Variation:
    """The ``factors`` that a table is made for. Several need a basis ``OnePdf``, which has a copy for each.

    With ``backwards``, a scale below the range of the PDFs is reached by backward evolution.
    """

    factors: tuple[ScaleFactors, ...]
    backwards: bool


def seven_point_sources(values: np.ndarray, by_kind: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The correlated errors (point,) of one data set by name, from its ``values`` (7, point) at ``SEVEN_POINTS``.

    ``by_kind`` has, for each kind of process in the set, the values with only that kind at the varied scales.
    """
    f_up, f_down, r_up, r_down, up, down = values[1:] - values[0]
    sources = {
        "mu_f_up": f_up / np.sqrt(3),
        "mu_f_down": f_down / np.sqrt(3),
        "mu_r_even": (r_up + r_down) / np.sqrt(6),
        "both_even": (up + down) / np.sqrt(6),
    }
    for kind, (*_, r_up, r_down, up, down) in by_kind.items():
        sources[f"mu_r_{kind}"], sources[f"both_{kind}"] = np.array([r_up - r_down, up - down]) / np.sqrt(6)
    return sources
