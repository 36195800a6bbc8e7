"""A batch of environments as training and evaluation step it, with each episode accounted for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.spec import AgentSpec
from pomdp_rl.envs.tasks import Task
from pomdp_rl.envs.vectorize import vectorize


class Episode(NamedTuple):
    task: int
    total_reward: float
    steps: int
    success: bool | None  # None where the environment does not set info["is_success"]


class Step(NamedTuple):
    observation: np.ndarray  # at an episode's end, its true last one
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # never together with terminated
    episodes: dict[int, Episode]  # those that just ended, by environment


class EnvBatch:
    """Environments that need a ``start`` at first and after each episode.

    Args:
        max_episode_steps: Truncates episodes that the environment lets run longer.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        num_envs: int,
        spec: AgentSpec,
        max_episode_steps: int | None = None,
        **overrides: Any,
    ) -> None:
        self.envs = vectorize(tasks, num_envs, **overrides)
        self.num_envs, self.spec = num_envs, spec
        self.episode_steps = np.zeros(num_envs, np.int64)
        self._tasks = tasks
        self._max_episode_steps = max_episode_steps or np.inf
        self._playing = np.zeros(num_envs, np.int64)
        self._returns = np.zeros(num_envs)

    def start(
        self, mask: np.ndarray, tasks: Sequence[int] | int = 0, seeds: list[Any] | None = None
    ) -> np.ndarray:
        """Begin episodes where ``mask`` is set, and return every environment's observation.

        Args:
            tasks: A task's number for each new episode.
            seeds: One for each environment; by default each goes on with its random stream.
        """
        self._playing[mask] = tasks
        self._returns[mask] = self.episode_steps[mask] = 0
        settings = [self._tasks[task].kwargs for task in self._playing.tolist()]
        self.envs.set_attr("next_settings", settings)  # type: ignore[attr-defined]
        observation, _ = self.envs.reset(seed=seeds, options={"reset_mask": mask})  # type: ignore[arg-type]
        return self._stored(observation)

    def step(self, actions: np.ndarray) -> Step:
        """Take actions counted from 0, wherever the action space starts."""
        observation, reward, terminated, truncated, info = self.envs.step(
            actions + self.spec.action_space.start
        )
        self.episode_steps += 1
        self._require_finite("reward", reward)
        self._returns += reward
        truncated = (truncated | (self.episode_steps >= self._max_episode_steps)) & ~terminated
        reported = info.get("_is_success")
        episodes = {
            index: Episode(
                int(self._playing[index]),
                float(self._returns[index]),
                int(self.episode_steps[index]),
                bool(info["is_success"][index])
                if reported is not None and reported[index]
                else None,
            )
            for index in (terminated | truncated).nonzero()[0].tolist()
        }
        return Step(self._stored(observation), reward, terminated, truncated, episodes)

    def close(self) -> None:
        self.envs.close()

    def _stored(self, observation: np.ndarray) -> np.ndarray:
        observation = self.spec.frames(observation)
        if not self.spec.is_image:
            self._require_finite("observation", observation)
        return observation

    def _require_finite(self, field: str, values: np.ndarray) -> None:
        if not (finite := np.isfinite(values)).all():
            index = np.argwhere(~finite)[0, 0]
            raise UserError(
                f"{self._tasks[self._playing[index]].env} gave the {field} {values[index]} at step "
                f"{self.episode_steps[index]} of an episode. It must be finite."
            )
