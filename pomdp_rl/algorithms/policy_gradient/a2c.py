"""Advantage actor-critic, with all environments in step."""

from collections.abc import Iterable

from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.base import PolicyGradient
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.rollout import Experience


class A2C(PolicyGradient):
    """One gradient step on each whole rollout."""

    def count_batches(self, data: EnvDataModule, steps_per_env: int) -> int:
        return 1

    def batches(
        self, data: EnvDataModule, replay: Replay, steps_per_env: int
    ) -> Iterable[Experience]:
        return [self.make_rollout(replay, steps_per_env).whole()]

    def training_step(self, batch: Experience) -> Tensor | None:
        return self.loss(batch)

    def loss(self, batch: Experience) -> Tensor:
        rows, value = self(batch)
        log_probability = self.distribution.log_probability(rows, batch.targets.action)
        return self.total_loss(
            log_probability * batch.targets.advantage, rows, value, batch.targets
        )
