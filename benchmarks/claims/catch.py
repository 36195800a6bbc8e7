"""A substitute for Pong that two cores can learn: one frame shows the ball, but not its course."""

import gymnasium
import numpy as np

ROWS, COLUMNS = 8, 12
FASTEST = 2  # columns a step; the paddle moves one, so following the ball is not enough


class Catch(gymnasium.Env):
    """A ball falls at a slant and bounces off the sides. Catching it pays 1, and missing it −1."""

    observation_space = gymnasium.spaces.Box(0, 1, (ROWS, COLUMNS), np.float32)
    action_space = gymnasium.spaces.Discrete(3)  # left, stay, right

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column = 0, int(self.np_random.integers(COLUMNS))
        self.drift, self.paddle = int(self.np_random.integers(-FASTEST, FASTEST + 1)), COLUMNS // 2
        return self._frame(), {}

    def step(self, action):
        self.paddle = min(max(self.paddle + int(action) - 1, 1), COLUMNS - 2)
        self.row, self.column = self.row + 1, self.column + self.drift
        if not 0 <= self.column < COLUMNS:
            wall = 0 if self.column < 0 else COLUMNS - 1
            self.column, self.drift = 2 * wall - self.column, -self.drift
        if self.row < ROWS - 1:
            return self._frame(), 0.0, False, False, {}
        caught = abs(self.column - self.paddle) <= 1
        return self._frame(), 1.0 if caught else -1.0, True, False, {"is_success": caught}

    def _frame(self):
        frame = np.zeros((ROWS, COLUMNS), np.float32)
        frame[-1, self.paddle - 1 : self.paddle + 2] = frame[self.row, self.column] = 1
        return frame


gymnasium.register("Catch-v0", entry_point=f"{__name__}:Catch")
