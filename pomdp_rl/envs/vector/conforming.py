"""Make what an environment returns fit into a batch, or say where it does not."""

import re
import traceback
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.tasks import OLD_API, Task
from pomdp_rl.envs.wrappers import OWN_REWARD


def fault_of(env_id: str, step: int, fault: str) -> UserError:
    return UserError(f"{env_id} at step {step} of an episode: {fault}")


class Conforming(gymnasium.Wrapper):
    checkpoint_attributes = ("_steps",)

    def __init__(self, task: Task, **overrides: Any) -> None:
        super().__init__(task.make(**overrides))
        self._id, self._space, self._steps = task.id, self.env.observation_space, 0
        self._can_be_lost = task.minecraft is not None  # elsewhere, that key is the user's own

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        try:
            observation, info = self.env.reset(seed=seed, options=options)
        except (TypeError, ValueError) as error:
            self._blame_old_api(error)
            raise
        if not isinstance(info, dict | None):
            raise UserError(f"{self._id} {OLD_API}")
        self._steps = 0
        return self._fitted(observation, self._space, "observation"), self._read(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except ValueError as error:
            self._blame_old_api(error)
            raise
        self._steps += 1
        observation = self._fitted(observation, self._space, "observation")
        return (
            observation,
            self._number(reward),
            bool(terminated),
            bool(truncated),
            self._read(info),
        )

    def _blame_old_api(self, error: Exception) -> None:
        """Unless it arose in the user's own code, whose traceback they need."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_callers = frame.f_globals["__name__"].startswith(("gymnasium.", "pomdp_rl."))
        if is_callers and re.search(r"unpack|reset\(\) got an unexpected", str(error)):
            raise UserError(f"{self._id} {OLD_API} ({error})") from error

    def _read(self, info: dict[str, Any]) -> dict[str, Any]:
        """Gymnasium would stack every key into an array, and fail on those that vary in shape."""
        if not info:
            return {}
        read: dict[str, Any] = {}
        if (success := info.get("is_success")) is not None:
            if np.size(success) != 1 or np.asarray(success).dtype.kind not in "biuf":
                raise self._fault(f'info["is_success"] is {success!r}, and must be true or false.')
            read["is_success"] = bool(np.asarray(success).item())
        if isinstance(lives := info.get("lives"), Real):  # anything else is the user's own affair
            read["lives"] = float(lives)
        if self._can_be_lost and "is_lost" in info:
            read["is_lost"] = bool(info["is_lost"])
        if OWN_REWARD in info:
            read[OWN_REWARD] = self._number(info[OWN_REWARD])
        return read

    def _number(self, reward: Any) -> float:
        if isinstance(reward, float):
            return reward
        number = np.asarray(reward)
        if number.size != 1 or number.dtype.kind not in "biuf":
            raise self._fault(f"The reward is {reward!r}, and must be one number.")
        return float(number.item())

    def _fitted(self, value: Any, space: spaces.Space, name: str) -> Any:
        if space.shape is not None:
            return self._array(np.asarray(value), space, name)
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            return value
        keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        try:
            members = {key: value[key] for key in keys}
        except (KeyError, IndexError, TypeError) as error:
            raise self._fault(f"The {name} lacks a part of its space: {error!r}.") from error
        parts = {key: self._fitted(x, space[key], f"{name}[{key!r}]") for key, x in members.items()}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())

    def _array(self, array: np.ndarray, space: spaces.Space, name: str) -> np.ndarray:
        if array.shape == space.shape and array.dtype == space.dtype:
            return array
        if array.shape != space.shape:
            raise self._fault(f"The {name} has shape {array.shape}, and its space {space.shape}.")
        if array.dtype.kind in "biuf":
            with np.errstate(invalid="ignore", over="ignore"):
                cast = array.astype(space.dtype)
            if cast.dtype.kind == "f" or (cast == array).all():
                return cast
        raise self._fault(f"The {name} holds {array.dtype} values that are no {space.dtype}.")

    def _fault(self, fault: str) -> UserError:
        return fault_of(self._id, self._steps, fault)
