"""Fold users' grids with the evolution, after checking that they fit the hadron and its starting scale."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pdfscan.errors import InputError
from pdfscan.partons.evolution import Source
from pdfscan.partons.flavours import HADRON_PIDS
from pdfscan.stages.config import terms
from pdfscan.stages.config.references import locate
from pdfscan.theory.pineappl_grid import PineapplGrid
from pdfscan.theory.tables import Block

#: FK tables state their scale to about this accuracy.
_SAME_Q0 = 1e-4


def open_grid(name: str, term: terms.Grid) -> PineapplGrid:
    path = locate(name)
    if path.suffix.lower() == ".root":
        from pdfscan.theory.applgrid import ApplGrid

        return ApplGrid(path, term.orders)  # type: ignore[return-value]
    return PineapplGrid(path, term.orders)


def _arrangement(pids: list[int], hadron: str, has_target: bool) -> Callable[[Block], Block]:
    """Put the fitted hadron first, and charge-conjugate antiparticles."""
    own = HADRON_PIDS[hadron]
    fitted = [abs(pid) == own for pid in pids]
    if has_target and len(pids) == 1:
        raise InputError("has one hadron, so it cannot take a target")
    if not (any(fitted) if has_target else all(fitted)):
        hint = "; name the other hadron's PDFs with 'target'" if any(fitted) else ""
        raise InputError(
            f"is for the hadrons {pids} (PDG numbers), but the fit is of a {hadron} ({own}){hint}"
        )

    def arrange(block: Block) -> Block:
        weights = np.flip(block.weights, tuple(2 * side for side, pid in enumerate(pids) if pid < 0)).copy()
        if fitted[0]:
            return replace(block, weights=weights)
        return replace(block, x=block.x[::-1], weights=weights.transpose(2, 3, 0, 1))

    return arrange if min(pids) < 0 or not fitted[0] else lambda block: block


def grid_blocks(
    grid: PineapplGrid, term: terms.Grid, keep: np.ndarray, source: Source, hadron: str
) -> Iterator[Block]:
    """The blocks of the bins where ``keep`` is true."""
    q0 = source.qcd.q0
    if grid.fk_scale and abs(grid.fk_scale / q0 - 1) > _SAME_Q0 and not term.evolve:
        hint = ", or 'evolve: true' to evolve up to it" if grid.fk_scale > q0 else ""
        raise InputError(
            f"is an FK table for Q0 = {grid.fk_scale:.5g} GeV, not {q0:g} GeV; set theory.q0{hint}"
        )
    named = list(grid.hadrons) or [HADRON_PIDS[hadron]] * 2
    arrange = _arrangement(named, hadron, term.target is not None)
    for row, index in enumerate(np.flatnonzero(keep)):
        for block in grid.blocks(int(index), row, source.alpha_s):
            yield arrange(replace(block, q=q0) if abs(block.q / q0 - 1) < _SAME_Q0 else block)
