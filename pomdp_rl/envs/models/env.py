"""``pomdp_rl/Model-v0``: play a model file, as a batch or as one environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pomdp_rl.core.errors import UserError, require_one_of
from pomdp_rl.envs.models import DISCOUNTED_RETURN
from pomdp_rl.envs.models.parser import read_model
from pomdp_rl.envs.seeding import members_to_reset


class ModelVectorEnv(VectorEnv):
    """A batch that gives what as many ``ModelEnv`` would, with no loop over its members.

    It resets an ended member at the next step, or with ``AutoresetMode.DISABLED`` when told to.
    """

    switchable_settings: frozenset[str] = frozenset()
    checkpoint_attributes = "_streams", "_states", "_observations", "_beliefs", "_steps", "_returns"

    def __init__(
        self,
        num_envs: int = 1,
        model: str | Path | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        if not isinstance(model, str | Path):
            raise UserError(f"model must be the path of a .pomdp file, not {model!r}.")
        mode = AutoresetMode(autoreset_mode)
        require_one_of((AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED), autoreset_mode=mode)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": mode}
        self.model = read = read_model(model)
        self.single_observation_space = Discrete(len(read.observations) + (not read.is_mdp))
        self.single_action_space = Discrete(len(read.actions))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._streams = np.random.SeedSequence().generate_state(num_envs, np.uint64)
        self._states, self._observations, self._steps = np.zeros((3, num_envs), np.int64)
        self._beliefs, self._returns = np.tile(read.start, (num_envs, 1)), np.zeros(num_envs)
        self._ended = np.zeros(num_envs, bool)  # no checkpoint is made while any is set

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        mask, seeds = members_to_reset(self.num_envs, seed, options)
        for index, own in seeds.items():
            [self._streams[index]] = np.random.SeedSequence(own).generate_state(1, np.uint64)
        self._restart(mask)
        return self._observations.copy(), self._info()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        model, outcomes = self.model, self.model.outcomes
        actions = np.asarray(actions, np.int64).reshape(self.num_envs)
        if actions.min() < 0 or actions.max() >= len(model.actions):
            raise ValueError(f"Actions must be from 0 to {len(model.actions) - 1}: {actions}.")
        waiting, running = self._ended, ~self._ended
        if self.metadata["autoreset_mode"] == AutoresetMode.DISABLED and waiting.any():
            raise gymnasium.error.ResetNeeded(f"Members {waiting.nonzero()[0]} need a reset.")
        rows = actions * len(model.states) + self._states
        drawn = model.draw_outcomes(rows, self._uniform(running))
        self._states, self._observations = outcomes.next_state[drawn], outcomes.observation[drawn]
        rewards, terminated = np.where(waiting, 0.0, outcomes.reward[drawn]), model.resets[rows]
        self._beliefs = model.next_beliefs(self._beliefs, actions, self._observations, terminated)
        self._returns = self._returns + model.discount**self._steps * rewards
        self._steps = self._steps + 1
        truncated = ~terminated & (self._steps >= (model.horizon or np.inf))
        terminated, truncated = terminated & running, truncated & running
        self._ended = terminated | truncated
        if waiting.any():
            self._restart(waiting)
        return self._observations.copy(), rewards, terminated, truncated, self._info()

    def set_attr(self, name: str, values: Sequence[Mapping[str, Any]]) -> None:
        """Ignore ``next_settings``: every member plays the same model."""

    def _restart(self, mask: np.ndarray) -> None:
        model = self.model
        self._states[mask] = states = model.draw_starts(self._uniform(mask)[mask])
        self._observations[mask] = states if model.is_mdp else len(model.observations)
        self._beliefs[mask] = self._one_hot(states) if model.is_mdp else model.start
        self._steps[mask], self._returns[mask], self._ended = 0, 0.0, self._ended & ~mask

    def _uniform(self, advancing: np.ndarray) -> np.ndarray:
        """A number in [0, 1) from each member's own SplitMix64 stream.

        NumPy's generators cannot advance many streams in one call, and one stream for the batch
        would make a member's episodes depend on the other members.
        """
        self._streams = bits = self._streams + advancing * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
        return ((bits ^ bits >> 31) >> 11) * 2.0**-53

    def _one_hot(self, states: np.ndarray) -> np.ndarray:
        return (states[:, None] == np.arange(len(self.model.states))).astype(np.float32)

    def _info(self) -> dict[str, Any]:
        info = {
            "belief": self._beliefs.copy(),
            "state": self._one_hot(self._states),
            DISCOUNTED_RETURN: self._returns.copy(),
        }
        return info | {f"_{key}": np.ones(self.num_envs, bool) for key in info}


class ModelEnv(gymnasium.Env):
    """The POMDP in a ``.pomdp`` file.

    The first observation is one past the file's last, and means that nothing has been seen yet.
    ``info`` holds the exact ``belief``, the one-hot ``state`` and the ``discounted_return`` so far.

    Args:
        model: The file's path.
    """

    checkpoint_attributes = ("_batch",)

    def __init__(self, model: str | Path | None = None) -> None:
        self._batch = ModelVectorEnv(1, model, AutoresetMode.DISABLED)
        self.model = self._batch.model
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.int64, dict[str, Any]]:
        super().reset(seed=seed)
        [observation], info = self._batch.reset(seed=seed)
        return observation, _first(info)

    def step(self, action: Any) -> tuple[np.int64, float, bool, bool, dict[str, Any]]:
        [observation], [reward], [terminated], [truncated], info = self._batch.step([action])
        return observation, float(reward), bool(terminated), bool(truncated), _first(info)


def _first(info: dict[str, Any]) -> dict[str, Any]:
    return {key: values[0] for key, values in info.items() if not key.startswith("_")}
