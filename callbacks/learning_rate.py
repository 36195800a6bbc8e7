"""Set the optimiser's learning rate from the step clock."""

from typing import Any

from lightning import Callback, Trainer

from pomdp_rl.core.errors import UserError, require_at_least, require_fraction
from pomdp_rl.data.datamodule import datamodule_of


class LearningRateDecay(Callback):
    """Sets the learning rate as each round starts. Each parameter group's keeps its proportion.

    Args:
        learning_rate: The rate until the decay begins.
        decay_fraction: The last part of the run, over which it falls to 0 in a straight line.
        late_rate: Takes learning_rate's place in rounds that start at late_steps or after.
        late_steps: Environment steps before that change.
    """

    def __init__(
        self,
        learning_rate: float,
        decay_fraction: float = 0.0,
        late_rate: float | None = None,
        late_steps: int | None = None,
    ) -> None:
        require_at_least(
            0,
            learning_rate=learning_rate,
            late_learning_rate=late_rate,
            late_learning_rate_steps=late_steps,
        )
        if (late_rate is None) != (late_steps is None):
            raise UserError("Set late_learning_rate and late_learning_rate_steps together.")
        require_fraction(learning_rate_decay_fraction=decay_fraction)
        self._learning_rate, self._decay_fraction = learning_rate, decay_fraction
        self._late_rate, self._late_steps = late_rate, late_steps or 0

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        # A checkpoint's decayed rates are loaded after this.
        self._configured = [group["lr"] for group in _groups(trainer)]

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        clock = datamodule_of(trainer).clock
        rate = self._learning_rate
        if self._late_rate is not None and clock.env_steps >= self._late_steps:
            rate = self._late_rate
        rate *= clock.decay(self._decay_fraction)
        for group, own in zip(_groups(trainer), self._configured, strict=True):
            group["lr"] = rate * (own / self._learning_rate) if self._learning_rate else rate or own
        pl_module.metrics.record({"train/learning_rate": _groups(trainer)[0]["lr"]})


def _groups(trainer: Trainer) -> list[dict[str, Any]]:
    return [group for optimizer in trainer.optimizers for group in optimizer.param_groups]
