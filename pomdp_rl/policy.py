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
from pomdp_rl.checkpoints.format import KEY, checkpoint_named, read_checkpoint
from pomdp_rl.core.errors import UserError
from pomdp_rl.core.objects import lending, lent_objects
from pomdp_rl.envs.tasks import trained_tasks, with_trained_mission
from pomdp_rl.policies.policy import Actor
from pomdp_rl.spaces.side_inputs import ACTION_MASK, ActionMask


class Policy:
    """Acts in one environment as evaluation does. Made by ``load_policy`` and ``train``.

    Attributes:
        deterministic: What ``act`` does unless it is told; at first, what the run's evaluation did.
        run_dir: The folder of its run, or None if its checkpoint lies in none.
    """

    def __init__(self, algorithm: Algorithm, saved: dict[str, Any], path: Path, seed: int) -> None:
        self._spec, self._saved, self._path = algorithm.spec, saved, path.expanduser().absolute()
        self._algorithm, self._actor = algorithm, Actor(algorithm, 1, seed)
        self._is_first, self._objects = True, lent_objects()
        self.deterministic = algorithm.deterministic
        self.run_dir = self._path.parents[1] if self._path.parent.name == "checkpoints" else None

    @property
    def hidden_state(self) -> np.ndarray:
        """A copy of the memory after the latest ``act``: 0 after ``reset``, and empty with none."""
        state = self._actor.state_dict()["history"].get("hidden_state")
        if self._is_first or state is None:
            return np.zeros(self._algorithm.state_size, np.float32)
        return state[0].numpy().copy()

    def make_env(self, **kwargs: Any) -> gymnasium.Env:
        """The training environment, at a curriculum's first level. Keywords override its own."""
        saved = self._saved
        task = trained_tasks(saved)[0]
        if "xml" not in kwargs:
            task = with_trained_mission(task, saved.get("missions", []), self._path)
        # An overridden keyword's environment variable need not be set.
        task = replace(task, kwargs={key: x for key, x in task.kwargs.items() if key not in kwargs})
        with lending(self._objects):
            return task.for_agent(self._spec).make(**kwargs)

    def reset(self) -> None:
        """Forget recent frames, actions and any memory. Call it when an episode starts."""
        self._is_first = True

    def act(
        self,
        observation: Any,
        *,
        reward: float | None = None,
        action_mask: Any = None,
        deterministic: bool | None = None,
    ) -> Any:
        """Choose a member of the environment's action space.

        Args:
            reward: That of the last step. Only a policy with ``data.previous_reward`` reads it,
                and not at an episode's start.
            action_mask: Needed by a policy that was trained with one, unless the observation
                holds it.
            deterministic: Take the likeliest action.
        """
        space = self._spec.observation_space
        is_pair = isinstance(observation, tuple) and len(observation) == 2
        takes_such_pairs = isinstance(space, Tuple) and isinstance(space[-1], Dict)
        if is_pair and isinstance(observation[1], dict) and not takes_such_pairs:
            raise UserError("Give act the observation alone: observation, info = env.reset().")
        frames = self._spec.observations.frame(observation)
        if isinstance(mask := self._spec.side_inputs.get(ACTION_MASK), ActionMask):
            if action_mask is None and not mask.path:
                raise UserError(
                    "This policy was trained with an action mask. Call act(observation, "
                    'action_mask=mask), with info["action_mask"] or env.action_masks().'
                )
            given = mask.pick(observation) if action_mask is None else action_mask
            frames[ACTION_MASK] = mask.checked([given])
        if self._spec.previous_reward and not self._is_first:
            self._actor.receive(_checked(reward))
        self._algorithm.deterministic = (
            self.deterministic if deterministic is None else deterministic
        )
        decision = self._actor(frames, np.array([self._is_first]))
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
    """Open a checkpoint, or a run folder's last, on the CPU. ``seed`` fixes what it samples."""
    contents = read_checkpoint(path := checkpoint_named(path))
    seed = secrets.randbits(32) if seed is None else operator.index(seed)
    return Policy(restore_algorithm(contents), contents[KEY], Path(path), seed)
