"""A trained agent, for use outside training."""

import operator
import secrets
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from pomdp_rl.algorithms import Algorithm
from pomdp_rl.algorithms.checkpoint import KEY, read_checkpoint, restore_algorithm
from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.tasks import Task, make_tasks


class Policy:
    """Acts in one environment as evaluation does. Made by ``load_policy``."""

    def __init__(self, algorithm: Algorithm, task: Task, seed: int) -> None:
        self._spec, self._task = algorithm.spec, task
        self._actor = algorithm.make_actor(1, seed)
        self._is_first = True

    def make_env(self, **kwargs: Any) -> gymnasium.Env:
        """The training environment, at a curriculum's first level. Keywords override its own."""
        return self._task.make(**kwargs)

    def reset(self) -> None:
        """Forget recent frames, actions and any memory. Call it when an episode starts."""
        self._is_first = True

    def act(self, observation: Any) -> int:
        """Choose a member of the environment's action space."""
        if isinstance(observation, tuple) and any(isinstance(x, dict) for x in observation):
            raise UserError("Give act the observation alone: observation, info = env.reset().")
        observation = np.asarray(observation)
        space = self._spec.observation_space
        wrong_pixels = self._spec.is_image and not np.issubdtype(observation.dtype, np.integer)
        if observation.shape != space.shape or wrong_pixels:
            raise UserError(
                f"The policy takes one {space.dtype} observation of shape {space.shape}, "
                f"not {observation.dtype} of shape {observation.shape}."
            )
        if self._spec.is_image and not 0 <= observation.min() <= observation.max() <= 255:
            raise UserError("The policy takes pixels from 0 to 255.")
        if not np.isfinite(observation).all():
            raise UserError(f"The policy takes finite observations, not {observation}.")
        frame = torch.from_numpy(self._spec.frames(np.array(observation[None], order="C")))
        decision = self._actor(frame, torch.tensor([self._is_first]))
        self._is_first = False
        return int(decision["action"]) + int(self._spec.action_space.start)


def load_policy(path: str | Path, seed: int | None = None) -> Policy:
    """Open a checkpoint on the CPU. ``seed`` makes the actions that it samples repeatable."""
    contents = read_checkpoint(path)
    saved = contents[KEY]
    task = make_tasks(saved["env"], saved["env_kwargs"], saved["levels"])[0]
    seed = secrets.randbits(32) if seed is None else operator.index(seed)
    return Policy(restore_algorithm(contents), task, seed)
