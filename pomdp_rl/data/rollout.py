"""The latest steps of every environment, cut into minibatches for a policy gradient."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pomdp_rl.data.replay import Replay
from pomdp_rl.spaces.actor import Inputs, Window


class Targets(NamedTuple):
    """What is worked out once for each step of a rollout."""

    action: Tensor
    distribution: Tensor  # the row that the action was drawn from
    log_probability: Tensor
    advantage: Tensor
    value_target: Tensor


class Experience(NamedTuple):
    seen: Inputs | Window  # a window, if there is a memory
    state: Tensor  # the actor's, as each of the window's sequences began
    targets: Targets


@dataclass(frozen=True)
class Blocks:
    """A minibatch is whole blocks: ``length`` steps in a row of one environment.

    Their number does not depend on where episodes end, so a stream knows its length beforehand.
    """

    steps_per_env: int
    num_envs: int
    length: int

    def count_batches(self, batch_size: int) -> int:
        count = math.ceil(self.steps_per_env / self.length) * self.num_envs
        return math.ceil(count / max(1, batch_size // min(self.length, self.steps_per_env)))

    def places(self) -> Tensor:
        """``(blocks, length)``: each step's place in the rollout; −1 past the rollout's end."""
        times = math.ceil(self.steps_per_env / self.length) * self.length
        places = torch.arange(times * self.num_envs).view(times, self.num_envs)
        places[self.steps_per_env :] = -1
        return places.T.reshape(-1, self.length)


class Rollout:
    def __init__(self, replay: Replay, blocks: Blocks, targets: Targets, has_memory: bool) -> None:
        self._replay, self._blocks, self._targets = replay, blocks, targets
        self._has_memory = has_memory
        self._first_step = replay.written - blocks.steps_per_env * blocks.num_envs
        self._places = blocks.places()

    def __len__(self) -> int:
        return len(self._targets.action)

    def whole(self) -> Experience:
        return self._gather(self._places)

    def minibatches(
        self, batch_size: int, generator: torch.Generator | None = None
    ) -> Iterator[Experience]:
        """Every step once, in batches as even as can be. With a generator they are shuffled."""
        places = self._places
        if generator is not None:
            places = places[torch.randperm(len(places), generator=generator)]
        return map(self._gather, places.tensor_split(self._blocks.count_batches(batch_size)))

    def _gather(self, blocks: Tensor) -> Experience:
        places = blocks[blocks >= 0]
        steps = self._first_step + places
        inputs = self._replay.inputs(steps)
        targets = Targets(*(column.index_select(0, places) for column in self._targets))
        if not self._has_memory:
            return Experience(inputs, torch.empty(0, 0), targets)

        # A sequence starts with each block, and again with each episode inside it.
        starts = (blocks == blocks[:, :1])[blocks >= 0]
        starts |= self._replay.read("episode_step", steps) == 0
        firsts, sequence = starts.nonzero().flatten(), starts.cumsum(0) - 1
        position = torch.arange(len(steps)) - firsts[sequence]
        length = int(position.max()) + 1
        window = Window(inputs, sequence * length + position, len(firsts), length)
        return Experience(window, self._replay.read("state", steps[firsts]), targets)
