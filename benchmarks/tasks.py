"""Small tasks with known answers."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformObservation, TransformReward
from popgym.core.observability import Observability
from popgym.wrappers import Markovian


def in_units(task: str, scale: float) -> gymnasium.Env:
    """Its observations and rewards are multiplied by ``scale``."""
    env = gymnasium.make(task)
    space = Box(-np.inf, np.inf, env.observation_space.shape)
    env = TransformObservation(env, lambda x: np.float32(x * scale), space)
    return TransformReward(env, lambda x: x * scale)


def with_state(task: str) -> gymnasium.Env:
    """A POPGym task, with its state in the observation. Its wrapper takes only a bare one."""
    env = gymnasium.make(f"popgym:popgym-{task}-v0").unwrapped
    return Markovian(env, Observability.FULL_AND_PARTIAL)


class Cue(gymnasium.Env):
    """Shows one of three cues, and eight steps later pays for naming it."""

    observation_space, action_space = Box(0, 1, (3,)), Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(3), 0
        return np.eye(3, dtype=np.float32)[self.cue], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.time += 1
        ends = self.time > 8
        return np.zeros(3, np.float32), float(ends and action == self.cue), ends, False, {}


class Annuity(gymnasium.Env):
    """The first action takes 1 and ends it, or starts 0.2 a step, which is cut after three.

    The cut is a truncation, so with γ = 0.95 the second is worth 4. Early values say otherwise.
    """

    observation_space, action_space = Discrete(2), Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        cashes_in = self.time == 0 and bool(action)
        self.time += 1
        return (
            1,
            1.0 if cashes_in else 0.2,
            cashes_in,
            self.time == 3,
            {"is_success": not cashes_in},
        )
