"""Tensors on any device, at any precision."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor


def to_device(values: Tensor | np.ndarray, device: torch.device) -> Tensor:
    """Copy to a device. On CUDA the host does not wait, and may reuse its memory at once."""
    values = torch.as_tensor(values)
    if values.device == device:
        return values
    if device.type == "cuda" and values.is_cpu:
        values = values.contiguous().pin_memory()  # only pinned memory is copied in the background
    return values.to(device, non_blocking=device.type in ("cuda", "meta"))


def without_autocast(device: torch.device) -> AbstractContextManager:
    """Keep float32 under mixed precision. It costs next to nothing where that is off."""
    is_on = device.type != "meta" and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else nullcontext()
