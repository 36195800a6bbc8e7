"""What every stream does: alternate collecting and minibatches, and be saved between any two."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch.utils.data import IterableDataset

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.data.collector import StepCollector, record_reward
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.experience import Experience, Learner
from pomdp_rl.data.memory_check import require_memory
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.resume import Round
from pomdp_rl.data.samplers import BurstSampler
from pomdp_rl.data.storage import allocate
from pomdp_rl.data.trajectory import Trajectory, Window
from pomdp_rl.envs.vector.batch import Episode, Step
from pomdp_rl.envs.vector.worker_batch import make_batch, require_instances
from pomdp_rl.policies.policy import Actor

CHUNK_STEPS = 32
GROUP_BYTES = 1 << 20  # of frames collected or gathered at once; more would leave the cache
GPU_GROUP_BYTES = 1 << 27  # of frames gathered at once on a GPU
LONG_SECONDS = 5  # a run is saved before a minibatch that takes longer

log = logging.getLogger(__name__)


class Burst(NamedTuple):
    """Collect ``steps`` steps in each environment, then learn from ``updates`` minibatches."""

    steps: int
    updates: int


class Stream(IterableDataset[Any]):
    """A run's minibatches. Each pass over it is one round, and one Lightning epoch."""

    replay: Replay | None = None

    def __init__(self, data: EnvDataModule, algorithm: Learner) -> None:
        self.data, self.algorithm = data, algorithm
        self.bursts: list[Burst] = []

    @cached_property
    def recorded_shapes(self) -> dict[str, list[int]]:
        """The shapes of what the actor stores with each step."""
        return {}

    def plan_round(self) -> None:
        """Set the next round's ``bursts``."""
        raise NotImplementedError

    def __len__(self) -> int:
        # Without a length Lightning would prefetch, and collect with stale weights. At 0 it would
        # end the run.
        return max(1, sum(burst.updates for burst in self.bursts))

    def refuse_update_counts(self, reason: str) -> None:
        """Refuse the data keys that count updates, where the algorithm's own keys set them."""
        if self.data.updates_per_round or self.data.first_round_updates:
            raise UserError(
                f"{reason} Set data.updates_per_round and data.first_round_updates to null."
            )


class CollectingStream(Stream):
    """Joins a collector, a replay and a sampler. A subclass plans its rounds.

    Args:
        keep: Steps of each environment that the replay holds.
        size_key: The setting that a user would lower if those do not fit.
    """

    replay: Replay
    round_needs_its_steps = True  # a round that was saved without its replay cannot be finished
    plan: list[Any]  # what determines the bursts. If it changes, a resumed round is cut short.
    reuses_steps = False  # a burst also learns from the steps of earlier bursts

    def __init__(
        self,
        data: EnvDataModule,
        algorithm: Learner,
        window: Window,
        sampler: BurstSampler,
        keep: int,
        size_key: str,
    ) -> None:
        super().__init__(data, algorithm)
        self.window, self.sampler = window, sampler
        self._keeps_hidden_state = bool(window.length) and window.stored_state
        require_instances(data.tasks, data.num_envs, data.num_workers + data.ranks.count > 1)
        storage, limits = data.replay_storage, [x["time_limit"] for x in data.env_facts.values()]
        folder = Path(data.trainer.default_root_dir if data.trainer else "")
        place = partial(allocate, storage=storage, folder=folder, device=data.device)
        longest = max(limits) if all(limits) else None
        self.experience = Experience(
            algorithm, data.num_envs, keep, window, sampler, self.reuses_steps, longest, place
        )
        self.replay = self.experience.replay
        if storage == "memory" or (storage == "device" and data.device.type == "cpu"):
            state_bytes = 4 * algorithm.state_size * self._keeps_hidden_state
            state_bytes //= 1 if self.reuses_steps else sampler.length
            if algorithm.attended_steps and self._keeps_hidden_state:
                state_bytes += algorithm.cache_entry(torch.zeros(algorithm.state_size)).nbytes
            steps, ranks = (keep + self.experience.look_back) * data.num_envs, data.ranks
            require_memory(
                data.spec, steps, ranks.on_this_machine, size_key, state_bytes, limits[0]
            )
        self.collector: StepCollector | None = None
        self._saved_collector: dict[str, Any] | None = None
        self._levels: np.random.Generator | None = None
        self._unshared: list[Episode] = []  # episodes not yet sent to the other ranks
        self._chunk_steps, self._slowest_minibatch, self._unshared_idle = 1, 0.0, 0

    @cached_property
    def recorded_shapes(self) -> dict[str, list[int]]:
        layout = self.data.spec.layout.items()
        blank = {key: np.ones((1, *shape), dtype) for key, (shape, dtype) in layout}
        with torch.random.fork_rng(devices=[]):
            step = Actor(self.algorithm, 1, 0, explore=True)(blank, np.ones(1, bool))
        shapes = {key: [*x.shape] for key, x in step.items()}
        if self._keeps_hidden_state:
            shapes["hidden_state"] = [1, self.algorithm.state_size]
        return shapes

    def can_go_on(self, saved: list[Any], plan: list[Any]) -> bool:
        """Whether a round that began under one plan can be finished under another."""
        return saved == plan

    def before_burst(self) -> bool:
        """Whether to go on with the round."""
        return True

    def prepare(self, burst: Burst) -> int:
        """Ready the replay for learning, and give the first step that may be learned from."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        data, plan = self.data, [*self.plan, self.data.batch_size, self.window.length]
        this = data.begin_round()
        # Both counts are 0, unless the run was resumed within this round.
        steps, updates = self.steps_into(this), data.clock.updates - this.start.updates
        if steps and not self.replay.written and self.round_needs_its_steps:
            return
        if this.plan and not self.can_go_on(this.plan, plan):
            if data.ranks.is_first:
                log.warning("The round that was under way ends here, since its shape has changed.")
            self.experience.labels = None
            return
        this.plan, total = plan, sum(burst.updates for burst in self.bursts)
        for burst in self.bursts:
            if steps >= burst.steps and updates >= burst.updates:
                steps, updates = steps - burst.steps, updates - burst.updates
                continue
            if not steps and not self.before_burst():
                break
            if not steps and not self.reuses_steps:
                self.experience.use_up()
            this.is_cut = True
            self.collect(burst.steps, steps)
            for left, batch in self._learn(burst, updates) if burst.updates else ():
                if not left:  # Lightning may never come back for more
                    self._end_burst()
                    this.is_cut = data.clock.updates + 1 < this.start.updates + total
                yield batch
            steps = updates = 0
        this.is_cut = False

    def steps_into(self, this: Round) -> int:
        """How many steps each environment has taken in a round."""
        return (self.data.clock.stored_steps - this.start.stored_steps) // self.data.total_envs

    def collect(self, steps: int, done: int = 0) -> None:
        """Play until each environment has taken ``steps`` steps, counting the ``done`` ones."""
        data, began = self.data, time.monotonic()
        fitting = max(1, GROUP_BYTES // (data.num_envs * data.spec.frame_bytes))
        progress = (data.round.start if data.round else data.clock).progress
        while done < steps:
            collector, started = self.collector or self._open(), time.monotonic()
            count = min(steps - done, CHUNK_STEPS - done % CHUNK_STEPS, self._chunk_steps, fitting)
            self.experience.add(collector.collect(count), data.reward_scaler, progress)
            done, now = done + count, time.monotonic()
            if data.ranks.count > 1 and data.may_idle:
                self._take_off_the_clock(sum(data.ranks.each(self._unshared_idle)))
                self._unshared_idle = 0
            # At fixed steps, so that a run does not depend on how long its chunks took.
            if data.ranks.count > 1 and (done == steps or done % CHUNK_STEPS == 0):
                self._share_episodes()
            if done == steps and (self._slowest_minibatch or now - began) > LONG_SECONDS:
                data.pauses.save_soon()
            self._chunk_steps = data.pauses.pause((now - started) / count)

    def minibatches(self, first_step: int, count: int, done: int) -> Iterator[Any]:
        """Draw ``count`` minibatches, and skip the first ``done``."""
        sampler, spec = self.sampler, self.data.spec
        sampler.begin_burst(self.replay, first_step, count)
        for _ in range(done):
            sampler.pending.popleft()
        # The cost of small minibatches lies in the calls, so many are gathered at once.
        is_on_gpu = self.data.replay_storage == "device" and self.data.device.type == "cuda"
        most_bytes = GPU_GROUP_BYTES if is_on_gpu else GROUP_BYTES
        fitting = most_bytes // (len(sampler.pending[0]) * spec.frame_stack * spec.frame_bytes)
        group = 1 if self.window.length else max(1, fitting)
        while sizes := [len(spans) for spans in islice(sampler.pending, group)]:
            batch: Trajectory = self.replay.sample(len(sizes))
            yield from batch.split(sizes) if len(sizes) > 1 else [batch]

    def state(self) -> dict[str, Any]:
        """What a resume needs, except the replay's rows."""
        return {
            "levels": self._levels,
            "sampler": self.sampler.state_dict(),
            "replay": self.experience.state_dict(),
            "unshared": [tuple(episode) for episode in self._unshared],
            "collector": self.collector.state_dict() if self.collector else self._saved_collector,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a ``state`` and its ``rows``."""
        self._levels, self._saved_collector = state["levels"], state["collector"]
        self._unshared = [Episode(*episode) for episode in state["unshared"]]
        self.sampler.load_state_dict(state["sampler"])
        self.experience.load(state["replay"], state["rows"])
        if self._saved_collector is None:
            self.replay.truncate_episodes()

    def _end_burst(self) -> None:
        self.sampler.end_burst()
        self.experience.labels = None
        if not self.reuses_steps:
            self.experience.use_up()

    def _learn(self, burst: Burst, done: int) -> Iterator[tuple[int, Any]]:
        """Yield how many minibatches are left after each minibatch, and the minibatch."""
        started, self._slowest_minibatch = time.monotonic(), 1e-9
        batches = self.minibatches(self.prepare(burst), burst.updates, done)
        for number, batch in enumerate(batches, start=done + 1):
            yield burst.updates - number, batch
            started, before = time.monotonic(), started
            self._slowest_minibatch = max(self._slowest_minibatch, started - before)

    def _open(self) -> StepCollector:
        data, seed = self.data, self.data.playing_seed()
        saved, self._saved_collector = self._saved_collector, None
        if self._levels is None:
            self._levels = np.random.default_rng(derive_seed(seed, "levels"))
            self.sampler.generator.manual_seed(derive_seed(seed, "minibatches"))
        with isolate_rng(include_cuda=False) if saved else nullcontext():
            settings = replace(data.batch_settings, keeps_tensors=not data.num_workers)
            batch = make_batch(data.tasks, data.num_envs, settings, seed)
            data.open_envs.callback(self._close, batch.close)
            choose, keeps = partial(data.choose_tasks, self._levels), self._keeps_hidden_state
            self.collector = StepCollector(
                batch, self.algorithm, seed, choose, self._count, keeps, saved
            )
        return self.collector

    def _close(self, close_environments: Callable[[], None]) -> None:
        self.collector = None
        self.replay.truncate_episodes()
        close_environments()

    def _count(self, step: Step) -> None:
        data = self.data
        data.clock.env_steps += data.total_envs
        record_reward(self.algorithm.metrics, step)
        if data.ranks.count > 1:
            first_env = data.ranks.rank * data.num_envs
            self._unshared += (x._replace(env=first_env + x.env) for x in step.episodes.values())
            self._unshared_idle += int(np.count_nonzero(step.idle))
        else:
            self._take_off_the_clock(int(np.count_nonzero(step.idle)))
            data.count_episodes(step.episodes.values())

    def _take_off_the_clock(self, idle_steps: int) -> None:
        self.data.clock.env_steps -= idle_steps
        self.data.clock.idle_steps += idle_steps

    def _share_episodes(self) -> None:
        assert self._levels
        data = self.data
        episodes, self._unshared = data.ranks.each(self._unshared), []
        data.choose_tasks(self._levels, 0)  # a schedule may have moved on some ranks alone
        data.count_episodes(chain(*episodes))
        data.choose_tasks(self._levels, 0)  # so that mastery moves every rank at once
