"""Turn a mission into a box of blocks."""

import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.minecraft.blocks import BLOCK_IDS
from pomdp_rl.envs.minecraft.missions import classroom, maze
from pomdp_rl.envs.minecraft.missions.description import Classroom, Maze, Mission, Point
from pomdp_rl.envs.minecraft.voxel.extent import MAX_SHAPE, box_of, flat_layers
from pomdp_rl.envs.minecraft.voxel.flood import is_open
from pomdp_rl.envs.minecraft.voxel.shapes import cell, draw


class Terrain:
    """One mission's box: its lowest cell ``origin`` and its ``shape``, both as (x, y, z)."""

    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        box = box_of(mission)
        self.origin, self.shape = box.low, box.shape
        self._flat = flat_layers(mission, self.origin[1], MAX_SHAPE[1])
        self._fixed: np.ndarray | None = None
        if mission.is_fixed:
            self._draw_once()

    def build(self, blocks: np.ndarray, seed: int) -> tuple[Point, Point]:
        """Fill ``blocks``, at least as large as the box. Returns the start and any maze's end."""
        blocks[:] = self._flat[: blocks.shape[1]]
        start = goal = self._mission.start
        if self._fixed is not None:
            blocks[*map(slice, self.shape)] = self._fixed
            return self.within(start), self.within(goal)
        for decorator in self._mission.decorators:
            if isinstance(decorator, Classroom):
                cuboids, start, _ = classroom.generate(decorator, seed)
            elif isinstance(decorator, Maze):
                cuboids, start, end = maze.generate(decorator, seed)
                goal = end or goal
            else:
                draw(blocks, self.origin, decorator)
                continue
            for cuboid in cuboids:
                draw(blocks, self.origin, cuboid)
        return self.within(start), self.within(goal)

    def within(self, point: Point) -> Point:
        """A point of the mission, measured from the box's lowest corner."""
        return point[0] - self.origin[0], point[1] - self.origin[1], point[2] - self.origin[2]

    def _draw_once(self) -> None:
        mission, blocks = self._mission, np.empty(self.shape, np.uint8)
        x, y, z = cell(self.build(blocks, seed=0)[0])
        self._fixed = blocks
        if not is_open(blocks[x, y + 1, z]):
            raise UserError(
                f"{mission.start_source or mission.name} buries the player in "
                f"{[*BLOCK_IDS][blocks[x, y + 1, z]]}. Move it, or draw air there."
            )
