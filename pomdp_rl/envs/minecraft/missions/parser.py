"""Read Malmo mission XML. What would change the task and is not understood is refused."""

from functools import cache
from pathlib import Path

from lxml import etree

from pomdp_rl.envs.minecraft.missions.controls import read_commands
from pomdp_rl.envs.minecraft.missions.description import Mission, Movement, Shape
from pomdp_rl.envs.minecraft.missions.nodes import Node, boolean, number, positive, read_root
from pomdp_rl.envs.minecraft.missions.rule_parser import RuleReader, point_of
from pomdp_rl.envs.minecraft.missions.support import require_playable
from pomdp_rl.envs.minecraft.missions.world_parser import read_decorators, read_layers

MAX_VIDEO_SIDE, MAX_ASPECT_RATIO = 4096, 8
MOVEMENT_HANDLERS = "DiscreteMovementCommands", "ContinuousMovementCommands"


def read_mission(path: Path, movement: Movement | None = None) -> Mission:
    """Read a mission from its file."""
    return describe(read_root(path), movement)


def bundled_root(name: str) -> Node:
    """The XML of a mission that ships with the package."""
    return read_root(Path(__file__).with_name(f"{name}.xml"))


@cache
def bundled_mission(name: str) -> Mission:
    """A mission that ships with the package, read once."""
    return describe(bundled_root(name))


def describe(root: Node, movement: Movement | None = None) -> Mission:
    """Turn XML into a mission, with ``movement`` choosing where it has both handlers."""
    require_playable(root)
    server = root.child("ServerSection").child("ServerHandlers")
    section = root.child("AgentSection")
    agent, start = section.child("AgentHandlers"), section.child("AgentStart")
    drawn, rules = [*read_decorators(server)], RuleReader(server, agent)
    layouts = [node for decorator, node in drawn if not isinstance(decorator, Shape)]
    placement = start.optional("Placement") if layouts else start.child("Placement")
    handler = _movement_handler(agent, movement)
    return Mission(
        layers=read_layers(server.child("FlatWorldGenerator")),
        decorators=tuple(decorator for decorator, _ in drawn),
        start=point_of(placement) if placement else (0.0, 0.0, 0.0),
        yaw=(placement or start).attribute("yaw", number, 0.0),
        pitch=min(max((placement or start).attribute("pitch", number, 0.0), -90.0), 90.0),
        aspect_ratio=_aspect_ratio(agent.optional("VideoProducer")),
        movement="grid" if handler.name == "DiscreteMovementCommands" else "continuous",
        turn_degrees_per_second=handler.attribute("turnSpeedDegs", number, 180.0),
        command_reward=rules.command_reward(),
        death_reward=rules.death_reward(),
        touches=rules.touches(),
        tick_limit=rules.tick_limit(),
        command_limit=rules.command_limit(),
        commands=read_commands(handler),
        further_rules=tuple(rules.further_rules()),
        auto_jump=handler.attribute("autoJump", boolean, False),
        auto_fall=handler.attribute("autoFall", boolean, False),
        name=root.file,
        xml=etree.tostring(root.element, encoding="unicode"),
        sources=tuple(node.source for _, node in drawn),
        start_source=(layouts[-1] if layouts else start.child("Placement")).source,
    )


def _movement_handler(agent: Node, movement: Movement | None) -> Node:
    discrete, continuous = map(agent.optional, MOVEMENT_HANDLERS)
    if movement and (wanted := discrete if movement == "grid" else continuous):
        return wanted
    found = (x for x in agent.all("*") if x.name in MOVEMENT_HANDLERS)
    return next(found, None) or agent.refuse(f"needs {' or '.join(MOVEMENT_HANDLERS)}")


def _aspect_ratio(video: Node | None) -> float:
    if video is None:
        return 1.0
    width, height = sides = [video.child(side).text(positive) for side in ("Width", "Height")]
    if max(sides) > min(MAX_VIDEO_SIDE, MAX_ASPECT_RATIO * min(sides)):
        video.refuse(f"needs sides of at most {MAX_VIDEO_SIDE:,}, within 1 : {MAX_ASPECT_RATIO}")
    return width / height
