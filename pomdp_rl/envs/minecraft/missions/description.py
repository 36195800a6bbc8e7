"""What a mission says, free of XML. Axes are Minecraft's: +x east, +y up, +z south."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Movement = Literal["grid", "continuous", "held"]
Cell = tuple[int, int, int]
Point = tuple[float, float, float]


class Command(NamedTuple):
    """One action, as Malmo's verb and value."""

    verb: str
    value: float

    def __str__(self) -> str:
        return f"{self.verb} {self.value:g}"

    @property
    def meaning(self) -> str:
        """The action's name for people, such as ``forward``."""
        is_plain = self.verb in _MEANINGS and abs(self.value) == 1
        return _MEANINGS[self.verb][self.value < 0] if is_plain else str(self)


_MEANINGS = {
    "move": ("forward", "back"),
    "turn": ("right", "left"),
    "look": ("look down", "look up"),
    "pitch": ("look down", "look up"),
    "strafe": ("step right", "step left"),
}

WALK_AND_TURN = Command("move", 1), Command("move", -1), Command("turn", 1), Command("turn", -1)


class Cuboid(NamedTuple):
    """The cells from ``low`` to ``high``, both included, filled with one block."""

    low: Cell
    high: Cell
    block: str


class Sphere(NamedTuple):
    """The cells no further than ``radius`` from the centre."""

    centre: Cell
    radius: int
    block: str


class Line(NamedTuple):
    """A line of cells, of ``step_block`` where it rises or falls."""

    start: Cell
    end: Cell
    block: str
    step_block: str

    @property
    def steps(self) -> int:
        """The line's length in cells along its longest axis."""
        return max(abs(last - first) for first, last in zip(self.start, self.end, strict=True))


class Layout(NamedTuple):
    """What a decorator draws for one episode."""

    cuboids: list[Cuboid]
    start: Point
    goal: Point | None = None  # of a maze


@dataclass(frozen=True)
class Classroom:
    """A one-storey ``ClassroomDecorator``: rooms joined by gaps in walls and bridges over lava."""

    width: int
    height: int
    length: int
    path_length: int
    divisions: tuple[int, ...]  # counts of southNorth, eastWest, aboveBelow
    obstacles: tuple[int, ...]  # counts of gap, bridge, door, puzzle, jump
    hint_likelihood: float
    seed: int | None  # None gives a new layout every episode


@dataclass(frozen=True)
class Column:
    """What one kind of maze cell is built of. Each episode draws a block and a height."""

    blocks: tuple[str, ...]
    height: int
    variance: int


@dataclass(frozen=True)
class Maze:
    """A ``MazeDecorator``. A seed of None gives a new maze, or new materials, every episode."""

    origin: Cell
    width: int
    length: int
    height: int
    scale: int
    gap_share: float
    gap_variance: float
    diagonal: bool
    start_on_edge: bool
    end_on_edge: bool
    columns: dict[str, Column]  # by Malmo's name, such as GapBlock
    waypoints: int
    seed: int | None
    material_seed: int | None


@dataclass(frozen=True)
class Limit:
    """An ending after some number of ticks or commands, and what it pays."""

    count: int
    reward: float


@dataclass(frozen=True)
class Touch:
    """An ending on contact with any of some blocks, and what it pays."""

    blocks: tuple[str, ...]
    reward: float


@dataclass(frozen=True)
class BlockReward:
    """A reward for contact with any of some blocks."""

    blocks: tuple[str, ...]
    reward: float
    behaviour: str
    cooldown_ticks: int


@dataclass(frozen=True)
class Marker:
    """A payment, or an ending, for feet within ``tolerance`` of a point. None is a maze's end."""

    point: Point | None
    tolerance: float
    reward: float
    ends: bool
    once: bool = True


@dataclass(frozen=True)
class Quota:
    """An ending after so many commands with any of some verbs, and what it pays."""

    verbs: tuple[str, ...]
    count: int
    reward: float


@dataclass(frozen=True)
class TimeReward:
    """A total that starts at ``initial``, and gains ``delta`` at each tick."""

    initial: float
    delta: float
    density: str


Rule = Touch | BlockReward | Marker | Quota | TimeReward
Shape = Cuboid | Sphere | Line
Decorator = Shape | Classroom | Maze


@dataclass(frozen=True)
class Mission:
    """A mission's world, start, controls and rules, as both backends play them."""

    layers: tuple[str, ...]  # the flat world's blocks, upward from y = 0
    decorators: tuple[Decorator, ...]  # later ones overwrite earlier ones
    start: Point  # of the feet; a Classroom or a Maze picks its own
    yaw: float
    pitch: float
    aspect_ratio: float  # of the view, which is squeezed into a square frame
    movement: Movement
    turn_degrees_per_second: float
    command_reward: float
    death_reward: float
    touches: tuple[Touch, ...]
    tick_limit: Limit | None
    command_limit: Limit | None
    commands: tuple[Command, ...] = WALK_AND_TURN
    pitch_range: tuple[float, float] = (-90.0, 90.0)
    further_rules: tuple[Rule, ...] = ()
    auto_jump: bool = False
    auto_fall: bool = False
    # The file that it came from, which the real game is given.
    name: str = field(default="The mission", compare=False)
    xml: str = field(default="", compare=False, repr=False)
    # For messages: the file, line and element of each decorator, and of the start.
    sources: tuple[str, ...] = field(default=(), compare=False, repr=False)
    start_source: str = field(default="", compare=False, repr=False)

    @property
    def is_fixed(self) -> bool:
        """Whether every episode has the same world and the same start."""
        return all(isinstance(decorator, Shape) for decorator in self.decorators)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Every rule on blocks, positions, commands and time, the endings on contact first."""
        return *self.touches, *self.further_rules
