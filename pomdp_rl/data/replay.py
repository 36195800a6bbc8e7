"""Steps stored once, and the windows over them that make frame stacks and returns.

Steps are numbered as they arrive, so the one after step ``i`` in the same environment is
``i + num_envs``. Step ``i`` lives in row ``i % capacity`` of a TorchRL ring buffer.
"""

from collections import deque

import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.data import ReplayBuffer, TensorStorage

from pomdp_rl.core.actor import NO_ACTION, Inputs
from pomdp_rl.core.spec import AgentSpec


class Replay:
    """
    Args:
        steps_per_env: How many of each environment's latest steps can be read, history included.
        reward_scale: Multiplies rewards as they are stored.
        look_back: Further steps to keep before those, for a burn-in.
    """

    def __init__(
        self,
        spec: AgentSpec,
        num_envs: int,
        steps_per_env: int,
        reward_scale: float = 1.0,
        look_back: int = 0,
    ) -> None:
        self.num_envs = num_envs
        self.written = 0
        self._spec, self._reward_scale = spec, reward_scale
        self._readable = num_envs * steps_per_env
        history = look_back + max(spec.frame_stack - 1, spec.action_history)
        self._capacity = self._readable + num_envs * history
        self._columns: dict[str, Tensor] = {}
        # What a step led to is the next step's observation, except in these two cases.
        self._after_truncation: dict[int, Tensor] = {}
        self._after_newest = torch.empty(0)
        self._episode_starts: deque[int] = deque()  # of the readable episodes, as they ended

    @property
    def oldest(self) -> int:
        """The first step that can still be read."""
        return max(0, self.written - self._readable)

    def oldest_of_episodes(self, count: int | None) -> int:
        """Likewise, but no earlier than the start of the ``count``-th latest finished episode."""
        starts = self._episode_starts
        return max(self.oldest, starts[-count] if count and len(starts) >= count else 0)

    def extend(self, chunk: TensorDict) -> None:
        """Store a ``(time, environments)`` chunk from the collector."""
        outcome = chunk["next"]
        done, terminated = outcome["done"].squeeze(-1), outcome["terminated"].squeeze(-1)
        for time, env in done.nonzero().tolist():
            step = self.written + time * self.num_envs + env
            self._episode_starts.append(
                step - int(chunk["episode_step"][time, env]) * self.num_envs
            )
            if not terminated[time, env]:
                self._after_truncation[step] = outcome["observation"][time, env].clone()
        self._after_newest = outcome["observation"][-1].clone()

        reward = outcome["reward"].squeeze(-1) * self._reward_scale
        fields = {key: value for key, value in chunk.items() if key != "next"}
        fields |= {"reward": reward, "done": done, "terminated": terminated}
        self._store({key: value.flatten(0, 1) for key, value in fields.items()})
        self.written += chunk.numel()
        oldest = self.written - self._capacity
        while (step := next(iter(self._after_truncation), oldest)) < oldest:
            del self._after_truncation[step]
        while self._episode_starts and self._episode_starts[0] < oldest:
            self._episode_starts.popleft()

    def read(self, key: str, steps: Tensor) -> Tensor:
        """One stored field of the given steps, which may have any shape."""
        column = self._columns[key]
        rows = column.index_select(0, steps.flatten() % self._capacity)
        return rows.view(steps.shape + column.shape[1:])

    def ended(self, steps: Tensor) -> Tensor:
        """Where no stored step continues the episode."""
        return self.read("done", steps) | (steps >= self.written - self.num_envs)

    def onward(self, steps: Tensor, count: int) -> Tensor:
        """``(B, count)``: each step and those after it, repeating the newest where they run out."""
        available = (self.written - 1 - steps[:, None]) // self.num_envs
        return steps[:, None] + torch.arange(count).minimum(available) * self.num_envs

    def inputs(self, steps: Tensor) -> Inputs:
        """What the actor was shown when it took each of these ``(B,)`` steps."""
        return self._window(steps, self.read("episode_step", steps), steps)

    def inputs_after(self, steps: Tensor) -> Inputs:
        """What followed each step, within its own episode. Meaningless after a termination."""
        return self.inputs_at(steps, torch.ones_like(steps, dtype=torch.bool))

    def inputs_at(self, steps: Tensor, after: Tensor) -> Inputs:
        """``inputs_after`` each step where ``after`` is set, and its ``inputs`` elsewhere."""
        following, ended = steps + after * self.num_envs, after & self.ended(steps)
        age = self.read("episode_step", steps) + after
        inputs = self._window(following, age, torch.where(ended, steps, following))
        for index in (ended & ~self.read("terminated", steps)).nonzero().flatten().tolist():
            step = int(steps[index])
            newest = self._after_newest[step % self.num_envs]
            inputs.frames[index, -1] = self._after_truncation.get(step, newest)
        return inputs

    def _store(self, rows: dict[str, Tensor]) -> None:
        if not self._columns:
            # Held here too, since reading through the buffer costs more than the reads do.
            self._columns = {k: x.new_empty(self._capacity, *x.shape[1:]) for k, x in rows.items()}
            storage = TensorStorage(TensorDict(self._columns, [self._capacity]))
            self._buffer = ReplayBuffer(storage=storage)
        self._buffer.extend(TensorDict(rows, [len(rows["done"])]))

    def _window(self, steps: Tensor, age: Tensor, last_frame: Tensor) -> Inputs:
        """Look back from each step, but no further than its episode's ``age``."""
        steps, age = steps[:, None], age[:, None]
        frame_lags = torch.arange(self._spec.frame_stack - 1, -1, -1)
        frame_steps = steps - frame_lags.minimum(age) * self.num_envs
        frame_steps[:, -1] = last_frame
        frames = self.read("observation", frame_steps)
        if self._spec.frame_padding == "zeros":
            frames[frame_lags > age] = 0

        if not self._spec.action_history:
            return Inputs(frames, steps[:, :0])
        action_lags = torch.arange(self._spec.action_history, 0, -1)
        actions = self.read("action", steps - action_lags.minimum(age) * self.num_envs)
        return Inputs(frames, actions.masked_fill_(action_lags > age, NO_ACTION))
