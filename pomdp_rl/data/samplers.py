"""Samplers for TorchRL's replay buffer. Each draws the first steps of a burst's minibatches."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchrl.data.replay_buffers import Sampler

from pomdp_rl.data.replay import Replay, Steps


class BurstSampler(Sampler):
    """Draws a whole burst at once, so that a resumed run can draw it again and skip a part.

    Args:
        batch_size: Steps in a minibatch; or trajectories, if they start anywhere.
        length: Of a trajectory.
    """

    def __init__(self, batch_size: int, length: int = 1) -> None:
        super().__init__()
        self.generator, self.batch_size, self.length = torch.Generator(), batch_size, length
        self.pending: deque[Tensor] = deque()
        self._before_burst: Tensor | None = None

    @abstractmethod
    def draw(self, replay: Replay, first_step: int, minibatches: int) -> Sequence[Tensor]:
        """The first steps of each minibatch, among those from ``first_step`` on."""

    def begin_burst(self, replay: Replay, first_step: int, minibatches: int) -> None:
        """Make so many minibatches pending."""
        self._before_burst = self.generator.get_state()
        self.pending = deque(self.draw(replay, first_step, minibatches))

    def end_burst(self) -> None:
        """Once the last of them is being learned from."""
        self._before_burst = None

    def sample(self, storage: Any, batch_size: int) -> tuple[Tensor, dict]:
        """The next ``batch_size`` pending minibatches, end to end."""
        return torch.cat([self.pending.popleft() for _ in range(batch_size)]), {}

    def state_dict(self) -> dict[str, Any]:
        """The generator, as it was before any burst that is under way."""
        before = self._before_burst
        return {"generator": self.generator.get_state() if before is None else before}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a ``state_dict``."""
        self.generator.set_state(state_dict["generator"])

    def dumps(self, path: Path) -> None:
        """Write the ``state_dict`` in a folder."""
        torch.save(self.state_dict(), path / "sampler.pt")

    def loads(self, path: Path) -> None:
        """Read what ``dumps`` wrote."""
        self.load_state_dict(torch.load(path / "sampler.pt", weights_only=True))

    def _empty(self) -> None:
        self.pending.clear()


class Uniform(BurstSampler):
    """Any steps, with replacement."""

    def draw(self, replay: Replay, first_step: int, minibatches: int) -> Sequence[Tensor]:
        shape = minibatches, self.batch_size
        return torch.randint(first_step, replay.written, shape, generator=self.generator).unbind()


class Tiles(BurstSampler):
    """Sequences that hold each step just once, with replacement.

    They are counted from each episode's start, so an episode that fits in one is learned whole.
    """

    def draw(self, replay: Replay, first_step: int, minibatches: int) -> Sequence[Tensor]:
        steps = np.arange(first_step, replay.written)
        starts = torch.from_numpy(steps[self.is_start(replay, steps, first_step)])
        shape = minibatches, math.ceil(self.batch_size * len(starts) / len(steps))
        return starts[torch.randint(len(starts), shape, generator=self.generator)].unbind()

    def is_start(self, replay: Replay, steps: Steps, first_step: int | None = None) -> np.ndarray:
        """Which of these steps a tile starts at. By default, tiles cover the unused steps."""
        first_step = replay.used_up if first_step is None else first_step
        earlier = steps - replay.num_envs
        follows_an_end = (earlier < first_step) | replay.ended(earlier.clip(first_step))
        return follows_an_end | (replay.ages(steps) % self.length == 0)


class Epochs(BurstSampler):
    """Shuffled passes over a rollout, in blocks of steps of one environment.

    Blocks run across episodes, so their number is known before the rollout is played.
    """

    def count(self, steps_per_env: int, num_envs: int) -> int:
        """Minibatches in one pass, which are as even as can be."""
        blocks = math.ceil(steps_per_env / self.length) * num_envs
        return math.ceil(blocks / max(1, self.batch_size // min(self.length, steps_per_env)))

    def in_order(self, replay: Replay, first_step: int) -> Tensor:
        """The first step of every block, environment by environment."""
        steps = torch.arange(first_step, replay.written).view(-1, replay.num_envs)
        return steps[:: self.length].T.flatten()

    def draw(self, replay: Replay, first_step: int, minibatches: int) -> Sequence[Tensor]:
        starts, drawn = self.in_order(replay, first_step), list[Tensor]()
        count = self.count((replay.written - first_step) // replay.num_envs, replay.num_envs)
        while len(drawn) < minibatches:
            drawn += starts[torch.randperm(len(starts), generator=self.generator)].tensor_split(
                count
            )
        return drawn

    def is_start(self, replay: Replay, steps: Steps) -> np.ndarray:
        """Which of these steps a block starts at."""
        return (steps - replay.used_up) // replay.num_envs % self.length == 0


class WholeRollout(Epochs):
    """One minibatch of all the blocks."""

    def count(self, steps_per_env: int, num_envs: int) -> int:
        return 1

    def draw(self, replay: Replay, first_step: int, minibatches: int) -> Sequence[Tensor]:
        return [self.in_order(replay, first_step)]
