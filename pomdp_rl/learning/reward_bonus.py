"""The exploration bonus for an algorithm with one value, which learns it as part of the reward."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.data.trajectory import Columns
from pomdp_rl.learning.exploration import Novelty, fading
from pomdp_rl.spaces.spec import AgentSpec

WEIGHT = 0.3  # the bonus's standard deviation, as a share of the rewards' root mean square
UNIT_BEFORE_ANY_REWARD = 0.01  # as if a reward of 1 came once in 10,000 steps
REMEMBERED_STEPS = 8192  # by novelty's mean and deviation, which shrink as the visits grow


class RewardBonus:
    """Pays for observations that have had few visits, and charges for those that have had many.

    Its mean is 0, so that it is no reason to end an episode or to stay in one.

    Args:
        as_floats: Scales frames as the networks see them.
    """

    def __init__(self, spec: AgentSpec, as_floats: Callable[[Columns], Columns]) -> None:
        with torch.random.fork_rng(devices=[]):
            self.novelty = Novelty(spec)
        self._as_floats = as_floats
        self._steps, self._usual_reward = 0, 0.0
        self._of_rewards = np.zeros(2)  # the mean square, and the share that are a fixed cost or 0
        self._of_novelty = np.zeros(2)  # the mean and the mean square

    def __call__(self, next_frames: Columns, rewards: Tensor, progress: float) -> Tensor:
        """The ``(B, T)`` bonuses of steps that led to these frames."""
        if not (share := fading(progress)):
            return torch.zeros_like(rewards)
        # One step at a time, so that a run does not depend on how its steps were cut into chunks.
        bonuses = [
            self._step({key: x[:, t, None, None] for key, x in next_frames.items()}, reward)
            for t, reward in enumerate(rewards.double().numpy().T)
        ]
        return share * torch.from_numpy(np.stack(bonuses, axis=1)).to(rewards)

    def _step(self, frames: Columns, reward: np.ndarray) -> np.ndarray:
        floats = {key: x.cpu() for key, x in self._as_floats(frames).items()}
        codes, visits = self.novelty.code(floats)[:, 0].numpy(), self.novelty.visits.numpy()
        np.add.at(visits, codes, 1)
        novelty = visits[codes].astype(float) ** -0.5
        is_plain = (reward == self._usual_reward) & (reward <= 0)
        self._usual_reward = float(np.median(reward))

        self._steps += len(reward)
        share = len(reward) / self._steps
        self._of_rewards += share * (np.mean([reward**2, is_plain], axis=1) - self._of_rewards)
        share = max(share, min(1, len(reward) / REMEMBERED_STEPS))
        self._of_novelty += share * (np.mean([novelty, novelty**2], axis=1) - self._of_novelty)

        (reward_square, sparsity), (mean, square) = self._of_rewards, self._of_novelty
        unit = math.sqrt(reward_square) or UNIT_BEFORE_ANY_REWARD
        deviation = math.sqrt(max(square - mean**2, 1e-12))
        return WEIGHT * sparsity * unit * (novelty - mean) / deviation

    def state_dict(self) -> dict[str, Any]:
        """The visits and the running means."""
        means = self._of_rewards.tolist(), self._of_novelty.tolist()
        counts = {"steps": self._steps, "usual_reward": self._usual_reward, "means": means}
        return counts | {"novelty": {k: x.clone() for k, x in self.novelty.state_dict().items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a ``state_dict``."""
        self.novelty.load_state_dict(state["novelty"])
        self._steps, self._usual_reward = state["steps"], state["usual_reward"]
        self._of_rewards, self._of_novelty = map(np.array, state["means"])
