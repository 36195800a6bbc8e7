"""Where a replay's frames lie: in memory, in a memory-mapped file, or on the GPU."""

import math
import os
import shutil
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.files import writing

ReplayStorage = Literal["memory", "disk", "device"]


def allocate(
    like: dict[str, Tensor], steps: int, storage: ReplayStorage, folder: Path, device: torch.device
) -> dict[str, Tensor]:
    """Empty columns of ``steps`` rows shaped as in ``like``. Memory is taken as they fill."""
    shapes = {key: (steps, *x.shape[1:]) for key, x in like.items()}
    needed = sum(math.prod(shapes[key]) * x.itemsize for key, x in like.items())
    refusal = f"A replay of {steps:,} steps needs {needed / 1e9:,.1f} GB"
    if storage != "disk":
        place = device if storage == "device" else "cpu"
        try:
            return {k: torch.empty(shapes[k], dtype=x.dtype, device=place) for k, x in like.items()}
        except torch.OutOfMemoryError:
            raise UserError(
                f"{refusal}, which {place} lacks. Set data.replay_storage to memory or disk."
            ) from None
    columns = {}
    with writing(folder / "replay"):
        if needed > (free := shutil.disk_usage(folder).free):
            raise UserError(f"{refusal}, and {free / 1e9:,.1f} GB is free on the disk of {folder}.")
        for key, x in like.items():
            with tempfile.TemporaryFile(dir=folder) as file:  # nameless, so a kill leaves nothing
                # Claim the space now. A write to a mapped page on a full disk kills by SIGBUS.
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, math.prod(shapes[key]) * x.itemsize)
                dtype = torch.empty(0, dtype=x.dtype).numpy().dtype
                mapped = np.memmap(file, dtype, "w+", shape=shapes[key])
            columns[key] = torch.from_numpy(mapped)
    return columns
