"""Returns that stop at an episode's end.

A step has ``ended`` when the next stored step does not continue it: the episode terminated, was
truncated, or has not been played further yet. Only ``terminated`` stops bootstrapping.
"""

import torch
from torch import Tensor


def n_step_return(
    rewards: Tensor, ended: Tensor, terminated: Tensor, gamma: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum a window's discounted rewards up to its first end (Jin et al., 2017, §3.4).

    Args:
        rewards: ``(..., n)``.
        ended: ``(..., n)`` flags.
        terminated: ``(..., n)`` flags.

    Returns:
        Three ``(...)`` tensors: the sum, the discount on the value that follows it, and how many
        steps it took in.
    """
    counted = ended.cumsum(-1) == ended  # no end before this step
    powers = gamma ** torch.arange(rewards.shape[-1], device=rewards.device)
    total = torch.where(counted, rewards * powers, 0.0).sum(-1)
    steps = counted.sum(-1)
    discount = torch.where((terminated & counted).any(-1), 0.0, gamma**steps)
    return total, discount, steps


def lambda_returns(
    rewards: Tensor,
    next_values: Tensor,
    ended: Tensor,
    terminated: Tensor,
    gamma: float | Tensor,
    td_lambda: float | Tensor,
) -> Tensor:
    """G(t) = r(t) + γ ((1 − λ) V(t+1) + λ G(t+1)), with V alone after an end or the last step.

    Args:
        rewards: ``(T, ...)``, time first, as are the other tensors and the result.
        next_values: V at the observation that each step led to.
    """
    returns = torch.empty_like(next_values, dtype=rewards.dtype)
    discount = gamma * ~terminated
    carried = td_lambda * (~ended).to(rewards.dtype)
    following = next_values[-1]
    for t in reversed(range(len(rewards))):
        returns[t] = rewards[t] + discount[t] * next_values[t].lerp(following, carried[t])
        following = returns[t]
    return returns
