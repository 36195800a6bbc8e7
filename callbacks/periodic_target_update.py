"""Copy an online network to its target at intervals."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from pomdp_rl.core.errors import require_at_least
from pomdp_rl.data.datamodule import datamodule_of


class PeriodicTargetUpdate(Callback):
    """Copies after the first update in each period, so the period need not fit the updates'.

    Args:
        every_steps: Environment steps in a period.
        online: Name of the algorithm's online network.
        target: Name of its target network.
    """

    def __init__(self, every_steps: int, online: str, target: str = "target_network") -> None:
        require_at_least(1, target_update_steps=every_steps)
        self._every_steps, self._names = every_steps, (target, online)
        self._copied_at = 0

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        clock = datamodule_of(trainer).clock
        if clock.has_passed(self._every_steps, self._copied_at):
            target, online = map(pl_module.get_submodule, self._names)
            target.load_state_dict(online.state_dict())
            self._copied_at = clock.env_steps

    def state_dict(self) -> dict[str, Any]:
        return {"copied_at": self._copied_at}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._copied_at = state_dict["copied_at"]
