"""Choose the box of cells that holds a mission's world, or refuse a world that none can hold.

The box has a margin of one layer, which the kernels continue for ever. It must hold the start,
every block, and the air that the player can reach. Other air is held if it shows and fits.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.minecraft.blocks import BLOCK_IDS
from pomdp_rl.envs.minecraft.missions import classroom, maze
from pomdp_rl.envs.minecraft.missions.description import (
    Cell,
    Classroom,
    Cuboid,
    Maze,
    Mission,
    Shape,
)
from pomdp_rl.envs.minecraft.voxel import flood
from pomdp_rl.envs.minecraft.voxel.physics import TICKS_PER_STEP
from pomdp_rl.envs.minecraft.voxel.shapes import (
    EVERYWHERE,
    FAR,
    Box,
    bounds,
    cell,
    draw,
    is_air,
    joined,
    part_in,
)

MAX_SIDE = 256
MAX_SHAPE = MAX_SIDE, 300, MAX_SIDE
# A drawing this small is held whole. Checkpoints hold such boxes, so they must not change.
_SMALL_SHAPE = MAX_SIDE, 62, MAX_SIDE
_MOST_CELLS_PER_STEP = 1.5  # a walk covers 1.1
_UNKNOWN = "water"  # stands for a random layout's cells, since it can be crossed and climbed


class _Part(NamedTuple):
    shape: Shape
    source: str


def box_of(mission: Mission) -> Box:
    """The cells that a mission's world needs, refusing a world that is too large."""
    parts = [*_parts(mission)]
    start = _start(mission)
    body = start.between(start.low[1], start.high[1] + 2 * mission.is_fixed)
    built = [bounds(x.shape) for x in parts if not is_air(x.shape)]
    top = max(len(mission.layers), *(x.high[1] + 1 for x in (body, *built)))
    whole = _with_margin(mission, joined(body, *(bounds(x.shape) for x in parts)))
    whole = whole.clipped(EVERYWHERE.between(-FAR, top))
    if _fits(whole, _SMALL_SHAPE):
        return whole

    core = _with_margin(mission, body)
    if not _fits(core):
        raise _too_big(mission.start_source or mission.name, core)
    for shape, source in parts:
        if not is_air(shape) and not _fits(core := joined(core, bounds(shape).grown(1, 1, 1))):
            raise _too_big(source, core)
    return _Caves(mission, parts, core).box()


def flat_layers(mission: Mission, bottom: int, count: int) -> np.ndarray:
    """``(count, 1)``: the flat world's blocks, upward from a height."""
    layers = *mission.layers, "air"
    names = (layers[min(max(y, 0), len(layers) - 1)] for y in range(bottom, bottom + count))
    return np.array([[BLOCK_IDS[name]] for name in names], np.uint8)


class _Caves:
    """The air that is cut into the flat world. Air above it needs no room."""

    def __init__(self, mission: Mission, parts: list[_Part], core: Box) -> None:
        self._mission, self._parts, self._core = mission, parts, core
        self._start = _start(mission)
        surface = max((y for y, block in enumerate(mission.layers) if block != "air"), default=-1)
        self._ground = EVERYWHERE.between(0, surface)
        caves = (part_in(x.shape, self._ground) for x in parts if is_air(x.shape))
        self._all = joined(core, *(x.grown(1, 1, 1) for x in caves if x))

    def box(self) -> Box:
        needed = self._walked()
        window = _window(needed, self._all)
        blocks, is_cave = self._sketch(window)
        shown = is_cave & flood.seen(blocks, self._start.slices(window.low))
        # Outer layers that repeat need no room either, since the margin goes on for ever.
        low, high = [*needed.low], [*needed.high]
        for axis, origin in enumerate(window.low):
            changes = origin + _layers_with(np.diff(shown, axis=axis), axis)
            low[axis], high[axis] = min([low[axis], *changes]), max([high[axis], *changes + 1])
        return Box(cell(low), cell(high))

    def _walked(self) -> Box:
        """The box that the blocks and the reachable caves need."""
        core, horizon = self._core, _horizon(self._mission, self._start)
        window = core.grown(*np.subtract(MAX_SHAPE, core.shape).tolist())
        window = window.clipped(self._all).clipped(horizon)
        blocks, is_cave = self._sketch(window)
        walked = flood.walked(blocks, self._start.slices(window.low))
        caves = _around(walked & is_cave, window.low)
        needed = joined(core, caves.grown(1, 1, 1)) if caves else core
        needed = needed if _fits(needed) else core

        # A player who can leave the box may come upon any cave outside it, at those heights.
        inside = needed.grown(-1, 0, -1)
        walked[inside.slices(window.low)] = False
        if not (outside := _around(walked, window.low)):
            return needed
        heights = horizon.between(outside.low[1] - 1, outside.high[1] + 1).clipped(self._ground)
        met = [
            (walked[cave.slices(window.low)].any(), max(joined(core, cave).shape), cave, source)
            for shape, source in self._parts
            if min(heights.shape) > 0 and is_air(shape) and (cave := part_in(shape, heights))
            if joined(inside, cave).shape[::2] != inside.shape[::2]
        ]
        if met:
            *_, cave, source = max(met)
            raise _too_big(source, joined(core, cave.grown(1, 1, 1), *filter(None, [caves])))
        return needed

    def _sketch(self, window: Box) -> tuple[np.ndarray, np.ndarray]:
        """Its blocks, and which of its cells are caves."""
        flat = flat_layers(self._mission, window.low[1], window.shape[1])
        blocks = np.broadcast_to(flat, window.shape).copy()
        for part in self._parts:
            draw(blocks, window.low, part.shape)
        return blocks, (blocks == BLOCK_IDS["air"]) & (flat != BLOCK_IDS["air"])


def _parts(mission: Mission) -> Iterator[_Part]:
    """Shapes that cover whatever any episode draws."""
    sources = mission.sources or [mission.name] * len(mission.decorators)
    for decorator, source in zip(mission.decorators, sources, strict=True):
        if isinstance(decorator, Maze):
            air, columns = maze.extent(decorator)
            shapes: list[Shape] = [air, columns._replace(block=_UNKNOWN)]
        elif isinstance(decorator, Classroom):
            _, walls, rooms = classroom.shell(decorator)
            around = Cuboid(*classroom.bounds(decorator), _UNKNOWN)
            shapes = [around, walls, rooms._replace(block=_UNKNOWN)]
        else:
            shapes = [decorator]
        yield from (_Part(shape, source) for shape in shapes)


def _start(mission: Mission) -> Box:
    """Where the feet may be at first, or the cells that they stand on."""
    for decorator in reversed(mission.decorators):
        if isinstance(decorator, Maze):
            return bounds(maze.extent(decorator)[-1])
        if isinstance(decorator, Classroom):
            return bounds(classroom.shell(decorator)[-1])
    return Box(cell(mission.start), cell(mission.start))


def _horizon(mission: Mission, start: Box) -> Box:
    """As far as the limits on time and commands let the player go."""
    steps = [mission.command_limit.count] if mission.command_limit else []
    steps += [math.ceil(mission.tick_limit.count / TICKS_PER_STEP)] if mission.tick_limit else []
    cells = math.ceil(_MOST_CELLS_PER_STEP * max(min([*steps, FAR]), 1)) + 1
    return start.grown(cells, FAR, cells)


def _with_margin(mission: Mission, box: Box) -> Box:
    box = box.grown(1, 1, 1)
    # What is in the sky needs the ground beneath it, to land on.
    return box.between(min(box.low[1], len(mission.layers) - 1), box.high[1])


def _window(needed: Box, wanted: Box) -> Box:
    """As much of ``wanted`` as the limit allows, with ``needed`` near the middle."""
    middle = (np.add(*needed) + 1 - MAX_SHAPE) // 2
    low = np.maximum(np.minimum(middle, np.add(wanted.high, 1) - MAX_SHAPE), wanted.low)
    return Box(cell(low), cell(low + MAX_SHAPE - 1)).clipped(wanted)


def _layers_with(marks: np.ndarray, axis: int) -> np.ndarray:
    return np.flatnonzero(marks.any(tuple({0, 1, 2} - {axis})))


def _around(marks: np.ndarray, origin: Cell) -> Box | None:
    x, y, z = (origin[axis] + _layers_with(marks, axis) for axis in range(3))
    return Box(cell((x[0], y[0], z[0])), cell((x[-1], y[-1], z[-1]))) if len(x) else None


def _fits(box: Box, limit: Cell = MAX_SHAPE) -> bool:
    return all(side <= most for side, most in zip(box.shape, limit, strict=True))


def _too_big(source: str, box: Box) -> UserError:
    return UserError(
        f"{source} makes the world span {box.shape} cells in x, y and z, counting the start, the "
        f"ground below and a margin; the limit is {MAX_SHAPE}."
    )
