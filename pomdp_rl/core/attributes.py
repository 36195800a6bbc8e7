"""The state of an object that names it, as in ``checkpoint_attributes = ("_cell", "_steps")``."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def has_state(owner: object) -> bool:
    return hasattr(owner, "checkpoint_attributes")


def state_of(owner: Any, names: Iterable[str] | None = None) -> dict[str, Any]:
    """It shares memory with its owner."""
    names = owner.checkpoint_attributes if names is None else names
    values = {name: getattr(owner, name) for name in names}
    return {name: state_of(x) if has_state(x) else x for name, x in values.items()}


def restore(owner: Any, state: dict[str, Any]) -> None:
    for name, value in state.items():
        present = getattr(owner, name, None)
        if has_state(present):
            restore(present, value)
        elif isinstance(present, np.ndarray) and present.dtype.names:
            # A stored record is unaligned, and may be of a release with other fields.
            for field in {*value.dtype.names} & {*present.dtype.names}:
                present[field] = value[field]
        else:
            setattr(owner, name, value)
