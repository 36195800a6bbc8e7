"""Atari games as Jin et al., 2017 (§6.1.1) and their code prepare them.

Gymnasium's AtariPreprocessing does not serve: it always takes the maximum of two frames.
"""

import difflib
import re
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from pomdp_rl.core.errors import UserError, import_extra, require_between, require_one_of

FRAMES_PER_SECOND = 60
MAX_SIZE = 1024
MAX_FRAMES = (1 << 31) - 1  # the emulator counts in 32 bits
# On the 210 × 160 screen: the whole height of the court, between the paddles.
OCCLUDED_AREA = np.s_[34:194, 55:105]
PONG_BACKGROUND = 144, 72, 17


class AtariEnv(gymnasium.Env[np.ndarray, Any]):
    """One whole game in grey frames, with its own score as the reward.

    Args:
        game: A ROM's name. Case, spaces and punctuation do not matter.
        size: Pixels a side, resized by area.
        occluded: Paint the middle of Pong's court in the background's colour.
        frame_skip: Frames for which a step holds its action. Only the last is seen.
        noop_max: A game starts with from 1 to this many frames of no action; 0 for none.
        auto_fire: Hold FIRE for one step at the start and after a lost life, if the game has it.
        repeat_action_probability: Chance that a frame keeps the last one's action: sticky actions.
        full_action_space: All 18 actions, in place of those that the game uses.
        max_frames: Frames, not steps, after which a game is truncated.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": FRAMES_PER_SECOND // 4,
        "backend": "ale",
    }

    def __init__(
        self,
        game: str = "pong",
        size: int = 84,
        occluded: bool = False,
        frame_skip: int = 4,
        noop_max: int = 30,
        auto_fire: bool = True,
        repeat_action_probability: float = 0.0,
        full_action_space: bool = False,
        max_frames: int = 108_000,
        render_mode: str | None = None,
    ) -> None:
        require_between(1, MAX_SIZE, size=size)
        require_between(1, MAX_FRAMES, max_frames=max_frames)
        require_between(1, max_frames, frame_skip=frame_skip)
        require_between(0, max_frames, noop_max=noop_max)
        require_between(0, 1, Real, repeat_action_probability=repeat_action_probability)
        require_one_of(
            (True, False),
            occluded=occluded,
            auto_fire=auto_fire,
            full_action_space=full_action_space,
        )
        require_one_of((None, "rgb_array"), render_mode=render_mode)
        ale_py, self._cv2 = import_extra("ale_py", "atari"), import_extra("cv2", "atari")
        # Before any emulator exists, since the first prints a banner.
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.game = find_rom(game)
        if occluded and self.game != "pong":
            raise UserError(
                f"occluded hides part of Pong's court, and the game is {self.game}. "
                "List pomdp_rl.envs.wrappers.Occlude in data.wrappers instead."
            )
        self._console = ale_py.AtariEnv(
            self.game,
            frameskip=int(frame_skip),
            repeat_action_probability=float(repeat_action_probability),
            full_action_space=full_action_space,
            max_num_frames_per_episode=int(max_frames),
        )
        self.ale, self._noop = self._console.ale, ale_py.Action.NOOP
        meanings = self.get_action_meanings()
        self._fire = meanings.index("FIRE") if auto_fire and "FIRE" in meanings else None
        self.size, self.occluded, self.noop_max = size, occluded, noop_max
        self.render_mode = render_mode
        fps = max(1, round(FRAMES_PER_SECOND / frame_skip))
        self.metadata = {**self.metadata, "render_fps": fps}
        self.observation_space = gymnasium.spaces.Box(0, 255, (size, size, 1), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(meanings))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._console.reset(seed=seed)
        if self.noop_max:
            for _ in range(self.np_random.integers(1, self.noop_max, endpoint=True)):
                self.ale.act(self._noop)
        if self._fire is not None:
            self._console.step(self._fire)
        return self._observation(self.ale.getScreenRGB()), {"lives": self.ale.lives()}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        count = self._console.action_space.n
        if not 0 <= action < count:
            raise UserError(f"The actions of {self.game} are 0 to {count - 1}, not {action}.")
        lives = self.ale.lives()
        screen, reward, terminated, truncated, info = self._console.step(action)
        if self._fire is not None and info["lives"] < lives and not (terminated or truncated):
            screen, more, terminated, truncated, info = self._console.step(self._fire)
            reward += more
        truncated = truncated and not terminated
        return self._observation(screen), reward, terminated, truncated, {"lives": info["lives"]}

    def render(self) -> Any:
        return self._covered(self.ale.getScreenRGB()) if self.render_mode else None

    def get_action_meanings(self) -> list[str]:
        """The name of each action, in order."""
        return self._console.get_action_meanings()

    def _covered(self, screen: np.ndarray) -> np.ndarray:
        if self.occluded:
            screen[OCCLUDED_AREA] = PONG_BACKGROUND
        return screen

    def _observation(self, screen: np.ndarray) -> np.ndarray:
        cv2 = self._cv2
        grey = cv2.cvtColor(self._covered(screen), cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (self.size, self.size), interpolation=cv2.INTER_AREA)[..., None]


def find_rom(game: str) -> str:
    """ALE's own name for a game: ``beam_rider`` for ``Beam Rider``."""
    ale_py = import_extra("ale_py", "atari")
    roms = {_letters(rom): rom for rom in ale_py.roms.get_all_rom_ids()}
    if (typed := _letters(str(game))) not in roms:
        nearest = ", ".join(roms[x] for x in difflib.get_close_matches(typed, roms, cutoff=0))
        raise UserError(f"There is no Atari game {game!r}. The nearest are {nearest}.")
    # Loading one of these would end the process.
    if not ale_py.ALEInterface.isSupportedROM(ale_py.roms.get_rom_path(roms[typed])):
        raise UserError(f"ALE ships the ROM of {roms[typed]} but cannot play it. Choose another.")
    return roms[typed]


def _letters(name: str) -> str:
    return re.sub(r"['’]s\b|[^a-z0-9]", "", name.lower())  # Montezuma's is montezuma
