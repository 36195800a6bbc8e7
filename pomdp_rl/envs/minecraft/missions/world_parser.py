"""Read what a mission builds: the flat world, and the decorators drawn over it."""

from collections.abc import Callable, Iterator

from pomdp_rl.core.errors import did_you_mean, nearest
from pomdp_rl.envs.minecraft.blocks import BLOCK_NAMES, DYES, drawn_as
from pomdp_rl.envs.minecraft.missions.classroom import most_rooms
from pomdp_rl.envs.minecraft.missions.description import (
    Classroom,
    Column,
    Cuboid,
    Decorator,
    Line,
    Maze,
    Sphere,
)
from pomdp_rl.envs.minecraft.missions.nodes import (
    Node,
    boolean,
    list_of,
    number,
    one_of,
    positive,
    whole,
)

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
    """Read a flat world's layers: ``3;7,220*1;...`` is bedrock under 220 of stone."""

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


def read_decorators(server: Node) -> Iterator[tuple[Decorator, Node]]:
    """Yield each decorator with the element that draws it."""
    for handler in server.all("*"):
        if handler.name == "ClassroomDecorator":
            yield _classroom(handler), handler
        elif handler.name == "MazeDecorator":
            yield _maze(handler), handler
        elif handler.name == "DrawingDecorator":
            # No supported handler heeds a loose item or a sign, so they are left out.
            yield from ((_SHAPES[x.name](x), x) for x in handler.all("*") if x.name in _SHAPES)


def _block(node: Node, name: str, dye: str) -> str:
    if not (drawn := drawn_as(name, dye)):
        hint = did_you_mean(nearest(name, BLOCK_NAMES))
        node.refuse(f"cannot be drawn: the simulator has no block {name!r}.{hint}")
    return drawn


def dyes_of(node: Node) -> list[str]:
    """The colours that an element lists, if any."""
    return node.attribute("colour", list_of(DYES)) if node.has("colour") else []


def _block_of(shape: Node, attribute: str = "type") -> str:
    dye = shape.attribute("colour", one_of(DYES), "WHITE")
    return _block(shape, shape.attribute(attribute, str), dye)


def _cell(shape: Node, suffix: str = "") -> tuple[int, int, int]:
    x, y, z = (shape.attribute(axis + suffix, whole) for axis in "xyz")
    return x, y, z


def _single(shape: Node) -> Cuboid:
    return Cuboid(_cell(shape), _cell(shape), _block_of(shape))


def _cuboid(shape: Node) -> Cuboid:
    low, high = zip(
        *map(sorted, zip(_cell(shape, "1"), _cell(shape, "2"), strict=True)), strict=True
    )
    return Cuboid(low, high, _block_of(shape))


def _sphere(shape: Node) -> Sphere:
    if (radius := shape.attribute("radius", whole)) < 0:
        shape.refuse("needs a radius of at least 0")
    return Sphere(_cell(shape), radius, _block_of(shape))


def _line(shape: Node) -> Line:
    level = _block_of(shape)
    rising = _block_of(shape, "steptype") if shape.has("steptype") else level
    return Line(_cell(shape, "1"), _cell(shape, "2"), level, rising)


_SHAPES: dict[str, Callable[[Node], Decorator]] = {
    "DrawBlock": _single,
    "DrawCuboid": _cuboid,
    "DrawSphere": _sphere,
    "DrawLine": _line,
}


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
    """A classroom's 32-bit seed, or None for a new layout every episode."""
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
