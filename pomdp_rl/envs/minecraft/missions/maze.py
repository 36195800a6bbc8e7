"""Layouts of Malmo's ``MazeDecorator``. They follow its rules, though not its random numbers."""

from itertools import pairwise

import numpy as np
from numba import njit

from pomdp_rl.envs.minecraft.missions.description import Cell, Cuboid, Layout, Maze, Point

Place = tuple[int, int]
_STEPS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)])
_BODY = np.array([(-0.3, -0.3), (-0.3, 0.3), (0.3, -0.3), (0.3, 0.3)])
_UNREACHED = 1 << 30


def extent(maze: Maze) -> list[Cuboid]:
    """The air that any layout clears, and the most that it builds."""
    x, y, z = maze.origin
    far_x, far_z = x + maze.width * maze.scale - 1, z + maze.length * maze.scale - 1
    tallest = max(column.height + column.variance for column in maze.columns.values())
    return [
        Cuboid(maze.origin, (far_x, y + maze.height - 1, far_z), "air"),
        Cuboid(maze.origin, (far_x, y + tallest, far_z), "stone"),
    ]


def generate(maze: Maze, seed: int) -> Layout:
    """Draw one layout. Seeds in the mission take the place of ``seed``."""
    random = np.random.default_rng([0, seed if maze.seed is None else maze.seed])
    materials = np.random.default_rng(
        [1, seed if maze.material_seed is None else maze.material_seed]
    )
    built = {
        role: (
            column.blocks[materials.integers(len(column.blocks))],
            max(0, column.height + int(materials.integers(-column.variance, column.variance + 1))),
        )
        for role, column in maze.columns.items()
    }
    built.setdefault("OptimalPathBlock", built["PathBlock"])
    built.setdefault("SubgoalBlock", built["OptimalPathBlock"])
    roles, start, end = _plan(maze, random)

    air = extent(maze)[0]
    floor = air.high[0], maze.origin[1], air.high[2]
    cuboids = [air, Cuboid(maze.origin, floor, built["FloorBlock"][0])]
    for place, role in np.ndenumerate(roles):
        block, height = built[role]
        x, y, z = _corner(maze, place)
        if height:
            far = x + maze.scale - 1, y + height, z + maze.scale - 1
            cuboids.append(Cuboid((x, y + 1, z), far, block))
    on_start = _above(maze, start, built["StartBlock"][1])
    return Layout(cuboids, on_start, _above(maze, end, built["OptimalPathBlock"][1]))


def _plan(maze: Maze, random: np.random.Generator) -> tuple[np.ndarray, Place, Place]:
    """Each place's role, the start and the end."""
    cells = maze.width * maze.length
    share = np.clip(maze.gap_share + random.uniform(-1, 1) * maze.gap_variance, 0, 1)
    fewest = maze.length if maze.start_on_edge and maze.end_on_edge else 2
    gaps = min(int(share * cells), cells - fewest)
    start, end = _termini(maze, cells - gaps, random)
    is_open, steps = np.ones((maze.width, maze.length), bool), _STEPS[: 8 if maze.diagonal else 4]
    route = _carve(is_open, start, end, steps, random.permutation(cells), gaps)

    roles = np.where(is_open, "PathBlock", "GapBlock").astype(object)
    roles[*route.T] = "OptimalPathBlock"
    for corner in _corners(route, is_open):
        roles[*corner] = "SubgoalBlock"
    is_reached = _distances(is_open, start, steps) < _UNREACHED
    is_reached[start] = is_reached[end] = False
    roles[*random.permutation(np.argwhere(is_reached))[: maze.waypoints].T] = "WaypointBlock"
    roles[start], roles[end] = "StartBlock", "EndBlock"
    return roles, start, end


def _termini(maze: Maze, longest: int, random: np.random.Generator) -> tuple[Place, Place]:
    """Two places that a route of ``longest`` cells can join. One on an edge is drawn first."""
    places = np.argwhere(np.ones((maze.width, maze.length)))
    starts = places[places[:, 1] == 0] if maze.start_on_edge else places
    ends = places[places[:, 1] == maze.length - 1] if maze.end_on_edge else places
    firsts, seconds = (ends, starts) if maze.end_on_edge else (starts, ends)
    first = random.choice(firsts)
    apart = np.linalg.norm(seconds - first, np.inf if maze.diagonal else 1, axis=1)
    second = random.choice(seconds[(apart > 0) & (apart < longest)])
    start, end = (second, first) if maze.end_on_edge else (first, second)
    return tuple(start.tolist()), tuple(end.tolist())


@njit(cache=True)
def _carve(
    is_open: np.ndarray, start: Place, end: Place, steps: np.ndarray, order: np.ndarray, gaps: int
) -> np.ndarray:
    """Close places in order, unless that leaves too long a route. Returns the shortest route."""
    longest = is_open.size - gaps
    route = _route(_distances(is_open, end, steps), start, steps)
    for index in order:
        place = index // is_open.shape[1], index % is_open.shape[1]
        if gaps == 0 or place == start or place == end:  # noqa: SIM109  (numba's `in` is narrower)
            continue
        is_open[place] = False
        if ((route[:, 0] == place[0]) & (route[:, 1] == place[1])).any():
            distances = _distances(is_open, end, steps)
            if distances[start] >= longest:
                is_open[place] = True
                continue
            route = _route(distances, start, steps)
        gaps -= 1
    return route


@njit(cache=True)
def _distances(is_open: np.ndarray, source: Place, steps: np.ndarray) -> np.ndarray:
    width, length = is_open.shape
    distances = np.full((width, length), _UNREACHED)
    distances[source] = 0
    queue, taken = [source], 0
    while taken < len(queue):
        here, taken = queue[taken], taken + 1
        for step in steps:
            x, z = here[0] + step[0], here[1] + step[1]
            if (
                0 <= x < width
                and 0 <= z < length
                and is_open[x, z]
                and distances[x, z] == _UNREACHED
            ):
                distances[x, z] = distances[here] + 1
                queue.append((x, z))
    return distances


@njit(cache=True)
def _route(distances: np.ndarray, start: Place, steps: np.ndarray) -> np.ndarray:
    width, length = distances.shape
    route = np.empty((distances[start] + 1, 2), np.int64)
    route[0, 0], route[0, 1] = start
    for count in range(1, len(route)):
        for step in steps[::-1]:
            x, z = route[count - 1, 0] + step[0], route[count - 1, 1] + step[1]
            if 0 <= x < width and 0 <= z < length and distances[x, z] == len(route) - 1 - count:
                route[count, 0], route[count, 1] = x, z
    return route


def _corners(route: np.ndarray, is_open: np.ndarray) -> list[np.ndarray]:
    """Where a walker who goes straight for as long as possible must turn."""
    corners = [route[0]]
    for before, place in pairwise(route[1:]):
        line = np.linspace(corners[-1], place, 4 * np.abs(place - corners[-1]).sum() + 1)
        if not is_open[*np.rint(line[:, None] + _BODY).astype(int).T].all():
            corners.append(before)
    return corners[1:]


def _corner(maze: Maze, place: Place) -> Cell:
    x, y, z = maze.origin
    return x + place[0] * maze.scale, y, z + place[1] * maze.scale


def _above(maze: Maze, place: Place, height: int) -> Point:
    x, y, z = _corner(maze, place)
    return x + maze.scale / 2, y + height + 1.0, z + maze.scale / 2
