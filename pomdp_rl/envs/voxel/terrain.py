"""Turn a mission into a box of blocks.

The box holds all that the mission draws, with one layer of plain flat world around it. The kernels
clamp their lookups to the box, which continues that layer for ever.
"""

import math
from collections.abc import Iterator

import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.missions import classroom, maze
from pomdp_rl.envs.missions.description import Cell, Classroom, Cuboid, Maze, Mission, Point
from pomdp_rl.envs.voxel.blocks import BLOCK_IDS

MAX_HEIGHT = 62  # the renderer keeps a column of cells in the bits of one integer
MAX_SIDE = 256
_OPEN = [BLOCK_IDS[name] for name in ("air", "water", "lava")]


class Terrain:
    """One mission's box: its lowest cell ``origin`` and its ``shape``, both as (x, y, z)."""

    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        extents = [*_extents(mission)]
        low = [min(x.low[axis] for x in extents) - 1 for axis in range(3)]
        high = [max(x.high[axis] for x in extents) + 1 for axis in range(3)]
        # What is drawn in the sky needs the ground beneath it, to land on. Air there needs no room.
        low[1] = min(low[1], len(mission.layers) - 1)
        built = [x.high[1] + 1 for x in extents if x.block != "air"]
        high[1] = min(high[1], max(len(mission.layers), *built))
        self.origin: Cell = low[0], low[1], low[2]
        self.shape = tuple(last - first + 1 for first, last in zip(low, high, strict=True))
        if self.shape[1] > MAX_HEIGHT or max(self.shape) > MAX_SIDE:
            raise UserError(
                f"{mission.name} spans {self.shape} cells in x, y and z, counting its start, the "
                f"ground below and a margin; the limit is {(MAX_SIDE, MAX_HEIGHT, MAX_SIDE)}."
            )
        heights = range(self.origin[1], self.origin[1] + MAX_HEIGHT)
        self._flat = np.array([BLOCK_IDS[_layer(mission, y)] for y in heights], np.uint8)
        self._fixed: np.ndarray | None = None
        if mission.is_fixed:
            self._draw_once()

    def build(self, blocks: np.ndarray, seed: int) -> tuple[Point, Point]:
        """Fill ``blocks``, at least as large as the box. Returns the start and any maze's end."""
        blocks[:] = self._flat[: blocks.shape[1], None]
        start = goal = self._mission.start
        if self._fixed is not None:
            blocks[*map(slice, self.shape)] = self._fixed
            return self.within(start), self.within(goal)
        ox, oy, oz = self.origin
        for decorator in self._mission.decorators:
            if isinstance(decorator, Cuboid):
                cuboids = [decorator]
            elif isinstance(decorator, Classroom):
                cuboids, start, _ = classroom.generate(decorator, seed)
            else:
                cuboids, start, end = maze.generate(decorator, seed)
                goal = end or goal
            for (x1, y1, z1), (x2, y2, z2), block in cuboids:
                blocks[x1 - ox : x2 - ox + 1, y1 - oy : y2 - oy + 1, z1 - oz : z2 - oz + 1] = (
                    BLOCK_IDS[block]
                )
        return self.within(start), self.within(goal)

    def within(self, point: Point) -> Point:
        return point[0] - self.origin[0], point[1] - self.origin[1], point[2] - self.origin[2]

    def _draw_once(self) -> None:
        blocks = np.empty(self.shape, np.uint8)
        x, y, z = map(math.floor, self.build(blocks, seed=0)[0])
        self._fixed = blocks
        if blocks[x, y + 1, z] not in _OPEN:
            raise UserError(
                f"{self._mission.name}: the Placement {self._mission.start} buries the player in "
                f"{[*BLOCK_IDS][blocks[x, y + 1, z]]}. Move it, or draw air there."
            )


def _layer(mission: Mission, y: int) -> str:
    return mission.layers[max(y, 0)] if y < len(mission.layers) else "air"


def _extents(mission: Mission) -> Iterator[Cuboid]:
    for decorator in mission.decorators:
        if isinstance(decorator, Cuboid):
            yield decorator
        elif isinstance(decorator, Maze):
            yield from maze.extent(decorator)
        else:
            yield Cuboid(*classroom.bounds(decorator), classroom.WALL)
    if mission.is_fixed:
        x, y, z = map(math.floor, mission.start)
        yield Cuboid((x, y, z), (x, y + 2, z), "player")
