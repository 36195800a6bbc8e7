"""Move players through their worlds, by Minecraft's rules, in ticks of 50 ms.

Numba's cache notices changes to this file only, so its kernels call nothing outside it.
"""

import math
from typing import Any

import numpy as np
from numba import njit

TICKS_PER_STEP = 5
GRID, CONTINUOUS, HELD = range(3)
_MOVE, _TURN, _STRAFE, _LOOK, _JUMP, _CROUCH, _SOUTH, _WEST, _NORTH, _EAST = range(10)
_WALKS = {
    "move": _MOVE,
    "strafe": _STRAFE,
    "movesouth": _SOUTH,
    "movewest": _WEST,
    "movenorth": _NORTH,
    "moveeast": _EAST,
}
# What each of Malmo's verbs does, and whether it rises first.
VERBS = {
    **{"turn": (_TURN, 0), "look": (_LOOK, 0), "pitch": (_LOOK, 0)},
    **{"jump": (_JUMP, 1), "crouch": (_CROUCH, 0)},
    **{verb: (walk, 0) for verb, walk in _WALKS.items()},
    **{f"jump{verb.removeprefix('move') or verb}": (walk, 1) for verb, walk in _WALKS.items()},
}

_AIR, _LAVA, _WATER = 0, 1, 14  # every other block is solid
_IN_LAVA, _IN_WATER, _IN_SOLID = 1, 2, 4
_X, _Y, _Z = range(3)
_HALF_WIDTH, _HEIGHT, _EYE_HEIGHT, _STEP_HEIGHT = 0.3, 1.8, 1.62, 0.6
_ROUNDING = 1e-7
_HEALTH, _SAFE_FALL, _BREATH_TICKS = 20, 3, 300

PLAYER = np.dtype(
    [
        ("position", "f8", 3),  # of the feet, within the world's box
        ("velocity", "f8", 3),
        ("yaw", "f8"),  # degrees; 0 faces +z, and right turns are positive
        ("pitch", "f8"),  # degrees; positive looks down
        ("commands", "f8", _CROUCH + 1),  # the continuous ones in force
        ("move_input", "f8"),  # eases towards the move command
        ("ticks_since_command", "i8"),
        ("on_ground", "?"),
        ("fallen", "f8"),
        ("damage", "i8"),
        ("ticks_under_water", "i8"),
        # Set from the mission:
        ("movement", "i8"),
        ("turn_per_tick", "f8"),
        ("pitch_range", "f8", 2),
        ("auto_jump", "?"),
        ("auto_fall", "?"),
        # Kept by the referee:
        ("goal", "f8", 3),
        ("ticks", "i8"),
        ("ticks_left", "i8"),
        ("commands_left", "i8"),
    ],
    align=True,
)
# A player after one tick. In the first, a blocked grid move has also reached the obstacle.
POSE = np.dtype(
    [("position", "f8", 3), ("reached", "f8", 3), ("yaw", "f8"), ("pitch", "f8"), ("is_dead", "?")],
    align=True,
)
Player = Any  # one PLAYER record


@njit(cache=True)
def step_players(
    worlds: np.ndarray,
    players: np.ndarray,
    commands: np.ndarray,
    active: np.ndarray,
    poses: np.ndarray,
) -> None:
    """In each active world, play a row of ``VERBS`` with its value, then a tick for each pose."""
    for index in range(len(players)):
        if active[index]:
            verb, rise, value = commands[index]
            _step(worlds[index], players[index], int(verb), rise, value, poses[index])


@njit(cache=True)
def land(worlds: np.ndarray, players: np.ndarray, index: int) -> None:
    """Finish the drop with which a mission starts, before the first frame."""
    blocks, player = worlds[index], players[index]
    _drop(blocks, player.position)
    player.on_ground = True
    player.velocity[_Y] = _with_gravity(0.0)


@njit(cache=True)
def _drop(blocks: np.ndarray, position: np.ndarray) -> None:
    for _ in range(blocks.shape[_Y]):
        if _overlaps(blocks, position, 0.0, 0.0) & _IN_WATER:
            return
        if not _slide(blocks, position, _Y, -1.0):
            return


@njit(cache=True)
def _step(
    blocks: np.ndarray, player: Player, verb: int, rise: float, value: float, poses: np.ndarray
) -> None:
    is_blocked = False
    if player.movement != GRID:
        _continuous_command(player, verb, value)
    elif verb == _TURN:
        quarter = math.floor(player.yaw / 90) if value > 0 else math.ceil(player.yaw / 90)
        player.yaw = (quarter + value) * 90 % 360
    elif verb == _LOOK:
        _look(player, 45 * value)
    else:
        is_blocked = not _grid_move(blocks, player, verb, rise, value, poses[0].reached)

    for tick, pose in enumerate(poses):
        _tick(blocks, player)
        _copy(player.position, pose.position)
        if tick or not is_blocked:
            _copy(player.position, pose.reached)
        pose.yaw, pose.pitch = player.yaw, player.pitch
        # Lava takes hold of a body 0.4 deep in it. Nobody climbs out, so that counts as death.
        in_lava = _overlaps(blocks, player.position, -0.1, -0.4) & _IN_LAVA
        is_lost = player.position[_Y] < 0 and blocks[0, 0, 0] == _AIR
        pose.is_dead = in_lava != 0 or is_lost or player.damage >= _HEALTH


@njit(cache=True)
def _copy(point: np.ndarray, target: np.ndarray) -> None:
    # Assigning to a slice takes seconds to compile, for its error message.
    target[_X], target[_Y], target[_Z] = point[_X], point[_Y], point[_Z]


@njit(cache=True)
def _look(player: Player, degrees: float) -> None:
    highest, lowest = player.pitch_range
    player.pitch = min(max(player.pitch + degrees, highest), lowest)


@njit(cache=True)
def _grid_move(
    blocks: np.ndarray, player: Player, verb: int, rise: float, value: float, reached: np.ndarray
) -> bool:
    """False if it was blocked. It then ``reached`` the obstacle, and is back where it began."""
    position = player.position
    quarter = verb - _SOUTH if verb >= _SOUTH else (round(player.yaw / 90) + (verb == _STRAFE)) % 4
    axis = _X if quarter % 2 else _Z
    distance = (-value if quarter in (1, 2) else value) * (verb != _JUMP)
    along, height = position[axis], position[_Y]
    for attempt in range(2 if player.auto_jump and not rise else 1):
        _slide(blocks, position, _Y, rise + attempt)
        if _slide(blocks, position, axis, distance):
            if player.auto_fall:
                top = position[_Y]
                _drop(blocks, position)
                player.fallen += top - position[_Y]
            return True
        if not attempt:
            _copy(position, reached)
        position[axis], position[_Y] = along, height
    return False


@njit(cache=True)
def _continuous_command(player: Player, verb: int, value: float) -> None:
    move = player.commands[_MOVE]
    if player.movement == CONTINUOUS:
        player.commands[:] = 0.0
    player.commands[verb] = value
    if player.commands[_MOVE] != move:
        player.ticks_since_command = 0


@njit(cache=True)
def _tick(blocks: np.ndarray, player: Player) -> None:
    position, velocity = player.position, player.velocity
    swims = _overlaps(blocks, position, -0.001, -0.4) & _IN_WATER != 0
    friction = 0.8 if swims else 0.546 if player.on_ground else 0.91
    if player.movement != GRID:
        _steer(player, swims)

    height = position[_Y]
    is_stopped = not _slide(blocks, position, _Y, velocity[_Y])
    landed = is_stopped and velocity[_Y] < 0
    player.fallen = 0.0 if swims else player.fallen + max(height - position[_Y], 0.0)
    bumped = False
    for axis in (_X, _Z):
        if velocity[axis] and not _walk(blocks, player, axis, player.on_ground or landed):
            velocity[axis], bumped = 0.0, True
        velocity[axis] *= friction
    player.on_ground = landed
    if is_stopped:
        velocity[_Y] = 0.0
    if landed:
        is_cushioned = _overlaps(blocks, position, 0.0, 0.0) & _IN_WATER
        if not is_cushioned:
            player.damage += max(0, math.ceil(player.fallen - _SAFE_FALL - _ROUNDING))
        player.fallen = 0.0
    if swims:
        _swim(blocks, player, bumped)
    else:
        velocity[_Y], player.ticks_under_water = _with_gravity(velocity[_Y]), 0


@njit(cache=True)
def _steer(player: Player, swims: bool) -> None:
    commands, velocity = player.commands, player.velocity
    player.ticks_since_command = min(player.ticks_since_command + 1, 6)
    ease = player.ticks_since_command / 6
    player.move_input += (commands[_MOVE] - player.move_input) * ease
    player.yaw = (player.yaw + commands[_TURN] * player.turn_per_tick) % 360
    _look(player, commands[_LOOK] * player.turn_per_tick)
    if commands[_JUMP] and (swims or player.on_ground):
        velocity[_Y] = velocity[_Y] + 0.04 if swims else 0.42

    effort = 0.98 * 0.3 if commands[_CROUCH] else 0.98
    ahead, right = player.move_input * effort, commands[_STRAFE] * effort
    grip = (0.1 if player.on_ground and not swims else 0.02) / max(math.hypot(ahead, right), 1.0)
    sine, cosine = math.sin(math.radians(player.yaw)), math.cos(math.radians(player.yaw))
    velocity[_X] -= ahead * grip * sine + right * grip * cosine
    velocity[_Z] += ahead * grip * cosine - right * grip * sine


@njit(cache=True)
def _swim(blocks: np.ndarray, player: Player, bumped: bool) -> None:
    """Sink slowly, leap onto a bank from the surface, and drown with the eyes under water."""
    x, y, z = player.position
    eye = _cells(y + _EYE_HEIGHT, y + _EYE_HEIGHT, blocks.shape[_Y]).start
    column = blocks[_cells(x, x, blocks.shape[_X]).start, :, _cells(z, z, blocks.shape[_Z]).start]
    at_surface = column[_cells(y + 1.0, y + 1.0, len(column)).start] != _WATER and y % 1 >= 0.4
    player.velocity[_Y] = 0.3 if bumped and at_surface else player.velocity[_Y] * 0.8 - 0.02
    player.ticks_under_water = (player.ticks_under_water + 1) * (column[eye] == _WATER)
    if player.ticks_under_water > _BREATH_TICKS and player.ticks_under_water % 20 == 0:
        player.damage += 2


@njit(cache=True)
def _with_gravity(speed: float) -> float:
    return (speed - 0.08) * 0.98


@njit(cache=True)
def _walk(blocks: np.ndarray, player: Player, axis: int, can_climb: bool) -> bool:
    """Move along a level axis, up a low ledge if need be. False if something stopped it."""
    position = player.position
    before, height = position[axis], position[_Y]
    target = before + player.velocity[axis]
    if _slide(blocks, position, axis, player.velocity[axis]):
        minds_edges = player.commands[_CROUCH] and can_climb and player.velocity[_Y] < 0
        if minds_edges and not _overlaps(blocks, position, -_ROUNDING, 0.001) & _IN_SOLID:
            position[axis] = before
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
        if _overlaps(blocks, position, -_ROUNDING, -_ROUNDING) & _IN_SOLID:
            if stride > 0:
                reach = _HEIGHT if axis == _Y else _HALF_WIDTH
                position[axis] = math.floor(position[axis] + reach - _ROUNDING) - reach
            else:
                reach = 0.0 if axis == _Y else _HALF_WIDTH
                position[axis] = math.ceil(position[axis] - reach + _ROUNDING) + reach
            return False
    return True


@njit(cache=True)
def _overlaps(blocks: np.ndarray, position: np.ndarray, wider: float, taller: float) -> int:
    """The ``_IN_`` flags of the body, once grown on every side."""
    reach = _HALF_WIDTH + wider
    found = 0
    for x in _cells(position[_X] - reach, position[_X] + reach, blocks.shape[_X]):
        for y in _cells(position[_Y] - taller, position[_Y] + _HEIGHT + taller, blocks.shape[_Y]):
            for z in _cells(position[_Z] - reach, position[_Z] + reach, blocks.shape[_Z]):
                kind = blocks[x, y, z]
                if kind == _LAVA:
                    found |= _IN_LAVA
                elif kind != _AIR:
                    found |= _IN_WATER if kind == _WATER else _IN_SOLID
    return found


@njit(cache=True)
def _cells(low: float, high: float, count: int) -> range:
    return range(min(max(int(low), 0), count - 1), min(max(int(high), 0), count - 1) + 1)
