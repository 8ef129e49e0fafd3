"""Figures, tables and HTML pages. All are made from results alone, with no fit and no PyTorch.

Importing matplotlib takes longer than a finished ``run`` does. So the modules that plot are imported on first use
as attributes of this package, and ``figures`` can list a version's figures without drawing any.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pdfscan.report import (
        combination_plots,
        data_plots,
        fit_plots,
        preference_plots,
        scan_plots,
        set_plots,
        survey_plots,
        validation_plots,
    )

__all__ = [
    "combination_plots",
    "data_plots",
    "fit_plots",
    "preference_plots",
    "scan_plots",
    "set_plots",
    "survey_plots",
    "validation_plots",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return import_module(f"{__name__}.{name}")
