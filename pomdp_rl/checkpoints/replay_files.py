"""A replay on disk, in files that are written once and deleted when the replay has moved past."""

import secrets
from pathlib import Path
from typing import Any, Protocol, TypedDict

from torch import Tensor

from pomdp_rl.checkpoints.migrations import migrate_rows
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.core.storable import load, save
from pomdp_rl.spaces.spec import AgentSpec

FOLDER = "replay"  # beside the checkpoint
FILE_BYTES = 4 << 20  # for each rank; a save holds a few copies of one


class Rows(TypedDict):
    """Stored steps from ``start`` on."""

    start: int
    columns: dict[str, Tensor]
    after_truncation: dict[int, dict[str, Tensor]]
    hidden_states: dict[int, Tensor]


class Replay(Protocol):
    """A replay, as its files see it."""

    num_envs: int
    written: int
    step_bytes: int

    @property
    def first_needed(self) -> int: ...

    def rows(self, start: int, end: int) -> Rows: ...


class ReplayFiles:
    """Each file holds one span of steps, of every rank. The newest span stays in the checkpoint.

    Args:
        folder: Where the checkpoint is.
        names: The files that are there already, by the step at which each one's span ends.
    """

    def __init__(self, folder: Path, ranks: Ranks, names: dict[int, str] | None = None) -> None:
        self.folder, self._ranks, self._names = folder, ranks, names or {}

    def unsaved_bytes(self, replay: Replay) -> int:
        """What a save would have to write."""
        filed = next(reversed(self._names), 0)
        steps = replay.written - max(replay.first_needed, filed)
        return steps * replay.step_bytes * self._ranks.count

    def write(self, replay: Replay) -> tuple[dict[int, str], Rows]:
        """Save what is new. Returns the files' names, and the newest steps."""
        first_step = replay.first_needed
        span = replay.num_envs * max(1, FILE_BYTES // (replay.step_bytes * replay.num_envs))
        self._names = {end: name for end, name in self._names.items() if end > first_step}
        start = max([first_step, *self._names])
        # The newest steps are never filed: a resume may have to mark them as truncated.
        for end in range((start // span + 1) * span, replay.written, span):
            # A run that was killed may have left other steps under the same numbers.
            name = self._ranks.each(f"{end}-{secrets.token_hex(4)}.pt")[0]
            if rows := self._ranks.to_first(replay.rows(start, end)):
                save(rows, self.folder / FOLDER / name)
            self._names[end], start = name, end
        return {**self._names}, replay.rows(start, replay.written)

    def read(self, spec: AgentSpec, newest: Rows) -> list[Rows] | None:
        """This rank's steps, mapped and not loaded. None if a file is missing."""
        paths = [self.folder / FOLDER / name for name in self._names.values()]
        if self._ranks.greatest(not all(path.is_file() for path in paths))[0]:
            return None
        has_values = "value" in newest["columns"]
        return [migrate_rows(_load(path)[self._ranks.rank], spec, has_values) for path in paths]

    def delete_others(self) -> None:
        """Only once the checkpoint that names these files is safe."""
        if self._ranks.is_first:
            for path in (self.folder / FOLDER).glob("*-*.pt*"):
                if path.name not in self._names.values():
                    path.unlink()


def require_undamaged(folder: Path, names: dict[int, str]) -> None:
    """Of the files that are there. A resume can do without a missing one."""
    for name in names.values():
        if (path := folder / FOLDER / name).is_file():
            _load(path)


def _load(path: Path) -> Any:
    return load(path, "Restore it, or delete it to resume with an empty replay.", mmap=True)
