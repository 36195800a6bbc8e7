"""Move a minibatch to the device that learns."""

from typing import Any

import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor


def to_device(batch: Any, device: torch.device) -> Any:
    """Move a batch made on the CPU. No dtype changes, so frames cross the bus as uint8.

    On CUDA the host does not wait for the copies, and may reuse the batch's memory at once.
    """
    if device.type == "cpu":
        return batch  # walking it would cost a tenth of a small update
    if isinstance(batch, Tensor):
        if device.type == "cuda" and batch.is_cpu:
            # Only pinned memory is copied in the background. An expanded view cannot be pinned.
            return batch.contiguous().pin_memory().to(device, non_blocking=True)
        return batch.to(device)
    if isinstance(batch, tuple) and hasattr(batch, "_fields"):
        return type(batch)(*(to_device(field, device) for field in batch))
    if type(batch) is dict:
        return {key: to_device(value, device) for key, value in batch.items()}
    return move_data_to_device(batch, device)
