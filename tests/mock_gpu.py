"""A stand-in for a GPU: it computes on the CPU, but holds torch's rules on which tensors may meet."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda")
WAITS = {"item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__", "__format__"}
MAY_MIX = {"__getitem__", "copy_", "_has_compatible_shallow_copy_type", "__set__"}


def remote(tensor):
    return getattr(tensor.untyped_storage(), "remote", False)


def placed(result, on_gpu):
    for tensor in tree_leaves(tuple(result) if isinstance(result, tuple) else result):
        if isinstance(tensor, torch.Tensor):
            tensor.untyped_storage().remote = on_gpu
    return result


class MockGPU(TorchFunctionMode):
    """`waits` counts the times that the host has had to wait for the device."""

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_gpu = any(map(remote, tensors))
        if name == "__get__" and on_gpu and function.__self__.__name__ in ("device", "is_cpu"):
            return CUDA if function.__self__.__name__ == "device" else False
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], "cpu")
        if name == "__get__":
            return placed(function(*args), on_gpu)
        if name in ("device", "_parse_to") or name in MAY_MIX - {"__getitem__"}:
            return function(*args, **kwargs)
        if str(kwargs.get("device")).startswith("cuda"):
            return placed(function(*args, **kwargs | {"device": "cpu"}).clone(), True)
        if on_gpu:
            assert name not in ("numpy", "__array__"), "numpy cannot read a GPU's memory"
            local = [tensor for tensor in tensors if tensor.ndim and not remote(tensor)]
            assert not local or (name in MAY_MIX and remote(args[0])), f"{name} mixes devices"
            self.waits += name in WAITS
            return placed(function(*args, **kwargs), True)
        return function(*args, **kwargs)

    def _move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], torch.Tensor):
            dtype, target = args[0].dtype, remote(args[0])
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            target = remote(tensor) if device is None else device.type == "cuda"
        self.waits += remote(tensor) and not target
        return placed(tensor.to(dtype or tensor.dtype, copy=copy or target != remote(tensor)), target)
