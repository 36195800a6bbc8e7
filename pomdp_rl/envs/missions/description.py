"""What a mission says, free of XML. Axes are Minecraft's: +x east, +y up, +z south."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Movement = Literal["grid", "continuous", "held"]
Cell = tuple[int, int, int]


class Command(NamedTuple):
    """One action, as Malmo's verb and value."""

    verb: str
    value: int

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.verb][self.value < 0]


_MEANINGS = {
    "move": ("forward", "back"),
    "turn": ("right", "left"),
    "look": ("look down", "look up"),
}

WALK_AND_TURN = Command("move", 1), Command("move", -1), Command("turn", 1), Command("turn", -1)


class Cuboid(NamedTuple):
    """The cells from ``low`` to ``high``, both included, filled with one block."""

    low: Cell
    high: Cell
    block: str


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
class Mission:
    layers: tuple[str, ...]  # the flat world's blocks, upward from y = 0
    decorators: tuple[Cuboid | Classroom, ...]  # later ones overwrite earlier ones
    start: tuple[float, float, float]  # of the feet; a Classroom picks its own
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

    @property
    def is_fixed(self) -> bool:
        """Whether every episode has the same world and the same start."""
        return not any(isinstance(decorator, Classroom) for decorator in self.decorators)
