"""Make a policy more decided as the run ends, while it can still learn where chance is useful."""

from typing import Any

from lightning import Callback, Trainer

from pomdp_rl.data.datamodule import datamodule_of

FIRST_PROGRESS, LAST_PROGRESS = 0.7, 0.9  # shares of the run, between which the sharpness rises


def sharpness_at(progress: float, final_sharpness: float) -> float:
    """Rises from 1 to ``final_sharpness`` by the same factor at every step."""
    done = (progress - FIRST_PROGRESS) / (LAST_PROGRESS - FIRST_PROGRESS)
    return float(final_sharpness ** min(max(done, 0), 1))


class Sharpening(Callback):
    """Sets the algorithm's ``sharpness`` as each round starts.

    Args:
        final_sharpness: The power to which the policy is raised at the end.
    """

    def __init__(self, final_sharpness: float) -> None:
        self._final_sharpness = final_sharpness

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        clock = datamodule_of(trainer).clock
        if clock.total_steps:  # a run that only clones must choose as often as its expert does
            pl_module.sharpness.fill_(sharpness_at(clock.progress, self._final_sharpness))
