"""Three ways to spread a stage's units of work over the CPUs of one machine.

Units that are large matrix products go in turn, since PyTorch's own threads share each product. Units that wait for
another program get threads. Fits, scans and figures get processes: a Newton step is hundreds of small operations,
between which Python holds its lock, and drawing is pure Python, so that threads gain little.
"""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any, TypeVar

from pdfscan.errors import StageError
from pdfscan.progress import progress

#: Calls a function, which saves its own result, for each of some units. The text labels the progress bar.
Share = Callable[[Callable[[int], object], Sequence[int], str], object]

Result = TypeVar("Result")

#: In a forked process, the work that it does. Functions that close over a fit cannot be sent to it later.
_work: Callable[[int], Any]


def in_turn(work: Callable[[int], Result], units: Sequence[int], label: str) -> list[Result]:
    return [work(unit) for unit in progress(units, label)]


@contextmanager
def _submitted(
    pool: Executor, work: Callable[[int], Result], units: Sequence[int]
) -> Iterator[list[Future[Result]]]:
    """After a failure within the block, no further units start."""
    try:
        yield [pool.submit(work, unit) for unit in units]
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(count: int) -> Share:
    def share(work: Callable[[int], object], units: Sequence[int], label: str) -> None:
        with _submitted(ThreadPoolExecutor(count), work, units) as futures:
            for future in progress(futures, label):
                future.result()

    return share


def _start(work: Callable[[int], object], lifeline: Connection, held: Connection) -> None:
    """Prepare a forked process. It ends as soon as the command lets go of the end ``held`` of the ``lifeline``.

    That also happens if the command is killed, whose stage would otherwise stay locked.
    """

    def watch() -> None:
        lifeline.poll(None)
        os._exit(0)

    global _work
    _work = work
    # OpenMP's threads do not survive a fork, and waiting for them would never end.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    # An interruption is reported once, by the command.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    held.close()
    Thread(target=watch, daemon=True).start()


def _do(unit: int) -> tuple[Any, list[tuple[str, type[Warning], str, int]]]:
    """The result of a unit, and its warnings. The command gives those anew, so that a caller can catch them."""
    with warnings.catch_warnings(record=True) as caught:
        return _work(unit), [(str(one.message), one.category, one.filename, one.lineno) for one in caught]


def in_forks(work: Callable[[int], Result], units: Sequence[int], label: str, most: int) -> list[Result]:
    """The results of ``work`` from at ``most`` so many copies of this process, which find its memory as it is.

    Such copies are safe only on Linux, and a worker of the user's own pool may have none. The units then go in turn.
    """
    count = min(most, len(units))
    if count < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return in_turn(work, units, label)
    lifeline, held = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (work, lifeline, held))
    try:
        with lifeline, _submitted(pool, _do, units) as futures, held:
            results, given = [], dict[Any, Any]()
            for future in progress(futures, label):
                result, caught = future.result()
                results.append(result)
                for warning in caught:
                    warnings.warn_explicit(*warning, registry=given)
            return results
    except BrokenExecutor:
        raise StageError(
            f"one of the {count} processes for the {label} was killed, perhaps for lack of memory; "
            "what has finished is kept, so run the command again with fewer --threads"
        ) from None


def in_processes(work: Callable[[int], Result], units: Sequence[int], label: str) -> list[Result]:
    """Numerical work, in one process for each of PyTorch's threads. A copy of a process could not use its GPU."""
    import torch

    on_cpu = torch.get_default_device().type == "cpu"
    return in_forks(work, units, label, torch.get_num_threads() if on_cpu else 1)
