"""Hand-made missions for the simulator."""

from dataclasses import replace

from pomdp_rl.envs.missions.description import Cuboid, Mission, Touch
from pomdp_rl.envs.voxel.env import VoxelEnv

# An open stone plain. The player stands in the middle of cell (0, 10, 0), facing +z.
PLAIN = Mission(
    layers=("stone",) * 10,
    decorators=(Cuboid((-8, 10, -8), (8, 14, 30), "air"),),
    start=(0.5, 10.0, 0.5),
    yaw=0.0,
    pitch=0.0,
    aspect_ratio=1.0,
    movement="grid",
    turn_degrees_per_second=180.0,
    command_reward=-0.01,
    death_reward=-1.0,
    touches=(Touch(("gold_block",), 1.0),),
    tick_limit=None,
    command_limit=None,
)


class World(VoxelEnv):
    """The plain with some cuboids, already reset. ``position`` is relative to the start."""

    def __init__(self, *cuboids, size=8, **changes):
        decorators = (*PLAIN.decorators, *(Cuboid(*cuboid) for cuboid in cuboids))
        super().__init__(replace(PLAIN, **{"decorators": decorators, **changes}), size)
        self.first_frame, _ = self.reset(seed=0)
        self._start = self.simulator.players["position"][0].copy()

    @property
    def position(self):
        return (self.simulator.players["position"][0] - self._start).tolist()

    @property
    def yaw(self):
        return self.simulator.players["yaw"][0]

    def play(self, *actions):
        """The last step's reward, terminated, truncated and info."""
        return [self.step(action) for action in actions][-1][1:]
