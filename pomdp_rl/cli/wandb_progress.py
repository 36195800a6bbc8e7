"""How far W&B's copy of a run got.

Each row carries its position, and W&B is asked for the last one. A count of our own would be
wrong after a kill, which loses the rows that W&B had been handed and was still buffering.
"""

import csv
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from wandb.sdk.data_types.base_types.wb_value import WBValue

POSITION_KEY = "_position"


class Position(NamedTuple):
    """Orders a run's rows. Media are counted apart, because ``metrics.csv`` lacks them."""

    env_steps: int = -1
    rows: int = 0  # of numbers, at these env_steps
    media: int = 0  # rows of videos or histograms, since the last row of numbers

    def after(self, row: Mapping[str, Any]) -> "Position":
        env_steps = int(row.get("env_steps", self.env_steps))  # Lightning's self.log gives none
        last = self if env_steps == self.env_steps else Position(env_steps)
        if any(isinstance(x, WBValue) for x in row.values()):
            return Position(env_steps, last.rows, last.media + 1)
        return Position(env_steps, last.rows + 1)


def position_of(row: Mapping[str, Any]) -> Position:
    """Of a stored row, or of a run's summary. One without counts as the last at its step."""
    if POSITION_KEY in row:
        return Position(*row[POSITION_KEY])
    return Position(row["env_steps"], sys.maxsize) if "env_steps" in row else Position()


def saved_rows(run_dir: Path) -> Iterator[tuple[Position, dict[str, Any]]]:
    """The rows of ``metrics.csv``."""
    position, path = Position(), run_dir / "metrics.csv"
    with suppress(FileNotFoundError), path.open(newline="", encoding="utf-8-sig") as file:
        for cells in csv.DictReader(file):
            with suppress(TypeError, ValueError):  # a torn row
                row = {key: float(x) for key, x in cells.items() if x}
                if row:
                    position = position.after(row)
                    yield position, row
