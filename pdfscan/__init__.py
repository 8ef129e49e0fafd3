"""pdfscan: how well do the data constrain parton distributions, and what is computed from them?

``fit`` makes a fit in memory. ``run`` and ``load`` use a run folder, as the command line does. All three return
a ``Fit``, whose ``scan`` gives the interval of any quantity. ``predict`` compares a published PDF set with the data.

>>> import pdfscan
>>> fit = pdfscan.load("default")
>>> fit.scan("d / u", x=0.3, q=100).upper.status
'ok'
"""

import os
import sys
from importlib import import_module

# By default PyTorch's threads spin while they wait for each other. Beside any busy process, the one that they wait
# for is often not running, and a scan takes ten times as long. OpenMP reads this once, when PyTorch is imported.
_THREADS_SPIN = "torch" in sys.modules and "OMP_WAIT_POLICY" not in os.environ
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
#: While pdfscan works, Python's garbage collector runs after so many new objects. Its default is 700.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

__version__ = "0.2.0.dev0"

#: The public names, by the module that defines them.
_PUBLIC = {
    "pdfscan.api.calls": ["fit", "load", "predict", "profile", "run"],
    "pdfscan.api.fit": ["Fit"],
    "pdfscan.api.results": ["Bands", "BestFit", "Chi2", "Comparison", "Prediction", "Scan"],
    "pdfscan.analysis.user_function": ["Pdf"],
    "pdfscan.parametrisations.own_form": ["Form"],
    "pdfscan.theory.process": ["Bins", "Process", "TwoHadronProcess"],
    "pdfscan.theory.blocks": ["Block"],
    "pdfscan.sections": ["DataFile"],
    "pdfscan.errors": ["InputError", "StageError"],
}
__all__ = sorted(name for names in _PUBLIC.values() for name in names)


def __getattr__(name: str) -> object:
    """Each public name is imported on first use, so that the command line starts quickly."""
    for module, names in _PUBLIC.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'pdfscan' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
