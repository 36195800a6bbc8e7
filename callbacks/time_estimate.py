"""Say early that a run will be long."""

import math
import sys
from time import monotonic
from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm

from pomdp_rl.data.datamodule import datamodule_of

TIMED_SECONDS = 30
LONG_HOURS = 1


class TimeEstimate(Callback):
    """Times the first updates, and prints one line if an hour or more is left.

    Args:
        quick_preset: A shorter config for the same task, which that line names.
    """

    def __init__(self, quick_preset: str | None = None) -> None:
        self._advice = f" For a shorter one, use --config {quick_preset}." if quick_preset else ""
        self._started, self._updates = math.inf, 0

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if not self._updates:  # start-up, compiling and any warm-up are over
            self._started = monotonic()
        elif (seconds := monotonic() - self._started) >= TIMED_SECONDS:
            self._started = math.inf
            self._announce(trainer, seconds / self._updates)
        self._updates += 1

    def _announce(self, trainer: Trainer, seconds_per_update: float) -> None:
        data = datamodule_of(trainer)
        clock = data.clock
        rounds = math.ceil((clock.total_steps - clock.env_steps) / data.steps_per_round)
        updates = rounds * (data.updates_per_round or trainer.num_training_batches)
        hours = updates * seconds_per_update / 3600
        if hours >= LONG_HOURS and trainer.is_global_zero:
            bound = "up to" if clock.total_episodes else "about"
            line = f"At this pace the run takes {bound} {hours:,.1f} more hours.{self._advice}"
            tqdm.write(line, file=sys.stderr)
