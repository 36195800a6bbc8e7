"""Steps stored once, and the windows over them that make frame stacks and returns.

Steps are numbered as they arrive, so the one after step ``i`` in the same environment is
``i + num_envs``. Step ``i`` lives in row ``(i − first) % capacity`` of a TorchRL ring buffer,
where ``first`` is the first step that it was given. Reads go through NumPy views of its storage:
on arrays this small, a call costs a fraction of torch's.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.data import ReplayBuffer, TensorStorage

from pomdp_rl.spaces.actor import Inputs, no_action
from pomdp_rl.spaces.spec import AgentSpec


class Rows(TypedDict):
    """Stored steps from ``start`` on, as a checkpoint holds them."""

    start: int
    columns: dict[str, Tensor]
    after_truncation: dict[int, Tensor]


class Replay:
    """
    Args:
        steps_per_env: How many of each environment's latest steps can be read, history included.
        reward_scale: Multiplies rewards as they are stored.
        look_back: Further steps to keep before those, for a burn-in.
        reward_sign: Store each reward's sign in its place, before any scaling.
    """

    def __init__(
        self,
        spec: AgentSpec,
        num_envs: int,
        steps_per_env: int,
        reward_scale: float = 1.0,
        look_back: int = 0,
        reward_sign: bool = False,
    ) -> None:
        self.num_envs = num_envs
        self.written = self._first = self._floor = 0
        self.step_bytes = 0
        self.used_up = 0  # steps before this one will not be learned from again
        self._measured = 0  # the scales of the inputs have seen those before this one
        self._spec, self._reward_scale, self._reward_sign = spec, reward_scale, reward_sign
        self._readable = num_envs * steps_per_env
        history = look_back + max(spec.frame_stack - 1, spec.action_history)
        self._history = num_envs * history
        self._capacity = self._readable + self._history
        self._columns: dict[str, np.ndarray] = {}
        # What a step led to is the next step's observation, except in these two cases.
        self._after_truncation: dict[int, np.ndarray] = {}
        self._after_newest = np.empty(0)
        self._episode_starts: deque[int] = deque()  # of the readable episodes, as they ended

    @property
    def oldest(self) -> int:
        """The first step that can still be read."""
        return max(self._floor, self.written - self._readable)

    @property
    def first_needed(self) -> int:
        """The first step that a checkpoint must hold."""
        behind = max(self.used_up, self.oldest) - self._history
        return max(self._first, min(behind, self.written - self.num_envs))

    def oldest_of_episodes(self, count: int | None) -> int:
        """Likewise, but no earlier than the start of the ``count``-th latest finished episode."""
        starts = self._episode_starts
        return max(self.oldest, starts[-count] if count and len(starts) >= count else 0)

    def extend(self, chunk: dict[str, np.ndarray]) -> None:
        """Store the collector's ``(time, environments, ...)`` arrays."""
        fields = {**chunk}
        after = fields.pop("next_observation")
        reward = np.sign(fields["reward"]) if self._reward_sign else fields["reward"]
        fields["reward"] = reward * self._reward_scale
        for time, env in zip(*(x.tolist() for x in fields["done"].nonzero()), strict=True):
            step = self.written + time * self.num_envs + env
            age = int(fields["episode_step"][time, env])
            self._episode_starts.append(step - age * self.num_envs)
            if not fields["terminated"][time, env]:
                self._after_truncation[step] = after[time, env].copy()
        self._after_newest = after[-1].copy()

        self._store({key: x.reshape(-1, *x.shape[2:]) for key, x in fields.items()})
        self.written += reward.size
        oldest = self.written - self._capacity
        while (step := next(iter(self._after_truncation), oldest)) < oldest:
            del self._after_truncation[step]
        while self._episode_starts and self._episode_starts[0] < oldest:
            self._episode_starts.popleft()

    def read(self, key: str, steps: Tensor) -> Tensor:
        """One stored field of the given steps, which may have any shape."""
        return torch.from_numpy(self._take(key, steps.numpy()))

    def take_unmeasured(self) -> range:
        """The readable steps that no earlier call has given."""
        start, self._measured = max(self._measured, self.oldest), self.written
        return range(start, self.written)

    def ended(self, steps: Tensor) -> Tensor:
        """Where no stored step continues the episode."""
        return torch.from_numpy(self._ended(steps.numpy()))

    def onward(self, steps: Tensor, count: int) -> Tensor:
        """``(B, count)``: each step and those after it, repeating the newest where they run out."""
        first = steps.numpy()[:, None]
        available = (self.written - 1 - first) // self.num_envs
        return torch.from_numpy(first + np.minimum(np.arange(count), available) * self.num_envs)

    def inputs(self, steps: Tensor) -> Inputs:
        """What the actor was shown when it took each of these ``(B,)`` steps."""
        numbers = steps.numpy()
        return self._window(numbers, self._take("episode_step", numbers), numbers)

    def inputs_after(self, steps: Tensor) -> Inputs:
        """What followed each step, within its own episode. Meaningless after a termination."""
        return self.inputs_at(steps, torch.ones_like(steps, dtype=torch.bool))

    def inputs_at(self, steps: Tensor, after: Tensor) -> Inputs:
        """``inputs_after`` each step where ``after`` is set, and its ``inputs`` elsewhere."""
        numbers, is_after = steps.numpy(), after.numpy()
        following, ended = numbers + is_after * self.num_envs, is_after & self._ended(numbers)
        age = self._take("episode_step", numbers) + is_after
        inputs = self._window(following, age, np.where(ended, numbers, following))
        frames = inputs.frames.numpy()
        for index in np.flatnonzero(ended & ~self._take("terminated", numbers)):
            step = int(numbers[index])
            newest = self._after_newest[step % self.num_envs]
            frames[index, -1] = self._after_truncation.get(step, newest)
        return inputs

    def truncate_episodes(self) -> None:
        """The next steps will belong to new episodes."""
        newest = np.arange(self.written - self.num_envs, self.written)
        for env in np.flatnonzero(~self._take("done", newest)).tolist():
            self._after_truncation[int(newest[env])] = self._after_newest[env]
        self._columns["done"][(newest - self._first) % self._capacity] = True

    def rows(self, start: int, end: int) -> Rows:
        steps, after = torch.arange(start, end), self._after_truncation.items()
        return Rows(
            start=start,
            columns={key: self.read(key, steps) for key in self._columns},
            after_truncation={step: torch.tensor(x) for step, x in after if start <= step < end},
        )

    def state_dict(self) -> dict[str, Any]:
        """All but the ``rows``."""
        return {
            "written": self.written,
            "used_up": self.used_up,
            "measured": self._measured,
            "after_newest": self._after_newest,
            "episode_starts": np.array(self._episode_starts, np.int64),
        }

    def load(self, state: dict[str, Any], saved: Sequence[Rows]) -> None:
        """Into an empty replay, which may be larger or smaller than the one that was saved."""
        self.written, self._after_newest = state["written"], state["after_newest"]
        self.used_up, self._measured = state["used_up"], state["measured"]
        self._episode_starts.extend(state["episode_starts"].tolist())
        self._first = max(saved[0]["start"], self.written - self._capacity)
        self._floor = self._first and self._first + self._history
        for rows in saved:
            skipped = max(0, self._first - rows["start"])
            columns = {key: x[skipped:].numpy() for key, x in rows["columns"].items()}
            if len(columns["done"]):
                self._store(columns)
            after = rows["after_truncation"].items()
            self._after_truncation |= {step: x.numpy().copy() for step, x in after}

    def _store(self, rows: dict[str, np.ndarray]) -> None:
        if not self._columns:
            shapes = {key: (self._capacity, *x.shape[1:]) for key, x in rows.items()}
            self._columns = {key: np.empty(shapes[key], x.dtype) for key, x in rows.items()}
            self.step_bytes = sum(x[0].nbytes for x in rows.values())
            self._buffer = ReplayBuffer(storage=TensorStorage(_shared(self._columns)))
        self._buffer.extend(_shared(rows))

    def _take(self, key: str, steps: np.ndarray) -> np.ndarray:
        return self._columns[key].take((steps - self._first) % self._capacity, axis=0)

    def _ended(self, steps: np.ndarray) -> np.ndarray:
        return self._take("done", steps) | (steps >= self.written - self.num_envs)

    def _window(self, steps: np.ndarray, age: np.ndarray, last_frame: np.ndarray) -> Inputs:
        """Look back from each step, but no further than its episode's ``age``."""
        steps, age = steps[:, None], age[:, None]
        frame_lags = np.arange(self._spec.frame_stack - 1, -1, -1)
        frame_steps = steps - np.minimum(frame_lags, age) * self.num_envs
        frame_steps[:, -1] = last_frame
        frames = self._take("observation", frame_steps)
        if self._spec.frame_padding == "zeros":
            frames[frame_lags > age] = 0

        action_lags = np.arange(self._spec.action_history, 0, -1)
        actions = self._take("action", steps - np.minimum(action_lags, age) * self.num_envs)
        actions[action_lags > age] = no_action(self._spec)
        return Inputs(torch.from_numpy(frames), torch.from_numpy(actions))


def _shared(arrays: dict[str, np.ndarray]) -> TensorDict:
    tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
    return TensorDict._new_unsafe(tensors, batch_size=torch.Size([len(arrays["done"])]))
