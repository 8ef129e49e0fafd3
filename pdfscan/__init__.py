"""pdfscan: how well do the data constrain parton distributions and what is computed from them?"""

import os
import sys
from importlib import import_module

# By default PyTorch's threads spin while they wait for each other. Beside any busy process, the one that they wait
# for is often not running, and a scan takes ten times as long. OpenMP reads this once, when PyTorch is imported.
_THREADS_SPIN = "torch" in sys.modules and "OMP_WAIT_POLICY" not in os.environ
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

__version__ = "0.2.0.dev0"

__all__ = ["Fit", "InputError", "StageError", "load", "predict", "run"]


def __getattr__(name: str) -> object:
    """The Python interface is imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'pdfscan' has no attribute '{name}'")
    return getattr(import_module("pdfscan.errors" if name.endswith("Error") else "pdfscan.api"), name)
