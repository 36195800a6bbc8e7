"""Turn a mission into a box of blocks.

The box holds all that the mission draws, with one layer of plain flat world around it. The kernels
clamp their lookups to the box, which continues that layer for ever.
"""

import math

import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.missions import classroom
from pomdp_rl.envs.missions.description import Cell, Classroom, Cuboid, Mission
from pomdp_rl.envs.voxel.blocks import block_id

MAX_HEIGHT = 62  # the renderer keeps a column of cells in the bits of one integer
MAX_SIDE = 256


class Terrain:
    """One mission's box: its lowest cell ``origin`` and its ``shape``, both as (x, y, z)."""

    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        corners = np.array(_corners(mission))
        low, high = corners.min(0) - 1, corners.max(0) + 1
        # What is drawn in the sky needs the ground beneath it, to land on.
        low[1] = min(low[1], len(mission.layers) - 1)
        self.origin: Cell = tuple(low.tolist())
        self.shape: Cell = tuple((high - low + 1).tolist())
        if self.shape[1] > MAX_HEIGHT or max(self.shape) > MAX_SIDE:
            raise UserError(
                f"The mission spans {self.shape} cells in x, y and z; "
                f"the limit is {(MAX_SIDE, MAX_HEIGHT, MAX_SIDE)}."
            )
        heights = range(self.origin[1], self.origin[1] + MAX_HEIGHT)
        self._flat = np.array([block_id(_layer(mission, y)) for y in heights], np.uint8)

    def build(self, blocks: np.ndarray, seed: int) -> tuple[float, float, float]:
        """Fill ``blocks``, at least as large as the box, and return the start within it."""
        blocks[:] = self._flat[: blocks.shape[1], None]
        start = self._mission.start
        ox, oy, oz = self.origin
        for decorator in self._mission.decorators:
            if isinstance(decorator, Classroom):
                cuboids, start = classroom.generate(decorator, seed)
            else:
                cuboids = [decorator]
            for (x1, y1, z1), (x2, y2, z2), block in cuboids:
                blocks[x1 - ox : x2 - ox + 1, y1 - oy : y2 - oy + 1, z1 - oz : z2 - oz + 1] = (
                    block_id(block)
                )
        return start[0] - ox, start[1] - oy, start[2] - oz


def _layer(mission: Mission, y: int) -> str:
    return mission.layers[max(y, 0)] if y < len(mission.layers) else "air"


def _corners(mission: Mission) -> list[Cell]:
    corners: list[Cell] = []
    for decorator in mission.decorators:
        corners += decorator[:2] if isinstance(decorator, Cuboid) else classroom.bounds(decorator)
    if mission.is_fixed:
        x, y, z = map(math.floor, mission.start)
        corners += [(x, y, z), (x, y + 2, z)]
    return corners
