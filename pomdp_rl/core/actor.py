"""How the layers that play episodes see an algorithm."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from pomdp_rl.core.metrics import RoundMetrics
from pomdp_rl.core.spec import AgentSpec

NO_ACTION = -1


class Inputs(NamedTuple):
    """All that a network is shown for one decision. Both histories run from oldest to newest."""

    frames: Tensor  # (B, frame_stack, *observation shape)
    actions: Tensor  # (B, action_history); NO_ACTION before the episode began

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(self.frames.to(device), self.actions.to(device))


class Actor(Protocol):
    """Chooses actions in a batch of environments, and remembers what it has seen in each."""

    def __call__(self, observation: Tensor, is_first: Tensor) -> dict[str, Tensor]:
        """Returns ``action``, counted from 0, and what the algorithm wants stored beside it."""


class Agent(Protocol):
    spec: AgentSpec
    metrics: RoundMetrics

    def make_actor(self, num_envs: int, seed: int, *, explore: bool = False) -> Actor: ...
