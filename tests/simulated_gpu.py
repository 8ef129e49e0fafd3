"""CUDA's rules on where tensors may be, enforced on the CPU. It shows nothing about a GPU's kernels or speed."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._pytree import tree_leaves, tree_map_only

_TO_HOST = {"cpu", "item", "tolist"}
_MAY_MIX = {"__getitem__", "__setitem__", "copy_", "to"}


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


def _is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def _moved(result, kind):
    return tree_map_only(
        torch.Tensor, lambda one: one if type(one) is kind else one.as_subclass(kind), result
    )


class SimulatedGpu(TorchFunctionMode):
    """Marks the tensors that are made for "cuda", and counts the ``calls`` that use them."""

    calls = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_gpu = any(isinstance(one, OnGpu) for one in tensors)
        if function in _device._device_constructors():
            on_gpu = _is_cuda(kwargs.get("device") or _device.CURRENT_DEVICE)
            kwargs["device"] = "cpu"
            assert not (on_gpu and kwargs.get("generator")), f"{name}: a CPU generator for a GPU tensor"
        elif on_gpu and function == torch.Tensor.device.__get__:
            return torch.device("cuda")
        elif on_gpu:
            self.calls += 1
            assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the GPU"
            assert kwargs.get("driver") in (None, "gels", "gesvd", "gesvdj"), f"{name}: a CPU-only driver"
            mixed = any(not isinstance(one, OnGpu) and one.ndim for one in tensors)
            assert name in _MAY_MIX or not mixed, f"{name}: tensors on the CPU and on the GPU"
            assert name != "__getitem__" or isinstance(args[0], OnGpu), "a GPU index into a CPU tensor"
        result = function(*args, **kwargs)
        if name in _TO_HOST:
            return _moved(result, torch.Tensor)
        return _moved(result, OnGpu) if on_gpu else result
