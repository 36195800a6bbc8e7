"""Read raw trajectories out of a replay. Nothing here discounts, scales or sums."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.data.replay import Replay, Steps
from pomdp_rl.data.trajectory import Columns, Window

Fields = dict[str, Any]  # a trajectory's keys, before they become a TensorDict
Spans = np.ndarray  # (B, 2): each sequence's first step, and how many steps are learned from


def gather(
    replay: Replay,
    spans: Spans,
    window: Window,
    labels: Callable[[Steps], Columns],
    attended_steps: int = 0,
) -> Fields:
    """A minibatch. With ``n_step``, ``ahead`` has each step's next n rewards and end flags.

    Args:
        labels: Gives further keys for any steps.
        attended_steps: How many earlier steps the agent's memory can look up.
    """
    if window.length is None:
        steps = spans[:, :1]
        fields: Fields = records(replay, steps) | labels(steps) | replay.inputs(steps)
        fields["valid"] = torch.ones(steps.shape, dtype=torch.bool)
        if window.n_step:
            fields["ahead"], taken = _ahead(replay, steps, window.n_step)
            fields["next"] = replay.inputs(steps + (taken - 1) * replay.num_envs, after=True)
        return fields

    first, length = spans.T
    ages, stride = replay.ages(first), replay.num_envs
    # Steps before the first: the episode's beginning if that is near, or else a burn-in.
    is_near = ages <= max(window.context_steps, window.burn_in - 1)
    is_near &= first - ages * stride >= replay.first_stored
    context, burns = ages * is_near, ~is_near
    times = np.arange(-window.burn_in, (context + length).max() + window.n_step)
    steps = replay.onward(first - context * stride, np.where(burns[:, None], times, times.clip(0)))
    valid = (times >= context[:, None]) & (times < (context + length)[:, None])
    if replay.has_invalid and (stored_valid := valid & replay.valid(steps)).any():
        valid = stored_valid  # with no valid step at all, the loss would not be defined

    fields = records(replay, steps) | labels(steps) | {"valid": torch.from_numpy(valid)}
    if window.n_step:  # the column after an episode's last step shows how the episode ended
        after = times > 0
        inputs = replay.inputs(steps[:, np.arange(len(times)) - after], after)
        inputs["is_first"] = fields["is_first"] & torch.from_numpy(~after)
    else:
        inputs = replay.inputs(steps)
    if context.any():
        inputs["context"] = torch.from_numpy((times >= 0) & (times < context[:, None]))
    if window.burn_in:
        inputs["burn_in"] = torch.from_numpy(burns[:, None] & (times < 0))
    if window.stored_state:
        inputs["hidden_state"] = _repeated(replay.hidden_states(steps[:, 0]), len(times))
        if (
            attended_steps
            and (cache := _cache(replay, steps[:, window.burn_in], attended_steps)).numel()
        ):
            inputs["cache"] = _repeated(cache, len(times))
    fields |= inputs
    if window.n_step:
        fields["ahead"], taken = _ahead(replay, steps, window.n_step)
        columns = np.arange(len(times))
        index = valid * (columns + taken - window.restart_for_targets)
        if window.restart_for_targets:
            inputs = inputs | replay.inputs(steps, after=True)
        needed = (times >= 0) & (columns <= index.max(1, keepdims=True))
        fields["next"] = inputs | {"valid": torch.tensor(needed), "index": torch.tensor(index)}
    return fields


def records(replay: Replay, steps: Steps) -> Columns:
    """What happened at these steps and what the policy recorded, without the observations."""
    fields = replay.records(steps)
    if fields.pop("novelty", None) is not None:
        fields["reward"] = replay.rewards(steps)
    ages, done = fields.pop("episode_step").numpy(), fields.pop("done").numpy()
    fields["is_first"] = torch.from_numpy(ages == 0)
    fields["truncated"] = torch.from_numpy(done & ~fields["terminated"].numpy())
    return fields


def _ahead(replay: Replay, steps: Steps, count: int) -> tuple[Columns | None, np.ndarray | int]:
    """Each step's next rewards and end flags, and how many of those steps precede an end."""
    if count == 1:
        return None, 1
    later = replay.onward(steps, np.arange(count))
    ended = replay.ended(later)
    ahead = {"reward": replay.rewards(later), "terminated": replay.read("terminated", later)}
    return ahead | {"ended": torch.from_numpy(ended)}, (ended.cumsum(-1) == ended).sum(-1)


def _cache(replay: Replay, steps: Steps, most: int) -> Tensor:
    """The actor's ``(B, n, width)`` cache at these steps, oldest first and padded with zeros."""
    ages = replay.ages(steps)
    lags = np.arange(min(ages.max(), most))[::-1]
    earlier = steps[:, None] - lags * replay.num_envs
    entries = replay.read("cache_entry", earlier)
    is_missing = (lags >= ages[:, None]) | (earlier < replay.first_stored)
    return entries.masked_fill_(torch.from_numpy(is_missing)[..., None].to(entries.device), 0)


def _repeated(values: Tensor, count: int) -> Tensor:
    return values[:, None].expand(-1, count, *values.shape[1:])
