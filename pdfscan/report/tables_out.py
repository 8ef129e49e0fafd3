"""Write tables as CSV files."""

import csv
from pathlib import Path

from pdfscan.analysis.results.pulls import Pulls
from pdfscan.results import Table
from pdfscan.storage import save_json


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts with one of these characters as a formula. An apostrophe stops that."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def write_csv(path: Path, table: Table) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerows(map(_cell, row) for row in [table.header, *table.rows])


def write_pulls(folder: Path, pulls: Pulls) -> None:
    """The tables of data against theory, and the same numbers as JSON, from which their figures are drawn."""
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "points.csv", pulls.table())
    write_csv(folder / "nuisance.csv", pulls.nuisance.table())
    save_json(folder / "points.json", pulls)
