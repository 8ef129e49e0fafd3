"""What interpolation grids of all formats share, and how their weights become blocks of a table.

A grid stores, for each bin, the weights w of the sum

    sigma = sum over orders, channels and nodes of  alpha_s(mu_R)^power  w  L(x1, x2, mu_F),

where a channel's luminosity L = sum_ab M_ab f_a(x1, mu_F) f_b(x2, mu_F) is set by its matrix M.
A grid with one hadron, such as DIS, has no x2, and M is a vector.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pdfscan.errors import InputError
from pdfscan.qcd.flavours import GLUON, PIDS
from pdfscan.theory.blocks import Block

#: The powers of alpha_s and of alpha.
Powers = tuple[int, int]
#: Stands for the PDG number of a hadron that the file does not name.
UNNAMED = 0
_FLAVOUR = {pid: index for index, pid in enumerate(PIDS)} | {0: PIDS.index(21)}
#: Partons that grids may have, but whose PDFs are zero in our evolution.
_ABSENT = {22: "photon", 6: "top", 11: "lepton", 13: "lepton", 15: "lepton"}
#: This many filled subgrids of the leading order are enough to meet all of its channels.
_CHANNELS_SEEN = 200
#: A channel as a file lists it: the PDG numbers of one or two partons, with a factor for each such entry.
Channel = Iterable[tuple[Sequence[int], float]]


@dataclass(frozen=True)
class Subgrid:
    """The weights of one channel, bin and power of alpha_s, already divided by the bin's width.

    Shapes: ``mu_r`` and ``mu_f`` (scale,) in GeV; ``weights`` (scale, x1) or (scale, x1, x2), which multiply f.
    """

    channel: np.ndarray
    power: int
    mu_r: np.ndarray
    mu_f: np.ndarray
    x: tuple[np.ndarray, ...]
    weights: np.ndarray


class GridFile(ABC):
    """An open grid of any format.

    ``hadrons`` are the PDG numbers of its beams, ``widths`` those of its bins, and ``orders`` the powers of the
    couplings that it holds. ``absent_partons`` names those partons of its channels for which we have no PDF.

    If the file is an FK table, ``fk_scale`` is its starting scale in GeV. ``fk_theory`` then holds the QCD settings
    that it states, under their names in ``Qcd``, and ``fk_extras`` lists features that our evolution lacks, such as
    QED.

    ``corrections`` are the labels of bin-by-bin factors that the file stores, and ``corrected`` says if they are
    applied.
    """

    hadrons: list[int]
    widths: np.ndarray
    orders: list[Powers]

    def __init__(self) -> None:
        self.fk_scale: float | None = None
        self.fk_theory: dict[str, float] = {}
        self.fk_extras: list[str] = []
        self.absent_partons: set[str] = set()
        self.corrections: list[str] = []
        self.corrected = False

    def channel_matrix(self, channel: Channel) -> np.ndarray:
        """M (flavour,) or (flavour, flavour). Partons without a PDF are left out, and noted for the output."""
        matrix = np.zeros((len(PIDS),) * len(self.hadrons))
        for pids, factor in channel:
            others = [pid for pid in pids if pid not in _FLAVOUR]
            if unknown := [pid for pid in others if abs(pid) not in _ABSENT]:
                raise InputError(
                    f"a channel has the parton {unknown[0]} (PDG number), for which there is no PDF"
                )
            self.absent_partons.update(_ABSENT[abs(pid)] for pid in others)
            if not others:
                matrix[tuple(_FLAVOUR[pid] for pid in pids)] += factor
        return matrix

    @abstractmethod
    def subgrids(self, index: int, orders: Sequence[Powers]) -> Iterator[Subgrid]:
        """The weights of bin ``index`` at these ``orders``. Scales at which all weights vanish are left out."""

    def may_be_symmetrised(self) -> bool:
        """Whether the file may have lost the information which beam a parton came from.

        For identical beams, PineAPPL's ``optimize`` adds each channel (b, a) to its mirror image (a, b), and folds a
        channel that is its own mirror image onto one side of x1 = x2. It leaves no flag. So a grid counts as not
        symmetrised only if it has something that this would have removed: a channel beside its mirror image, or
        weights on both sides of x1 = x2.
        """
        filled = set()
        for index in range(len(self.widths)):
            for one in self.subgrids(index, self.orders):
                if not np.array_equal(one.channel, one.channel.T):
                    if one.channel.T.tobytes() in filled:
                        return False
                    filled.add(one.channel.tobytes())
                elif (
                    np.array_equal(one.x[0], one.x[1])
                    and np.triu(one.weights, 1).any()
                    and np.tril(one.weights, -1).any()
                ):
                    return False
        return True

    def kind(self) -> str:
        """The kind of process, as far as the hadrons, the lowest power of alpha_s and its channels show it."""
        leading = qcd_orders(self.orders, 1)
        power = leading[0][0]
        if len(self.hadrons) == 1:
            return "dis_jets" if power else "dis_grids"
        if power != 2:
            return {0: "drell_yan", 1: "boson_and_jet"}.get(power, "multijets")
        filled = (one.channel for index in range(len(self.widths)) for one in self.subgrids(index, leading))
        pairs = np.zeros((len(PIDS),) * 2, dtype=bool)
        for channel in islice(filled, _CHANNELS_SEEN):
            pairs |= channel != 0
        # Heavy quarks come from gg and q qbar alone, and a Higgs boson from gg.
        quarks = np.delete(np.delete(pairs, GLUON, 0), GLUON, 1)
        return "jets" if np.count_nonzero(quarks) > quarks[::-1].trace() else "top" if quarks.any() else "ggh"

    def blocks(
        self,
        index: int,
        row: int,
        orders: Sequence[Powers],
        alpha_s: Callable[[np.ndarray], np.ndarray],
        by_order: bool = False,
    ) -> Iterator[Block]:
        """Bin ``index``, divided by its width, as one block of the table's ``row`` for each factorisation scale.

        With ``by_order``, each power of alpha_s and each renormalisation scale has blocks of its own.
        """
        by_scale = defaultdict(list)
        for one in self.subgrids(index, orders):
            if not np.isfinite(one.weights).all():
                raise InputError(f"bin {index} has weights that are not finite, or a width of zero")
            couplings = alpha_s(one.mu_r) ** one.power if one.power else np.ones(len(one.mu_f))
            for q, mu_r, coupling, weights in zip(one.mu_f, one.mu_r, couplings, one.weights):
                # Scales that differ only by rounding share a block.
                order = (one.power, float(f"{mu_r:.9g}")) if by_order else (None, None)
                by_scale[float(f"{q:.9g}"), order].append((one, coupling * weights))
        for (q, order), parts in by_scale.items():
            nodes = tuple(
                np.unique(np.concatenate([one.x[side] for one, _ in parts]))
                for side in range(len(self.hadrons))
            )
            spread = np.zeros((len(parts), *map(len, nodes)))
            for target, (one, weights) in zip(spread, parts):
                np.add.at(target, np.ix_(*map(np.searchsorted, nodes, one.x)), weights)
            # Grids multiply f, and blocks xf.
            spread /= nodes[0] if len(nodes) == 1 else np.outer(*nodes)
            total = np.tensordot([one.channel for one, _ in parts], spread, (0, 0))
            yield Block(row, q, nodes, total if len(nodes) == 1 else total.transpose(0, 2, 1, 3), *order)


def qcd_orders(present: Sequence[Powers], loops: int) -> list[Powers]:
    """The pure QCD series of a grid, which has the lowest power of alpha, cut after ``loops`` terms (2 is NLO)."""
    alpha = min((order[1] for order in present), default=0)
    series = sorted(order for order in present if order[1] == alpha)
    return [order for order in series if order[0] < series[0][0] + loops]
