"""Flood fills that find every cell a player might walk to or see, and a few more."""

import numpy as np
from numba import njit

from pomdp_rl.envs.minecraft.blocks import BLOCK_IDS

_NEIGHBOURS = (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)
_OPEN = "air", "water", "lava"


def is_open(blocks: np.ndarray) -> np.ndarray:
    """Mark the cells where nothing stops a body."""
    return _among(blocks, *_OPEN)


def walked(blocks: np.ndarray, start: tuple[slice, ...]) -> np.ndarray:
    """Mark where the feet might get, given room for the head and ground or water to rise off."""
    has_room, is_filled = is_open(blocks), ~_among(blocks, "air")
    has_room[:, :-1] &= has_room[:, 1:]
    can_rise = is_filled.copy()
    can_rise[:, 1:] |= is_filled[:, :-1]
    can_rise[:, :-1] |= is_filled[:, 1:]
    return _flood(has_room, can_rise, _marked(blocks, start))


def seen(blocks: np.ndarray, start: tuple[slice, ...]) -> np.ndarray:
    """Mark the cells that no opaque wall seals off."""
    is_clear = _among(blocks, *_OPEN, "glass", "barrier")
    return _flood(is_clear, np.ones_like(is_clear), _marked(blocks, start))


def _among(blocks: np.ndarray, *names: str) -> np.ndarray:
    return np.logical_or.reduce([blocks == BLOCK_IDS[name] for name in names])


def _marked(blocks: np.ndarray, cells: tuple[slice, ...]) -> np.ndarray:
    marks = np.zeros(blocks.shape, bool)
    marks[cells] = True
    return marks


def _flood(can_enter: np.ndarray, can_rise: np.ndarray, found: np.ndarray) -> np.ndarray:
    sources = np.argwhere(found)  # here, since numba takes seconds to compile it
    waiting = np.empty((found.size, 3), np.int16)
    waiting[: len(sources)] = sources
    _spread(can_enter, can_rise, found, waiting, len(sources))
    return found


@njit(cache=True)
def _spread(
    can_enter: np.ndarray, can_rise: np.ndarray, found: np.ndarray, waiting: np.ndarray, count: int
) -> None:
    size_x, size_y, size_z = found.shape
    while count:
        count -= 1
        from_x, from_y, from_z = waiting[count]
        for dx, dy, dz in _NEIGHBOURS:
            x, y, z = from_x + dx, from_y + dy, from_z + dz
            if not (0 <= x < size_x and 0 <= y < size_y and 0 <= z < size_z) or found[x, y, z]:
                continue
            if can_enter[x, y, z] and (dy < 1 or can_rise[from_x, from_y, from_z]):
                found[x, y, z] = True
                waiting[count, 0], waiting[count, 1], waiting[count, 2] = x, y, z
                count += 1
