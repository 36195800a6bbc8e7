"""Read Malmo mission XML. What would change the task and is not understood is refused."""

import math
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from lxml import etree

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.missions.classroom import most_rooms
from pomdp_rl.envs.missions.description import Classroom, Cuboid, Limit, Mission, Touch

TICK_MILLISECONDS = 50
WORLD_HEIGHT = 256
TWO_STOREYS = 10

_BLOCKS_BY_ID = {
    "0": "air",
    "1": "stone",
    "2": "grass",
    "3": "dirt",
    "4": "cobblestone",
    "7": "bedrock",
}
_SERVER_HANDLERS = {
    "FlatWorldGenerator",
    "DrawingDecorator",
    "ClassroomDecorator",
    "ServerQuitFromTimeUp",
    "ServerQuitWhenAnyAgentFinishes",
}
_AGENT_HANDLERS = {
    "VideoProducer",
    "ObservationFromFullStats",
    "DiscreteMovementCommands",
    "ContinuousMovementCommands",
    "MissionQuitCommands",
    "RewardForSendingCommand",
    "RewardForMissionEnd",
    "AgentQuitFromTouchingBlockType",
    "AgentQuitFromReachingCommandQuota",
}

T = TypeVar("T")


class _Node:
    """An XML element whose errors name the file, the line and the element."""

    def __init__(self, element: Any, path: Path) -> None:
        self._element, self._path = element, path
        self.name: str = etree.QName(element).localname

    def refuse(self, problem: str) -> NoReturn:
        raise UserError(f"{self._path}, line {self._element.sourceline}: {self.name} {problem}.")

    def children(self, supported: Collection[str]) -> list["_Node"]:
        children = self.all("*")
        for child in children:
            if child.name not in supported:
                child.refuse("is not supported")
        return children

    def all(self, *names: str) -> list["_Node"]:
        found = self._element.iterfind("/".join(f"{{*}}{name}" for name in names))
        return [_Node(element, self._path) for element in found]

    def optional(self, name: str) -> "_Node | None":
        found = self.all(name)
        if len(found) > 1:
            found[1].refuse("is supported only once")
        return found[0] if found else None

    def child(self, name: str) -> "_Node":
        return self.optional(name) or self.refuse(f"needs a {name}")

    def attribute(self, name: str, convert: Callable[[str], T], default: T | None = None) -> T:
        if (text := self._element.get(name)) is not None:
            return self._convert(text, convert)
        return self.refuse(f"needs the attribute {name}") if default is None else default

    def text(self, convert: Callable[[str], T]) -> T:
        return self._convert(self._element.text or "", convert)

    def _convert(self, text: str, convert: Callable[[str], T]) -> T:
        try:
            return convert(text.strip())
        except ValueError:
            self.refuse(f"has the invalid value {text!r}")


def read_mission(path: Path) -> Mission:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True)
    try:
        root = _Node(etree.fromstring(path.read_bytes(), parser), path)
    except (OSError, etree.XMLSyntaxError) as error:
        raise UserError(f"Cannot read the mission {path}: {error}") from error

    server = root.child("ServerSection").child("ServerHandlers")
    section = root.child("AgentSection")
    agent = section.child("AgentHandlers")
    placement = section.child("AgentStart").child("Placement")
    decorators = [shape for node in server.children(_SERVER_HANDLERS) for shape in _shapes(node)]
    agent.children(_AGENT_HANDLERS)

    payments = agent.all("RewardForMissionEnd", "Reward")

    def reward_for(ending: _Node) -> float:
        description = ending.attribute("description", str.lower, "")
        return math.fsum(
            payment.attribute("reward", float)
            for payment in payments
            if description and payment.attribute("description", str.lower) == description
        )

    def limit(ending: _Node | None, attribute: str, count: Callable[[str], int]) -> Limit | None:
        return Limit(ending.attribute(attribute, count), reward_for(ending)) if ending else None

    discrete = agent.optional("DiscreteMovementCommands")
    commands = discrete or agent.child("ContinuousMovementCommands")
    sending = agent.optional("RewardForSendingCommand")
    end = agent.optional("RewardForMissionEnd")
    time_up = server.optional("ServerQuitFromTimeUp")
    quota = agent.optional("AgentQuitFromReachingCommandQuota")
    if quota:
        quota.children(supported=())
    x, y, z = (placement.attribute(axis, float) for axis in "xyz")
    return Mission(
        layers=server.child("FlatWorldGenerator").attribute("generatorString", _layers),
        decorators=tuple(decorators),
        start=(x, y, z),
        yaw=placement.attribute("yaw", float, 0.0),
        pitch=placement.attribute("pitch", float, 0.0),
        aspect_ratio=_aspect_ratio(agent.optional("VideoProducer")),
        movement="grid" if discrete else "held",
        turn_degrees_per_second=commands.attribute("turnSpeedDegs", float, 180.0),
        command_reward=sending.attribute("reward", float, -1.0) if sending else 0.0,
        death_reward=end.attribute("rewardForDeath", float, 0.0) if end else 0.0,
        touches=tuple(
            Touch(tuple(block.attribute("type", str.split)), reward_for(block))
            for block in agent.all("AgentQuitFromTouchingBlockType", "Block")
        ),
        tick_limit=limit(time_up, "timeLimitMs", _ticks),
        command_limit=limit(quota, "total", int),
    )


@cache
def bundled_mission(name: str) -> Mission:
    return read_mission(Path(__file__).with_name(f"{name}.xml"))


def _ticks(milliseconds: str) -> int:
    return math.ceil(float(milliseconds) / TICK_MILLISECONDS)


def _aspect_ratio(video: _Node | None) -> float:
    return video.child("Width").text(int) / video.child("Height").text(int) if video else 1.0


def _layers(generator_string: str) -> tuple[str, ...]:
    """``3;7,220*1;...`` is bedrock under 220 layers of stone."""
    _version, listed, *_ = generator_string.split(";")
    layers: list[str] = []
    for entry in listed.split(","):
        count, _star, block = entry.rpartition("*")
        name = _BLOCKS_BY_ID.get(block, block.removeprefix("minecraft:"))
        layers += [name] * min(int(count or 1), WORLD_HEIGHT)
    return tuple(layers[:WORLD_HEIGHT])


def _shapes(handler: _Node) -> list[Cuboid | Classroom]:
    if handler.name == "ClassroomDecorator":
        return [_classroom(handler)]
    if handler.name == "DrawingDecorator":
        shapes = handler.children({"DrawBlock", "DrawCuboid", "DrawItem"})
        # No supported handler heeds a loose item, so it is only an ornament, and is left out.
        return [_cuboid(shape) for shape in shapes if shape.name != "DrawItem"]
    return []


def _cuboid(shape: _Node) -> Cuboid:
    corners = ("1", "2") if shape.name == "DrawCuboid" else ("", "")
    (x1, x2), (y1, y2), (z1, z2) = (
        sorted(shape.attribute(axis + corner, int) for corner in corners) for axis in "xyz"
    )
    return Cuboid((x1, y1, z1), (x2, y2, z2), shape.attribute("type", str))


def _classroom(decorator: _Node) -> Classroom:
    if decorator.attribute("palette", str, "default") not in ("default", "dungeon"):
        decorator.refuse("supports only the dungeon palette")
    decorator.children({"specification"})
    node = decorator.child("specification")

    def counts(bag: str, *kinds: str) -> tuple[int, ...]:
        return tuple(node.child(bag).child(kind).text(int) for kind in kinds)

    classroom = Classroom(
        width=node.child("width").text(int),
        height=node.child("height").text(int),
        length=node.child("length").text(int),
        path_length=node.child("pathLength").text(int),
        divisions=counts("divisions", "southNorth", "eastWest", "aboveBelow"),
        obstacles=counts("horizontalObstacles", "gap", "bridge", "door", "puzzle", "jump"),
        hint_likelihood=node.child("hintLikelihood").text(float),
        seed=_layout_seed(decorator.attribute("seed", str, "")),
    )
    if not all(7 <= side <= 50 for side in (classroom.width, classroom.height, classroom.length)):
        node.refuse("needs a width, height and length from 7 to 50")
    if classroom.height >= TWO_STOREYS:
        node.refuse(f"supports one storey, so its height must be under {TWO_STOREYS}")
    # Once its bag of obstacles is empty, Malmo draws doors, puzzles and jumps as well.
    needed = most_rooms(classroom) - 1
    if any(classroom.obstacles[2:]) or max(1, sum(classroom.obstacles)) < needed:
        node.refuse(f"supports only gaps and bridges, and needs at least {needed} of them")
    return classroom


def _layout_seed(text: str) -> int | None:
    """Anything but a 32-bit integer asks for a new layout every episode."""
    is_integer = text.removeprefix("-").isdecimal()
    return int(text) if is_integer and -(2**31) <= int(text) < 2**31 else None
