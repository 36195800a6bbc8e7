"""Rows that only some steps have: a truncated episode's last frame, or a hidden state."""

from itertools import takewhile

import numpy as np
from torch import Tensor

from pomdp_rl.core.devices import to_device
from pomdp_rl.data.trajectory import Columns

GROWTH = 1.25


class SparseRows:
    """A ring that grows as needed, on the device of the rows that it was last given.

    A wide batch adds hundreds of rows at each step, too many for a tensor each.
    """

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # for each step, how many rows were added earlier
        self._ring: Columns = {}
        self._added = self._capacity = 0

    def add(self, steps: list[int], rows: Columns) -> None:
        """Keep ``(len(steps), …)`` rows. Steps must come in about the order they were played."""
        if not steps:
            return
        first, self._added = self._added, self._added + len(steps)
        for step in self._numbers.keys() & steps:  # so that the oldest row stays the first
            del self._numbers[step]
        oldest = next(iter(self._numbers.values()), first)
        if self._added - oldest > self._capacity:
            self._grow(np.arange(oldest, first), rows, int(GROWTH * (self._added - oldest)))
        for key, values in rows.items():
            column = self._ring[key] = self._ring[key].to(values.device)  # a resume starts on a CPU
            column[self._places(np.arange(first, self._added), column)] = values.to(column.dtype)
        self._numbers.update(zip(steps, range(first, self._added), strict=True))

    def restore(self, saved: dict[int, Columns]) -> None:
        """Add copies of what ``between`` gave."""
        for step, row in saved.items():
            self.add([step], {key: x[None] for key, x in row.items()})

    def read(self, key: str, steps: list[int]) -> Tensor:
        """One key of these steps' rows."""
        numbers, column = np.array([self._numbers[x] for x in steps]), self._ring[key]
        return column[self._places(numbers, column)]

    def between(self, start: int, end: int) -> dict[int, Columns]:
        """Copies on the host of the rows of a span of steps, by step."""
        steps = [step for step in self._numbers if start <= step < end]
        columns = {key: self.read(key, steps).cpu() for key in self._ring} if steps else {}
        return {step: {key: x[n] for key, x in columns.items()} for n, step in enumerate(steps)}

    def drop_before(self, first_step: int) -> None:
        """Forget the rows of earlier steps."""
        for step in [*takewhile(lambda step: step < first_step, self._numbers)]:
            del self._numbers[step]

    def __len__(self) -> int:
        return len(self._numbers)

    def _places(self, numbers: np.ndarray, column: Tensor) -> Tensor:
        return to_device(numbers % len(column), column.device)

    def _grow(self, kept: np.ndarray, like: Columns, capacity: int) -> None:
        for key, values in like.items():
            old = self._ring.get(key, values)
            self._ring[key] = new = old.new_empty(capacity, *values.shape[1:])
            new[self._places(kept, new)] = old[self._places(kept, old)]
        self._capacity = capacity
