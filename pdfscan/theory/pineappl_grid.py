"""PineAPPL grids and FK tables as blocks of weights."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pineappl

from pdfscan.errors import InputError
from pdfscan.partons.flavours import PIDS
from pdfscan.theory.tables import Block

_FLAVOUR = {pid: index for index, pid in enumerate(PIDS)} | {0: PIDS.index(21)}
#: A table with one scale below this, and no power of a coupling, already holds an evolution.
_FK_SCALE = 5.0


@contextmanager
def _without_panics() -> Iterator[None]:
    """PineAPPL reports a bad file by a Rust panic, which it also prints and which is no Exception."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as silence:
            os.dup2(silence.fileno(), 2)
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise InputError("not a PineAPPL grid, or a damaged one") from None
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class PineapplGrid:
    """``hadrons`` are the PDG numbers of the beams. ``fk_scale`` is the Q0 of an FK table, else None.

    ``orders`` are pairs (power of alpha_s, power of alpha); by default all at the lowest power of
    alpha. Scales are central. Photon and top-quark channels are dropped, since those PDFs are zero.
    """

    def __init__(self, path: Path, orders: Sequence[tuple[int, int]] | None) -> None:
        with _without_panics():
            grid = self._grid = pineappl.grid.Grid.read(str(path))
        kinds = [convolution.convolution_types for convolution in grid.convolutions]
        if any(kind.polarized or kind.time_like for kind in kinds):
            raise InputError("needs polarised PDFs or fragmentation functions")
        if len(kinds) not in (1, 2) or len(grid.kinematics) != len(kinds) + 1:
            raise InputError("must have one or two hadrons and a single scale")
        self.hadrons = [convolution.pid for convolution in grid.convolutions]
        self.widths = np.array(grid.bin_normalizations())
        central = {
            k: order.as_tuple()[:2] for k, order in enumerate(grid.orders()) if not any(order.as_tuple()[2:])
        }
        lowest = min((alpha for _, alpha in central.values()), default=0)
        if missing := set(orders or ()) - set(central.values()):
            raise InputError(
                f"has no order {list(missing.pop())}; it has {[list(o) for o in central.values()]}"
            )
        self._orders = {
            k: order[0] for k, order in central.items() if (order in orders if orders else order[1] == lowest)
        }
        evolution_basis = grid.pid_basis == pineappl.pids.PidBasis.Evol
        self.fk_scale = None
        if list(central.values()) == [(0, 0)]:
            scales = np.sqrt(grid.evolve_info([True] * len(grid.orders())).fac1)
            if len(scales) == 1 and (evolution_basis or scales[0] < _FK_SCALE):
                self.fk_scale = float(scales[0])
        if evolution_basis:
            grid.rotate_pid_basis(pineappl.pids.PidBasis.Pdg)
        self._channels = []
        for channel in grid.channels():
            matrix = np.zeros((len(PIDS),) * len(kinds))
            for pids, factor in channel:
                if all(pid in _FLAVOUR for pid in pids):
                    matrix[tuple(_FLAVOUR[pid] for pid in pids)] += factor
            self._channels.append(matrix)

    def blocks(self, index: int, row: int, alpha_s: Callable[[np.ndarray], np.ndarray]) -> Iterator[Block]:
        """Bin ``index``, divided by its width, with one block for each of its scales."""
        by_scale = defaultdict(list)
        width = self.widths[index]
        for order, power in self._orders.items():
            for channel, matrix in enumerate(self._channels):
                subgrid = self._grid.subgrid(order, index, channel)
                if subgrid.is_empty() or not matrix.any():
                    continue
                q2, *x = map(np.array, subgrid.node_values)
                for q, weights in zip(np.sqrt(q2), subgrid.to_array(subgrid.shape)):
                    if weights.any():
                        by_scale[float(f"{q:.9g}")].append((power, matrix, x, weights / width))
        for q, parts in by_scale.items():
            coupling = alpha_s(np.array([q]))[0]
            nodes = tuple(
                np.unique(np.concatenate([part[2][side] for part in parts]))
                for side in range(len(self.hadrons))
            )
            spread = np.zeros((len(parts), *map(len, nodes)))
            for target, (power, _, x, weights) in zip(spread, parts):
                np.add.at(target, np.ix_(*map(np.searchsorted, nodes, x)), coupling**power * weights)
            # Grids multiply f, and blocks xf.
            spread /= nodes[0] if len(nodes) == 1 else np.outer(*nodes)
            total = np.tensordot([part[1] for part in parts], spread, (0, 0))
            yield Block(row, q, nodes, total if len(nodes) == 1 else total.transpose(0, 2, 1, 3))
