"""Convert an observation to the shapes and types of its space, or say why it does not fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from pomdp_rl.core.arrays import as_numpy, is_tensor

Fault = Callable[[str], Exception]  # makes the error for a description of what is wrong


def fitted(value: Any, space: spaces.Space, fault: Fault, name: str = "observation") -> Any:
    """``value`` in the shapes and types of ``space``. It may share memory with ``value``.

    A torch tensor that has them already is left as it is.
    """
    if space.shape is not None:
        if not isinstance(value, np.ndarray) and is_tensor(value):
            if value.shape == space.shape and str(value.dtype) == f"torch.{space.dtype}":
                return value
            value = as_numpy(value)
        return _array(np.asarray(value), space, fault, name)
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return value
    keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    try:
        members = {key: value[key] for key in keys}
    except (KeyError, IndexError, TypeError) as error:
        raise fault(f"The {name} lacks a part of its space: {error!r}.") from error
    parts = {key: fitted(x, space[key], fault, f"{name}[{key!r}]") for key, x in members.items()}
    return parts if isinstance(space, spaces.Dict) else tuple(parts.values())


def _array(array: np.ndarray, space: spaces.Space, fault: Fault, name: str) -> np.ndarray:
    if array.shape == space.shape and array.dtype == space.dtype:
        return array
    if array.shape != space.shape:
        raise fault(f"The {name} has shape {array.shape}, and its space {space.shape}.")
    if array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(space.dtype)
        if cast.dtype.kind == "f" or (cast == array).all():
            return cast
    raise fault(f"The {name} holds {array.dtype} values that are no {space.dtype}.")
