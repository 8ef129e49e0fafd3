"""The command line. Commands import what they need when they run, so that ``--help`` is quick."""

from pdfscan.cli import stage_commands, tool_commands  # noqa: I001
<<<<<<< ours
from pdfscan.cli import data_command  # Importing a module adds its commands, so this is the order of --help.
from pdfscan.cli import clean_command
from pdfscan.cli.base import main

__all__ = ["clean_command", "data_command", "main", "stage_commands", "tool_commands"]
=======
from pdfscan.cli import (
    data_command,
    plot_command,
)  # Importing a module adds its commands, so this is the order of --help.
from pdfscan.cli.base import main

__all__ = ["data_command", "main", "plot_command", "stage_commands", "tool_commands"]
>>>>>>> theirs
