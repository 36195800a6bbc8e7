"""Read what a mission pays for, and what ends it."""

import math
from collections.abc import Iterator

from pomdp_rl.core.errors import did_you_mean, nearest
from pomdp_rl.envs.minecraft.blocks import BLOCK_NAMES, ORNAMENTS, drawn_as, matching
from pomdp_rl.envs.minecraft.missions.controls import CONTINUOUS_VERBS, GRID_VERBS
from pomdp_rl.envs.minecraft.missions.description import (
    BlockReward,
    Limit,
    Marker,
    Point,
    Quota,
    Rule,
    TimeReward,
    Touch,
)
from pomdp_rl.envs.minecraft.missions.nodes import (
    Node,
    boolean,
    is_typo,
    number,
    one_of,
    positive,
    ticks,
    whole,
)
from pomdp_rl.envs.minecraft.missions.world_parser import dyes_of

MAX_RULES = 1000
BEHAVIOURS = "oncePerBlock", "onceOnly", "constant", "oncePerTimeSpan"
DENSITIES = "PER_TICK", "PER_TICK_ACCUMULATED", "MISSION_END"
_QUOTA = "AgentQuitFromReachingCommandQuota"


class RuleReader:
    """Reads rewards and endings from the server's and the agent's handlers."""

    def __init__(self, server: Node, agent: Node) -> None:
        self._server, self._agent = server, agent
        if len(agent.all("*", "*")) > MAX_RULES:
            agent.refuse(f"has more than the limit of {MAX_RULES:,} blocks, markers and rewards")
        self._payments = [
            (node.attribute("description", str.lower), node.attribute("reward", number))
            for node in agent.all("RewardForMissionEnd", "Reward")
        ]

    def command_reward(self) -> float:
        """The reward for sending any command."""
        node = self._agent.optional("RewardForSendingCommand")
        return node.attribute("reward", number, -1.0) if node else 0.0

    def death_reward(self) -> float:
        """The reward for dying."""
        node = self._agent.optional("RewardForMissionEnd")
        return node.attribute("rewardForDeath", number, 0.0) if node else 0.0

    def tick_limit(self) -> Limit | None:
        """The earliest limit on time, if there is one."""
        nodes = self._server.all("ServerQuitFromTimeUp") + self._agent.all("AgentQuitFromTimeUp")
        limits = [Limit(x.attribute("timeLimitMs", ticks), self.paid_for(x)) for x in nodes]
        return min(limits, key=lambda limit: limit.count, default=None)

    def command_limit(self) -> Limit | None:
        """The limit on the number of commands, if there is one."""
        node = self._agent.optional(_QUOTA)
        if node is None or not node.has("total"):
            return None
        return Limit(node.attribute("total", whole), self.paid_for(node))

    def touches(self) -> tuple[Touch, ...]:
        """The endings on contact with a block."""
        nodes = self._agent.all("AgentQuitFromTouchingBlockType", "Block")
        return tuple(Touch(_blocks(node), self.paid_for(node)) for node in nodes)

    def further_rules(self) -> Iterator[Rule]:
        """The rewards for blocks and time, the markers, and the quotas on verbs."""
        agent = self._agent
        for node in agent.all("RewardForTouchingBlockType", "Block"):
            yield BlockReward(
                _blocks(node),
                node.attribute("reward", number),
                node.attribute("behaviour", one_of(BEHAVIOURS), "oncePerBlock"),
                node.attribute("cooldownInMs", ticks, ticks("1000")),
            )
        for node in agent.all("RewardForReachingPosition", "Marker"):
            tolerance, reward = (node.attribute(x, number) for x in ("tolerance", "reward"))
            once = node.attribute("oneshot", boolean, True)
            yield Marker(point_of(node), tolerance, reward, ends=False, once=once)
        for node in agent.all("AgentQuitFromReachingPosition", "Marker"):
            tolerance = node.attribute("tolerance", number, 0.5)
            yield Marker(point_of(node), tolerance, self.paid_for(node), ends=True)
        for maze in self._server.all("MazeDecorator"):
            scale = maze.child("SizeAndPosition").attribute("scale", positive, 1)
            for node in maze.all("AddQuitProducer"):
                yield Marker(None, 0.5 + scale / 2, self.paid_for(node), ends=True)
        for node in agent.all(_QUOTA, "Quota"):
            listed = node.attribute("commands", str.split)
            verbs = tuple(verb for verb in listed if verb in GRID_VERBS + CONTINUOUS_VERBS)
            yield Quota(verbs, node.attribute("quota", positive), self.paid_for(node))
        for node in agent.all("RewardForTimeTaken"):
            initial, delta = (node.attribute(x, number) for x in ("initialReward", "delta"))
            yield TimeReward(initial, delta, node.attribute("density", one_of(DENSITIES)))

    def paid_for(self, ending: Node) -> float:
        """What ``RewardForMissionEnd`` pays for this ending."""
        description = ending.attribute("description", str.lower, "")
        return math.fsum(x for name, x in self._payments if description and name == description)


def point_of(node: Node) -> Point:
    """An element's ``x``, ``y`` and ``z``."""
    x, y, z = (node.attribute(axis, number) for axis in "xyz")
    return x, y, z


def _blocks(node: Node) -> tuple[str, ...]:
    names, dyes = node.attribute("type", str.split), dyes_of(node)
    if node.has("variant"):
        node.refuse("cannot ask for a variant: the simulator tells blocks by type and colour")
    if ornaments := sorted(ORNAMENTS.intersection(names)):
        node.refuse(f"cannot name {ornaments[0]}, which the simulator leaves out")
    for name in (name for name in names if not drawn_as(name)):
        if meant := [x for x in nearest(name, BLOCK_NAMES) if is_typo(x, name)]:
            node.refuse(f"names no block {name!r}.{did_you_mean(meant)}")
        node.warn(f"names {name!r}, which is in no world of the simulator")
    return tuple(block for name in names for block in matching(name, dyes))
