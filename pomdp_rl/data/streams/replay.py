"""The stream of the DQN family. A stream is one round, which is one Lightning epoch."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pomdp_rl.core.errors import UserError, require_at_least, require_positive
from pomdp_rl.data.minibatches import in_groups
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.streams.base import Burst, BurstStream

if TYPE_CHECKING:
    from pomdp_rl.data.datamodule import EnvDataModule


@dataclass(frozen=True)
class ReplayPlan:
    """``DQN`` describes the fields."""

    replay_steps: int
    replay_episodes: int | None
    warmup_steps: int
    steps_per_update: float
    collect_steps: int

    def __post_init__(self) -> None:
        require_at_least(
            1,
            replay_steps=self.replay_steps,
            replay_episodes=self.replay_episodes,
            collect_steps=self.collect_steps,
        )
        require_positive(steps_per_update=self.steps_per_update)

    def oldest(self, replay: Replay, ranks: int) -> int:
        """The first step that may be learned from."""
        episodes = self.replay_episodes
        return replay.oldest_of_episodes(episodes and math.ceil(episodes / ranks))

    def updates_after(self, steps: int) -> int:
        """How many updates are due once the replay has been given this many steps."""
        return max(0, math.floor((steps - self.warmup_steps) / self.steps_per_update + 1e-9))


class ReplayStream(BurstStream):
    """Collect a little, then draw the minibatches that are due from the whole replay.

    A round ends before its length if it has no update (in the warm-up), or if the run reaches a
    count of episodes at which it must stop or be measured.

    Args:
        prepare: Given the replay, says how to gather a minibatch.
        look_back: Steps before a drawn one that gathering reads, beyond the frame stack.
        extra_bytes: What the actor stores with each step.
        packed: A minibatch is sequences laid end to end, so each is gathered on its own.
    """

    drawing_reads_weights = False

    def __init__(
        self,
        data: "EnvDataModule",
        plan: ReplayPlan,
        prepare: Callable[[Replay], Callable[[Tensor], Any]],
        look_back: int = 0,
        extra_bytes: int = 0,
        packed: bool = False,
    ) -> None:
        if data.updates_per_round or data.first_round_updates:
            raise UserError(
                "DQN learns as it collects, at model.steps_per_update. "
                "Set data.updates_per_round and data.first_round_updates to null."
            )
        self._plan, self._prepare, self._packed = plan, prepare, packed
        count = data.total_envs
        keep = math.ceil(plan.replay_steps / count)
        data.require_room(keep, "model.replay_steps", extra_bytes)

        # A round is whole bursts, each long enough to earn an update, so its last step precedes
        # its last update. Lightning runs nothing after that.
        self._burst = math.ceil(max(plan.collect_steps, plan.steps_per_update) / count)
        bursts = math.ceil(data.steps_per_round / (self._burst * count))
        self._steps_per_env = min(bursts * self._burst, data.steps_left_per_env)
        self._collected, self._pause_at = data.steps_collected, data.next_pause_episodes
        last_step = self._collected + self._steps_per_env * count
        updates = plan.updates_after(last_step) - plan.updates_after(self._collected)
        places = [self._steps_per_env, self._burst, plan.warmup_steps, plan.steps_per_update]
        super().__init__(data, places, updates, keep, look_back, reuses_steps=True)

    def bursts(self) -> Iterator[Burst]:
        made = self._plan.updates_after(self._collected)
        for done in range(0, self._steps_per_env, self._burst):
            steps = min(self._burst, self._steps_per_env - done)
            due = self._plan.updates_after(self._collected + (done + steps) * self._data.total_envs)
            yield Burst(steps, due - made, partial(self._batches, due - made))
            made = due

    def before_burst(self) -> bool:
        return self._data.clock.episodes < self._pause_at

    def _batches(self, count: int, replay: Replay) -> Iterator[Any]:
        data = self._data
        oldest = self._plan.oldest(replay, data.ranks.count)
        shape, gather = (count, data.batch_size), self._prepare(replay)
        drawn = torch.randint(oldest, replay.written, shape, generator=data.generator)
        return map(gather, drawn) if self._packed else in_groups(gather, drawn, data.spec)
