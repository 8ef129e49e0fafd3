"""The command line. Commands import what they need when they run, so that ``--help`` is quick."""

from importlib import import_module

from pdfscan.cli.base import main

# Importing a module adds its commands, so this is the order of --help.
for _module in (
    "stage_commands",
    "tool_commands",
    "compare_command",
    "data_command",
    "plot_command",
    "clean_command",
):
    import_module(f"{__name__}.{_module}")

__all__ = ["main"]
