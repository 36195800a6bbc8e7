"""Follow each step's ticks, to say what they pay and whether one of them ends the episode.

Numba's cache notices changes to this file only, so its kernels call nothing outside it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import njit

from pomdp_rl.envs.minecraft.blocks import BLOCK_IDS
from pomdp_rl.envs.minecraft.missions.description import (
    BlockReward,
    Marker,
    Mission,
    Point,
    Quota,
    Rule,
    TimeReward,
    Touch,
)

# Flags: several can hold at once. A rule that only CUT the episode short paid nothing.
ENDED, CUT, WON, DIED, OUT_OF_TIME, OUT_OF_COMMANDS = (1 << bit for bit in range(6))

_NEVER, _TOUCH, _EACH_CELL, _NEW_CELL, _NEAR, _NEAR_GOAL, _ACTIONS, _TICK, _END = range(9)
_FOR_EVER = 1 << 62
_REACH, _TOP, _CONTACT = 0.301, 1.801, 0.001
_TOUCHES = {"constant": _EACH_CELL, "oncePerBlock": _NEW_CELL}

RULE = np.dtype(
    [
        ("trigger", "i8"),
        ("reward", "f8"),
        ("reward_per_tick", "f8"),  # of the episode so far
        ("ends", "?"),
        ("pause", "i8"),  # ticks until it may pay again
        ("point", "f8", 3),
        ("tolerance", "f8"),
        ("quota", "i8"),
        ("members", "u1", 256),  # the blocks, or the actions, that count
    ],
    align=True,
)
Record = Any
# The cells that have paid: flags for those in the box, and for the endless flat world beyond it
# a list of cells and its length.
Touched = tuple[np.ndarray, np.ndarray, np.ndarray]
MOST_CELLS_PER_TICK = 2 * 3 * 2


def rule_table(mission: Mission, within: Callable[[Point], Point], length: int) -> np.ndarray:
    """A mission's rules as ``length`` records of ``RULE``, for the kernels."""
    table = np.zeros(length, RULE)
    for record, rule in zip(table, mission.rules, strict=False):
        for name, value in _fields(rule, mission, within).items():
            record[name] = value
    return table


def pays_once_per_cell(missions: Sequence[Mission]) -> bool:
    """Whether any rule needs a record of the cells that have paid."""
    rules = (rule for mission in missions for rule in mission.rules)
    return any(isinstance(x, BlockReward) and x.behaviour == "oncePerBlock" for x in rules)


def _fields(rule: Rule, mission: Mission, within: Callable[[Point], Point]) -> dict[str, Any]:
    if isinstance(rule, TimeReward):
        if rule.density == "PER_TICK":
            return {"trigger": _TICK, "reward": rule.delta}
        trigger = _END if rule.density == "MISSION_END" else _TICK
        return {"trigger": trigger, "reward": rule.initial, "reward_per_tick": rule.delta}
    fields: dict[str, Any] = {"reward": rule.reward, "ends": isinstance(rule, Touch | Quota)}
    if isinstance(rule, Marker):
        place = {"trigger": _NEAR, "point": within(rule.point)} if rule.point else {}
        timing = {"ends": rule.ends, "pause": _FOR_EVER * rule.once, "tolerance": rule.tolerance}
        return fields | {"trigger": _NEAR_GOAL} | place | timing
    if isinstance(rule, Quota):
        actions = [n for n, command in enumerate(mission.commands) if command.verb in rule.verbs]
        return fields | {"trigger": _ACTIONS, "quota": rule.count, "members": _among(actions)}
    fields |= {"trigger": _TOUCH, "members": _among([BLOCK_IDS[x] for x in rule.blocks])}
    if isinstance(rule, BlockReward):
        pauses = {"onceOnly": _FOR_EVER, "oncePerTimeSpan": rule.cooldown_ticks}
        fields["trigger"] = _TOUCHES.get(rule.behaviour, _TOUCH)
        fields["pause"] = pauses.get(rule.behaviour, 0)
    return fields


def _among(members: list[int]) -> np.ndarray:
    return np.isin(np.arange(256), members)


@njit(cache=True)
def apply_rules(
    worlds: np.ndarray,
    players: np.ndarray,
    poses: np.ndarray,
    actions: np.ndarray,
    active: np.ndarray,
    rules: np.ndarray,
    playing: np.ndarray,
    tallies: np.ndarray,
    touched: Touched,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each world's reward, and its ending or 0. An ending takes back later ticks.

    Args:
        tallies: For each world and rule, the actions counted, or the tick of its next chance.
        touched: For each world, the cells that have paid.
    """
    pay, endings = np.zeros(len(players)), np.zeros(len(players), np.int64)
    for index in range(len(players)):
        if not active[index]:
            continue
        player, own, tally = players[index], rules[playing[index]], tallies[index]
        paid = touched[0][index], touched[1][index], touched[2][index : index + 1]
        ending = 0
        for pose in poses[index]:
            player.ticks += 1
            player.ticks_left -= 1
            earned, ending = _apply_at_tick(worlds[index], paid, player, pose, own, tally)
            pay[index] += earned
            ending |= DIED * pose.is_dead | OUT_OF_TIME * (player.ticks_left <= 0)
            if ending:
                for axis in range(3):  # assigning to a slice takes seconds to compile
                    player.position[axis] = pose.position[axis]
                player.yaw, player.pitch = pose.yaw, pose.pitch
                break

        player.commands_left -= 1
        ending |= OUT_OF_COMMANDS * (player.commands_left <= 0)
        for number, rule in enumerate(own):
            if rule.trigger == _ACTIONS and rule.members[actions[index]]:
                tally[number] += 1
                if tally[number] >= rule.quota:
                    pay[index] += rule.reward
                    ending |= ENDED if rule.reward else CUT
        for rule in own:
            if rule.trigger == _END and ending:
                pay[index] += rule.reward + rule.reward_per_tick * player.ticks
        endings[index] = ending
    return pay, endings


@njit(cache=True)
def _apply_at_tick(
    blocks: np.ndarray,
    touched: Touched,
    player: Record,
    pose: Record,
    rules: np.ndarray,
    tally: np.ndarray,
) -> tuple[float, int]:
    pay = for_place = 0.0
    ending = 0
    for number, rule in enumerate(rules):
        if rule.trigger == _TICK:
            pay += rule.reward + rule.reward_per_tick * player.ticks
        elif _TOUCH <= rule.trigger <= _NEAR_GOAL and player.ticks >= tally[number]:
            times = _times_met(blocks, touched, player, pose, rule)
            if times:
                tally[number] = player.ticks + rule.pause
                for_place += times * rule.reward
            if times and rule.ends:
                is_goal = rule.reward > 0 or (rule.trigger == _NEAR_GOAL and rule.reward == 0)
                ending |= ENDED | WON * is_goal
    for rule in rules:
        if rule.trigger == _NEW_CELL:
            _count_cells(blocks, touched, pose.reached, rule, True)
    # Many missions pay for their goal by one rule, and end on it by another.
    return pay + for_place, ending | WON * (ending != 0 and for_place > 0)


@njit(cache=True)
def _times_met(
    blocks: np.ndarray, touched: Touched, player: Record, pose: Record, rule: Record
) -> int:
    if rule.trigger >= _NEAR:
        point, feet = (rule.point if rule.trigger == _NEAR else player.goal), pose.position
        distance = math.hypot(
            math.hypot(point[0] - feet[0], point[2] - feet[2]), point[1] - feet[1]
        )
        return int(distance <= rule.tolerance)
    count = _count_cells(blocks, touched, pose.reached, rule, False)
    return min(count, 1) if rule.trigger == _TOUCH else count


@njit(cache=True)
def _count_cells(
    blocks: np.ndarray, touched: Touched, feet: np.ndarray, rule: Record, mark: bool
) -> int:
    count = 0
    for x in range(math.floor(feet[0] - _REACH), math.floor(feet[0] + _REACH) + 1):
        for z in range(math.floor(feet[2] - _REACH), math.floor(feet[2] + _REACH) + 1):
            column = blocks[_clamp(x, blocks.shape[0]), :, _clamp(z, blocks.shape[2])]
            low, high = int(feet[1] - _CONTACT), int(feet[1] + _TOP)
            for y in range(_clamp(low, len(column)), _clamp(high, len(column)) + 1):
                if rule.members[column[y]]:
                    count += rule.trigger != _NEW_CELL or _is_new(blocks, touched, x, y, z, mark)
    return count


@njit(cache=True)
def _is_new(blocks: np.ndarray, touched: Touched, x: int, y: int, z: int, mark: bool) -> bool:
    inside, beyond, length = touched
    if 0 <= x < blocks.shape[0] and 0 <= z < blocks.shape[2]:
        is_new = not inside[x, y, z]
        inside[x, y, z] |= mark
        return is_new
    for row in range(length[0] - 1, -1, -1):  # the latest are the likeliest
        if beyond[row, 0] == x and beyond[row, 1] == y and beyond[row, 2] == z:
            return False
    if mark:
        beyond[length[0], 0], beyond[length[0], 1], beyond[length[0], 2] = x, y, z
        length[0] += 1
    return True


@njit(cache=True)
def _clamp(index: int, count: int) -> int:
    return min(max(index, 0), count - 1)
