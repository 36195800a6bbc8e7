"""The trajectory: the one ``[B, T]`` TensorDict that every algorithm learns from.

docs/architecture.md lists its keys. Without a memory, T is 1 and every step is valid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from pomdp_rl.core.devices import to_device
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.data.replay import Columns, Replay, Steps
from pomdp_rl.functional import lambda_returns, n_step_return

Trajectory: TypeAlias = TensorDict

HOST_KEYS = "valid", "is_first", "burn_in"  # they decide shapes, which the host must know


@dataclass(frozen=True)
class Window:
    """The shape of a trajectory. Called on a replay and first steps, it gathers them.

    Args:
        n_step: Rewards summed before ``next``. With 0, there is no ``next``.
        length: The most steps that are learned from. None where there is no memory.
        extent: Where else it ends: with its episode; also at a multiple of ``length`` steps into
            that; or only with the replay, so that it runs across episodes with no padding.
        stored_state: Start from the actor's hidden state, and not from zero.
        burn_in: Earlier steps that only refresh the hidden state.
        restart_for_targets: ``next`` starts one step later, from a zero state.
    """

    gamma: float = 1.0
    n_step: int = 0
    length: int | None = None
    extent: Literal["episode", "tile", "replay"] = "episode"
    stored_state: bool = True
    burn_in: int = 0
    restart_for_targets: bool = False

    def __post_init__(self) -> None:
        require_at_least(1, sequence_length=self.length)
        require_at_least(0, burn_in=self.burn_in)
        if self.length and self.burn_in > self.length:
            raise UserError(
                f"burn_in ({self.burn_in}) cannot exceed sequence_length ({self.length}): some of "
                "each episode's first steps would never be learned from."
            )
        if self.restart_for_targets and (self.stored_state or self.burn_in):
            raise UserError(
                "stored_state and burn_in need model.restart_for_targets to be false, "
                "since it starts the targets from a zero state."
            )

    def __call__(self, replay: Replay, starts: Steps) -> Trajectory:
        if self.length:
            return self._sequences(replay, starts, self.length)
        steps = starts[:, None]
        fields, taken = self._outcomes(replay, steps)
        fields |= replay.inputs(steps) | {"valid": torch.ones(steps.shape, dtype=torch.bool)}
        if self.n_step:
            fields["next"] = replay.inputs(steps + (taken - 1) * replay.num_envs, after=True)
        return TensorDict(fields, steps.shape)

    def _sequences(self, replay: Replay, starts: Steps, length: int) -> Trajectory:
        """One that starts too early for a whole burn-in starts with its episode instead.

        That hidden state is exact, and the gradient then reaches what was seen first.
        """
        ages, stride = replay.ages(starts), replay.num_envs
        burns = ages >= self.burn_in
        starts = np.where(burns, starts, starts - ages * stride)
        times = np.arange(-self.burn_in, length + self.n_step)
        steps = replay.onward(starts, np.where(burns[:, None], times, times.clip(0)))
        valid = (times >= 0) & (times < length) & (steps == starts[:, None] + times * stride)
        if self.extent != "replay":
            ended = replay.ended(steps) & (times >= 0)
            valid &= ended.cumsum(1) == ended
        if self.extent == "tile":
            valid &= ages[:, None] % length + times < length
        kept = int(valid.any(0).nonzero()[0][-1]) + 1 + self.n_step
        times, steps, valid = times[:kept], steps[:, :kept], valid[:, :kept]

        fields, taken = self._outcomes(replay, steps)
        # The column after an episode's last step shows how it ended, and not the next episode.
        if self.n_step:
            after = times > 0
            shown = replay.inputs(steps[:, np.arange(kept) - after], after)
            shown["is_first"] = fields["is_first"] & torch.from_numpy(~after)
        else:
            shown = replay.inputs(steps)
        if self.burn_in:
            shown["burn_in"] = torch.from_numpy(burns[:, None] & (times < 0))
        if self.stored_state:
            shown["hidden_state"] = replay.hidden_states(steps[:, 0])[:, None].expand(-1, kept, -1)
        fields |= shown | {"valid": torch.from_numpy(valid)}
        if self.n_step:
            index = valid * (np.arange(kept) + taken - self.restart_for_targets)
            if self.restart_for_targets:
                shown = shown | replay.inputs(steps, after=True)
            needed = (times >= 0) & (np.arange(kept) <= index.max(1, keepdims=True))
            fields["next"] = shown | {"valid": torch.tensor(needed), "index": torch.tensor(index)}
        return TensorDict(fields, steps.shape)

    def _outcomes(self, replay: Replay, steps: Steps) -> tuple[dict, np.ndarray | int]:
        """Each step's own keys, and how many steps later its ``next`` is."""
        fields, taken = replay.records(steps), 1
        age, done = fields.pop("episode_step").numpy(), fields.pop("done").numpy()
        fields["is_first"] = torch.from_numpy(age == 0)
        fields["truncated"] = torch.from_numpy(done & ~fields["terminated"].numpy())
        if self.n_step == 1:
            fields["discount"] = self.gamma * ~fields["terminated"]
        elif self.n_step:
            rewards, ended, terminated = upcoming(replay, steps, self.n_step)
            reward, fields["discount"], counts = n_step_return(
                rewards, ended, terminated, self.gamma
            )
            taken = counts.numpy()  # type: ignore[assignment]
            fields["reward"] = fields["reward"] if "reward" in (replay.labels or ()) else reward
        return fields, taken


def upcoming(replay: Replay, steps: Steps, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The rewards, ends and terminations of so many steps from each one on, in a last axis."""
    window = replay.onward(steps, np.arange(count))
    ended = torch.from_numpy(replay.ended(window))
    return replay.read("reward", window), ended, replay.read("terminated", window)


def latest_lambda_returns(
    replay: Replay,
    values: Tensor,
    value_after: Callable[[Steps], Tensor],
    gamma: float | Tensor,
    td_lambda: float | Tensor,
) -> Tensor:
    """The λ-returns of the replay's latest steps, whose ``values`` are given.

    ``value_after`` is asked only about steps after which the actor never acted: those that were
    truncated, and the newest. With several discounts, values have a last axis for them.
    """
    steps = np.arange(replay.written - len(values), replay.written).reshape(-1, replay.num_envs)
    ended, terminated = torch.from_numpy(replay.ended(steps)), replay.read("terminated", steps)
    next_values = values.unflatten(0, steps.shape).roll(-1, dims=0)
    if (unvalued := ended & ~terminated).any():
        next_values[unvalued] = value_after(steps[unvalued.numpy()])
    shape = *steps.shape, *[1] * (values.ndim - 1)
    rewards, ended, terminated = (
        x.view(shape) for x in (replay.read("reward", steps), ended, terminated)
    )
    return lambda_returns(rewards, next_values, ended, terminated, gamma, td_lambda).flatten(0, 1)


def moved(trajectory: Trajectory, device: torch.device) -> Trajectory:
    """A trajectory on the device that learns. Frames cross the bus once, and as uint8."""
    if device.type == "cpu":
        return trajectory
    copies: dict[int, Tensor] = {}

    def move(key: str, values: Tensor) -> Tensor | Columns:
        if key == "next":
            return {name: move(name, x) for name, x in values.items()}  # type: ignore[attr-defined,misc]
        if key not in HOST_KEYS and id(values) not in copies:
            part = values[:, :1] if key == "hidden_state" else values  # the rest repeats it
            copies[id(values)] = to_device(part, device).expand_as(values)
        return copies.get(id(values), values)

    return TensorDict({key: move(key, x) for key, x in trajectory.items()}, trajectory.batch_size)
