"""Share work in pure Python, such as drawing figures, among processes. Threads would only take turns at it."""

import multiprocessing
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path


def attempt_all(tasks: Sequence[Callable[[], object]], processes: int) -> list[bool]:
    """Try each of ``tasks`` once, in this process or in a copy of it, and say which were finished.

    The caller then does the others itself, so it meets their errors as if there had been no helpers. With one process,
    or on a system where copying a process is unsafe, none is tried. A task can leave results only in files, and
    must not compute with PyTorch, whose threads a copy lacks.
    """
    if (processes := min(processes, len(tasks))) < 2 or sys.platform != "linux":
        return [False] * len(tasks)
    with tempfile.TemporaryDirectory() as folder:

        def work() -> None:
            for k, task in enumerate(tasks):
                with suppress(Exception):
                    Path(folder, f"{k}").mkdir()  # Only the first process to get here succeeds.
                    task()
                    Path(folder, f"{k}", "finished").touch()

        def help_quietly() -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            work()

        helpers = []
        try:
            with suppress(OSError):  # The system may allow no further process.
                for _ in range(processes - 1):
                    (helper := multiprocessing.get_context("fork").Process(target=help_quietly)).start()
                    helpers.append(helper)
            work()
            for helper in helpers:
                helper.join()
        finally:
            for helper in helpers:
                helper.kill()
                helper.join()
        return [Path(folder, f"{k}", "finished").exists() for k in range(len(tasks))]
