"""Show the agent a state that the environment keeps in ``info``."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from pomdp_rl.core.errors import UserError
from pomdp_rl.spaces.side_inputs import flat_numbers


class Reveal(gymnasium.Wrapper, RecordConstructorArgs):
    """Gives a Dict: ``observation``, and as ``state`` the numbers under a key of ``info``.

    Args:
        env: The environment to wrap.
        key: Of ``info``. A step that terminates may leave it out.
        size: How many numbers it holds.
    """

    checkpoint_attributes = ()

    def __init__(self, env: gymnasium.Env, key: str, size: int) -> None:
        RecordConstructorArgs.__init__(self, key=key, size=size)
        super().__init__(env)
        self._key, self._size, state = key, size, spaces.Box(-np.inf, np.inf, (size,))
        self.observation_space = spaces.Dict(observation=env.observation_space, state=state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_state(observation, info, terminated=False), info

    def step(self, action: Any) -> tuple[dict[str, Any], SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._with_state(observation, info, terminated), reward, terminated, truncated, info

    def _with_state(self, seen: Any, info: dict[str, Any], terminated: bool) -> dict[str, Any]:
        if self._key not in info and not terminated:
            raise UserError(f'info["{self._key}"] is missing. Give it at every step.')
        state = flat_numbers(info.get(self._key, np.zeros(self._size)))
        return {"observation": seen, "state": state.astype(np.float32)}
