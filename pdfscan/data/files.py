"""Find input files and PDF sets on this machine. Only ``pdfscan download`` fetches files; nothing here does."""

import csv
import os
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from pdfscan.storage import cache_folder


@cache
def catalogue() -> dict[str, tuple[str, str]]:
    """The files that ``pdfscan download`` can fetch: for each name, its SHA-256 and its public address."""
    rows = csv.DictReader((files(__package__) / "catalogue.csv").read_text().splitlines())
    return {row["file"]: (row["sha256"], row["url"]) for row in rows}


def download_folder() -> Path:
    return cache_folder() / "data"


def _listed(variable: str) -> list[Path]:
    """The folders in the environment variable ``variable``, which are separated as in PATH."""
    return [Path(entry).expanduser() for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def data_folders() -> list[Path]:
    """The folders that hold grids, K-factors and data, in the order in which they are searched."""
    return [*_listed("PDFSCAN_DATA_PATH"), download_folder()]


@cache
def package_folder(package: str) -> Path:
    """Where a package is installed, found without importing it."""
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


def find_file(name: str) -> Path | None:
    """The file or folder ``name``, or None if there is none.

    An absolute path stands for itself. Any other name is looked for in the data folders, then among the bundled
    configurations, and then in the package ``nnpdf-data``.
    """
    folders = [*data_folders(), package_folder("pdfscan.configs"), package_folder("nnpdf_data")]
    places = [folder / name for folder in folders]
    return next((place for place in places if place.exists()), None)


def _lhapdf_is_installed() -> bool:
    """Whether ``import lhapdf`` would give the LHAPDF library.

    It could also give a plain folder ``lhapdf/`` of PDF sets, or run a user's script of that name in the
    working directory.
    """
    spec = find_spec("lhapdf")
    if spec is None or spec.origin is None:
        return False
    return Path(spec.origin).resolve().parent not in (Path.cwd(), Path.cwd() / "lhapdf")


def _set_folders() -> Iterator[Path]:
    """The folders that hold PDF sets, in the order of the search. LHAPDF is imported only if the others fail."""
    yield from _listed("LHAPDF_DATA_PATH")
    yield from (folder / "lhapdf" for folder in data_folders())
    if _lhapdf_is_installed():
        yield from map(Path, import_module("lhapdf").paths())


def find_pdf_set(name: str) -> Path | None:
    """The folder or ``.tar.gz`` of a PDF set, given its absolute path or its name; None if there is none."""
    places = (folder / (name + ending) for folder in _set_folders() for ending in ("", ".tar.gz"))
    return next((place for place in places if place.exists()), None)
