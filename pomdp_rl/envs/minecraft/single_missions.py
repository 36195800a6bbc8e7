"""``pomdp_rl/Basic-v0`` and ``pomdp_rl/CliffWalking-v0``, of Romac and Béraud, 2019."""

from typing import Any

from gymnasium.vector import AutoresetMode

from pomdp_rl.core.errors import require_between
from pomdp_rl.envs.minecraft.env import VoxelEnv, VoxelVectorEnv
from pomdp_rl.envs.minecraft.missions.description import Mission, Movement
from pomdp_rl.envs.minecraft.missions.parser import bundled_mission, bundled_root, describe

SIZE = 60
CLIFF_LENGTH, MAX_CLIFF_LENGTH = 8, 60


def cliff_mission(length: int) -> Mission:
    """The bundled mission, stretched. The limit of 70 steps stays."""
    require_between(2, MAX_CLIFF_LENGTH, length=length)
    root = bundled_root("cliff_walking")
    for shape in root.all("ServerSection", "ServerHandlers", "DrawingDecorator", "*"):
        for name, text in shape.element.items():
            if name.startswith("z") and int(text) >= CLIFF_LENGTH:
                shape.element.set(name, str(int(text) + length - CLIFF_LENGTH))
    return describe(root)


class BasicEnv(VoxelEnv):
    """Find the goal in one room."""

    def __init__(
        self,
        size: int = SIZE,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
        **malmo: Any,
    ) -> None:
        super().__init__(bundled_mission("basic"), size, movement, backend, render_mode, **malmo)


class BasicVectorEnv(VoxelVectorEnv):
    """A batch of ``BasicEnv``."""

    def __init__(
        self,
        num_envs: int = 1,
        size: int = SIZE,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **malmo: Any,
    ) -> None:
        missions = [bundled_mission("basic")]
        super().__init__(
            missions, num_envs, size, movement, backend, render_mode, autoreset_mode, **malmo
        )


class CliffWalkingEnv(VoxelEnv):
    """Follow a path over lava to the diamond block."""

    def __init__(
        self,
        size: int = SIZE,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
        length: int = CLIFF_LENGTH,
        **malmo: Any,
    ) -> None:
        super().__init__(cliff_mission(length), size, movement, backend, render_mode, **malmo)


class CliffWalkingVectorEnv(VoxelVectorEnv):
    """A batch of ``CliffWalkingEnv``."""

    def __init__(
        self,
        num_envs: int = 1,
        size: int = SIZE,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        length: int = CLIFF_LENGTH,
        **malmo: Any,
    ) -> None:
        missions = [cliff_mission(length)]
        super().__init__(
            missions, num_envs, size, movement, backend, render_mode, autoreset_mode, **malmo
        )
