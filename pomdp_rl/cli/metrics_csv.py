"""``metrics.csv``. Lightning's CSV logger would delete the file when a run is resumed."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning import Callback
from lightning.pytorch.loggers import Logger

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.files import write_whole, writing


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
        self._path, self._env_steps = path, env_steps
        self._columns, self._rows = ["env_steps"], 0
        try:
            kept = [row for row in self._read()[:rows] if int(row["env_steps"]) <= env_steps]
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{path} is no longer as the run wrote it: comma-separated UTF-8, with whole "
                "env_steps. Move it away, or resume into another run_dir."
            ) from error
        if path.exists():
            self._rewrite(kept)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """They are in ``config.yaml``."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._env_steps = int(metrics.get("env_steps", self._env_steps))
        row = {**metrics, "env_steps": self._env_steps}
        if not row.keys() <= set(self._columns):
            self._rewrite([*self._read(), row])
            return
        with writing(self._path), self._path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow(row)
        self._rows += 1

    def state_dict(self) -> dict[str, Any]:
        if self._rows:  # they must be on the disk before a checkpoint that counts them is
            with writing(self._path), self._path.open("ab") as file:
                os.fsync(file.fileno())
        return {"rows": self._rows}

    def _read(self) -> list[dict[str, Any]]:
        if not self._path.exists():
            return []
        with self._path.open(newline="", encoding="utf-8-sig") as file:
            return [row for row in csv.DictReader(file) if any(row.values())]

    def _rewrite(self, rows: list[dict[str, Any]]) -> None:
        self._columns = list(dict.fromkeys([*self._columns, *(key for row in rows for key in row)]))
        writer = csv.DictWriter(text := io.StringIO(), self._columns)
        writer.writeheader()
        writer.writerows(rows)
        write_whole(self._path, text.getvalue().encode())
        self._rows = len(rows)
