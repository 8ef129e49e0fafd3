"""The version of everything besides the settings that decides pdfscan's numbers."""

from functools import cache
from importlib.metadata import version

#: Part of every cache key and of every stage's identity. Raise it whenever the same settings give other
#: numbers: after a change to a table, a reader, the likelihood, a search or a default.
#: tests/workflow/test_theory_version.py fails if that is forgotten. Release 0.1.0 had 2, and did not record it.
THEORY_VERSION = 6


@cache
def _installed() -> dict[str, str]:
    return {package: version(package) for package in ("hoppet", "nnpdf-data")}


def theory_versions() -> dict[str, int | str]:
    """Ours, and those of the packages that supply the evolution and the measurements."""
    return {"theory": THEORY_VERSION, **_installed()}
