"""Minibatches of sequences, for networks with a memory. No sequence leaves its episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.transitions import Gather
from pomdp_rl.functional import n_step_return
from pomdp_rl.spaces.actor import Window


@dataclass(frozen=True)
class SequencePlan:
    """``DQN`` describes the fields."""

    length: int
    stored_state: bool = False
    burn_in: int = 0
    restart_for_targets: bool = False

    def __post_init__(self) -> None:
        require_at_least(1, sequence_length=self.length)
        require_at_least(0, burn_in=self.burn_in)
        if self.burn_in > self.length:
            raise UserError(
                f"burn_in ({self.burn_in}) cannot exceed sequence_length ({self.length}): some of "
                "each episode's first steps would never be learned from."
            )
        if self.restart_for_targets and (self.stored_state or self.burn_in):
            raise UserError(
                "stored_state and burn_in need model.restart_for_targets to be false, "
                "since it starts the targets from a zero state."
            )


class Sequences(NamedTuple):
    """Each ``learned`` step has the return ``reward + discount × value(following)``."""

    state: Tensor | None  # (B, S), before any burn-in; None for zeros
    burn_in: Window | None
    burned: Tensor  # the sequences that have a burn-in; the others begin with their episode
    window: Window
    next_window: Window | None  # what ``following`` indexes, if that is not ``window``
    learned: Tensor
    following: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    steps: Tensor | None = None  # the learned ones' numbers in the replay
    recorded: dict[str, Tensor] | None = None  # what the actor stored beside their actions


def n_step_sequences(
    replay: Replay, plan: SequencePlan, gamma: float, n_step: int, tiled: bool = False
) -> Callable[[Tensor], Sequences]:
    """A sequence starts at each given step, and runs on for its length or to its episode's end.

    One that would start too early for a whole burn-in starts with its episode instead. That state
    is exact, and the gradient then reaches what was seen first. If ``tiled``, a sequence also ends
    where the next of ``tile_starts`` is.
    """
    stride, length = replay.num_envs, plan.length

    def gather(starts: Tensor) -> Sequences:
        age = replay.read("episode_step", starts)
        earliest = starts - age.clamp(max=plan.burn_in) * stride
        starts = torch.where(age < plan.burn_in, earliest, starts)

        steps = replay.onward(starts, length + n_step - 1)
        ended = replay.ended(steps)
        within = ended.cumsum(-1) == ended
        is_learned = within[:, :length]
        if tiled:
            is_learned = is_learned & (age[:, None] % length + torch.arange(length) < length)
        fields = replay.read("reward", steps), ended, replay.read("terminated", steps)
        rewards, ends, terminations = (x.unfold(1, n_step, 1)[is_learned] for x in fields)
        reward, discount, taken = n_step_return(rewards, ends, terminations, gamma)

        if plan.restart_for_targets:
            window = _window(replay, steps[:, :length], is_learned)
            next_window = Window.of(replay.inputs_after(steps[within]), within)
            learned = torch.arange(len(reward))
            following = _places(within)[:, :length][is_learned] + taken - 1
        else:
            shown = torch.cat([torch.ones_like(within[:, :1]), within], dim=1)
            steps_before = torch.cat([steps[:, :1], steps], dim=1)[shown]
            is_after = (torch.arange(shown.shape[1]) > 0).expand_as(shown)[shown]
            window, next_window = Window.of(replay.inputs_at(steps_before, is_after), shown), None
            learned = _places(shown)[:, :length][is_learned]
            following = learned + taken

        burned = ((age >= plan.burn_in) & (plan.burn_in > 0)).nonzero().flatten()
        prefix = earliest[burned, None] + torch.arange(plan.burn_in) * stride
        return Sequences(
            replay.read("state", earliest) if plan.stored_state else None,
            _window(replay, prefix, torch.ones_like(prefix).bool()) if len(burned) else None,
            burned,
            window,
            next_window,
            learned,
            following,
            replay.read("action", steps[:, :length][is_learned]),
            reward,
            discount,
            steps[:, :length][is_learned] if tiled else None,
        )

    return gather


def tile_starts(replay: Replay, first_step: int, length: int) -> Tensor:
    """Of sequences that hold each step from ``first_step`` on just once.

    They are counted from each episode's start, so an episode that fits in one is learned whole.
    """
    steps = torch.arange(first_step, replay.written)
    is_start = replay.read("episode_step", steps) % length == 0
    is_start |= (steps < first_step + replay.num_envs) | replay.ended(
        (steps - replay.num_envs).clamp(min=first_step)
    )
    return steps[is_start]


def as_tiles(
    replay: Replay, transitions: Gather, length: int, n_step: int
) -> Callable[[Tensor], Sequences]:
    """Sequences from the actor's state, with the returns and records of ``transitions``."""
    sequences = n_step_sequences(replay, SequencePlan(length, True), 1.0, n_step, tiled=True)

    def gather(starts: Tensor) -> Sequences:
        batch = sequences(starts)
        assert batch.steps is not None
        _, _, recorded, reward, discount, _ = transitions(batch.steps)
        return batch._replace(recorded=recorded, reward=reward, discount=discount)

    return gather


def _window(replay: Replay, steps: Tensor, present: Tensor) -> Window:
    return Window.of(replay.inputs(steps[present]), present)


def _places(present: Tensor) -> Tensor:
    """Where each present step lies once the absent ones are left out."""
    return present.flatten().cumsum(0).view_as(present) - 1
