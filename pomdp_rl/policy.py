"""A trained agent, for use outside training."""

import operator
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Tuple

from pomdp_rl.algorithms import Algorithm
from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.checkpoints.format import KEY, read_checkpoint
from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.tasks import make_tasks, with_trained_mission
from pomdp_rl.policies.policy import Actor


class Policy:
    """Acts in one environment as evaluation does. Made by ``load_policy``."""

    def __init__(self, algorithm: Algorithm, saved: dict[str, Any], path: Path, seed: int) -> None:
        self._spec, self._saved, self._path = algorithm.spec, saved, path.expanduser().absolute()
        self._actor = Actor(algorithm, 1, seed)
        self._is_first = True

    def make_env(self, **kwargs: Any) -> gymnasium.Env:
        """The training environment, at a curriculum's first level. Keywords override its own."""
        saved = self._saved
        task = make_tasks(saved["env"], saved["env_kwargs"], saved["levels"], saved["wrappers"])[0]
        if "xml" not in kwargs:
            task = with_trained_mission(task, saved.get("missions", []), self._path)
        # An overridden keyword's environment variable need not be set.
        task = replace(task, kwargs={key: x for key, x in task.kwargs.items() if key not in kwargs})
        return task.for_agent(self._spec).make(**kwargs)

    def reset(self) -> None:
        """Forget recent frames, actions and any memory. Call it when an episode starts."""
        self._is_first = True

    def act(self, observation: Any, *, reward: float | None = None) -> Any:
        """Choose a member of the environment's action space.

        Args:
            reward: That of the last step. Only a policy with ``data.previous_reward`` reads it,
                and not at an episode's start.
        """
        space = self._spec.observation_space
        is_pair = isinstance(observation, tuple) and len(observation) == 2
        takes_such_pairs = isinstance(space, Tuple) and isinstance(space[-1], Dict)
        if is_pair and isinstance(observation[1], dict) and not takes_such_pairs:
            raise UserError("Give act the observation alone: observation, info = env.reset().")
        if self._spec.previous_reward and not self._is_first:
            self._actor.receive(_checked(reward))
        decision = self._actor(
            self._spec.observations.frame(observation), np.array([self._is_first])
        )
        self._is_first = False
        return self._spec.actions.one_for_env(decision["action"].numpy())


def _checked(reward: Any) -> np.ndarray:
    if reward is None:
        raise UserError(
            "This policy sees its last step's reward. Call act(observation, reward=reward), and "
            "reset() when an episode starts."
        )
    number = np.asarray(reward)
    if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
        raise UserError(f"The reward is {reward!r}, and must be one finite number.")
    return number.astype(np.float32).reshape(1)


def load_policy(path: str | Path, seed: int | None = None) -> Policy:
    """Open a checkpoint on the CPU. ``seed`` makes the actions that it samples repeatable."""
    contents = read_checkpoint(path)
    seed = secrets.randbits(32) if seed is None else operator.index(seed)
    return Policy(restore_algorithm(contents), contents[KEY], Path(path), seed)
