"""Where a shape's cells lie, and drawing those that fall in a box, however large the shape is."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pomdp_rl.envs.minecraft.blocks import BLOCK_IDS
from pomdp_rl.envs.minecraft.missions.description import Cell, Cuboid, Line, Shape, Sphere

FAR = 1 << 40  # beyond any cell that a mission can name


class Box(NamedTuple):
    """The cells from ``low`` to ``high``, both included."""

    low: Cell
    high: Cell

    @property
    def shape(self) -> Cell:
        """The number of cells along each axis."""
        return cell(last - first + 1 for first, last in zip(*self, strict=True))

    def grown(self, x: int, y: int, z: int) -> "Box":
        """The box with this many more cells on both sides of each axis."""
        (x1, y1, z1), (x2, y2, z2) = self
        return Box((x1 - x, y1 - y, z1 - z), (x2 + x, y2 + y, z2 + z))

    def between(self, bottom: int, top: int) -> "Box":
        """The same floor plan, at other heights."""
        (x1, _, z1), (x2, _, z2) = self
        return Box((x1, bottom, z1), (x2, top, z2))

    def clipped(self, other: "Box") -> "Box":
        """The cells of both. If there are none, a side is 0 or less."""
        return Box(cell(map(max, self.low, other.low)), cell(map(min, self.high, other.high)))

    def slices(self, origin: Cell) -> tuple[slice, ...]:
        """Its cells in an array whose first cell is ``origin``."""
        edges = zip(*self, origin, strict=True)
        return tuple(slice(max(low - at, 0), max(high - at + 1, 0)) for low, high, at in edges)


EVERYWHERE = Box((-FAR, -FAR, -FAR), (FAR, FAR, FAR))


def cell(coordinates: Iterable[float]) -> Cell:
    """The cell that holds a point."""
    x, y, z = map(math.floor, coordinates)
    return x, y, z


def joined(*boxes: Box) -> Box:
    """The smallest box that holds them all."""
    lows, highs = (zip(*corners, strict=True) for corners in zip(*boxes, strict=True))
    return Box(cell(map(min, lows)), cell(map(max, highs)))


def is_air(shape: Shape) -> bool:
    """Whether a shape draws nothing but air."""
    return shape.block == "air" and (not isinstance(shape, Line) or shape.step_block == "air")


def bounds(shape: Shape) -> Box:
    """The smallest box that holds a shape."""
    if isinstance(shape, Sphere):
        return Box(shape.centre, shape.centre).grown(shape.radius, shape.radius, shape.radius)
    if isinstance(shape, Line):
        return joined(Box(shape.start, shape.start), Box(shape.end, shape.end))
    return Box(shape.low, shape.high)


def part_in(shape: Shape, box: Box) -> Box | None:
    """The bounds of those of its cells that lie in ``box``, if any do."""
    if isinstance(shape, Sphere):
        edges = zip(*box, shape.centre, strict=True)
        gaps = [max(low - centre, centre - high, 0) for low, high, centre in edges]
        if (left := shape.radius**2 - sum(gap**2 for gap in gaps)) < 0:
            return None
        part = Box(shape.centre, shape.centre).grown(*(math.isqrt(left + x**2) for x in gaps))
    elif isinstance(shape, Line):
        if not (steps := _steps_in(shape, box)):
            return None
        first, last = _cell_at(shape, steps[0]), _cell_at(shape, steps[-1])
        part = joined(Box(first, first), Box(last, last))
    else:
        part = bounds(shape)
    part = part.clipped(box)
    return part if min(part.shape) > 0 else None


def draw(blocks: np.ndarray, origin: Cell, shape: Shape) -> None:
    """Draw what falls within ``blocks``, whose first cell is ``origin``."""
    if isinstance(shape, Cuboid):
        # Written out, since every reset of a random layout draws dozens.
        (x1, y1, z1), (x2, y2, z2), (x, y, z) = shape.low, shape.high, origin
        if x2 >= x and y2 >= y and z2 >= z:
            below = blocks[: x2 - x + 1, : y2 - y + 1, : z2 - z + 1]
            below[max(x1 - x, 0) :, max(y1 - y, 0) :, max(z1 - z, 0) :] = BLOCK_IDS[shape.block]
        return
    box = Box(origin, cell(np.add(origin, blocks.shape) - 1))
    if isinstance(shape, Line):
        for cuboid in _line_cells(shape, box):
            draw(blocks, origin, cuboid)
    elif part := part_in(shape, box):
        edges = zip(*part, shape.centre, strict=True)
        xs, ys, zs = np.ix_(*((np.arange(low, high + 1) - mid) ** 2 for low, high, mid in edges))
        blocks[part.slices(origin)][ys <= shape.radius**2 - xs - zs] = BLOCK_IDS[shape.block]


def _line_cells(line: Line, box: Box) -> Iterator[Cuboid]:
    for step in _steps_in(line, box.grown(0, 0, 1)):
        (x, y, z), before = _cell_at(line, step), _cell_at(line, max(step - 1, 0))
        block = line.block if y == before[1] else line.step_block
        if x != before[0] and z != before[2]:  # so that the line can be walked
            yield Cuboid((x, y, before[2]), (x, y, before[2]), block)
        yield Cuboid((x, y, z), (x, y, z), block)


def _cell_at(line: Line, step: int) -> Cell:
    ends, steps = zip(line.start, line.end, strict=True), max(line.steps, 1)
    return cell(first + (last - first) * step / steps + 0.5 for first, last in ends)


def _steps_in(line: Line, box: Box) -> range:
    """A line goes one way along each axis, so bisection finds where it enters and leaves."""

    def along(axis: int, steps: range) -> range:
        way = 1 if line.start[axis] <= line.end[axis] else -1
        entry, leaving = sorted((way * box.low[axis], way * box.high[axis]))

        def progress(step: int) -> int:
            return way * _cell_at(line, step)[axis]

        first = bisect_left(steps, entry, key=progress)
        return steps[first : bisect_right(steps, leaving, key=progress)]

    return along(0, along(1, along(2, range(line.steps + 1))))
