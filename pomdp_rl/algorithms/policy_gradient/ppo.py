"""Proximal policy optimisation, with the clipped objective."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.base import PolicyGradient
from pomdp_rl.core.errors import require_at_least, require_positive
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.rollout import Experience
from pomdp_rl.functional import clipped_surrogate


class PPO(PolicyGradient):
    """Several passes over each rollout, in minibatches of data.batch_size steps.

    Args:
        clip: How far from 1 the ratio of new to old probability is rewarded for moving.
        epochs: Passes over each rollout.
    """

    def __init__(self, clip: float = 0.2, epochs: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(clip=clip)
        require_at_least(1, epochs=epochs)
        self.clip, self.epochs = clip, epochs

    def count_batches(self, data: EnvDataModule, steps_per_env: int) -> int:
        blocks = self.blocks(data.num_envs, steps_per_env)
        return self.epochs * blocks.count_batches(data.batch_size)

    def batches(
        self, data: EnvDataModule, replay: Replay, steps_per_env: int
    ) -> Iterator[Experience]:
        rollout = self.make_rollout(replay, steps_per_env)
        for _ in range(self.epochs):
            yield from rollout.minibatches(data.batch_size, data.generator)

    def training_step(self, batch: Experience) -> Tensor:
        rows, value = self(batch)
        old = batch.targets
        log_ratio = self.distribution.log_probability(rows, old.action) - old.log_probability
        objective = clipped_surrogate(log_ratio, old.advantage, self.clip)

        kl = self.distribution.kl(old.distribution, rows.detach()).mean()
        self.metrics.record({"policy/kl": kl})
        return self.total_loss(objective, rows, value, old)
