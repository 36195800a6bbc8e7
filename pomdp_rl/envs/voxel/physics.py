"""Move players through their worlds, by Minecraft's rules, in ticks of 50 ms.

Numba's cache notices changes to this file only, so its kernels call nothing outside it.
"""

import math
from typing import Any

import numpy as np
from numba import njit

TICKS_PER_STEP = 5
VERBS = "move", "turn", "look"
_MOVE, _TURN, _LOOK = range(len(VERBS))
GRID, CONTINUOUS, HELD = range(3)
TOUCHED, DIED, OUT_OF_TIME, OUT_OF_COMMANDS = 1, 2, 4, 8  # flags: several can hold at once

_LAVA = 1  # air is 0, and every block above lava is solid
_X, _Y, _Z = range(3)
_HALF_WIDTH, _HEIGHT, _STEP_HEIGHT = 0.3, 1.8, 0.6
_CONTACT = 0.001
_ROUNDING = 1e-7
_HEALTH, _SAFE_FALL = 20, 3

PLAYER = np.dtype(
    [
        ("position", "f8", 3),  # of the feet, within the world's box
        ("velocity", "f8", 3),
        ("yaw", "f8"),  # degrees; 0 faces +z, and right turns are positive
        ("pitch", "f8"),  # degrees; positive looks down
        ("move_command", "f8"),
        ("turn_command", "f8"),
        ("move_input", "f8"),  # eases towards move_command
        ("ticks_since_command", "i8"),
        ("on_ground", "?"),
        ("fallen", "f8"),
        ("damage", "i8"),
        ("touched", "i8"),  # a bit for each kind of block touched in the last step
        # Set from the mission:
        ("movement", "i8"),
        ("turn_per_tick", "f8"),
        ("ends_on", "i8"),  # a bit for each kind of block that ends the episode when touched
        ("ticks_left", "i8"),
        ("commands_left", "i8"),
        ("pitch_range", "f8", 2),
    ],
    align=True,
)
Player = Any  # one PLAYER record


@njit(cache=True)
def step_players(
    worlds: np.ndarray, players: np.ndarray, commands: np.ndarray, active: np.ndarray
) -> np.ndarray:
    """Play a verb and value, then five ticks, in each active world. Says why each ended, or 0."""
    endings = np.zeros(len(players), np.int64)
    for index in range(len(players)):
        if active[index]:
            verb, value = commands[index]
            endings[index] = _step(worlds[index], players[index], verb, float(value))
    return endings


@njit(cache=True)
def land(worlds: np.ndarray, players: np.ndarray, index: int) -> None:
    """Finish the drop with which a mission starts, before the first frame."""
    blocks, player = worlds[index], players[index]
    for _ in range(blocks.shape[_Y]):
        if not _slide(blocks, player.position, _Y, -1.0):
            break
    player.on_ground = True
    player.velocity[_Y] = _with_gravity(0.0)


@njit(cache=True)
def _step(blocks: np.ndarray, player: Player, verb: int, value: float) -> int:
    player.touched = 0
    player.commands_left -= 1
    move, turn = value * (verb == _MOVE), value * (verb == _TURN)
    if verb == _LOOK:
        highest, lowest = player.pitch_range
        player.pitch = min(max(player.pitch + 45 * value, highest), lowest)
    elif player.movement == GRID:
        _grid_command(blocks, player, move, turn)
    elif player.movement == CONTINUOUS:
        _set_commands(player, move, turn)
    else:
        _set_commands(player, move or player.move_command, turn or player.turn_command)

    ending = 0
    for _ in range(TICKS_PER_STEP):
        _tick(blocks, player)
        player.touched |= _blocks_within(blocks, player.position, _CONTACT, _CONTACT)
        player.ticks_left -= 1
        # Lava takes hold of a body 0.4 deep in it. Nobody climbs out, so that counts as death.
        in_lava = _blocks_within(blocks, player.position, -0.1, -0.4) & (1 << _LAVA)
        ending = (
            TOUCHED * (player.touched & player.ends_on != 0)
            + DIED * (in_lava != 0 or player.damage >= _HEALTH)
            + OUT_OF_TIME * (player.ticks_left <= 0)
        )
        if ending:
            break
    return ending + OUT_OF_COMMANDS * (player.commands_left <= 0)


@njit(cache=True)
def _grid_command(blocks: np.ndarray, player: Player, move: float, turn: float) -> None:
    if turn:
        quarter = math.floor(player.yaw / 90) if turn > 0 else math.ceil(player.yaw / 90)
        player.yaw = (quarter + turn) * 90 % 360
        return
    quarter = round(player.yaw / 90) % 4
    axis = _X if quarter % 2 else _Z
    before = player.position[axis]
    if not _slide(blocks, player.position, axis, -move if quarter in (1, 2) else move):
        # A blocked move touches what blocked it, then returns to where it began.
        player.touched |= _blocks_within(blocks, player.position, _CONTACT, _CONTACT)
        player.position[axis] = before


@njit(cache=True)
def _set_commands(player: Player, move: float, turn: float) -> None:
    if move != player.move_command:
        player.ticks_since_command = 0
    player.move_command, player.turn_command = move, turn


@njit(cache=True)
def _tick(blocks: np.ndarray, player: Player) -> None:
    position, velocity = player.position, player.velocity
    friction = 0.546 if player.on_ground else 0.91
    if player.movement != GRID:
        player.ticks_since_command = min(player.ticks_since_command + 1, 6)
        ease = player.ticks_since_command / 6
        player.move_input += (player.move_command - player.move_input) * ease
        player.yaw = (player.yaw + player.turn_command * player.turn_per_tick) % 360
        push = player.move_input * 0.98 * (0.1 if player.on_ground else 0.02)
        velocity[_X] -= push * math.sin(math.radians(player.yaw))
        velocity[_Z] += push * math.cos(math.radians(player.yaw))

    height = position[_Y]
    landed = not _slide(blocks, position, _Y, velocity[_Y])
    player.fallen += height - position[_Y]
    for axis in (_X, _Z):
        if velocity[axis] and not _walk(blocks, player, axis, player.on_ground or landed):
            velocity[axis] = 0.0
        velocity[axis] *= friction
    player.on_ground = landed
    if landed:
        player.damage += max(0, math.ceil(player.fallen - _SAFE_FALL - _ROUNDING))
        player.fallen = velocity[_Y] = 0.0
    velocity[_Y] = _with_gravity(velocity[_Y])


@njit(cache=True)
def _with_gravity(speed: float) -> float:
    return (speed - 0.08) * 0.98


@njit(cache=True)
def _walk(blocks: np.ndarray, player: Player, axis: int, can_climb: bool) -> bool:
    """Move along a level axis, up a low ledge if need be. False if something stopped it."""
    position = player.position
    target, height = position[axis] + player.velocity[axis], position[_Y]
    if _slide(blocks, position, axis, player.velocity[axis]):
        return True
    rise = math.ceil(height) - height
    if can_climb and 0 < rise <= _STEP_HEIGHT:
        _slide(blocks, position, _Y, rise)
        if _slide(blocks, position, axis, target - position[axis]):
            return True
        position[_Y] = height
    return False


@njit(cache=True)
def _slide(blocks: np.ndarray, position: np.ndarray, axis: int, distance: float) -> bool:
    """Move the body along one axis until it meets a solid cell. False if it met one."""
    while distance:
        stride = min(max(distance, -1.0), 1.0)  # longer strides could pass through a cell
        distance -= stride
        position[axis] += stride
        if _blocks_within(blocks, position, -_ROUNDING, -_ROUNDING) >> (_LAVA + 1):
            if stride > 0:
                reach = _HEIGHT if axis == _Y else _HALF_WIDTH
                position[axis] = math.floor(position[axis] + reach - _ROUNDING) - reach
            else:
                reach = 0.0 if axis == _Y else _HALF_WIDTH
                position[axis] = math.ceil(position[axis] - reach + _ROUNDING) + reach
            return False
    return True


@njit(cache=True)
def _blocks_within(blocks: np.ndarray, position: np.ndarray, wider: float, taller: float) -> int:
    """A bit for each kind of block that the body overlaps, once grown on every side."""
    reach = _HALF_WIDTH + wider
    kinds = 0
    for x in _cells(position[_X] - reach, position[_X] + reach, blocks.shape[_X]):
        for y in _cells(position[_Y] - taller, position[_Y] + _HEIGHT + taller, blocks.shape[_Y]):
            for z in _cells(position[_Z] - reach, position[_Z] + reach, blocks.shape[_Z]):
                kinds |= 1 << int(blocks[x, y, z])
    return kinds


@njit(cache=True)
def _cells(low: float, high: float, count: int) -> range:
    return range(min(max(int(low), 0), count - 1), min(max(int(high), 0), count - 1) + 1)
