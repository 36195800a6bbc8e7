"""Asynchronous advantage actor-critic."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.a2c import A2C
from pomdp_rl.data.collector import StepCollector
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.streams.gradient import Gradient, GradientStream, GradientWorkers, Report
from pomdp_rl.envs.vector.batch import EnvBatch, Episode
from pomdp_rl.envs.vector.worker_batch import require_instances
from pomdp_rl.networks.flat_weights import fill, flat_gradient, flattened, trainable


class A3C(A2C):
    """data.num_workers processes each play their own environments, and send A2C's gradient.

    No worker waits for another. Each gradient is applied as it arrives, to weights that have
    moved on since, so a run cannot be repeated exactly.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.automatic_optimization = False
        self._workers: GradientWorkers | None = None

    def make_stream(self, data: EnvDataModule) -> GradientStream:
        require_instances(data.tasks, data.num_envs, in_other_processes=True)
        return GradientStream(data, partial(self._running_workers, data), self.rollout_steps)

    def training_step(self, batch: Gradient) -> None:  # type: ignore[override]
        optimizer: Any = self.optimizers()
        weights = trainable(self)
        gradients = [torch.empty_like(weight) for weight in weights]
        answer = [*gradients, *self.network.buffers()]
        fill(answer, batch.vector[: sum(map(Tensor.numel, answer))])
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        optimizer.step()
        self.rescale({name: torch.from_numpy(x) for name, x in batch.report.samples.items()})
        self.metrics.record({**batch.report.metrics, "train/staleness": batch.staleness})

    def shared_tensors(self) -> list[Tensor]:
        """What a worker is given before each rollout: weights, and any running statistics."""
        return [*self.parameters(), *self.buffers()]

    def _running_workers(self, data: EnvDataModule) -> GradientWorkers:
        if self._workers is None:
            count = data.num_envs // data.num_workers
            rewards: dict[str, Any] = {
                "reward_scale": data.reward_scale,
                "reward_sign": data.reward_sign,
            }
            build = partial(
                _Player,
                partial(type(self), **self.hparams),
                partial(EnvBatch, data.tasks, count, data.batch_settings),
                partial(Replay, self.spec, count, self.rollout_steps, **rewards),
            )
            self._workers = GradientWorkers(
                data, build, lambda: flattened(self.shared_tensors()).detach(), self.rollout_steps
            )
            data.open_envs.callback(setattr, self, "_workers", None)
        return self._workers


class _Player:
    """What lives in a worker: its environments, and a copy of the algorithm on the CPU."""

    def __init__(
        self,
        make_algorithm: Callable[[], A3C],
        make_batch: Callable[[], EnvBatch],
        make_replay: Callable[[], Replay],
        seed: int,
        mailbox: Any,
    ) -> None:
        torch.set_num_threads(1)
        self._batch, self._replay, self._algorithm = make_batch(), make_replay(), make_algorithm()
        self._algorithm.build(self._batch.spec)
        self._seed, self._mailbox = seed, torch.frombuffer(mailbox, dtype=torch.float32)
        self._collector: StepCollector | None = None

    def play(self, steps: int, tasks: Sequence[int]) -> Report:
        algorithm = self._algorithm
        fill(algorithm.shared_tensors(), self._mailbox)
        self._tasks, self._episodes = deque(tasks), list[Episode]()
        self._collector = self._collector or self._start_collecting()
        for chunk in self._collector.collect(steps):
            self._replay.extend(chunk)
        inputs = algorithm.sample_inputs(self._replay)
        loss = algorithm.loss(algorithm.make_rollout(self._replay, steps).whole())
        # A batch normalisation's statistics move here, and go back behind the gradient.
        answer = flattened(
            [flat_gradient(loss, trainable(algorithm)), *algorithm.network.buffers()]
        )
        self._mailbox[: len(answer)] = answer
        samples = {name: values.numpy() for name, values in (inputs | algorithm.samples).items()}
        return Report(self._episodes, algorithm.metrics.take(), samples)

    def close(self) -> None:
        self._batch.close()

    def _start_collecting(self) -> StepCollector:
        return StepCollector(
            self._batch,
            self._algorithm,
            self._seed,
            lambda episodes: [self._tasks.popleft() for _ in range(episodes)],
            lambda step: self._episodes.extend(step.episodes.values()),
        )
