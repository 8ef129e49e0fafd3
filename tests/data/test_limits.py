"""Input that would not fit into memory is refused before it is read in full, and large input that fits is lean."""

import tracemalloc

import numpy as np
import pytest
from support import cli

from pdfscan.config.build.pseudodata import pseudodata
from pdfscan.config.pseudodata import Pseudodata
from pdfscan.data.measurement import MAX_MATRIX_POINTS, MAX_POINTS, from_sources
from pdfscan.data.tables import MAX_CELLS, MAX_LINES


@pytest.mark.parametrize(
    ("rows", "matrix", "settings", "message"),
    [
        (MAX_LINES + 1, "1", "", "more lines than the limit"),
        (
            2,
            ("1," * 3999 + "1\n") * (MAX_CELLS // 4000 + 1),
            "covariance: matrix.txt",
            "more cells than the limit",
        ),
        (MAX_MATRIX_POINTS + 1, "1", "covariance: matrix.txt", "full matrix for 3001 points"),
        (MAX_MATRIX_POINTS + 1, "1", "regularise: 0.01", "full matrix for 3001 points"),
    ],
    ids=["lines", "cells", "matrix", "regularise"],
)
def test_too_large_a_table_is_refused(tmp_path, rows, matrix, settings, message):
    (tmp_path / "data.csv").write_text("value,stat\n" + "1,1\n" * rows)
    (tmp_path / "matrix.txt").write_text(matrix)
    (config := tmp_path / "fit.yaml").write_text(f"datasets: {{large: {{csv: data.csv, {settings}}}}}")
    assert message in cli("data", config, status=2)


def test_the_most_pseudodata_scatter_by_their_errors_without_a_square_matrix():
    ones = np.ones(MAX_POINTS)
    real = from_sources(ones, [("stat", "", False, 0.1 * ones)], {})
    tracemalloc.start()
    values = pseudodata("large", Pseudodata(), real, ones, ones).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7 and values.std() == pytest.approx(0.1, rel=0.02)
