"""Minibatches of stored steps, with their returns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pomdp_rl.data.replay import Replay
from pomdp_rl.functional import corrected_returns, lambda_returns, n_step_return
from pomdp_rl.spaces.actor import Inputs

PASS_BATCH = 256  # steps that a network is shown at once, outside an update


class Transitions(NamedTuple):
    """A step's return is ``reward + discount × value(next_inputs)``."""

    inputs: Inputs
    action: Tensor
    recorded: dict[str, Tensor]  # what the actor stored beside the action
    reward: Tensor
    discount: Tensor
    next_inputs: Inputs | None  # None where the return is complete, and the discount 0


Gather = Callable[[Tensor], Transitions]


def n_step_transitions(
    replay: Replay, recorded: Sequence[str], gamma: float, n_step: int
) -> Gather:
    """Sum up to ``n_step`` rewards, and leave the value after them to the algorithm."""

    def gather_one_step(steps: Tensor) -> Transitions:
        reward, discount = replay.read("reward", steps), gamma * ~replay.read("terminated", steps)
        next_inputs = replay.inputs_after(steps)
        return Transitions(*_decisions(replay, steps, recorded), reward, discount, next_inputs)

    def gather(steps: Tensor) -> Transitions:
        window = replay.onward(steps, n_step)
        reward, discount, taken = n_step_return(
            replay.read("reward", window),
            replay.ended(window),
            replay.read("terminated", window),
            gamma,
        )
        next_inputs = replay.inputs_after(steps + (taken - 1) * replay.num_envs)
        return Transitions(*_decisions(replay, steps, recorded), reward, discount, next_inputs)

    return gather if n_step > 1 else gather_one_step


def off_policy_transitions(
    replay: Replay, regret: Tensor, weights: Tensor, gamma: float, n_step: int
) -> Gather:
    """n-step transitions whose rewards are weighed, with Q⁺'s own return as ``q_reward``.

    Args:
        regret: Of each step from the replay's oldest on, in place of the stored one.
        weights: Likewise, the importance weights.
    """
    uncorrected = n_step_transitions(replay, [], gamma, n_step)

    def gather(steps: Tensor) -> Transitions:
        window = replay.onward(steps, n_step)
        v_reward, q_reward = corrected_returns(
            replay.read("reward", window),
            weights[window - replay.oldest],
            replay.ended(window),
            replay.read("terminated", window),
            gamma,
        )
        recorded = {"regret": regret[steps - replay.oldest], "q_reward": q_reward}
        return uncorrected(steps)._replace(reward=v_reward, recorded=recorded)

    return gather


def complete_transitions(
    replay: Replay, recorded: Sequence[str], first_step: int, returns: Tensor
) -> Gather:
    """With a ready return for every step from ``first_step`` on."""

    def gather(steps: Tensor) -> Transitions:
        reward = returns[steps - first_step]
        return Transitions(
            *_decisions(replay, steps, recorded), reward, torch.zeros_like(reward), None
        )

    return gather


def latest_lambda_returns(
    replay: Replay,
    first_step: int,
    gamma: float,
    td_lambda: float,
    value_after: Callable[[Tensor], Tensor],
    values: Tensor | None = None,
) -> Tensor:
    """One for every step from ``first_step`` on.

    The ``values`` of those steps are by default what the actor stored. ``value_after`` is asked
    only about steps after which it never acted: those that were truncated, and the newest.
    """
    steps = torch.arange(first_step, replay.written).view(-1, replay.num_envs)
    ended, terminated = replay.ended(steps), replay.read("terminated", steps)
    values = replay.read("value", steps) if values is None else values.view_as(steps)
    next_values = values.roll(-1, dims=0)
    if (unvalued := ended & ~terminated).any():
        next_values[unvalued] = torch.cat([*map(value_after, steps[unvalued].split(PASS_BATCH))])
    rewards = replay.read("reward", steps)
    return lambda_returns(rewards, next_values, ended, terminated, gamma, td_lambda).flatten()


def _decisions(
    replay: Replay, steps: Tensor, recorded: Sequence[str]
) -> tuple[Inputs, Tensor, dict[str, Tensor]]:
    extras = {key: replay.read(key, steps) for key in recorded}
    return replay.inputs(steps), replay.read("action", steps), extras
