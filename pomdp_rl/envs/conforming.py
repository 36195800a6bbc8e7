"""Make what an environment returns fit into a batch, or say where it does not."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pomdp_rl.core.errors import UserError

# Gymnasium would stack every key into an array, and fail on those that vary in shape or type.
_INFO_THAT_IS_READ = {"is_success": bool, "is_lost": bool, "lives": float}


def fault_of(env_id: str, step: int, fault: str) -> UserError:
    return UserError(f"{env_id} at step {step} of an episode: {fault}")


class Conforming(gymnasium.Wrapper):
    checkpoint_attributes = ("_steps",)

    def __init__(self, env: gymnasium.Env, env_id: str) -> None:
        super().__init__(env)
        self._id, self._space, self._steps = env_id, env.observation_space, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._steps = 0
        return self._fitted(observation, self._space, "observation"), _read(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if not isinstance(reward, float):
            number = np.asarray(reward)
            if number.size != 1 or number.dtype.kind not in "biuf":
                raise self._fault(f"The reward is {reward!r}, and must be one number.")
            reward = float(number.item())
        observation = self._fitted(observation, self._space, "observation")
        return observation, reward, bool(terminated), bool(truncated), _read(info)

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


def _read(info: dict[str, Any]) -> dict[str, Any]:
    if not info:
        return {}
    found = {key: info[key] for key in _INFO_THAT_IS_READ if info.get(key) is not None}
    return {key: _INFO_THAT_IS_READ[key](value) for key, value in found.items()}
