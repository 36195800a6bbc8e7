"""How far W&B's copy of a run got.

Each row carries its position, and W&B is asked for the last one. A count of our own would be
wrong after a kill, which loses the rows that W&B had been handed and was still buffering.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wandb.sdk.data_types.base_types.wb_value import WBValue

from pomdp_rl.experiments.report.metrics_reader import read_metrics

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
    position, saved = Position(), read_metrics(run_dir / "metrics.csv")
    for cells in saved.rows:
        row = {name: float(cells[name]) for name in saved.numeric_columns if name in cells}
        position = position.after(row)
        yield position, row
