"""The command group, the options that commands share, and how failures reach the user."""

import atexit
import functools
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import click

from pdfscan import _OBJECTS_BETWEEN_COLLECTIONS, __version__
from pdfscan.errors import InputError, StageError


def _fail(message: str, status: int) -> None:
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)


def _terminate(number: int, _frame: object) -> None:
    """A scheduler sends SIGTERM at a job's time limit. Exiting in the usual way removes half-written files."""
    _fail("stopped by a signal; finished work is kept, and the same command goes on from there", 128 + number)


class _Commands(click.Group):
    """Lists the commands in the order of their use, and turns every failure into one line.

    The exit status is 2 for input that cannot be used, and 1 for work that failed. With PDFSCAN_DEBUG set, the
    traceback is shown instead.
    """

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        signal.signal(signal.SIGTERM, _terminate)
        try:
            super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("PDFSCAN_DEBUG"):
                raise
            if isinstance(error, InputError | StageError):
                _fail(str(error), 2 if isinstance(error, InputError) else 1)
            if isinstance(error, OSError):
                _fail(
                    f"{error.filename or 'cannot write the results'}: {error.strerror or error}; finished work is kept",
                    1,
                )
            _fail(f"unexpected {type(error).__name__}: {error} (PDFSCAN_DEBUG=1 shows where)", 1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__)
def main() -> None:
    """How well data constrain parton distributions, and anything computed from them.

    CONFIG is a YAML file or a bundled name such as 'default'. Start with: pdfscan run default
    """
    # Importing the libraries makes many lasting objects, which Python's garbage collector would search again and
    # again, and once more on exit. That is a tenth of the time of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def complete_config(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[Any]:
    """Shell completion of CONFIG: the bundled names that begin with what was ``typed``, or else file names."""
    from click.shell_completion import CompletionItem

    from pdfscan.config import bundled_names

    return [name for name in bundled_names() if typed and name.startswith(typed)] or [
        CompletionItem(typed, type="file")
    ]


def with_pipeline(command: Callable[..., None]) -> Callable[..., None]:
    """Add CONFIG and the common options, and hand the command the pipeline that they name."""

    @click.argument("config", shell_complete=complete_config)
    @click.option(
        "--run-dir", type=click.Path(), metavar="DIR", help="The run's folder.  [default: runs/NAME]"
    )
    @click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change a setting, such as sample.train=1000.",
    )
    @click.option("--device", type=click.Choice(["cpu", "cuda"], False), default="cpu", show_default=True)
    @click.option("--threads", type=click.IntRange(1, 4096), metavar="N", help="[default: the CPUs allotted]")
    @functools.wraps(command)
    def wrapper(
        config: str,
        run_dir: str | None,
        settings: tuple[str, ...],
        device: str,
        threads: int | None,
        **rest: Any,
    ) -> None:
        from pdfscan.workflow.machine import Machine
        from pdfscan.workflow.pipeline import Pipeline

        command(Pipeline.open(config, run_dir, settings, Machine(device, threads)), **rest)

    return wrapper


def or_its_profile(command: Callable[..., None]) -> Callable[..., None]:
    """Below ``with_pipeline``: add ``--pdf``, which hands the command the run that ``profile --pdf`` makes."""

    @click.option("--pdf", metavar="SET", help="Use the profile of this published set, and not the fit.")
    @functools.wraps(command)
    def wrapper(pipeline: Any, pdf: str | None, **rest: Any) -> None:
        if pdf is not None:
            from pdfscan.workflow.profile import profiling

            pipeline = profiling(pipeline, pdf)
        command(pipeline, **rest)

    return wrapper
