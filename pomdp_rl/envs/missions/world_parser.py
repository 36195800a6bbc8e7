"""Read what a mission builds: the flat world, and the decorators drawn over it."""

import math
from collections.abc import Iterator
from itertools import product

from pomdp_rl.core.errors import did_you_mean, nearest
from pomdp_rl.envs.missions.classroom import most_rooms
from pomdp_rl.envs.missions.description import Classroom, Column, Cuboid, Decorator, Maze
from pomdp_rl.envs.missions.nodes import Node, boolean, list_of, number, one_of, positive, whole
from pomdp_rl.envs.voxel.blocks import BLOCK_NAMES, DYES, drawn_as
from pomdp_rl.envs.voxel.terrain import MAX_HEIGHT, MAX_SIDE

MAX_CUBOIDS = 100_000
WORLD_HEIGHT = 256
TWO_STOREYS = 10

_DEFAULT_WORLD = "3;7,2*3,2;1;village"
_NUMBERED = (
    "0 air, 1 stone, 2 grass, 3 dirt, 4 cobblestone, 5 planks, 7 bedrock, 8 water, 9 water, "
    "10 lava, 11 lava, 12 sand, 13 gravel, 20 glass, 22 lapis_block, 24 sandstone, 35 wool, "
    "41 gold_block, 42 iron_block, 49 obsidian, 57 diamond_block, 80 snow, 82 clay, "
    "87 netherrack, 89 glowstone, 159 stained_hardened_clay, 172 hardened_clay"
)
_BLOCKS_BY_NUMBER = dict(entry.split() for entry in _NUMBERED.split(", "))


def read_layers(generator: Node) -> tuple[str, ...]:
    """``3;7,220*1;...`` is bedrock under 220 layers of stone."""

    def layers(text: str) -> tuple[str, ...]:
        _version, listed, *_ = (text or _DEFAULT_WORLD).split(";")
        found: list[str] = []
        for entry in listed.split(","):
            count, _star, block = entry.strip().rpartition("*")
            name, _colon, data = block.removeprefix("minecraft:").partition(":")
            dye = [*DYES][int(data or 0) % len(DYES)]
            drawn = _block(generator, _BLOCKS_BY_NUMBER.get(name, name), dye)
            found += [drawn] * min(positive(count or "1"), WORLD_HEIGHT - len(found))
        return tuple(found)

    return generator.attribute("generatorString", layers, layers(""))


def read_decorators(server: Node) -> tuple[Decorator, ...]:
    found: list[Decorator] = []
    for handler in server.all("*"):
        if handler.name == "ClassroomDecorator":
            found.append(_classroom(handler))
        elif handler.name == "MazeDecorator":
            found.append(_maze(handler))
        elif handler.name == "DrawingDecorator":
            for shape in handler.all("*"):
                # No supported handler heeds a loose item or a sign, so they are left out.
                found += _SHAPES[shape.name](shape) if shape.name in _SHAPES else ()
                if len(found) > MAX_CUBOIDS:
                    shape.refuse(f"takes the drawing past its limit of {MAX_CUBOIDS:,} cuboids")
    return tuple(found)


def _block(node: Node, name: str, dye: str) -> str:
    if not (drawn := drawn_as(name, dye)):
        hint = did_you_mean(nearest(name, BLOCK_NAMES))
        node.refuse(f"cannot be drawn: the simulator has no block {name!r}.{hint}")
    return drawn


def dyes_of(node: Node) -> list[str]:
    return node.attribute("colour", list_of(DYES)) if node.has("colour") else []


def _block_of(shape: Node, attribute: str = "type") -> str:
    dye = shape.attribute("colour", one_of(DYES), "WHITE")
    return _block(shape, shape.attribute(attribute, str), dye)


def _cell(shape: Node, suffix: str = "") -> tuple[int, int, int]:
    x, y, z = (shape.attribute(axis + suffix, whole) for axis in "xyz")
    return x, y, z


def _single(shape: Node) -> list[Cuboid]:
    return [Cuboid(_cell(shape), _cell(shape), _block_of(shape))]


def _cuboid(shape: Node) -> list[Cuboid]:
    low, high = zip(
        *map(sorted, zip(_cell(shape, "1"), _cell(shape, "2"), strict=True)), strict=True
    )
    return [Cuboid(low, high, _block_of(shape))]


def _sphere(shape: Node) -> Iterator[Cuboid]:
    (x, y, z), radius, block = _cell(shape), shape.attribute("radius", whole), _block_of(shape)
    if not 0 <= radius < MAX_HEIGHT // 2:
        shape.refuse(f"needs a radius from 0 to {MAX_HEIGHT // 2 - 1}")
    for dx, dz in product(range(-radius, radius + 1), repeat=2):
        if (left := radius**2 - dx**2 - dz**2) >= 0:
            dy = math.isqrt(left)
            yield Cuboid((x + dx, y - dy, z + dz), (x + dx, y + dy, z + dz), block)


def _line(shape: Node) -> Iterator[Cuboid]:
    before = start = _cell(shape, "1")
    spans = [end - first for first, end in zip(start, _cell(shape, "2"), strict=True)]
    if (steps := max(map(abs, spans))) > MAX_SIDE:
        shape.refuse(f"is longer than the limit of {MAX_SIDE} cells")
    level = _block_of(shape)
    rising = _block_of(shape, "steptype") if shape.has("steptype") else level
    for step in range(steps + 1):
        x, y, z = (
            math.floor(first + span * step / max(steps, 1) + 0.5)
            for first, span in zip(start, spans, strict=True)
        )
        block = level if y == before[1] else rising
        if x != before[0] and z != before[2]:  # so that the line can be walked
            yield Cuboid((x, y, before[2]), (x, y, before[2]), block)
        yield Cuboid((x, y, z), (x, y, z), block)
        before = x, y, z


_SHAPES = {"DrawBlock": _single, "DrawCuboid": _cuboid, "DrawSphere": _sphere, "DrawLine": _line}


def _classroom(decorator: Node) -> Classroom:
    if decorator.attribute("palette", str, "default") not in ("default", "dungeon"):
        decorator.refuse("supports only the dungeon palette")
    node = decorator.child("specification")

    def counts(bag: str, *kinds: str) -> tuple[int, ...]:
        return tuple(max(node.child(bag).child(kind).text(whole), 0) for kind in kinds)

    classroom = Classroom(
        width=node.child("width").text(whole),
        height=node.child("height").text(whole),
        length=node.child("length").text(whole),
        path_length=max(node.child("pathLength").text(whole), 0),
        divisions=counts("divisions", "southNorth", "eastWest", "aboveBelow"),
        obstacles=counts("horizontalObstacles", "gap", "bridge", "door", "puzzle", "jump"),
        hint_likelihood=node.child("hintLikelihood").text(number),
        seed=classroom_seed(decorator),
    )
    if not all(7 <= side <= 50 for side in (classroom.width, classroom.height, classroom.length)):
        node.refuse("needs a width, height and length from 7 to 50")
    if classroom.height >= TWO_STOREYS:
        node.refuse(f"supports one storey, so its height must be under {TWO_STOREYS}")
    for kind in ("door", "puzzle", "jump"):
        if (obstacle := node.child("horizontalObstacles").child(kind)).text(whole) > 0:
            obstacle.refuse("is not supported: a classroom takes only gaps and bridges")
    # Once its bag of obstacles is empty, Malmo draws doors, puzzles and jumps as well.
    if max(1, sum(classroom.obstacles)) < (needed := most_rooms(classroom) - 1):
        node.refuse(f"supports only gaps and bridges, and needs at least {needed} of them")
    return classroom


def classroom_seed(decorator: Node) -> int | None:
    """Anything but a 32-bit integer asks for a new layout every episode."""
    try:
        return whole(decorator.attribute("seed", str, ""))
    except ValueError:
        return None


def _maze(decorator: Node) -> Maze:
    size, gaps = decorator.child("SizeAndPosition"), decorator.child("GapProbability")
    diagonal, materials = map(decorator.optional, ("AllowDiagonalMovement", "MaterialSeed"))
    columns = [decorator.child(f"{x}Block") for x in ("Start", "End", "Path", "Floor", "Gap")]
    columns += decorator.all("OptimalPathBlock") + decorator.all("SubgoalBlock")
    columns += (waypoints := decorator.all("Waypoints", "WaypointBlock"))
    x, y, z = (size.attribute(f"{axis}Origin", whole, 55 * (axis == "y")) for axis in "xyz")
    maze = Maze(
        origin=(x, y, z),
        width=size.attribute("width", positive, 10),
        length=size.attribute("length", positive, 10),
        height=size.attribute("height", positive, 100),
        scale=size.attribute("scale", positive, 1),
        gap_share=gaps.text(number),
        gap_variance=abs(gaps.attribute("variance", number, 0.0)),
        diagonal=bool(diagonal and diagonal.text(lambda text: boolean(text or "false"))),
        start_on_edge=columns[0].attribute("fixedToEdge", boolean, False),
        end_on_edge=columns[1].attribute("fixedToEdge", boolean, False),
        columns={node.name: _column(node) for node in columns},
        waypoints=decorator.child("Waypoints").attribute("quantity", positive) if waypoints else 0,
        seed=decorator.child("Seed").text(_maze_seed),
        material_seed=materials.text(_maze_seed) if materials else None,
    )
    if maze.length < 2:
        size.refuse("needs a length of at least 2")
    return maze


def _column(node: Node) -> Column:
    names = node.attribute("type", str, "").split() or ["air"]
    dyes = dyes_of(node) or ["WHITE"]
    return Column(
        tuple(_block(node, name, dye) for name in names for dye in dyes),
        max(node.attribute("height", whole, 1), 0),
        abs(node.attribute("heightVariance", whole, 0)),
    )


def _maze_seed(text: str) -> int | None:
    return None if text == "random" else abs(int(text))
