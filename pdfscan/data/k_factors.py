"""Files of K-factors."""

from pathlib import Path

import numpy as np

from pdfscan.data.tables import content_lines, number


def read_factors(path: Path) -> np.ndarray:
    """One factor a line, in the first column. A header between two rows of asterisks is skipped."""
    lines = content_lines(path)
    rules = [position for position, (_, line) in enumerate(lines) if line.lstrip().startswith("***")]
    body = lines[rules[-1] + 1 :] if rules else lines
    return np.array([number(line.split()[0].rstrip(",;"), f"{path}, line {at}") for at, line in body])
