"""A batch of environments as training and evaluation step it, with each episode accounted for."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from pomdp_rl.core.attributes import restore, state_of
from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.tasks import Task
from pomdp_rl.envs.vector.adapters import IDLE, UNSEEN, ManualReset
from pomdp_rl.envs.vector.arrays import as_objects, from_tensors
from pomdp_rl.envs.vector.conforming import fault_of
from pomdp_rl.envs.vector.vectorize import restore_vector, vector_state, vectorize
from pomdp_rl.envs.wrappers import OWN_REWARD
from pomdp_rl.spaces.observations import Frames
from pomdp_rl.spaces.parts import BadObservationError
from pomdp_rl.spaces.side_inputs import ACTION_MASK, Flags, flat_numbers
from pomdp_rl.spaces.spec import AgentSpec

_NOTHING = np.array(None)
_FEW_COPIES = "If only so many copies of it can be open at once, set data.num_envs to that number."

_warn_once = cache(logging.getLogger(__name__).warning)


class Episode(NamedTuple):
    task: int
    total_reward: float
    steps: int
    success: bool | None  # None where the environment does not set info["is_success"]
    info_metrics: dict[str, float] = {}  # noqa: RUF012  (of its last step; NaN if not given)
    was_cut: bool = False  # by the batch's max_episode_steps, and not by the environment
    env: int = 0  # the number of the environment that played it


class Step(NamedTuple):
    observation: Frames  # at an episode's end, its true last one
    reward: np.ndarray
    own_reward: np.ndarray  # beneath any NormalizeReward
    terminated: np.ndarray
    truncated: np.ndarray  # never together with terminated
    life_lost: np.ndarray  # only under terminal_on_life_loss
    idle: np.ndarray  # no step of any episode: the environment was waiting for its reset
    unseen: np.ndarray  # truncated on a last observation that the environment did not keep
    episodes: dict[int, Episode]  # those that just ended, by environment


@dataclass(frozen=True)
class BatchSettings:
    spec: AgentSpec
    num_workers: int = 0
    max_episode_steps: int | None = None  # truncates episodes that the environment lets run longer
    terminal_on_life_loss: bool = False
    may_idle: bool = True  # whoever steps the batch leaves out the steps that resets take
    keeps_tensors: bool = False  # and takes frames as torch tensors, if the batch gives those


class EnvBatch:
    """Environments that need a ``start`` at first and after each episode.

    Attributes:
        num_envs: As asked, unless the user's batch has a fixed size.
        is_fixed: It has, so its members may differ, and must all count equally.
    """

    checkpoint_attributes = "episode_steps", "_lives", "_playing", "_returns"

    def __init__(self, tasks: Sequence[Task], num_envs: int, settings: BatchSettings) -> None:
        agents_tasks = [task.for_agent(settings.spec) for task in tasks]
        try:
            self.envs = vectorize(agents_tasks, num_envs, settings.may_idle)
        except UserError:
            raise
        except Exception as error:
            error.add_note(f"The environment {tasks[0].id} crashed as it was made. {_FEW_COPIES}")
            raise
        self.is_fixed = bool(getattr(self.envs, "fixed_size", None))
        if self.is_fixed and settings.num_workers:
            self.envs.close()
            raise UserError(
                f"{tasks[0].id} is a batch of a fixed size, which data.num_workers cannot share "
                "out. Set that to 0, or have the environment take num_envs."
            )
        if isinstance(self.envs, ManualReset):
            self.envs.keeps_tensors = settings.keeps_tensors
        num_envs = self.envs.num_envs
        self.num_envs, self.spec = num_envs, settings.spec
        self.episode_steps = np.zeros(num_envs, np.int64)
        self._tasks = tasks
        self._max_episode_steps = settings.max_episode_steps
        self._counts_lives = settings.terminal_on_life_loss
        self._lives = np.zeros(num_envs)
        self._playing = np.zeros(num_envs, np.int64)
        self._returns = np.zeros(num_envs)
        # Each environment's latest value, since a reset reports only on those that it resets.
        self._reported = {key: np.full(num_envs, None) for key in self.spec.info_keys}

    def start(
        self, mask: np.ndarray, tasks: Sequence[int] | int = 0, seeds: list[Any] | None = None
    ) -> Frames:
        """Begin episodes where ``mask`` is set, and return every environment's observation.

        Args:
            tasks: A task's number for each new episode.
            seeds: One for each environment; by default each goes on with its random stream.
        """
        self._playing[mask] = tasks
        self._returns[mask] = self.episode_steps[mask] = 0
        if len(self._tasks) > 1:
            settings = [self._tasks[task].keywords for task in self._playing.tolist()]
            self.envs.set_attr("next_settings", settings)  # type: ignore[attr-defined]
        observation, info = self._call("reset", seed=seeds, options={"reset_mask": mask})
        if self._counts_lives:
            self._lives[mask] = info["lives"][mask] if "lives" in info else 0
        return self._stored(observation, info, mask, info.get(IDLE, False))

    def step(self, actions: np.ndarray) -> Step:
        """Take actions in the agent's own form."""
        return self.apply(self.spec.actions.for_env(actions))

    def apply(self, actions: Any) -> Step:
        """Take actions in the environment's own form."""
        observation, reward, terminated, truncated, info = self._call("step", actions)
        self.episode_steps += 1
        if not (finite := np.isfinite(reward)).all():
            row = int(finite.argmin())
            raise self._blame(row, f"The reward is {reward[row]}, and must be finite.")
        own_reward, nowhere = reward, np.zeros(self.num_envs, bool)
        if OWN_REWARD in info:
            own_reward = np.where(info[f"_{OWN_REWARD}"], info[OWN_REWARD], reward)
        self._returns += own_reward
        has_ended, idle = terminated | truncated, info.get(IDLE, nowhere)
        if self._max_episode_steps:
            truncated = truncated | (self.episode_steps >= self._max_episode_steps)
        truncated, counted = truncated & ~terminated, (terminated | truncated) & ~idle
        if "is_lost" in info:  # an episode that broke off says nothing about the agent
            counted &= ~info["is_lost"]
        episodes = self._episodes(counted.nonzero()[0], info, has_ended)
        life_lost, unseen = self._lives_lost(info), info.get(UNSEEN, nowhere) & truncated
        frames = self._stored(observation, info, True, terminated | unseen, truncated)
        flags = terminated, truncated, life_lost, idle, unseen
        return Step(frames, reward, own_reward, *flags, episodes)

    def close(self) -> None:
        self.envs.close()

    def state_dict(self) -> dict[str, Any] | None:
        envs = vector_state(self.envs)
        return None if envs is None else {"envs": envs, "episodes": state_of(self)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_vector(self.envs, state["envs"])
        restore(self, state["episodes"])

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            return getattr(self.envs, method)(*arguments, **keywords)
        except UserError:
            raise
        except Exception as error:  # its traceback is what its author needs
            ids = dict.fromkeys(self._tasks[task].id for task in self._playing.tolist())
            error.add_note(f"The environment {' or '.join(ids)} crashed in {method}().")
            if keywords.get("seed"):  # the first reset, at which many environments connect
                error.add_note(_FEW_COPIES)
            raise

    def _stored(
        self,
        observation: Any,
        info: dict[str, Any],
        are_new: Flags,
        terminated: Flags = False,
        truncated: Flags = False,
    ) -> Frames:
        self.seen = observation, info  # as the environments gave them, for a rule to read
        if self.spec.masked is False and ACTION_MASK in info:
            raise self._blame(
                int(info[f"_{ACTION_MASK}"].argmax()),
                "It gives an action mask, and gave none at its first reset. Give one there too.",
            )
        try:
            frames = self.spec.observations.frames(observation)
            for key, side in self.spec.side_inputs.items():
                reported: Any = ()
                if name := side.info_key:
                    may_lack = side.may_lack(terminated, truncated)
                    reported = self._latest_values(info, name, are_new, may_lack)
                else:
                    observation = from_tensors(observation)
                frames[key] = side.convert(observation, reported, terminated, truncated)
        except BadObservationError as error:
            raise self._blame(error.row, str(error)) from None
        return frames

    def _latest_values(
        self, info: dict[str, Any], key: str, are_new: Flags, may_lack: Flags
    ) -> np.ndarray:
        """Each environment's value under a key of ``info``, which is None if it gave none."""
        values, is_given = info.get(key), info.get(f"_{key}", False)
        if values is not None and isinstance(self.envs, ManualReset):  # it reports on them all
            if values.dtype != object and np.all(is_given | may_lack):
                return values if is_given.all() else np.where(is_given, values.T, 0).T
            return np.where(is_given, as_objects(values), _NOTHING)
        if values is not None and values.ndim > 1:
            values = as_objects(values)
        given = np.where(is_given, values, _NOTHING)  # type: ignore[arg-type]
        self._reported[key] = np.where(are_new, given, self._reported[key])
        return self._reported[key]

    def _episodes(
        self, rows: np.ndarray, info: dict[str, Any], has_ended: np.ndarray
    ) -> dict[int, Episode]:
        """Built from whole columns, since a wide batch ends hundreds of episodes at each step."""
        if not (envs := rows.tolist()):
            return {}
        successes: Any = repeat(None)
        if "_is_success" in info:
            won = info["is_success"][rows].astype(bool)
            successes = np.where(info["_is_success"][rows], won, _NOTHING).tolist()
        metrics: Any = repeat({})
        if self._tasks[0].info_metrics:
            metrics = (self._metrics(info, row) for row in envs)
        counts = (x[rows].tolist() for x in (self._playing, self._returns, self.episode_steps))
        fields = zip(*counts, successes, metrics, (~has_ended[rows]).tolist(), envs, strict=False)
        return dict(zip(envs, map(partial(tuple.__new__, Episode), fields), strict=True))

    def _metrics(self, info: dict[str, Any], row: int) -> dict[str, float]:
        task = self._tasks[self._playing[row]]
        found = dict.fromkeys(task.info_metrics, math.nan)
        for key in task.info_metrics:
            if key not in info or not info[f"_{key}"][row]:
                _warn_once('%s ended an episode without info["%s"].', task.id, key)
                continue
            try:
                [found[key]] = map(float, flat_numbers(info[key][row]))
            except (TypeError, ValueError):
                raise self._blame(
                    row, f'For data.info_metrics, info["{key}"] must be one number.'
                ) from None
        return found

    def _lives_lost(self, info: dict[str, Any]) -> np.ndarray:
        if not self._counts_lives:
            return np.zeros(self.num_envs, bool)
        if not np.all(info.get("_lives", False)):
            raise self._blame(0, 'data.terminal_on_life_loss needs info["lives"] at every step.')
        before, self._lives = self._lives, info["lives"]
        return self._lives < before

    def _blame(self, row: int, fault: str) -> UserError:
        return fault_of(self._tasks[self._playing[row]].id, self.episode_steps[row], fault)
