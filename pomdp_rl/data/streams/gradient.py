"""The stream of A3C: gradients, in the order in which workers finish them."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.seeds import derive_seeds
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.streams.on_policy import refuse_update_counts
from pomdp_rl.envs.vector.batch import Episode
from pomdp_rl.envs.vector.workers import Worker, context, stop


class Report(NamedTuple):
    """What a worker sends with its gradient."""

    episodes: list[Episode]
    metrics: dict[str, float]
    samples: dict[str, np.ndarray]  # for running statistics


class Gradient(NamedTuple):
    vector: Tensor  # the mailbox, which starts with it until the next one is asked for
    staleness: int  # updates since its worker was given the weights
    report: Report


class GradientWorkers:
    """Each worker has a mailbox in shared memory: the weights go in, and a gradient comes out.

    Args:
        build: Given a seed and the mailbox, makes a worker's object, whose ``play(steps, tasks)``
            returns a ``Report``.
        weights: Gives the present weights as one vector.
    """

    def __init__(
        self,
        data: EnvDataModule,
        build: Callable[..., Any],
        weights: Callable[[], Tensor],
        rollout_steps: int,
    ) -> None:
        self._data, self._weights, self._rollout_steps = data, weights, rollout_steps
        self._envs_each = data.num_envs // data.num_workers
        seed, self._choose_tasks = data.begin_playing()
        self._unassigned = math.ceil(
            (data.clock.total_steps - data.clock.env_steps) / self._envs_each
        )
        self._mailboxes: dict[Worker, Tensor] = {}
        self._jobs: dict[Worker, tuple[int, int]] = {}  # its steps, and the updates made before it
        self._finished: deque[Worker] = deque()
        data.open_envs.callback(lambda: stop([*self._mailboxes]))

        context().set_forkserver_preload(
            ["lightning", "torchrl.collectors", "wandb"]
        )  # import once
        for worker_seed in derive_seeds(seed, "workers", data.num_workers):
            shared = context().RawArray("f", len(weights()))
            worker = Worker(
                partial(build, worker_seed), data.tasks, self._envs_each, worker_seed, shared
            )
            self._mailboxes[worker] = torch.frombuffer(shared, dtype=torch.float32)

    def next_gradient(self) -> Gradient:
        """Set idle workers going from the present weights, and wait for whichever is done first."""
        for worker, mailbox in self._mailboxes.items():
            if worker not in self._jobs and self._unassigned:
                steps = min(self._rollout_steps, self._unassigned)
                self._unassigned -= steps
                self._jobs[worker] = steps, self._data.clock.updates
                mailbox.copy_(self._weights())
                # Enough tasks for an episode to start at every step.
                worker.ask("play", steps, self._choose_tasks((steps + 1) * self._envs_each))
        if not self._finished:
            ready = {*wait([sign for worker in self._jobs for sign in worker.signs_of_an_answer])}
            self._finished.extend(x for x in self._jobs if ready & {*x.signs_of_an_answer})

        worker = self._finished.popleft()
        report, (steps, updates) = worker.answer(), self._jobs.pop(worker)
        self._data.count(steps * self._envs_each, report.episodes)
        staleness = self._data.clock.updates - updates
        return Gradient(self._mailboxes[worker], staleness, report)


class GradientStream(IterableDataset[Gradient]):
    """A round's worth of gradients. Workers play on across its end.

    Args:
        workers: Gives the run's workers, which it starts when first asked.
    """

    def __init__(
        self, data: EnvDataModule, workers: Callable[[], GradientWorkers], rollout_steps: int
    ) -> None:
        refuse_update_counts(data)
        if data.ranks.count > 1:
            raise UserError(
                "A3C runs on one device of one machine, and spreads over its cores through "
                "data.num_workers. Set trainer.devices and trainer.num_nodes to 1, or use a2c.yaml."
            )
        if not data.num_workers or data.num_envs % data.num_workers:
            raise UserError(
                f"A3C shares data.num_envs ({data.num_envs}) evenly among data.num_workers "
                f"({data.num_workers}), which must be at least 1 and divide it."
            )
        self._data, self._workers = data, workers
        steps = min(data.steps_per_round, data.clock.total_steps - data.clock.env_steps)
        self._count = math.ceil(steps / (rollout_steps * data.num_envs // data.num_workers))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Gradient]:
        self._data.begin_round()
        for _ in range(self._count):
            yield self._workers().next_gradient()
