"""Fail wherever the host would wait for a GPU, whether or not there is one."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

INDEXING = Tensor.__getitem__, Tensor.__setitem__
FROM_PYTHON = torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor


class NoConstants(TorchFunctionMode):
    """Torch skips these copies on the meta device, so they are caught by name."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in INDEXING:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(isinstance(part, list) for part in index):
                raise RuntimeError("A list is copied to the device to index it.")
        result = function(*args, **kwargs or {})
        if function in FROM_PYTHON and result.is_meta:
            raise RuntimeError(f"{function.__name__} copies to the device.")
        return result


class NoCopies(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, Tensor)]
        is_copy = operator.overloadpacket in (torch.ops.aten._to_copy, torch.ops.aten.copy_)
        if is_copy and (kwargs or {}).get("non_blocking"):
            return result
        # Outside a copy, a single number on the host goes along with the kernel's launch.
        if len({x.device for x in tensors if x.dim() or is_copy}) > 1:
            raise RuntimeError(f"{operator} crosses devices.")
        if any(x.dtype == torch.bool for x in tensors) and "index_put" in operator.name():
            raise RuntimeError("A mask's true entries are counted on the host.")
        return result


@contextmanager
def no_synchronisation(device):
    """On ``meta``, tensors have no values, so reading one raises of itself."""
    if device == "meta":
        with NoConstants(), NoCopies():
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
