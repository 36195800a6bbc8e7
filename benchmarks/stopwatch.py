"""Times a run from within. ``versus_commit`` copies it, so it must also work with older commits."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from lightning import Callback


class Stopwatch(Callback):
    """Writes ``stopwatch.json``: what was done after the first round that made an update.

    That round's lazy imports, environment set-up and warm-up steps are thus off the clock.
    """

    def __init__(self) -> None:
        self.readings: list[dict[str, float]] = []

    def on_train_epoch_end(self, trainer: Any, _: Any) -> None:
        clock = trainer.datamodule.clock
        if clock.updates:
            counts = {"steps": clock.env_steps, "updates": clock.updates}
            self.readings.append({"seconds": time.process_time(), **counts})

    def on_train_end(self, trainer: Any, _: Any) -> None:
        first, last = self.readings[0], self.readings[-1]
        modules = (x for name, x in sys.modules.items() if name.split(".")[0] == "pomdp_rl")
        result = {key: last[key] - first[key] for key in last}
        result["sources"] = [module.__file__ for module in modules]
        Path(trainer.default_root_dir, "stopwatch.json").write_text(json.dumps(result))
