"""Hand-made missions for the simulator."""

from dataclasses import replace
from pathlib import Path

import gymnasium

from pomdp_rl.envs.minecraft.env import VoxelEnv
from pomdp_rl.envs.minecraft.missions.description import Cuboid, Mission, Touch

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

BOTH_MOVEMENTS = (
    '<ContinuousMovementCommands turnSpeedDegs="360"><ModifierList type="allow-list">'
    "<command>turn</command></ModifierList></ContinuousMovementCommands>"
    '<DiscreteMovementCommands autoJump="true"><ModifierList type="allow-list">'
    "<command>move</command></ModifierList></DiscreteMovementCommands>"
)


def own_mission(drawing="", start=(0.5, 227, 0.5), handlers="<DiscreteMovementCommands/>", **more):
    """Write a mission under grass at y = 226, and make it. Its drawing begins on line 2.

    ``server`` is more of the server's handlers, and the other keywords are the environment's.
    """
    x, y, z = start
    Path("mission.xml").write_text(
        '<Mission xmlns="http://ProjectMalmo.microsoft.com"><About><Summary/></About>'
        "<ServerSection><ServerHandlers>"
        '<FlatWorldGenerator generatorString="3;7,220*1,5*3,2;3;,biome_1"/><DrawingDecorator>\n'
        f"{drawing}\n</DrawingDecorator>{more.pop('server', '')}</ServerHandlers></ServerSection>\n"
        f'<AgentSection><Name>A</Name><AgentStart><Placement x="{x}" y="{y}" z="{z}"/></AgentStart>'
        f"<AgentHandlers>{handlers}</AgentHandlers></AgentSection></Mission>"
    )
    return gymnasium.make("pomdp_rl/Mission-v0", xml="mission.xml", **more)


def cuboid(low, high, block="air"):
    (x1, y1, z1), (x2, y2, z2) = low, high
    corners = f'x1="{x1}" y1="{y1}" z1="{z1}" x2="{x2}" y2="{y2}" z2="{z2}"'
    return f'<DrawCuboid {corners} type="{block}"/>'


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
