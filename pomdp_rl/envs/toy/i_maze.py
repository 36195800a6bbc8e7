"""``pomdp_rl/IMaze-v0`` (Oh et al., 2016, arXiv 1605.09128): a tile at one end names the goal."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from gymnasium.vector import AutoresetMode

from pomdp_rl.core.errors import require_between
from pomdp_rl.envs.minecraft.env import VoxelEnv, VoxelVectorEnv
from pomdp_rl.envs.minecraft.missions.description import (
    WALK_AND_TURN,
    Command,
    Cuboid,
    Limit,
    Mission,
    Touch,
)

SIZE = 32
TRAINING_LENGTHS = 5, 7, 9
MIN_LENGTH, MAX_LENGTH = 3, 80
YELLOW, GREEN, RED, BLUE = "gold_block", "emerald_block", "redstone_block", "lapis_block"
PITCHES = 0.0, 45.0
FLOOR, ARM = 9, 2  # the floor's y, and the cells on each side of a bar's middle


def i_mazes(length: int | Sequence[int], random_pose: bool) -> list[Mission]:
    """A mission for each length, colour of tile and first pose."""
    lengths: Any = length if isinstance(length, list | tuple) and length else [length]
    for each in lengths:
        require_between(MIN_LENGTH, MAX_LENGTH, length=each)
    steps = 50 if max(lengths) <= max(TRAINING_LENGTHS) else 100
    poses = product((0.0, 90.0, 180.0, 270.0), PITCHES) if random_pose else [(0.0, 0.0)]
    variants = product(poses, lengths, (YELLOW, GREEN))
    return [_maze(each, tile, steps, *pose) for pose, each, tile in variants]


def _maze(length: int, tile: str, steps: int, yaw: float, pitch: float) -> Mission:
    far, feet, top = length - 1, FLOOR + 1, FLOOR + 3
    to_red = 1.0 if tile == YELLOW else -1.0
    marks = (ARM, 0, tile), (ARM, far, RED), (-ARM, far, BLUE)
    return Mission(
        layers=("sandstone",) * feet + ("cobblestone",) * 4,
        decorators=(
            Cuboid((0, feet, 0), (0, top, far), "air"),
            *(Cuboid((-ARM, feet, z), (ARM, top, z), "air") for z in (0, far)),
            *(Cuboid((x, FLOOR, z), (x, FLOOR, z), block) for x, z, block in marks),
        ),
        start=(0.5, feet, 0.5),
        yaw=yaw,
        pitch=pitch,
        aspect_ratio=1.0,
        movement="grid",
        turn_degrees_per_second=180.0,
        command_reward=-2 / steps,
        death_reward=0.0,
        touches=(Touch((RED,), to_red), Touch((BLUE,), -to_red)),
        tick_limit=None,
        command_limit=Limit(steps, 0.0),
        commands=(*WALK_AND_TURN, Command("look", -1), Command("look", 1)),
        pitch_range=PITCHES,
    )


class IMazeEnv(VoxelEnv):
    """An I-shaped maze, where a tile at the start says which far end pays.

    Args:
        length: Cells from bar to bar, both included; or several, of which each episode draws one.
        random_pose: Start with any of the eight views, and not level, facing the corridor.
    """

    def __init__(
        self,
        length: int | Sequence[int] = TRAINING_LENGTHS,
        size: int = SIZE,
        random_pose: bool = False,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(i_mazes(length, random_pose), size, render_mode=render_mode)


class IMazeVectorEnv(VoxelVectorEnv):
    """A batch of ``IMazeEnv``."""

    def __init__(
        self,
        num_envs: int = 1,
        length: int | Sequence[int] = TRAINING_LENGTHS,
        size: int = SIZE,
        random_pose: bool = False,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        mazes = i_mazes(length, random_pose)
        super().__init__(
            mazes, num_envs, size, render_mode=render_mode, autoreset_mode=autoreset_mode
        )
