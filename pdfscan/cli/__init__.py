"""The command line. Commands import what they need when they run, so that ``--help`` is quick."""

from pdfscan.cli import stage_commands, tool_commands
from pdfscan.cli.base import main

__all__ = ["main", "stage_commands", "tool_commands"]
