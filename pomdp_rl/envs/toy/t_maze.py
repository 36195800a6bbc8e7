"""The passive T-Maze (Ni et al., 2023, arXiv 2307.03864): one cue, needed many steps later."""

from typing import Any

import gymnasium
import numpy as np

from pomdp_rl.core.errors import require_at_least, require_whole

MOVES = {"right": (1, 0), "up": (0, 1), "left": (-1, 0), "down": (0, -1)}
_STEPS = [*MOVES.values()]
TILE, TILES = 8, 3  # pixels a side, and tiles a side


class TMazeEnv(gymnasium.Env[np.ndarray, Any]):
    """The first observation alone says which arm pays. Episodes last ``length + 1`` steps.

    A step that leaves the agent behind the pace costs 1 / ``length``. The best return is 1, and
    without a memory 0.5.

    Args:
        length: Steps from the start to the junction.
        pixels: Show the two numbers as the colour of one tile in nine, drawn anew at each step.
    """

    checkpoint_attributes = "_x", "_y", "_goal", "_steps"

    def __init__(self, length: int = 10, pixels: bool = False) -> None:
        require_whole(length=length)
        require_at_least(1, length=length)
        self.length, self.pixels = length, pixels
        image = gymnasium.spaces.Box(0, 255, (TILE * TILES, TILE * TILES, 3), np.uint8)
        self.observation_space = image if pixels else gymnasium.spaces.Box(-1.0, 1.0, shape=(2,))
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self._x = self._y = self._goal = self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._x = self._y = self._steps = 0
        self._goal = 1 if self.np_random.random() < 0.5 else -1
        return self._observation(False, self._goal), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        along, across = _STEPS[action]
        x, y = self._x + along, self._y + across
        if (y == 0 and 0 <= x <= self.length) or (x == self.length and abs(y) == 1):
            self._x, self._y = x, y
        self._steps += 1
        observation = self._observation(self._x == self.length, self._y)
        if self._steps <= self.length:
            return observation, -(self._x < self._steps) / self.length, False, False, {}
        won = self._y == self._goal
        return observation, float(won), True, False, {"is_success": won}

    def get_action_meanings(self) -> list[str]:
        """The name of each action, in order."""
        return [*MOVES]

    def _observation(self, at_junction: bool, side: int) -> np.ndarray:
        if not self.pixels:
            return np.array([at_junction, side], np.float32)
        image = np.zeros((TILES, TILE, TILES, TILE, 3), np.uint8)
        if at_junction or side:
            row, column = self.np_random.integers(TILES, size=2)
            image[row, :, column] = 255 * (side > 0), 255 * (side < 0), 255 * at_junction
        return image.reshape(TILE * TILES, TILE * TILES, 3)
