"""How the layers that play episodes see an algorithm."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.core.metrics import RoundMetrics
from pomdp_rl.spaces.spec import AgentSpec

NO_ACTION = -1


def no_action(spec: AgentSpec) -> np.generic:
    """What fills the action history before an episode began. A network sees it as zeros."""
    return np.float32(0) if spec.actions.is_continuous else np.int64(NO_ACTION)


class Inputs(NamedTuple):
    """All that a network is shown for one decision. Both histories run from oldest to newest."""

    frames: Tensor  # (B, frame_stack, *frame shape)
    actions: Tensor  # (B, action_history, *action shape)

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(self.frames.to(device), self.actions.to(device))


class Window(NamedTuple):
    """``count`` sequences of up to ``length`` steps, laid end to end with no padding."""

    inputs: Inputs
    slots: Tensor  # each step's place in the padded (count × length) grid
    count: int  # type: ignore[assignment]
    length: int

    @classmethod
    def of(cls, inputs: Inputs, present: Tensor) -> "Window":
        """``present`` is ``(count, length)``, and each of its rows is true up to some point."""
        present = present[:, : int(present.sum(-1).max())]
        return cls(inputs, present.flatten().nonzero().flatten(), *present.shape)


class Decision(NamedTuple):
    # (B, A), before any share of uniform actions; of a policy gradient, its distribution's row.
    probabilities: Tensor
    state: Tensor  # (B, state size), the memory for the next step
    shown: dict[str, Tensor]  # (B, A) figures behind the choice, which videos show
    recorded: dict[str, Tensor]  # what training stores beside the action


class Actor(Protocol):
    """Chooses actions in a batch of environments, and remembers what it has seen in each."""

    shown: dict[str, Tensor]  # that of the latest decision

    def __call__(self, observation: Tensor, is_first: Tensor) -> dict[str, Tensor]:
        """Returns ``action``, and what the algorithm wants stored beside it."""


class Agent(Protocol):
    spec: AgentSpec
    metrics: RoundMetrics
    lists_actions: bool  # it has a figure for each whole action, not for each part of one

    def make_actor(self, num_envs: int, seed: int, *, explore: bool = False) -> Actor: ...

    def attention(self) -> Tensor | None: ...
