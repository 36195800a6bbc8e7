"""Tell why a mission ended in the real game, which says only that it has.

An ending that pays nothing would look like an abort. So in the mission that is sent it pays a
mark, far larger than any reward, which is taken out of the reply again.
"""

import math
from decimal import Decimal
from enum import Enum, auto

from lxml import etree

from pomdp_rl.envs.minecraft.missions.nodes import Node, number, whole
from pomdp_rl.envs.minecraft.missions.rule_parser import RuleReader

_MARK_OVER_REWARDS = 2**20  # a sum of doubles then still holds the reward's own digits
_GOAL_MARKS = 16  # more than the endings that can hold at once


class Ending(Enum):
    """Why a mission ended in the game."""

    RULE = auto()  # death, a block or a position
    GOAL = auto()  # a maze's end that pays nothing
    ABORT = auto()


class Endings:
    """Writes the marks into a mission, and reads them from replies."""

    def __init__(self, server: Node, agent: Node) -> None:
        rules, goals = RuleReader(server, agent), server.all("MazeDecorator", "AddQuitProducer")
        places = agent.all("AgentQuitFromTouchingBlockType", "Block")
        places += agent.all("AgentQuitFromReachingPosition", "Marker")
        self._some_pay = any([rules.death_reward(), *map(rules.paid_for, places + goals)])
        rewards = [x.attribute("reward", number, 0.0) for x in agent.all("*", "*")]
        _, exponent = math.frexp(max(map(abs, [rules.death_reward(), *rewards])))
        self._mark = math.ldexp(_MARK_OVER_REWARDS, exponent)

        payer = agent.optional("RewardForMissionEnd") or _add(agent, "RewardForMissionEnd")
        # A dimension of their own keeps the marks out of the game's sums in single precision.
        dimension = 1 + max(x.attribute("dimension", whole, 0) for x in agent.all("*"))
        payer.element.set("dimension", str(dimension))
        if not rules.death_reward():
            payer.element.set("rewardForDeath", self._text(1))
        for marks, nodes in (1, places), (_GOAL_MARKS, goals):
            description = f"pomdp_rl_mark_{marks}"
            _add(payer, "Reward", description=description, reward=self._text(marks))
            for node in nodes:
                if not rules.paid_for(node):
                    node.element.set("description", description)

    def without_marks(self, reward: float) -> float:
        """The mission's own reward, with any marks taken out."""
        return math.remainder(reward, self._mark)

    def read(self, last_reward: float) -> Ending:
        """Tell why the mission ended, from the reward of its last reply."""
        if (marks := round(last_reward / self._mark)) >= _GOAL_MARKS:
            return Ending.GOAL
        return Ending.RULE if marks or (last_reward and self._some_pay) else Ending.ABORT

    def _text(self, marks: int) -> str:
        return f"{Decimal(marks * self._mark):f}"  # the schema allows no exponent


def _add(parent: Node, name: str, **attributes: str) -> Node:
    tag = etree.QName(etree.QName(parent.element).namespace, name)
    return Node(etree.SubElement(parent.element, tag, attributes), parent.file)
