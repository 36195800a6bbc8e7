"""``pomdp_rl/Curriculum-v0``: the five Minecraft levels of Jin et al., 2017."""

from collections.abc import Mapping
from typing import Any

from gymnasium.vector import AutoresetMode

from pomdp_rl.core.errors import require_one_of
from pomdp_rl.envs.minecraft.env import VoxelEnv, VoxelVectorEnv
from pomdp_rl.envs.minecraft.missions.description import Mission, Movement
from pomdp_rl.envs.minecraft.missions.parser import bundled_mission

LEVELS = (1, 2, 3, 4, 5)


def _missions() -> list[Mission]:
    return [bundled_mission(f"level_{n}") for n in LEVELS]


def _mission_number(level: int) -> int:
    require_one_of(LEVELS, level=level)
    return LEVELS.index(level)


class CurriculumEnv(VoxelEnv):
    """One level of the Minecraft curriculum."""

    def __init__(
        self,
        level: int = 1,
        size: int = 84,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
        **malmo: Any,
    ) -> None:
        super().__init__(
            _missions()[_mission_number(level)], size, movement, backend, render_mode, **malmo
        )


class CurriculumVectorEnv(VoxelVectorEnv):
    """A batch of ``CurriculumEnv``, whose members can each change level at a reset."""

    switchable_settings = frozenset({"level"})

    def __init__(
        self,
        num_envs: int = 1,
        level: int = 1,
        size: int = 84,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **malmo: Any,
    ) -> None:
        super().__init__(
            _missions(), num_envs, size, movement, backend, render_mode, autoreset_mode, **malmo
        )
        self.set_attr("next_settings", [{"level": level}] * num_envs)

    def mission_number(self, settings: Mapping[str, Any]) -> int:
        """The mission of the ``level`` among these keywords."""
        return _mission_number(settings.get("level", 1))
