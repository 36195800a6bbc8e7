"""``metrics.csv``. Lightning's CSV logger would delete the file when a run is resumed."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning import Callback
from lightning.pytorch.loggers import Logger

from pomdp_rl.core.files import write_whole, writing
from pomdp_rl.experiments.report.metrics_reader import read_metrics


class MetricsCsv(Logger, Callback):
    """Writes each row at once. As a callback, it tells checkpoints how many there are.

    Args:
        env_steps: Where the run starts. Later rows of an existing file are about to be replayed,
            and are dropped.
        rows: So are those beyond this many.
    """

    name = "metrics"
    version = None

    def __init__(self, path: Path, env_steps: int = 0, rows: int | None = None) -> None:
        super().__init__()
        saved = read_metrics(path)
        self._path, self._env_steps, self._columns = path, env_steps, saved.columns
        # Kept here, so that training never depends on what has become of the file.
        self._rows: list[dict[str, Any]] = [
            row for row in saved.rows[:rows] if int(row["env_steps"]) <= env_steps
        ]
        if path.exists():
            self._rewrite()

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Do nothing, since they are in ``config.yaml``."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Append a row, and write the file anew if it brings a new column."""
        self._env_steps = int(metrics.get("env_steps", self._env_steps))
        row = {**metrics, "env_steps": self._env_steps}
        self._rows.append(row)
        if not row.keys() <= set(self._columns):
            self._rewrite()
            return
        with writing(self._path), self._path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow(row)

    def state_dict(self) -> dict[str, Any]:
        """Count the rows, which must be on the disk before a checkpoint that counts them is."""
        if self._rows:
            with writing(self._path), self._path.open("ab") as file:
                os.fsync(file.fileno())
        return {"rows": len(self._rows)}

    def _rewrite(self) -> None:
        names = (name for row in self._rows for name in row)
        self._columns = [*dict.fromkeys([*self._columns, *names])]
        writer = csv.DictWriter(text := io.StringIO(), self._columns)
        writer.writeheader()
        writer.writerows(self._rows)
        write_whole(self._path, text.getvalue().encode())
