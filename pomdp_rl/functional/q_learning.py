"""Q-learning as Romac and Béraud, 2019 (arXiv 1903.04311) and the ARM paper's baselines use it."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.functional.masks import masked

Array = TypeVar("Array", Tensor, np.ndarray)


def q_target(reward: Tensor, discount: Tensor, next_q: Tensor, choosing_q: Tensor) -> Tensor:
    """y = r + γ Q⁻(o′, arg max Q(o′, ·)) (Romac and Béraud, §3.2).

    Args:
        reward: ``(...)``, the n-step return.
        discount: ``(...)``, γⁿ, or 0 where the episode terminated.
        next_q: ``(..., A)``, the target network's values n steps on.
        choosing_q: ``(..., A)``, the online network's for double Q-learning; else ``next_q``.
    """
    return torch.addcmul(reward, discount, of_action(next_q, choosing_q.argmax(-1)))


def of_action(values: Tensor, action: Tensor) -> Tensor:
    """Pick the ``(...)`` actions' own from ``(..., A)`` values."""
    return values.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def dueling_q(value: Tensor, advantage: Tensor) -> Tensor:
    """Q = V + A − mean A, from ``(..., 1)`` and ``(..., A)``."""
    return value + advantage - advantage.mean(-1, keepdim=True)


def greedy_policy(q: Tensor, allowed: Tensor | None = None) -> Tensor:
    """``(..., A)`` probabilities that are 1 at the first best action, and NaN where Q diverged."""
    best = masked(q, allowed, -torch.inf).argmax(-1, keepdim=True)
    return (q * 0).scatter_add(-1, best, torch.ones_like(q))


def with_epsilon(probabilities: Array, epsilon: float, allowed: Array | None = None) -> Array:
    """Act uniformly with probability ε, and by the ``(..., A)`` probabilities otherwise."""
    if allowed is None:
        return probabilities * (1 - epsilon) + epsilon / probabilities.shape[-1]
    return probabilities * (1 - epsilon) + epsilon * (allowed / allowed.sum(-1)[..., None])
