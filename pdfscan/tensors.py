"""Make tensors in double precision on the device that the run uses.

All numerical code needs float64, but PyTorch's default is float32. Changing that default would also change it
for a user who imports pdfscan into a notebook, so tensors are made through these functions.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

#: For batches of fewer rows than this, waking a sleeping thread takes longer than its share of the work, and a
#: single scan would be slower on two cores than on one.
_ROWS_WORTH_THREADS = 32

Result = TypeVar("Result")


def tensor(values: Any) -> Tensor:
    """Numbers, an array or a tensor as a float64 tensor. It shares their memory where it can."""
    return torch.as_tensor(values, dtype=torch.float64, device=torch.get_default_device())


def indices(values: Any) -> Tensor:
    """The same for integers that index a tensor."""
    return torch.as_tensor(values, dtype=torch.long, device=torch.get_default_device())


def zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64)


def eye(size: int) -> Tensor:
    return torch.eye(size, dtype=torch.float64)


def array(values: Tensor) -> np.ndarray:
    """A tensor as a NumPy array, from any device and without its gradient."""
    return values.detach().cpu().numpy()


@contextmanager
def threads_for(rows: int) -> Iterator[None]:
    """Within the block, use a single CPU thread if the work is on a batch of only a few ``rows``."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if rows >= _ROWS_WORTH_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def side_by_side(work: Callable[[Tensor], Result], parts: Sequence[Tensor]) -> list[Result]:
    """``work`` for each of ``parts``, which are rows of one batch, with a CPU thread of its own for each.

    A Newton step is hundreds of small operations, and most of them cannot be shared among threads. Whole parts can.
    """
    threads, results = torch.get_num_threads(), []
    if min(threads, len(parts)) > 1 and torch.get_default_device().type == "cpu":
        # A new thread does not inherit the inference mode.
        with threads_for(1), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(torch.inference_mode(torch.is_inference_mode_enabled())(work), parts))
    for rows in parts:
        with threads_for(len(rows)):
            results.append(work(rows))
    return results
