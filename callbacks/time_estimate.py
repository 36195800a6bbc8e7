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
    """Prints how long is left, if that is an hour or more, once it has timed whole rounds.

    Where one round's updates take long, it first gives the bound that they alone set.

    Args:
        quick_preset: A shorter config for the same task, which it names.
    """

    def __init__(self, quick_preset: str | None = None) -> None:
        self._advice = f" For a shorter one, use --config {quick_preset}." if quick_preset else ""
        self._updates, self._first_update_at = 0, math.inf
        self._start: tuple[float, float] | None = None  # a time, and the run's progress by then
        self._has_estimated = False

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._start:
            return
        if not self._updates:  # start-up, compiling and any warm-up are over
            self._first_update_at = monotonic()
        elif (seconds := monotonic() - self._first_update_at) >= TIMED_SECONDS:
            self._first_update_at = math.inf
            data = datamodule_of(trainer)
            if data.updates_per_round and not data.clock.total_episodes:
                rounds = (data.clock.total_steps - data.clock.env_steps) / data.steps_per_round
                each = data.updates_per_round * seconds / self._updates
                self._say(trainer, "at least", rounds * each)
        self._updates += 1

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._has_estimated or not self._updates:
            return
        now, progress = monotonic(), datamodule_of(trainer).clock.progress
        started, before = self._start = self._start or (now, progress)
        if now - started >= TIMED_SECONDS and progress > before:
            self._has_estimated = True
            self._say(trainer, "about", (now - started) * (1 - progress) / (progress - before))

    def _say(self, trainer: Trainer, bound: str, seconds: float) -> None:
        if (hours := seconds / 3600) >= LONG_HOURS and trainer.is_global_zero:
            line = f"At this pace the run takes {bound} {hours:,.1f} more hours.{self._advice}"
            tqdm.write(line, file=sys.stderr)
