"""``pomdp_rl/Basic-v0`` and ``pomdp_rl/CliffWalking-v0``, of Romac and Béraud, 2019."""

from gymnasium.vector import AutoresetMode

from pomdp_rl.envs.missions.description import Movement
from pomdp_rl.envs.missions.parser import bundled_mission
from pomdp_rl.envs.voxel.env import VoxelEnv, VoxelVectorEnv

SIZE = 60


class _SingleEnv(VoxelEnv):
    mission_name: str

    def __init__(
        self,
        size: int = SIZE,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
    ) -> None:
        super().__init__(bundled_mission(self.mission_name), size, movement, backend, render_mode)


class _SingleVectorEnv(VoxelVectorEnv):
    mission_name: str

    def __init__(
        self,
        num_envs: int = 1,
        size: int = SIZE,
        movement: Movement = "grid",
        backend: str = "simulator",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        missions = [bundled_mission(self.mission_name)]
        super().__init__(missions, num_envs, size, movement, backend, render_mode, autoreset_mode)


class BasicEnv(_SingleEnv):
    mission_name = "basic"


class BasicVectorEnv(_SingleVectorEnv):
    mission_name = "basic"


class CliffWalkingEnv(_SingleEnv):
    mission_name = "cliff_walking"


class CliffWalkingVectorEnv(_SingleVectorEnv):
    mission_name = "cliff_walking"
