"""Set the optimiser's step size from the step clock."""

from typing import Any

from lightning import Callback, Trainer

from pomdp_rl.core.errors import require_at_least, require_fraction
from pomdp_rl.data.datamodule import datamodule_of


class LearningRateDecay(Callback):
    """Sets the step size as each round starts, so on a resume the config's wins over the saved one.

    Args:
        learning_rate: The step size until the decay begins.
        decay_fraction: The last part of the run, over which it falls to 0 in a straight line.
    """

    def __init__(self, learning_rate: float, decay_fraction: float = 0.0) -> None:
        require_at_least(0, learning_rate=learning_rate)
        require_fraction(learning_rate_decay_fraction=decay_fraction)
        self._learning_rate, self._decay_fraction = learning_rate, decay_fraction

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        remaining = 1 - datamodule_of(trainer).clock.progress
        rate = self._learning_rate
        if remaining < self._decay_fraction:
            rate *= remaining / self._decay_fraction
        for optimizer in trainer.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
        pl_module.metrics.record({"train/learning_rate": rate})
