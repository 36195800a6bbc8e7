"""A memory task as one batch of torch tensors, in the form of a simulator that runs on a GPU."""

from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor

from pomdp_rl.core.errors import require_at_least

CUES = 4


class TensorRecall(VectorEnv):
    """At an episode's last step, name the cue that its first step showed.

    The best return is 1, and 0.25 without a memory.

    Args:
        device: Where the tensors are. By default a GPU, if there is one.
        length: The steps of an episode.
    """

    single_observation_space = spaces.Box(0, 1, (CUES + 1,))  # the cue, and whether it is asked for
    single_action_space = spaces.Discrete(CUES)
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int, device: str | None = None, length: int = 16) -> None:
        require_at_least(2, length=length)
        self.num_envs, self.length = num_envs, length
        self.device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        self.generator = torch.Generator(self.device)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tensor, dict]:
        if seed is not None:
            self.generator.manual_seed(seed)
        self.cues = self._new_cues()
        self.steps = torch.zeros_like(self.cues)
        return self._observation(), {}

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict]:
        ended = self.steps == self.length - 1
        rewards = (ended & (actions == self.cues)).float()
        self.steps = torch.where(ended, 0, self.steps + 1)
        self.cues = torch.where(ended, self._new_cues(), self.cues)
        return self._observation(), rewards, ended, torch.zeros_like(ended), {}

    def _new_cues(self) -> Tensor:
        return torch.randint(CUES, (self.num_envs,), generator=self.generator, device=self.device)

    def _observation(self) -> Tensor:
        cue = self.cues[:, None] == torch.arange(CUES, device=self.device)
        steps = self.steps[:, None]
        return torch.cat([cue & (steps == 0), steps == self.length - 1], dim=1).float()
