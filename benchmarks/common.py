"""Timing helpers of the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PDFSCAN = [str(Path(sys.executable).with_name("pdfscan"))]


def command(*words: object) -> tuple[float, float]:
    """The seconds and the peak memory in GB of a command."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {words}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def best_of(count: int, work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )
