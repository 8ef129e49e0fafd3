"""Figures that are listed before they are drawn, so that only the missing ones cost any time."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pdfscan.report.stamp import marking_pseudodata

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: A function that makes each figure, by the figure's file name without its ending.
Drawings = dict[str, Callable[[], "Figure"]]


def draw_into(folder: Path, figures: Drawings, pseudodata: bool = False) -> dict[str, Path]:
    """Save each of ``figures`` with its numbers, and return their PNG files by name."""
    from pdfscan.report.style import save

    folder.mkdir(parents=True, exist_ok=True)
    with marking_pseudodata(pseudodata):
        for name, figure in figures.items():
            save(figure(), folder / name)
    return {name: folder / f"{name}.png" for name in figures}
