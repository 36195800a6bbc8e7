"""Anneal the weight of a policy's entropy."""

from typing import Any

from lightning import Callback, Trainer

from pomdp_rl.core.errors import require_fraction
from pomdp_rl.data.datamodule import datamodule_of


class EntropyDecay(Callback):
    """Sets the algorithm's ``entropy_share`` as each round starts.

    Args:
        decay_fraction: The last part of the run, over which it falls from 1 to 0.
    """

    def __init__(self, decay_fraction: float) -> None:
        require_fraction(entropy_decay_fraction=decay_fraction)
        self._decay_fraction = decay_fraction

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.entropy_share.fill_(datamodule_of(trainer).clock.decay(self._decay_fraction))
