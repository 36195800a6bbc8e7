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

WEIGHT = 0.5  # of a novelty of 1, as a share of the rewards' root mean square
UNIT_BEFORE_ANY_REWARD = 0.01  # as if a reward of 1 came once in 10,000 steps
LEAST_SPARSITY = 0.05  # below it, nothing is hashed
PEERS = 16  # the fewest recent steps that a step is compared with


class RewardBonus:
    """Pays for observations that have had few visits, and charges for those that have had many.

    A step is compared with the other environments' steps under the same counts. A running mean
    would lag behind the falling novelty, so every step would cost, and the agent would quit early.

    Args:
        as_floats: Scales frames as the networks see them.
    """

    def __init__(self, spec: AgentSpec, as_floats: Callable[[Columns], Columns]) -> None:
        with torch.random.fork_rng(devices=[]):
            self.counter = Novelty(spec)
        self._as_floats = as_floats
        self._steps, self._usual_reward, self._recent_codes = 0, 0.0, np.zeros(0, np.int64)
        self._reward_square = self._sparsity = 0.0  # means over the run

    def novelty(self, next_frames: Columns, rewards: Tensor, valid: Tensor) -> Tensor:
        """Count the ``valid`` steps that led to these frames, and give their ``(B, T)`` novelty."""
        novelty = np.zeros(rewards.shape, np.float32)
        # One step at a time, so that a run does not depend on how its steps were cut into chunks.
        for t, envs in enumerate(map(np.flatnonzero, valid.numpy().T)):
            if len(envs):
                self._measure(rewards.numpy()[envs, t].astype(float))
            if len(envs) and self._sparsity >= LEAST_SPARSITY:
                frames = {key: x[:, t, None, None] for key, x in next_frames.items()}
                floats = {key: x.cpu() for key, x in self._as_floats(frames).items()}
                novelty[envs, t] = self._visit(self.counter.code(floats).numpy()[envs, 0])
        return torch.from_numpy(novelty)

    def weight(self, progress: float) -> float:
        """The reward that a novelty of 1 is worth when this share of the run is done."""
        unit = math.sqrt(self._reward_square) or UNIT_BEFORE_ANY_REWARD
        return WEIGHT * fading(progress) * self._sparsity * unit

    def lasts_until(self, progress: float) -> bool:
        """Whether any of the bonus is left when this share of the run is done."""
        return fading(progress) > 0

    def state_dict(self) -> dict[str, Any]:
        """The visits and the running means."""
        return {
            "counter": {key: x.clone() for key, x in self.counter.state_dict().items()},
            "recent_codes": self._recent_codes.tolist(),
            "rewards": (self._steps, self._usual_reward, self._reward_square, self._sparsity),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a ``state_dict``."""
        self.counter.load_state_dict(state["counter"])
        self._recent_codes = np.array(state["recent_codes"], np.int64)
        self._steps, self._usual_reward, self._reward_square, self._sparsity = state["rewards"]

    def _measure(self, rewards: np.ndarray) -> None:
        is_plain = (rewards == self._usual_reward) & (rewards <= 0)  # nothing, or a fixed cost
        self._usual_reward = float(np.median(rewards))
        self._steps += len(rewards)
        self._reward_square += float((rewards**2 - self._reward_square).sum()) / self._steps
        self._sparsity += float((is_plain - self._sparsity).sum()) / self._steps

    def _visit(self, codes: np.ndarray) -> np.ndarray:
        visits = self.counter.visits.numpy()
        np.add.at(visits, codes, 1)
        self._recent_codes = np.append(self._recent_codes, codes)[-max(PEERS, len(codes)) :]
        rarity = visits[self._recent_codes].astype(float) ** -0.5
        return (rarity[-len(codes) :] - rarity.mean()) / np.sqrt(np.mean(rarity**2))
