"""Asynchronous advantage actor-critic."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.a2c import A2C
from pomdp_rl.data import EnvDataModule
from pomdp_rl.data.collector import StepCollector
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.streams.gradient import Gradient, GradientStream, Report
from pomdp_rl.data.streams.on_policy import on_policy_parts
from pomdp_rl.envs.vector.batch import EnvBatch, Episode
from pomdp_rl.networks.flat_weights import fill, flat_gradient, flattened, trainable


class A3C(A2C):
    """data.num_workers processes each play their own environments, and send A2C's gradient.

    No worker waits for another. Each gradient is applied as it arrives, to weights that have
    moved on since, so a run cannot be repeated exactly.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.automatic_optimization = False

    def make_stream(self, data: EnvDataModule) -> GradientStream:
        count = data.num_envs // max(1, data.num_workers)
        make_batch = partial(EnvBatch, data.tasks, count, data.batch_settings)
        build = partial(
            _Player, partial(type(self), **self.hparams), make_batch, data.reward_scaler
        )
        return GradientStream(
            data, self, build, lambda: flattened(self.shared_tensors()).detach(), self.rollout_steps
        )

    def training_step(self, batch: Gradient) -> None:  # type: ignore[override]
        """Apply one worker's gradient."""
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


class _Player:
    """What lives in a worker: its environments, and a copy of the algorithm on the CPU."""

    def __init__(
        self,
        make_algorithm: Callable[[], A3C],
        make_batch: Callable[[], EnvBatch],
        scale_rewards: Callable[[Tensor], Tensor],
        seed: int,
        mailbox: Any,
    ) -> None:
        torch.set_num_threads(1)
        self._batch, self._algorithm = batch, algorithm = make_batch(), make_algorithm()
        algorithm.build(batch.spec)
        steps = algorithm.rollout_steps
        window, self._sampler = on_policy_parts(algorithm, steps, algorithm.sequence_length, None)
        self._replay = Replay(batch.spec, batch.num_envs, steps, self._sampler, window)
        self._seed, self._mailbox = seed, torch.frombuffer(mailbox, dtype=torch.float32)
        self._scale_rewards = scale_rewards
        self._collector: StepCollector | None = None

    def play(self, steps: int, tasks: Sequence[int]) -> Report:
        algorithm, replay, first_step = self._algorithm, self._replay, self._replay.written
        fill(algorithm.shared_tensors(), self._mailbox)
        self._tasks, self._episodes = deque(tasks), list[Episode]()
        self._collector = self._collector or self._start_collecting()
        replay.extend(self._collector.collect(steps), self._scale_rewards)
        samples = algorithm.sample_scales(replay)
        with torch.no_grad(), algorithm.in_eval_mode():
            replay.labels = algorithm.label(replay, first_step)
        if algorithm.value_scale:
            samples["value_scale"] = replay.labels["return"]
        self._sampler.begin_burst(replay, first_step, 1)
        loss = A2C.training_step(algorithm, algorithm.prepared(replay.sample(1)))
        # A batch normalisation's statistics move here, and go back behind the gradient.
        gradient = flat_gradient(loss, trainable(algorithm))
        answer = flattened([gradient, *algorithm.network.buffers()])
        self._mailbox[: len(answer)] = answer
        arrays = {name: values.numpy() for name, values in samples.items()}
        return Report(self._episodes, algorithm.metrics.take(), arrays)

    def close(self) -> None:
        self._batch.close()

    def _start_collecting(self) -> StepCollector:
        return StepCollector(
            self._batch,
            self._algorithm,
            self._seed,
            lambda episodes: [self._tasks.popleft() for _ in range(episodes)],
            lambda step: self._episodes.extend(step.episodes.values()),
            keeps_hidden_state=True,
        )
