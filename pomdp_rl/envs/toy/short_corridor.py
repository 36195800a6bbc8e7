"""A task on which every deterministic policy fails."""

from typing import Any

import gymnasium
import numpy as np

from pomdp_rl.core.errors import require_at_least, require_whole

LEFT, RIGHT = 0, 1
STEP_LIMIT = 200


class ShortCorridorEnv(gymnasium.Env[np.ndarray, Any]):
    """A row of cells that all look the same, with left and right swapped in the middle one.

    The agent starts in the first cell, and the goal lies past the last. Each step costs 1, and
    step 200 terminates. With 8 cells the best policy goes right with probability 0.796.
    """

    checkpoint_attributes = "_cell", "_steps"

    def __init__(self, length: int = 8) -> None:
        require_whole(length=length)
        require_at_least(2, length=length)
        self.length = length
        self.observation_space = gymnasium.spaces.Box(0.0, 1.0, shape=(1,))
        self.action_space = gymnasium.spaces.Discrete(2)
        self._cell = 0
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = self._steps = 0
        return np.ones(1, np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        swapped = self._cell == self.length // 2
        self._cell = max(0, self._cell + (1 if (action == RIGHT) != swapped else -1))
        self._steps += 1
        success = self._cell == self.length
        terminated = success or self._steps == STEP_LIMIT
        info = {"is_success": success} if terminated else {}
        return np.ones(1, np.float32), -1.0, terminated, False, info
