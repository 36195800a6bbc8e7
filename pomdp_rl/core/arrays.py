"""Treat NumPy arrays and torch tensors alike, without importing torch."""

import sys
from typing import Any

import numpy as np


def is_tensor(values: Any) -> bool:
    """Whether this is a torch tensor. There can be none before something has imported torch."""
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def library_of(values: Any) -> Any:
    """torch for a tensor, and otherwise NumPy. They share the names of most functions."""
    return np if isinstance(values, np.ndarray) or not is_tensor(values) else sys.modules["torch"]


def as_numpy(values: Any) -> Any:
    """A tensor as an array on the host. Anything else is left as it is."""
    return values.numpy(force=True) if is_tensor(values) else values
