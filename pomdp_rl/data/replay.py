"""Steps stored once in a TorchRL replay buffer, and the inputs that the actor had at each.

Steps are numbered as they arrive, so the step after ``i`` in the same environment is
``i + num_envs``. Frames may lie on any device. The small columns stay on the host, where NumPy
works out which rows to read at a fraction of torch's cost.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from tensordict import TensorDict
from torch import Tensor
from torchrl.data import ReplayBuffer, TensorStorage
from torchrl.data.replay_buffers import Sampler

from pomdp_rl.checkpoints.replay_files import Rows
from pomdp_rl.core.devices import to_device
from pomdp_rl.data.sparse_rows import SparseRows
from pomdp_rl.data.storage import allocate
from pomdp_rl.data.trajectory import Columns
from pomdp_rl.policies.policy import FEATURES
from pomdp_rl.spaces.spec import AgentSpec

Steps = np.ndarray  # step numbers, in any shape
Allocate = Callable[[Columns, int], Columns]
IN_MEMORY = partial(allocate, storage="memory", folder=Path(), device=torch.device("cpu"))


class Replay:
    """A ring buffer of each environment's latest steps, with an index of their episodes.

    Args:
        steps_per_env: How many steps of each environment can be learned from.
        sampler: Chooses the steps of each minibatch.
        gather: Makes trajectories from the sampler's choice.
        look_back: Further steps to keep before the oldest, for a memory to read.
        burn_in: How many of those steps a sequence cannot do without.
        needs_hidden_state: Flags the steps at which a trajectory may start. By default all.
        allocate: Makes the columns of frames.
    """

    def __init__(
        self,
        spec: AgentSpec,
        num_envs: int,
        steps_per_env: int,
        sampler: Sampler,
        gather: Callable[[np.ndarray], TensorDict],
        look_back: int = 0,
        burn_in: int = 0,
        needs_hidden_state: Callable[[Steps], np.ndarray] | None = None,
        allocate: Allocate = IN_MEMORY,
    ) -> None:
        self.spec, self.num_envs = spec, num_envs
        self.written = self.step_bytes = self._first = self._floor = self._released = 0
        self._sampler, self._gather, self._allocate = sampler, gather, allocate
        self._needs_hidden_state, self._look_back = needs_hidden_state, look_back
        self._readable, self._burn_in = num_envs * steps_per_env, burn_in
        self._input_steps = max(spec.frame_stack - 1, spec.action_history, spec.previous_reward)
        self._capacity = self._readable + num_envs * (look_back + self._input_steps)
        self.has_invalid = False  # whether any stored step must not be learned from
        self.novelty_weight = 0.0  # the reward that a stored ``novelty`` of 1 is worth at present
        self._large: Columns = {}
        self._small: dict[str, np.ndarray] = {}
        self._hidden_states = SparseRows()  # unless a column holds every step's
        # A step's next observation is the next step's observation, except in these two cases.
        self._after_truncation = SparseRows()
        self._newest: Columns = {}  # with the hidden states that the newest steps started from
        self._episode_starts: deque[int] = deque()  # in the order in which the episodes ended

    @property
    def oldest(self) -> int:
        """The first step that can still be learned from."""
        return max(self._floor, self.written - self._readable)

    @property
    def first_stored(self) -> int:
        """The first step that can be read, as the history of a later step."""
        return max(self._first, self.written - self._capacity)

    @property
    def first_needed(self) -> int:
        """The first step that a checkpoint must hold."""
        start = min(max(self._released, self.oldest), self.written - self.num_envs)
        longest = self.ages(np.arange(start, start + self.num_envs)).max() if self._small else 0
        history = min(int(longest), self._look_back + self._input_steps)
        return max(self._first, start - history * self.num_envs)

    @property
    def episode_count(self) -> int:
        """How many episodes the replay holds, finished or not."""
        return len(self._episode_starts) + self.num_envs

    def oldest_of_episodes(self, count: int | None) -> int:
        """``oldest``, but no earlier than the start of the ``count``-th latest finished episode."""
        starts = self._episode_starts
        return max(self.oldest, starts[-count] if count and len(starts) >= count else 0)

    def release(self, step: int) -> None:
        """Declare that steps before ``step`` will only be read as the history of later steps."""
        self._released = step

    def extend(self, chunk: Columns, next_frames: Columns) -> None:
        """Store ``[environments, time]`` columns, given the frames that each step led to.

        Steps that are flagged as ``idle`` or ``unseen`` are stored as not ``valid``.
        """
        chunk, ages = {**chunk}, chunk["episode_step"].numpy()
        idle, unseen = chunk.pop("idle", None), chunk.pop("unseen", None)
        times, envs = (chunk["done"] if idle is None else chunk["done"] & ~idle).numpy().T.nonzero()
        starts = self.written + (times - ages[envs, times]) * self.num_envs + envs
        self._episode_starts.extend(starts.tolist())
        if idle is not None and unseen is not None:
            chunk |= self._without_unseen(chunk, unseen) | {"valid": ~(idle | unseen)}
        times, envs = (chunk["done"].numpy() & ~chunk["terminated"].numpy()).T.nonzero()
        if len(times):
            steps = (self.written + times * self.num_envs + envs).tolist()
            self._after_truncation.add(steps, {k: x[envs, times] for k, x in next_frames.items()})
        self._newest = {key: x[:, -1].clone() for key, x in next_frames.items()}
        if self._needs_hidden_state and "hidden_state" in chunk:
            self._newest["hidden_state"] = chunk["hidden_state"][:, -1].clone()
        self.written += ages.size
        self._store({key: _by_time(x) for key, x in chunk.items()}, self.written - ages.size)
        self._after_truncation.drop_before(self.first_stored)
        self._hidden_states.drop_before(self._released)
        first_stored = self.first_stored
        while self._episode_starts and self._episode_starts[0] < first_stored:
            self._episode_starts.popleft()

    def sample(self, minibatches: int) -> TensorDict:
        """The sampler's next minibatches, end to end."""
        return self._buffer.sample(minibatches)

    def read(self, key: str, steps: Steps) -> Tensor:
        """One stored column at the given steps."""
        if key in self._small:
            return torch.from_numpy(self._take(key, steps))
        column = self._large[key]
        rows = to_device(self._rows_of(steps.ravel()), column.device)
        return column.index_select(0, rows).view(*steps.shape, *column.shape[1:])

    def records(self, steps: Steps) -> Columns:
        """Every stored column at the given steps, but for frames and hidden states."""
        rows = self._rows_of(steps)
        small = {key: torch.from_numpy(x.take(rows, axis=0)) for key, x in self._small.items()}
        return small | {key: self.read(key, steps) for key in self._large.keys() & {FEATURES}}

    def rewards(self, steps: Steps) -> Tensor:
        """The rewards to learn from. Any exploration bonus has its present weight, and so fades."""
        rewards = self._take("reward", steps)
        if self.novelty_weight:
            rewards = rewards + self.novelty_weight * self._take("novelty", steps)
        return torch.from_numpy(rewards)

    def hidden_states(self, steps: Steps) -> Tensor:
        """The hidden states from which the actor decided on these ``(B,)`` steps."""
        if "hidden_state" in self._large:
            return self.read("hidden_state", steps)
        newest, edge = self._newest["hidden_state"], self.written - self.num_envs
        states, has_past = newest.new_zeros(len(steps), newest.shape[1]), self.ages(steps) > 0
        on_device = partial(to_device, device=newest.device)
        if (rows := np.flatnonzero(has_past & (steps >= edge))).size:
            states[on_device(rows)] = newest[on_device(steps[rows] - edge)]
        if (rows := np.flatnonzero(has_past & (steps < edge))).size:
            older = self._hidden_states.read("hidden_state", steps[rows].tolist())
            states[on_device(rows)] = on_device(older)
        return states

    def ages(self, steps: Steps) -> np.ndarray:
        """How many steps of the same episode came before each step."""
        return self._take("episode_step", steps)

    def valid(self, steps: Steps) -> np.ndarray:
        """Flags the steps that may be learned from."""
        return self._take("valid", steps) if self.has_invalid else np.ones(steps.shape, bool)

    def ended(self, steps: Steps) -> np.ndarray:
        """Flags the steps at which returns stop: the ``done`` steps, and the newest ones."""
        return self._take("done", steps) | (steps >= self.written - self.num_envs)

    def onward(self, steps: Steps, offsets: np.ndarray) -> Steps:
        """The steps ``offsets`` later, on a new last axis. They stop at the newest step."""
        available = (self.written - 1 - steps[..., None]) // self.num_envs
        return steps[..., None] + np.minimum(offsets, available) * self.num_envs

    def inputs(self, steps: Steps, after: np.ndarray | bool = False) -> Columns:
        """The actor's inputs at each step; or where ``after`` is set, the inputs that followed.

        After a truncation these hold the episode's true last observation. After a termination
        they mean nothing. No history reaches into an earlier episode.
        """
        spec, stride = self.spec, self.num_envs
        shown, age = (steps + after * stride)[..., None], (self.ages(steps) + after)[..., None]
        lags = np.arange(spec.frame_stack - 1, -1, -1)
        stack = shown - np.minimum(lags, age) * stride
        cut = None
        if after is not False:
            ended = after & self.ended(steps)
            stack[..., -1] -= ended * stride
            cut = ended & ~self._take("terminated", steps)
        inputs = {key: self.read(key, stack) for key in spec.layout}
        for key, frames in inputs.items():
            if cut is not None and cut.any():
                frames[*cut.nonzero(), -1] = self._last_frames(key, steps[cut]).to(frames)
            if spec.frame_padding == "zeros" and (padding := np.flatnonzero(lags > age)).size:
                frames.flatten(0, steps.ndim).index_fill_(0, to_device(padding, frames.device), 0)
        if spec.action_history:
            lags = np.arange(spec.action_history, 0, -1)
            actions = self._take("action", shown - np.minimum(lags, age) * stride)
            actions[lags > age] = spec.actions.padding
            inputs["previous_actions"] = torch.from_numpy(actions)
        if spec.previous_reward:
            rewards = self._take("own_reward", shown - (age > 0) * stride)
            inputs["previous_reward"] = torch.from_numpy(rewards * (age > 0))
        return inputs

    def truncate_episodes(self, envs: np.ndarray | None = None) -> None:
        """Mark the newest step of ``envs``, or of every environment, as its episode's last."""
        if "done" not in self._small:  # its storage was refused, and that error must get out
            return
        envs = np.arange(self.num_envs) if envs is None else envs
        steps = self.written - self.num_envs + envs
        if (states := self._newest.get("hidden_state")) is not None:
            self._hidden_states.add(steps.tolist(), {"hidden_state": states[envs]})
        goes_on = ~self._take("done", steps)
        self._small["done"][self._rows_of(steps)] = True
        frames = {key: self._newest[key][envs[goes_on]] for key in self.spec.layout}
        self._after_truncation.add(steps[goes_on].tolist(), frames)

    def rows(self, start: int, end: int) -> Rows:
        """A span of steps, as a checkpoint holds it."""
        steps = np.arange(start, end)
        columns = {key: torch.from_numpy(self._take(key, steps)) for key in self._small}
        return Rows(
            start=start,
            columns=columns | {key: self.read(key, steps).cpu() for key in self._large},
            after_truncation=self._after_truncation.between(start, end),
            hidden_states={
                step: row["hidden_state"]
                for step, row in self._hidden_states.between(start, end).items()
            },
        )

    def state_dict(self) -> dict[str, Any]:
        """What a resume needs, except the ``rows``."""
        return {
            "written": self.written,
            "newest": {key: x.cpu() for key, x in self._newest.items()},
            "episode_starts": np.array(self._episode_starts, np.int64),
        }

    def load(self, state: dict[str, Any], saved: Sequence[Rows]) -> None:
        """Fill an empty replay, which may be larger or smaller than the one that was saved."""
        self.written, self._newest = state["written"], state["newest"]
        self._episode_starts.extend(state["episode_starts"].tolist())
        self._first = max(saved[0]["start"], self.written - self._capacity)
        for rows in saved:
            states = rows["hidden_states"].items()
            self._hidden_states.restore({step: {"hidden_state": x} for step, x in states})
            self._after_truncation.restore(rows["after_truncation"])
            start = max(self._first, rows["start"])
            columns = {key: x[start - rows["start"] :] for key, x in rows["columns"].items()}
            if len(columns["done"]):
                self._store(columns, start)
        self._floor = self._first_with_history()

    def _last_frames(self, key: str, steps: Steps) -> Tensor:
        """The frames that followed these steps, each of which is truncated or among the newest."""
        frames = self._newest[key][steps % self.num_envs]
        if (older := np.flatnonzero(steps < self.written - self.num_envs)).size:
            frames[older] = self._after_truncation.read(key, steps[older].tolist()).to(frames)
        return frames

    def _without_unseen(self, chunk: Columns, unseen: Tensor) -> Columns:
        """Truncate an episode whose last observation is lost one step early, where it is known.

        The step that is left over becomes an episode of its own, as an idle step is.
        """
        if not unseen.any():
            return {}
        follows_a_step = unseen & (chunk["episode_step"] > 0)
        self.truncate_episodes(np.flatnonzero(follows_a_step[:, 0]))
        return {
            "done": chunk["done"] | F.pad(follows_a_step[:, 1:], (0, 1)),
            "terminated": chunk["terminated"] | unseen,
            "episode_step": chunk["episode_step"].masked_fill(unseen, 0),
        }

    def _first_with_history(self) -> int:
        """The first step from which every environment's inputs and burn-in are all stored."""
        needed, stride = self._input_steps + self._burn_in, self.num_envs
        steps = np.arange(self._first, min(self._first + needed * stride, self.written))
        is_cut = steps - np.minimum(self.ages(steps), needed) * stride < self._first
        return self._first + stride * int((np.flatnonzero(is_cut) // stride + 1).max(initial=0))

    def _store(self, rows: Columns, start: int) -> None:
        hidden_states = rows.pop("hidden_state", None) if self._needs_hidden_state else None
        rows.setdefault("valid", torch.ones_like(rows["done"]))
        self.has_invalid = self.has_invalid or not rows["valid"].numpy().all()
        if not self._small:
            self._open(rows)
        placed = {key: rows[key].to(x.device) for key, x in self._large.items()}
        self._buffer.extend(TensorDict(rows | placed, rows["done"].shape))
        if hidden_states is not None and self._needs_hidden_state:
            steps = start + np.arange(len(hidden_states))
            is_truncated = self._take("done", steps) & ~self._take("terminated", steps)
            kept = np.flatnonzero(self._needs_hidden_state(steps) | is_truncated)
            self._hidden_states.add(steps[kept].tolist(), {"hidden_state": hidden_states[kept]})

    def _open(self, rows: Columns) -> None:
        large = {*self.spec.layout, "hidden_state", "cache_entry", FEATURES}
        small = IN_MEMORY({k: x for k, x in rows.items() if k not in large}, self._capacity)
        self._large = self._allocate({k: x for k, x in rows.items() if k in large}, self._capacity)
        self._small = {key: column.numpy() for key, column in small.items()}
        self.step_bytes = sum(x[0].nbytes for x in rows.values())
        storage = _Windows(TensorDict(small | self._large, [self._capacity]), self._gather)
        self._buffer = ReplayBuffer(storage=storage, sampler=self._sampler, collate_fn=lambda x: x)

    def _take(self, key: str, steps: Steps) -> np.ndarray:
        return self._small[key].take(self._rows_of(steps), axis=0)

    def _rows_of(self, steps: Steps) -> np.ndarray:
        return (steps - self._first) % self._capacity


def _by_time(values: Tensor) -> Tensor:
    return values.squeeze(1) if values.shape[1] == 1 else values.transpose(0, 1).flatten(0, 1)


class _Windows(TensorStorage):
    """Gives trajectories for the sampler's spans. TorchRL's own windows cross episode ends."""

    def __init__(self, columns: TensorDict, gather: Callable[[Steps], TensorDict]) -> None:
        super().__init__(columns)
        self._gather = gather

    def get(self, index: Tensor) -> TensorDict:
        return self._gather(index.numpy())
