"""Anneal the share of uniformly random actions."""

from typing import Any

from lightning import Callback, Trainer

from pomdp_rl.core.errors import require_at_least, require_fraction
from pomdp_rl.data.datamodule import datamodule_of


class EpsilonAnnealing(Callback):
    """Sets the algorithm's ``epsilon`` from the step clock, whenever collecting may come next.

    Args:
        start: The share after the warm-up.
        end: The share from ``warmup_steps + steps`` on.
        steps: Environment steps over which it changes, in a straight line.
        warmup_steps: Environment steps at first in which every action is uniform.
    """

    def __init__(self, start: float, end: float, steps: int, warmup_steps: int = 0) -> None:
        require_fraction(epsilon_start=start, epsilon_end=end)
        require_at_least(1 if start != end else 0, epsilon_steps=steps)
        self._start, self._end, self._steps, self._warmup_steps = start, end, steps, warmup_steps

    def value_at(self, env_steps: int) -> float:
        """Epsilon after so many environment steps."""
        if env_steps < self._warmup_steps:
            return 1.0
        progress = min((env_steps - self._warmup_steps) / max(self._steps, 1), 1)
        return self._start + (self._end - self._start) * progress

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._anneal(trainer, pl_module)
        if self._start or self._end or self._warmup_steps:
            pl_module.metrics.record({"train/epsilon": pl_module.epsilon})

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        self._anneal(trainer, pl_module)

    def _anneal(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.epsilon = self.value_at(datamodule_of(trainer).clock.env_steps)
