"""The stream of A2C, PPO and TRPO. A stream is one round, which is one Lightning epoch."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Protocol

from pomdp_rl.core.errors import UserError
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.streams.base import Burst, BurstStream


class RolloutLearner(Protocol):
    rollout_steps: int  # of each environment
    state_size: int

    def before_rollout(self) -> None: ...

    def count_batches(self, data: EnvDataModule, steps_per_env: int) -> int: ...

    def batches(self, data: EnvDataModule, replay: Replay, steps_per_env: int) -> Iterable[Any]:
        """``count_batches`` of them, from the replay's latest steps."""


class OnPolicyStream(BurstStream):
    """Collect a rollout, use it and drop it, until the round has its steps."""

    def __init__(self, data: EnvDataModule, learner: RolloutLearner) -> None:
        refuse_update_counts(data)
        self._learner = learner
        full = learner.rollout_steps
        data.require_room(full, "model.rollout_steps × data.num_envs", 4 * learner.state_size)
        rollouts = math.ceil(data.steps_per_round / (full * data.total_envs))
        steps = min(rollouts * full, data.steps_left_per_env)
        self._lengths = [min(full, steps - done) for done in range(0, steps, full)]
        updates = sum(learner.count_batches(data, length) for length in self._lengths)
        super().__init__(data, [steps, full], updates, keep=full)

    def bursts(self) -> Iterator[Burst]:
        for steps in self._lengths:
            updates = self._learner.count_batches(self._data, steps)
            yield Burst(steps, updates, partial(self._batches, steps))

    def before_burst(self) -> bool:
        self._learner.before_rollout()
        return True

    def _batches(self, steps: int, replay: Replay) -> Iterable[Any]:
        return self._learner.batches(self._data, replay, steps)


def refuse_update_counts(data: EnvDataModule) -> None:
    if data.updates_per_round or data.first_round_updates:
        raise UserError(
            "A policy gradient learns from each rollout of model.rollout_steps. "
            "Set data.updates_per_round and data.first_round_updates to null."
        )
