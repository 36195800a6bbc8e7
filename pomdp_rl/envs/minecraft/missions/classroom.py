"""Layouts of Malmo's ``ClassroomDecorator``.

Random numbers are drawn in Malmo's order, even those that one storey has no use for, so that a
seed gives the layout it gives there.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from pomdp_rl.envs.minecraft.missions.description import Cell, Classroom, Cuboid, Layout
from pomdp_rl.envs.minecraft.missions.java_random import JavaRandom

GROUND = 55  # the lowest layer of air
CEILING = GROUND + 4
ROOM_SIZE = 7
WALL, GOAL, HINT, MOAT = "cobblestone", "gold_block", "gold_ore", "lava"

SOUTH_NORTH, EAST_WEST, ABOVE_BELOW = range(3)
GAP, BRIDGE = range(2)
SOUTH, NORTH, EAST, WEST = (0, 1), (0, -1), (1, 0), (-1, 0)
UP = DOWN = (0, 0)  # they lead nowhere new on one storey

Room = tuple[int, int]  # which x span, which z span
Divider = frozenset[Room]


class Passage(NamedTuple):
    """The way from one room to the next: its obstacle, and whether it is marked."""

    obstacle: int
    hinted: bool


def bounds(classroom: Classroom) -> tuple[Cell, Cell]:
    """The lowest and highest cell that any layout draws."""
    return (-1, GROUND - 2, -1), (classroom.width, GROUND + classroom.height - 1, classroom.length)


def most_rooms(classroom: Classroom) -> int:
    """The most rooms that the classroom's floor can be divided into."""
    return ((classroom.width + 1) // (ROOM_SIZE + 1)) * ((classroom.length + 1) // (ROOM_SIZE + 1))


def generate(classroom: Classroom, seed: int) -> Layout:
    """Draw one layout. A seed in the mission takes the place of ``seed``."""
    random = JavaRandom(seed if classroom.seed is None else classroom.seed)
    path = None
    while path is None:  # Malmo aborts when the path meets a dead end; we draw again
        xs, zs = _divide(classroom, random)
        rooms = list(product(range(len(xs)), range(len(zs))))
        directions = _shuffled_directions(random)
        dividers = min(classroom.path_length or len(rooms), len(rooms) - 1)
        path = _main_path(rooms, directions, dividers)
    passages = _passages(classroom, rooms, path, directions, random)

    cuboids = shell(classroom)
    for i, j in rooms:  # a room's north and west dividers belong to earlier rooms
        if j + 1 < len(zs):
            passage = passages.get(frozenset({(i, j), (i, j + 1)}))
            cuboids += _divider(xs[i], zs[j].stop, passage, random)
        if i + 1 < len(xs):
            passage = passages.get(frozenset({(i, j), (i + 1, j)}))
            cuboids += map(_swap_x_and_z, _divider(zs[j], xs[i].stop, passage, random))

    goal_xs, goal_zs = xs[path[-1][0]], zs[path[-1][1]]
    goal = (goal_xs.start + 2 + random.below(len(goal_xs) - 4), GROUND, goal_zs[-2])
    cuboids.append(Cuboid(goal, goal, GOAL))
    # Malmo takes the goal room's width for the start as well.
    return Layout(cuboids, (random.below(len(goal_xs) - 2) + 0.5, GROUND + 1.0, 0.5))


class _Bag:
    """Kinds drawn without replacement; once empty, any kind."""

    def __init__(self, counts: Sequence[int], random: JavaRandom) -> None:
        self._counts = list(counts) if any(counts) else [1, *counts[1:]]
        self._random = random

    def draw(self) -> int:
        real = self._random.real()
        if not any(self._counts):
            return self._random.below(len(self._counts))
        kind = _weighted_choice(self._counts, real)
        self._counts[kind] -= 1
        return kind


def _weighted_choice(weights: Sequence[int], real: float) -> int:
    point = real * sum(weights)
    return next(index for index, total in enumerate(accumulate(weights)) if point < total)


def _divide(classroom: Classroom, random: JavaRandom) -> tuple[list[range], list[range]]:
    """Cut the floor into x spans and z spans, until a cut is drawn that does not fit."""
    xs, zs = [range(classroom.width)], [range(classroom.length)]
    bag = _Bag(classroom.divisions, random)
    while (kind := bag.draw()) != ABOVE_BELOW:
        spans = zs if kind == SOUTH_NORTH else xs
        weights = [max(0, len(span) - 2 * ROOM_SIZE) for span in spans]
        if not any(weights):
            break
        index = _weighted_choice(weights, random.real())
        spans[index : index + 1] = spans[index][:ROOM_SIZE], spans[index][ROOM_SIZE + 1 :]
    return xs, zs


def _shuffled_directions(random: JavaRandom) -> list[Room]:
    directions = [SOUTH, NORTH, EAST, WEST, UP, DOWN]
    for i in range(5):
        j = i + random.below(6 - i)
        directions[i], directions[j] = directions[j], directions[i]
    return directions


def _onward(path: list[Room], rooms: list[Room], directions: list[Room]) -> list[Room]:
    neighbours = [(path[-1][0] + dx, path[-1][1] + dz) for dx, dz in directions]
    return [room for room in neighbours if room in rooms and room not in path]


def _main_path(rooms: list[Room], directions: list[Room], dividers: int) -> list[Room] | None:
    path = [rooms[0]]
    for _ in range(dividers):
        if not (onward := _onward(path, rooms, directions)):
            return None
        path.append(onward[0])
    return path


def _route_to(
    connected: set[Room], path: list[Room], rooms: list[Room], directions: list[Room]
) -> list[Room]:
    """Extend ``path`` depth first until it enters a connected room. Empty at a dead end."""
    if path[-1] in connected:
        return path
    onward = _onward(path, rooms, directions)
    routes = (_route_to(connected, [*path, room], rooms, directions) for room in onward)
    return next(filter(None, routes), [])


def _passages(
    classroom: Classroom,
    rooms: list[Room],
    path: list[Room],
    directions: list[Room],
    random: JavaRandom,
) -> dict[Divider, Passage]:
    """The dividers that can be crossed. Only those on the main path may carry a hint."""
    bag = _Bag(classroom.obstacles, random)
    hints = [random.real() < classroom.hint_likelihood for _ in pairwise(path)]
    passages = {
        frozenset(pair): Passage(bag.draw(), hinted)
        for pair, hinted in zip(pairwise(path), hints, strict=True)
    }
    connected = set(path)
    for room in rooms:
        route = _route_to(connected, [room], rooms, directions)
        passages |= {frozenset(pair): Passage(bag.draw(), False) for pair in pairwise(route)}
        connected.update(route)
    return passages


def shell(classroom: Classroom) -> list[Cuboid]:
    """The air that every layout clears, its outer walls, and the air inside them."""
    width, length = classroom.width, classroom.length
    return [
        Cuboid((0, GROUND, 0), (width - 1, GROUND + classroom.height - 1, length - 1), "air"),
        Cuboid((-1, GROUND - 1, -1), (width, CEILING, length), WALL),
        Cuboid((0, GROUND, 0), (width - 1, CEILING - 1, length - 1), "air"),
    ]


def _divider(xs: range, z: int, passage: Passage | None, random: JavaRandom) -> list[Cuboid]:
    """A divider that runs along x: a wall with a pillar at each end, and what opens it."""

    def strip(cells: range, bottom: int, top: int, block: str) -> Cuboid:
        return Cuboid((cells[0], bottom, z), (cells[-1], top, z), block)

    floor, top = GROUND - 1, CEILING - 1
    wall = strip(range(xs.start - 1, xs.stop + 1), GROUND, top, WALL)
    if passage is None:
        return [wall]
    paving = HINT if passage.hinted else WALL
    if passage.obstacle == GAP:
        opening = xs[random.below(len(xs) - 2) :][:2]
        return [wall, strip(opening, GROUND, top, "air"), strip(opening, floor, floor, paving)]
    crossing = xs[1 + random.below(len(xs) - 4) :][:2]
    return [
        wall,
        strip(xs, GROUND, top, "air"),
        strip(xs, floor - 1, floor - 1, WALL),
        strip(xs, floor, floor, MOAT),
        strip(crossing, floor, floor, paving),
    ]


def _swap_x_and_z(cuboid: Cuboid) -> Cuboid:
    return Cuboid(cuboid.low[::-1], cuboid.high[::-1], cuboid.block)
