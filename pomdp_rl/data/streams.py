"""A stream is one round of training, which is one Lightning epoch."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import torch
from torch.utils.data import IterableDataset

from pomdp_rl.data.replay import Replay
from pomdp_rl.data.transitions import Gather, Transitions

if TYPE_CHECKING:
    from pomdp_rl.data.datamodule import EnvDataModule


class IterativeStream(IterableDataset[Transitions]):
    """Collect a round, then draw many minibatches from it alone, with replacement.

    Args:
        prepare: Given the replay and the round's first step, says how to gather a minibatch.
    """

    def __init__(self, data: "EnvDataModule", prepare: Callable[[Replay, int], Gather]) -> None:
        self._data, self._prepare = data, prepare
        clock = data.clock
        full_round = math.ceil(data.steps_per_round / data.num_envs)
        remaining = math.ceil((clock.total_steps - clock.env_steps) / data.num_envs)
        updates = data.updates_per_round if clock.rounds else data.first_round_updates
        # A last, short round keeps the same updates for each step.
        self._steps_per_env = min(full_round, remaining)
        self._updates = math.ceil(updates * self._steps_per_env / full_round)
        self._full_round = full_round

    def __len__(self) -> int:
        # Without a length Lightning would prefetch, and collect with stale weights.
        return self._updates

    def __iter__(self) -> Iterator[Transitions]:
        data = self._data
        data.clock.rounds += 1
        replay = data.collect(self._steps_per_env, keep_per_env=self._full_round)
        first_step = replay.written - self._steps_per_env * data.num_envs
        gather = self._prepare(replay, first_step)
        for _ in range(self._updates):
            shape = (data.batch_size,)
            yield gather(torch.randint(first_step, replay.written, shape, generator=data.generator))
