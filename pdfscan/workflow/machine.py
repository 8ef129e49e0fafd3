"""The device and the threads that numerical work uses."""

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pdfscan
from pdfscan.errors import InputError

#: The variables by which a scheduler or the user limits the CPUs of a job.
_ALLOTMENTS = ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")


def allotted_cpus() -> int:
    """The CPUs that this process may use: its affinity, or fewer if a scheduler says so."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    counts += [
        int(text) for name in _ALLOTMENTS if (text := os.environ.get(name, "")).isdigit() and int(text)
    ]
    return min(counts)


@dataclass(frozen=True)
class Machine:
    """Where to compute: the ``device`` "cpu" or "cuda", and a number of ``threads``, by default all allotted CPUs."""

    device: str = "cpu"
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.device.partition(":")[0] not in ("cpu", "cuda"):
            raise InputError(f"device: must be cpu or cuda, not '{self.device}'")

    @property
    def cpus(self) -> int:
        """The number of threads to use.

        If PyTorch was imported before pdfscan, its idle threads busy-wait. Beside any other busy process several
        of them are then much slower than one, so one is the default in that case.
        """
        return self.threads or (1 if pdfscan._THREADS_SPIN else allotted_cpus())

    @contextmanager
    def active(self) -> Iterator[None]:
        """Import PyTorch, and create tensors on the device within the block."""
        with ExitStack() as stack:
            # The libraries have many lasting objects, which the garbage collector would search again and again.
            stack.callback(gc.set_threshold, *(thresholds := gc.get_threshold()))
            gc.set_threshold(thresholds[0] and max(thresholds[0], pdfscan._OBJECTS_BETWEEN_COLLECTIONS))
            import torch
            from threadpoolctl import threadpool_limits

            if self.device == "cuda" and not torch.cuda.is_available():
                raise InputError("--device cuda: PyTorch finds no CUDA GPU here; use --device cpu")
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(self.cpus)
            # NumPy's BLAS has threads of its own, which would compete with PyTorch's for the same cores.
            stack.enter_context(threadpool_limits({"libscipy_openblas": 1, "libopenblas": 1}))
            # Derivatives come from dual.py, so autograd's bookkeeping would only cost time.
            stack.enter_context(torch.inference_mode())
            if self.device != "cpu":
                stack.enter_context(torch.device(self.device))
            yield
