"""Store the steps that an algorithm plays, and hand them back as trajectories."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.metrics import RoundMetrics
from pomdp_rl.data.gather import Spans, gather, records
from pomdp_rl.data.replay import IN_MEMORY, Allocate, Replay, Steps
from pomdp_rl.data.samplers import BurstSampler
from pomdp_rl.data.trajectory import REPEATED_KEYS, Columns, Trajectory, Window
from pomdp_rl.functional import n_step_return
from pomdp_rl.networks.network import Inputs
from pomdp_rl.policies.policy import Agent
from pomdp_rl.spaces.side_inputs import ACTION_MASK

PASS_STEPS = 256  # how many steps a network is shown at once, outside an update, or one of each env


class Learner(Agent, Protocol):
    """An algorithm, as the data layer sees it."""

    gamma: float
    labels_need_values: bool
    metrics: RoundMetrics

    def measure(self, frames: Iterable[Columns], rewards: Tensor) -> None: ...

    def make_reward_bonus(self) -> Any: ...

    def label(self, trajectory: Trajectory) -> Columns: ...

    def value(self, inputs: Inputs) -> Tensor: ...

    def prepared(self, batch: Trajectory, in_place: bool = False) -> Trajectory: ...


class Experience:
    """Owns a replay and the algorithm's labels, and knows which steps have been used.

    Args:
        keep: Steps of each environment that can be learned from.
        keeps_every_state: Store each step's hidden state, and not only where a sequence starts.
        time_limit: The longest episode, if that is known.
    """

    def __init__(
        self,
        algorithm: Learner,
        num_envs: int,
        keep: int,
        window: Window,
        sampler: BurstSampler,
        keeps_every_state: bool = True,
        time_limit: int | None = None,
        allocate: Allocate = IN_MEMORY,
    ) -> None:
        self.algorithm, self.window, self.sampler = algorithm, window, sampler
        self.labels: Columns | None = None  # of the latest steps, in the replay's order
        self._first_unused = self._first_unmeasured = 0
        self._bonus = algorithm.make_reward_bonus()
        self._attended_steps = algorithm.attended_steps * window.stored_state
        look_back = max(window.context_steps, window.burn_in + self._attended_steps)
        self.look_back = min(look_back, time_limit or look_back)
        is_start = None if keeps_every_state else self._is_start
        history = self.look_back, min(window.burn_in, self.look_back)
        self.replay = Replay(
            algorithm.spec, num_envs, keep, sampler, self.gather, *history, is_start, allocate
        )

    def add(
        self, chunk: TensorDict, scale_rewards: Callable[[Tensor], Tensor], progress: float = 0.0
    ) -> None:
        """Store the collector's ``[environments, time]`` chunk. ``progress`` fades any bonus."""
        spec, columns = self.algorithm.spec, dict(chunk.items())
        after = dict(columns.pop("next").items())
        columns |= {key: after[key][..., 0] for key in ("reward", "terminated", "done")}
        if spec.previous_reward:
            columns["own_reward"] = columns["reward"]
        columns["reward"] = scale_rewards(columns["reward"])
        next_frames = {key: after[key] for key in spec.layout}
        if self._bonus:
            nowhere = torch.zeros_like(columns["done"])
            valid = ~(columns.get("idle", nowhere) | columns.get("unseen", nowhere))
            counted = valid & self._bonus.lasts_until(progress)
            columns["novelty"] = self._bonus.novelty(next_frames, columns["reward"], counted)
            self.replay.novelty_weight = self._bonus.weight(progress)
        if self._attended_steps:
            columns["cache_entry"] = self.algorithm.cache_entry(columns["hidden_state"])
        self.replay.extend(columns, next_frames)

    def use_up(self) -> None:
        """Mark the steps so far as used: they will not be learned from again."""
        self._first_unused = self.replay.written
        self.replay.release(min(self._first_unused, self._first_unmeasured))

    def take_unmeasured(self) -> tuple[Iterator[Columns], Tensor]:
        """The frames, in chunks, and the rewards that the running statistics have not seen."""
        replay, spec = self.replay, self.algorithm.spec
        steps = np.arange(max(self._first_unmeasured, replay.oldest), replay.written)
        if replay.has_invalid and (valid := replay.valid(steps)).any():
            steps = np.resize(steps[valid], len(steps))  # every rank must give equally many
        self._first_unmeasured = replay.written
        replay.release(self._first_unused)
        keys = [*spec.layout, *["own_reward"] * spec.previous_reward]
        frames = ({key: replay.read(key, part) for key in keys} for part in self._parts(steps))
        return frames, replay.read("reward", steps) if len(steps) else torch.zeros(0)

    def measure(self) -> None:
        """Update the algorithm's running statistics on the steps that they have not seen."""
        if self._first_unmeasured < self.replay.written:
            self.algorithm.measure(*self.take_unmeasured())

    def label(self, first_step: int, first_new_step: int | None = None) -> None:
        """Have the algorithm label the steps from ``first_step`` on, unless they have labels.

        Args:
            first_new_step: Given if earlier steps were played under other weights.
        """
        if self.labels is not None:
            return
        with torch.no_grad(), self.algorithm.in_eval_mode():
            trajectory = self.rollout(first_step, first_new_step)
            own_keys = {*trajectory.keys(), *self.algorithm.spec.layout, "discount", "next"}
            labels = self.algorithm.label(trajectory)
        name = type(self.algorithm).__name__
        for key, values in labels.items():
            if key in own_keys:
                raise UserError(f"{name}.label gives {key!r}, a key of trajectories. Rename it.")
            if values.shape[:2] != trajectory.shape:
                raise UserError(
                    f"{name}.label gives {key!r} the shape {[*values.shape]}, which must begin "
                    f"with the trajectory's, {[*trajectory.shape]}."
                )
        self.labels = {key: x.cpu().transpose(0, 1).flatten(0, 1) for key, x in labels.items()}

    def rollout(self, first_step: int, first_new_step: int | None = None) -> Trajectory:
        """All the steps from ``first_step`` on, with a row for each environment."""
        replay, algorithm = self.replay, self.algorithm
        steps = np.arange(first_step, replay.written).reshape(-1, replay.num_envs).T.copy()
        trajectory = TensorDict(records(replay, steps), steps.shape)
        if getattr(algorithm.label, "needs_observations", True):
            trajectory.update(replay.inputs(steps) | {"next": replay.inputs(steps, after=True)})
            if algorithm.state_size:
                trajectory.update(self._memory_at_start(steps))
        elif algorithm.spec.masked:
            trajectory[ACTION_MASK] = replay.read(ACTION_MASK, steps[..., None]).cpu()
        if algorithm.labels_need_values:
            self._add_values(trajectory, steps)
        if first_new_step is not None:
            trajectory["current"] = self._current_records(steps, first_new_step)
        return trajectory

    def gather(self, spans: Spans, window: Window | None = None) -> Trajectory:
        """A minibatch. With ``n_step``, its ``reward`` and ``discount`` lead to its ``next``."""
        window, gamma = window or self.window, self.algorithm.gamma
        fields = gather(self.replay, spans, window, self._labels_at, self._attended_steps)
        if ahead := fields.pop("ahead", None):
            fields["reward"], fields["discount"] = n_step_return(
                ahead["reward"], ahead["ended"], ahead["terminated"], gamma
            )
        elif window.n_step:
            fields["discount"] = gamma * ~fields["terminated"]
        return TensorDict(fields, fields["valid"].shape)

    def state_dict(self) -> dict[str, Any]:
        """What a resume needs, except the replay's rows."""
        progress = {"used_up": self._first_unused, "measured": self._first_unmeasured}
        state = self.replay.state_dict() | progress | {"labels": self.labels}
        if self._bonus:
            state["bonus"] = self._bonus.state_dict(), self.replay.novelty_weight
        return state

    def load(self, state: dict[str, Any], rows: list[Any]) -> None:
        """Go on from a ``state_dict`` and the replay's rows."""
        self._first_unused, self._first_unmeasured = state["used_up"], state["measured"]
        self.labels = state["labels"]
        if self._bonus and "bonus" in state:
            bonus_state, self.replay.novelty_weight = state["bonus"]
            self._bonus.load_state_dict(bonus_state)
        for columns in (part["columns"] for part in rows):  # a resume may turn the bonus on or off
            novelty = columns.pop("novelty", torch.zeros_like(columns["reward"]))
            columns |= {"novelty": novelty} if self._bonus else {}
        self.replay.release(min(self._first_unused, self._first_unmeasured))
        self.replay.load(state, rows)

    def _add_values(self, trajectory: Trajectory, steps: Steps) -> None:
        """Add ``value`` and ``next_value``. Truncated and newest steps need a pass of their own."""
        value = self.algorithm.value
        if "value" not in trajectory:
            trajectory["value"] = self._evaluate_rows(value, steps)
        next_value = trajectory["value"].roll(-1, dims=1)
        unvalued = torch.from_numpy(self.replay.ended(steps)) & ~trajectory["terminated"]
        if unvalued.any():
            places = steps.T[unvalued.T.numpy()]
            next_value.transpose(0, 1)[unvalued.T] = self._evaluate(value, places, after=True)
        trajectory["next_value"] = next_value

    def _current_records(self, steps: Steps, first_new_step: int) -> Columns:
        """The steps' records, with what the policy would record under its present weights."""

        def recorded(inputs: Inputs) -> TensorDict:
            return TensorDict(self.algorithm.policy(inputs, True).recorded, inputs["valid"].shape)

        current, older = records(self.replay, steps), steps[:, steps[0] < first_new_step]
        for key, values in self._evaluate_rows(recorded, older).items() if older.size else ():
            current[key][:, : older.shape[1]] = values
        return current

    def _evaluate_rows(self, function: Callable[[Inputs], Any], steps: Steps) -> Any:
        return self._evaluate(function, steps.T.ravel()).unflatten(0, steps.T.shape).transpose(0, 1)

    def _evaluate(
        self, function: Callable[[Inputs], Any], steps: Steps, after: bool = False
    ) -> Any:
        """Run ``function`` on these stored observations, or on their next observations."""
        results = []
        for part in self._parts(steps):
            batch = self.algorithm.prepared(self._single_steps(part, after), in_place=True)
            results.append(function(batch["next"] if after else batch)[:, 0].cpu())
        return torch.cat(results)

    def _memory_at_start(self, steps: Steps) -> Columns:
        first = self._single_steps(steps[:, 0]).select(*REPEATED_KEYS, strict=False)
        return {key: x.expand(-1, steps.shape[1], *x.shape[2:]) for key, x in first.items()}

    def _single_steps(self, steps: Steps, with_next: bool = False) -> Trajectory:
        window = Window(n_step=int(with_next), length=1 if self.algorithm.state_size else None)
        return self.gather(np.stack([steps, np.ones_like(steps)], axis=1), window)

    def _labels_at(self, steps: Steps) -> Columns:
        rows = steps - self.replay.written
        labels = (self.labels or {}).items()
        return {key: torch.from_numpy(x.numpy().take(rows, 0, mode="wrap")) for key, x in labels}

    def _is_start(self, steps: Steps) -> np.ndarray:
        return self.sampler.is_start(self.replay, steps, self._first_unused)

    def _parts(self, steps: Steps) -> Iterator[Steps]:
        size = max(PASS_STEPS, self.replay.num_envs)
        return (steps[start : start + size] for start in range(0, len(steps), size))
