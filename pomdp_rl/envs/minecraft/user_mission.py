"""``pomdp_rl/Mission-v0``: the user's own Malmo mission."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gymnasium.vector import AutoresetMode

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.minecraft.env import VoxelEnv, VoxelVectorEnv
from pomdp_rl.envs.minecraft.missions.controls import with_controls
from pomdp_rl.envs.minecraft.missions.description import Mission, Movement
from pomdp_rl.envs.minecraft.missions.parser import read_mission

SIZE = 84


def user_mission(
    xml: str | Path | None, movement: Movement | None = None, actions: Sequence[str] | None = None
) -> Mission:
    """Read the user's mission, with the chosen movement and actions."""
    if not isinstance(xml, str | Path):
        raise UserError(f"xml must be a mission's path, as in data.env_kwargs.xml, not {xml!r}.")
    return with_controls(read_mission(Path(xml).expanduser(), movement), movement, actions)


class MissionEnv(VoxelEnv):
    """The mission in a Malmo XML file.

    Args:
        movement: By default, that of the mission's first handler of movement.
        actions: Some of those that the mission allows, such as ``["move", "turn 1"]``.
    """

    def __init__(
        self,
        xml: str | Path | None = None,
        size: int = SIZE,
        movement: Movement | None = None,
        actions: Sequence[str] | None = None,
        backend: str = "simulator",
        render_mode: str | None = None,
        **malmo: Any,
    ) -> None:
        mission = user_mission(xml, movement, actions)
        super().__init__(mission, size, None, backend, render_mode, **malmo)


class MissionVectorEnv(VoxelVectorEnv):
    """A batch of ``MissionEnv``."""

    def __init__(
        self,
        num_envs: int = 1,
        xml: str | Path | None = None,
        size: int = SIZE,
        movement: Movement | None = None,
        actions: Sequence[str] | None = None,
        backend: str = "simulator",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **malmo: Any,
    ) -> None:
        missions = [user_mission(xml, movement, actions)]
        super().__init__(
            missions, num_envs, size, None, backend, render_mode, autoreset_mode, **malmo
        )
