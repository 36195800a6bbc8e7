"""The two ViZDoom scenarios of Jin et al., 2017 (§4.2 and §6.1.2), seen through pixels alone."""

import itertools
import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from pomdp_rl.core.errors import UserError, import_extra, require_between, require_one_of
from pomdp_rl.envs.games.doom_engine import Engine

TICS_PER_SECOND = 35
SKILL = 5
MAX_SIZE = 1024
BUTTONS = {"forward": "MOVE_FORWARD", "right": "TURN_RIGHT", "left": "TURN_LEFT"}
# An action's binary digits are the buttons: 4 × forward + 2 × right + left.
PRESSES = list(itertools.product((0, 1), repeat=len(BUTTONS)))


class DoomEnv(gymnasium.Env[np.ndarray, Any]):
    """One of ViZDoom's scenarios. Its engine starts at the first reset.

    Args:
        size: Pixels a side, resized bilinearly from the 160 × 120 that the engine draws.
        frame_skip: Tics for which a step holds its buttons.
        timeout_tics: Tics, not steps, after which an episode is truncated.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": round(TICS_PER_SECOND / 4),
        "backend": "vizdoom",
    }
    scenario: str
    draws_hud: bool

    def __init__(
        self,
        size: int = 84,
        frame_skip: int = 4,
        timeout_tics: int = 2100,
        render_mode: str | None = None,
    ) -> None:
        require_between(1, MAX_SIZE, size=size)
        require_between(1, math.inf, frame_skip=frame_skip, timeout_tics=timeout_tics)
        require_one_of((None, "rgb_array"), render_mode=render_mode)
        self._vizdoom, self._cv2 = import_extra("vizdoom", "doom"), import_extra("cv2", "doom")
        self.size, self.frame_skip, self.timeout_tics = size, frame_skip, timeout_tics
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": max(1, round(TICS_PER_SECOND / frame_skip))}
        self.observation_space = gymnasium.spaces.Box(0, 255, (size, size, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(PRESSES))
        self._engine: Engine | None = None
        self._screen = np.zeros((120, 160, 3), np.uint8)
        self._tics_left = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if self._engine is None:
            self._engine = self._start_engine()
        game = self._engine.game
        try:
            game.set_seed(int(self.np_random.integers(1 << 31)))
            game.new_episode()
        except self._engine_errors() as error:
            raise self._engine_lost(error) from error
        self._screen, self._tics_left = game.get_state().screen_buffer, self.timeout_tics
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._engine is None or not self._tics_left:
            raise gymnasium.error.ResetNeeded("No episode is being played. Call reset() first.")
        if not 0 <= action < len(PRESSES):
            raise UserError(f"Actions are 0 to {len(PRESSES) - 1}, not {action}.")
        game, tics = self._engine.game, min(self.frame_skip, self._tics_left)
        try:
            reward = game.make_action(PRESSES[action], tics)
        except self._engine_errors() as error:
            raise self._engine_lost(error) from error
        terminated = game.is_episode_finished()
        if terminated:  # the engine has no frame of an end, so the one before it stands in
            self._tics_left = 0
        else:
            self._tics_left -= tics
            self._screen = game.get_state().screen_buffer
        truncated = not (terminated or self._tics_left)
        info = {} if self._tics_left else {"is_success": self._is_success(terminated)}
        return self._observation(), reward, terminated, truncated, info

    def render(self) -> Any:
        return self._screen.copy() if self.render_mode else None

    def close(self) -> None:
        if self._engine:
            self._engine.close()
        self._engine = None

    def get_action_meanings(self) -> list[str]:
        """The name of each action, in order."""
        return ["+".join(itertools.compress(BUTTONS, press)) or "wait" for press in PRESSES]

    def _is_success(self, terminated: bool) -> bool:
        raise NotImplementedError

    def _start_engine(self) -> Engine:
        vizdoom = self._vizdoom
        game = vizdoom.DoomGame()
        game.load_config(str(Path(vizdoom.scenarios_path, f"{self.scenario}.cfg")))
        game.set_available_buttons([getattr(vizdoom.Button, name) for name in BUTTONS.values()])
        game.set_doom_skill(SKILL)
        game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
        game.set_screen_format(vizdoom.ScreenFormat.RGB24)
        game.set_render_hud(self.draws_hud)
        game.set_window_visible(False)
        game.set_episode_timeout(0)  # the engine's own would leave no frame to bootstrap from
        try:
            return Engine(game, vizdoom.exe_path)
        except PermissionError as error:
            raise UserError(
                f"Cannot start ViZDoom: {error}. Set TMPDIR to a folder where programs may run."
            ) from error

    def _observation(self) -> np.ndarray:
        shape = self.size, self.size
        return self._cv2.resize(self._screen, shape, interpolation=self._cv2.INTER_LINEAR)

    def _engine_errors(self) -> tuple[type[Exception], ...]:
        return self._vizdoom.ViZDoomErrorException, self._vizdoom.ViZDoomUnexpectedExitException

    def _engine_lost(self, error: Exception) -> RuntimeError:
        self.close()
        return RuntimeError(
            f"The ViZDoom engine playing {self.scenario} crashed or was killed: {error}"
        )


class HealthGatheringEnv(DoomEnv):
    """Pick up medkits on an acid floor: +1 a tic, and −100 on death. To last is a success."""

    scenario, draws_hud = "health_gathering", True

    def _is_success(self, terminated: bool) -> bool:
        return not terminated


class MyWayHomeEnv(DoomEnv):
    """Find the vest in a maze: −0.0001 a tic, and +1 at the vest. Nothing can kill the player."""

    scenario, draws_hud = "my_way_home", False

    def _is_success(self, terminated: bool) -> bool:
        return terminated
