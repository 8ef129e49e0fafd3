"""Float64 tensors on the current default device, without changing PyTorch's global dtype."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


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
