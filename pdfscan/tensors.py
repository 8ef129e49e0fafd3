"""Float64 tensors on the current default device, without changing PyTorch's global dtype."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

#: Waking a sleeping thread takes longer than its share of the work on fewer rows than this.
_ROWS_WORTH_THREADS = 32


def tensor(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64, device=torch.get_default_device())


def indices(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.long, device=torch.get_default_device())


def zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64)


def eye(size: int) -> Tensor:
    return torch.eye(size, dtype=torch.float64)


def array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


@contextmanager
def threads_for(rows: int) -> Iterator[None]:
    """Use one CPU thread within the block if a batch of ``rows`` is small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if rows >= _ROWS_WORTH_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
