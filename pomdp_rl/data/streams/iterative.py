"""The stream of ARM and fitted Q-iteration. A stream is one round, which is one Lightning epoch."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pomdp_rl.data.minibatches import in_groups
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.sequences import tile_starts
from pomdp_rl.data.streams.base import Burst, BurstStream

if TYPE_CHECKING:
    from pomdp_rl.data.datamodule import EnvDataModule

DEFAULT_STEPS_PER_UPDATE = 4
MIN_OVERTIME_STEPS = 300  # the longest of the bundled missions


class IterativeStream(BurstStream):
    """Collect a round, then draw many minibatches from it, with replacement.

    Args:
        prepare: Given the replay and the round's first step, says how to gather a minibatch.
        cache_steps: Draw from this many latest steps, those of earlier rounds included.
        sequence_length: Draw whole sequences, with about ``batch_size`` steps among them.
        extra_bytes: What the actor stores with each step.
    """

    def __init__(
        self,
        data: "EnvDataModule",
        prepare: Callable[[Replay, int], Callable[[Tensor], Any]],
        cache_steps: int | None = None,
        sequence_length: int | None = None,
        extra_bytes: int = 0,
    ) -> None:
        self._prepare, self._sequence_length = prepare, sequence_length
        full_round = math.ceil(data.steps_per_round / data.total_envs)
        updates = data.updates_per_round or data.steps_per_round / DEFAULT_STEPS_PER_UPDATE
        if not data.clock.rounds:
            updates = data.first_round_updates or updates
        # A last, short round keeps the same updates for each step.
        self._steps_per_env = min(full_round, data.steps_left_per_env)
        updates = math.ceil(updates * self._steps_per_env / full_round)
        self._overtime = max(full_round, MIN_OVERTIME_STEPS) if data.is_real_time else 0
        keep = max(full_round + self._overtime, math.ceil((cache_steps or 0) / data.total_envs))
        key = "model.cache_steps" if cache_steps else "data.steps_per_round"
        data.require_room(keep, key, extra_bytes)
        plan: list[float] = [self._steps_per_env]
        super().__init__(data, plan, updates, keep, reuses_steps=cache_steps is not None)

    def bursts(self) -> list[Burst]:
        return [Burst(self._steps_per_env, self._updates, self._batches)]

    def before_learning(self) -> None:
        """A game that never waits would run its episodes out during the fit."""
        if self._overtime and (playing := self._data.playing):
            playing.finish_episodes(self._steps_per_env + self._overtime - self._steps_played)
            playing.leave()

    @property
    def _steps_played(self) -> int:
        data = self._data
        return (data.clock.env_steps - self._round.start.env_steps) // data.total_envs

    def _batches(self, replay: Replay) -> Iterator[Any]:
        data = self._data
        first_step = replay.written - self._steps_played * data.num_envs
        gather = self._prepare(replay, first_step)
        steps = replay.oldest if self._reuses_steps else first_step, replay.written
        if self._sequence_length:
            starts = tile_starts(replay, steps[0], self._sequence_length)
            count = math.ceil(data.batch_size * len(starts) / (steps[1] - steps[0]))
            tiles = torch.randint(len(starts), (self._updates, count), generator=data.generator)
            return map(gather, starts[tiles])
        drawn = torch.randint(*steps, (self._updates, data.batch_size), generator=data.generator)
        return in_groups(gather, drawn, data.spec)
