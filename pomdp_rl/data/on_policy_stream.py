"""The stream of A2C, PPO and TRPO. A stream is one round, which is one Lightning epoch."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from torch.utils.data import IterableDataset

from pomdp_rl.core.errors import UserError
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay


class RolloutLearner(Protocol):
    rollout_steps: int  # of each environment
    state_size: int

    def before_rollout(self) -> None: ...

    def count_batches(self, data: EnvDataModule, steps_per_env: int) -> int: ...

    def batches(self, data: EnvDataModule, replay: Replay, steps_per_env: int) -> Iterable[Any]:
        """``count_batches`` of them, from the replay's latest steps."""


class OnPolicyStream(IterableDataset[Any]):
    """Collect a rollout, use it and drop it, until the round has its steps."""

    def __init__(self, data: EnvDataModule, learner: RolloutLearner) -> None:
        refuse_update_counts(data)
        self._data, self._learner = data, learner
        full = learner.rollout_steps
        data.require_room(full, "model.rollout_steps × data.num_envs", 4 * learner.state_size)
        rollouts = math.ceil(data.steps_per_round / (full * data.num_envs))
        steps = min(rollouts * full, data.steps_left_per_env)
        self._lengths = [min(full, steps - done) for done in range(0, steps, full)]

    def __len__(self) -> int:
        return sum(self._learner.count_batches(self._data, steps) for steps in self._lengths)

    def __iter__(self) -> Iterator[Any]:
        data, learner = self._data, self._learner
        data.begin_round()
        for steps in self._lengths:
            learner.before_rollout()
            yield from learner.batches(data, data.collect(steps, learner.rollout_steps), steps)


def refuse_update_counts(data: EnvDataModule) -> None:
    if data.updates_per_round or data.first_round_updates:
        raise UserError(
            "A policy gradient learns from each rollout of model.rollout_steps. "
            "Set data.updates_per_round and data.first_round_updates to null."
        )
