"""Operations on a batch's values, which are arrays, or dicts and tuples of arrays."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pomdp_rl.core.arrays import as_numpy, is_tensor, library_of


def merged(mask: np.ndarray, new: Any, old: Any) -> Any:
    """Of two batches, the members of ``new`` where ``mask`` is set, and else those of ``old``."""
    if isinstance(new, dict):
        return {key: merged(mask, x, old[key]) for key, x in new.items()}
    if isinstance(new, tuple):
        return tuple(merged(mask, *pair) for pair in zip(new, old, strict=True))
    if is_tensor(new):
        if new.itemsize > 1 and not new.dtype.is_signed:  # CUDA has no ``where`` for such integers
            as_bytes = (x.to(new.dtype)[..., None].view(library_of(x).uint8) for x in (new, old))
            return merged(mask, *as_bytes).view(new.dtype)[..., 0]
        return new.where(as_tensors(mask, new.device).view(-1, *[1] * (new.ndim - 1)), old)
    if new.shape != old.shape:
        new, old = as_objects(new), as_objects(old)
    result, rows = old.astype(np.result_type(new, old)), mask.nonzero()[0]
    result[rows] = new.take(rows, axis=0)
    return result


def merged_info(mask: np.ndarray, new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """As ``merged``. A key that one of the two lacks is 0 or false for its members."""
    blank = {key: np.zeros_like(x) for key, x in (new | old).items()}
    return merged(mask, blank | new, blank | old)


def put_member(batch: Any, row: int, member: Any) -> None:
    """Write one member's value into a batch."""
    if isinstance(batch, dict | tuple):
        for key in batch if isinstance(batch, dict) else range(len(batch)):
            put_member(batch[key], row, member[key])
    else:
        batch[row] = as_tensors(member, batch.device) if is_tensor(batch) else member


def as_objects(values: Any) -> np.ndarray:
    """An array with one entry for each member, whatever the shapes of their values."""
    return np.fromiter(values, object, len(values))


def device_of(values: Any) -> Any:
    """The device of a batch of torch tensors, or None for any other batch."""
    while isinstance(values, Mapping | tuple) and len(values):
        values = next(iter(values.values())) if isinstance(values, Mapping) else values[0]
    return values.device if is_tensor(values) else None


def from_tensors(values: Any) -> Any:
    """The same values with NumPy arrays in place of torch tensors."""
    if isinstance(values, np.ndarray):
        return values
    return _mapped(as_numpy, values)


def as_tensors(values: Any, device: Any) -> Any:
    """Copies of arrays or tensors, as torch tensors on that device."""
    copy = partial(sys.modules["torch"].asarray, device=device, copy=True, requires_grad=False)
    return _mapped(copy, values)


def _mapped(function: Callable[[Any], Any], values: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _mapped(function, x) for key, x in values.items()}
    if isinstance(values, tuple):
        return tuple(_mapped(function, x) for x in values)
    return function(values)
