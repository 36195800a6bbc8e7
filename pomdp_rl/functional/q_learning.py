"""Q-learning as Romac and Béraud, 2019 (arXiv 1903.04311) and the ARM paper's baselines use it."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Array = TypeVar("Array", Tensor, np.ndarray)


def q_target(reward: Tensor, discount: Tensor, judge: Tensor, chooser: Tensor) -> Tensor:
    """y = r + γ Q⁻(o′, arg max Q(o′, ·)) (Romac and Béraud, §3.2).

    Args:
        reward: ``(...)``, the n-step return.
        discount: ``(...)``, γⁿ, or 0 where the episode terminated.
        judge: ``(..., A)``, the target network's values n steps on.
        chooser: ``(..., A)``, the online network's there for double Q-learning; else ``judge``.
    """
    next_value = judge.gather(-1, chooser.argmax(-1, keepdim=True)).squeeze(-1)
    return torch.addcmul(reward, discount, next_value)


def dueling_q(value: Tensor, advantage: Tensor) -> Tensor:
    """Q = V + A − mean A, from ``(..., 1)`` and ``(..., A)``."""
    return value + advantage - advantage.mean(-1, keepdim=True)


def greedy_policy(q: Tensor) -> Tensor:
    """``(..., A)`` probabilities that are 1 at the first best action, and NaN where Q diverged."""
    return (q * 0).scatter_add(-1, q.argmax(-1, keepdim=True), torch.ones_like(q))


def with_uniform_share(probabilities: Array, epsilon: float) -> Array:
    """Act uniformly with probability ε, and by the ``(..., A)`` probabilities otherwise."""
    return probabilities * (1 - epsilon) + epsilon / probabilities.shape[-1]
