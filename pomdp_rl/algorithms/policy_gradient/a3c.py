"""Asynchronous advantage actor-critic."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.a2c import A2C
from pomdp_rl.core.errors import UserError
from pomdp_rl.data import EnvDataModule, Trajectory
from pomdp_rl.data.streams.gradient import Gradient, GradientStream
from pomdp_rl.networks.flat_weights import fill, flat_gradient, flattened, trainable


class A3C(A2C):
    """data.num_workers processes each play their own environments, and send A2C's gradient.

    No worker waits for another. Each gradient is applied as it arrives, to weights that have
    moved on since, so a run cannot be repeated exactly.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.hparams["exploration_bonus"]:
            raise UserError("A3C's workers have no clock to fade exploration_bonus by. Use A2C.")
        self.automatic_optimization = False

    def make_stream(self, data: EnvDataModule) -> GradientStream:
        def weights() -> Tensor:
            return flattened(self.shared_tensors()).detach()

        make_copy = partial(type(self), **self.hparams)
        return GradientStream(data, self, make_copy, weights, self.rollout_steps)

    def gradient_and_buffers(self, batch: Trajectory) -> Tensor:
        """What a worker sends back: A2C's gradient, and any batch normalisation's statistics."""
        gradient = flat_gradient(A2C.training_step(self, batch), trainable(self))
        return flattened([gradient, *self.network.buffers()])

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
        samples = batch.report.samples.items()
        self.update_statistics({name: torch.from_numpy(x) for name, x in samples})
        self.metrics.record({**batch.report.metrics, "train/staleness": batch.staleness})

    def shared_tensors(self) -> list[Tensor]:
        """What a worker is given before each rollout: weights, and any running statistics."""
        return [*self.parameters(), *self.buffers()]
