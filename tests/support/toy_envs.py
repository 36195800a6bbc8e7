"""Small environments whose right answers are known."""

import multiprocessing
import os
import time
from pathlib import Path
from typing import ClassVar, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete


class Scripted(gymnasium.Env):
    """Plays ``episodes`` in turn, whatever the agent does. Each is (observations, rewards, ending).

    It returns the same array every time, changed in place, as careless environments do.
    """

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Discrete(2)

    def __init__(self, episodes):
        self.episodes, self.number = episodes, -1
        self.array = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.number, self.time = (self.number + 1) % len(self.episodes), 0
        self.array[:] = self.episodes[self.number][0][0]
        return self.array, {}

    def step(self, action):
        observations, rewards, ending = self.episodes[self.number]
        self.time += 1
        self.array[:] = observations[self.time]
        last = self.time == len(rewards)
        flags = last and ending != "truncated", last and ending != "terminated"
        return self.array, rewards[self.time - 1], *flags, {}


class Alternating(Scripted):
    """Environments take turns, in the order of their first reset, at having the first episode."""

    started = 0

    def reset(self, *, seed=None, options=None):
        if self.number < 0:
            self.episodes = [self.episodes[Alternating.started % 2]]
            Alternating.started += 1
        return super().reset(seed=seed)


class Mortal(Scripted):
    def __init__(self, episodes, lives):
        super().__init__(episodes)
        self.lives = lives

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"lives": self.lives[0]}

    def step(self, action):
        return *super().step(action)[:4], {"lives": self.lives[self.time]}


class Logged(NamedTuple):
    frames: list  # of the episode so far, with the one that this step led to last
    actions: list  # likewise, with this step's last
    reward: float
    terminated: bool
    truncated: bool


class Noise(gymnasium.Env):
    """Random frames, rewards and endings. Each environment's steps are kept in ``Noise.logs``."""

    logs: ClassVar[list[list[Logged]]] = []
    action_space = Discrete(3)

    def __init__(self, shape=(12, 12, 3)):
        self.observation_space = Box(0, 255, tuple(shape), np.uint8)
        self.log = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frames, self.actions = [self.frame()], []
        return self.frames[-1], {}

    def step(self, action):
        if self.log is None:
            self.log = []
            Noise.logs.append(self.log)
        self.frames, self.actions = [*self.frames, self.frame()], [*self.actions, int(action)]
        terminated, truncated = (self.np_random.random(2) < 0.12).tolist()
        reward = self.np_random.normal()
        self.log.append(Logged(self.frames, self.actions, reward, terminated, truncated))
        return self.frames[-1], reward, terminated, truncated, {}

    def frame(self):
        return self.np_random.integers(1, 256, self.observation_space.shape, np.uint8)


class Recall(gymnasium.Env):
    """Shows one of three cues, then blanks for ``delay`` steps, and pays for naming the cue."""

    def __init__(self, delay=0, start=0, pixels=False):
        self.delay, self.pixels = delay, pixels
        self.observation_space = Box(0, 255, (20, 20, 3), np.uint8) if pixels else Box(0, 1, (3,))
        self.action_space = Discrete(3, start=start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(3), 0
        observation = self.blank()
        observation[..., self.cue] = 255 if self.pixels else 1
        return observation, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        if self.time <= self.delay:
            return self.blank(), 0.0, False, False, {}
        won = bool(action - self.action_space.start == self.cue)
        return self.blank(), float(won), True, False, {"is_success": won}

    def blank(self):
        return np.zeros(self.observation_space.shape, self.observation_space.dtype)


class Chain(gymnasium.Env):
    """Three cells, seen one-hot. Action 1 moves on, and pays 1 from the last; action 0 stays.

    Leaving the last cell leads to the first. ``ending`` says how that ends the episode.
    """

    observation_space = Box(0, 1, (3,))
    action_space = Discrete(2)

    def __init__(self, ending):
        self.ending = ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return np.eye(3, dtype=np.float32)[0], {}

    def step(self, action):
        laps, self.cell = divmod(self.cell + action, 3)
        flags = laps and self.ending != "truncated", laps and self.ending != "terminated"
        return np.eye(3, dtype=np.float32)[self.cell], float(laps), *map(bool, flags), {}


class Legal(gymnasium.Env):
    """Pays for naming its cue three times, and raises on an action that its random mask forbids."""

    checkpoint_attributes = "time", "cue", "mask"

    def __init__(self, way="info", parts=1, last_mask=None, second_mask=None):
        self.way, self.parts, self.masks = way, parts, {2: second_mask, 3: last_mask}
        self.action_space = Discrete(4) if parts == 1 else MultiDiscrete([4] * parts)
        self.observation_space = Box(0, 1, (4,))
        if way == "observation":
            mask = MultiBinary(4 * parts)
            self.observation_space = Dict(cue=self.observation_space, action_mask=mask)
        if way == "method":
            self.action_masks = lambda: self.mask.astype(bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        allowed = self.mask.reshape(-1, 4)[np.arange(self.parts), action]
        assert allowed.all(), f"{action} is illegal"
        self.time, reward = self.time + 1, float(np.mean(action == self.cue))
        observation, info = self.show()
        return observation, reward, self.time == 3, False, info

    def show(self):
        self.cue = self.np_random.integers(4)
        cue = np.eye(4, dtype="f")[self.cue]
        self.mask = np.int8((self.np_random.random((self.parts, 4)) < 0.5) | (cue > 0)).ravel()
        if (odd := self.masks.get(self.time)) is not None:
            self.mask = np.int8(odd)
        if self.way == "observation":
            return {"cue": cue, "action_mask": self.mask}, {}
        return cue, {"action_mask": self.mask} if self.way == "info" else {}


class Aim(gymnasium.Env):
    """Shows a target, then blanks for ``delay`` steps, and charges for missing it."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(0, 4, (1,))
    checkpoint_attributes = "time", "target"

    def __init__(self, delay=0, state_in="info", state_scale=1.0):
        self.delay, self.state_in, self.state_scale = delay, state_in, state_scale
        if state_in == "observation":
            self.observation_space = Dict(seen=Aim.observation_space, state=Box(-99, 99, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.time = self.np_random.choice([-1.0, 1.0]), 0
        return self.show(self.target)

    def step(self, action):
        self.time += 1
        miss, ends = abs(action[0] - 2 - self.target), self.time > self.delay
        observation, info = self.show(0)
        return observation, -float(miss) * ends, ends, False, info | {"miss": miss}

    def show(self, seen):
        seen, state = np.float32([seen]), np.float32([self.target, self.time]) * self.state_scale
        if self.state_in == "observation":
            return {"seen": seen, "state": state}, {}
        return seen, {"state": state}


class Careless(Recall):
    """Draws on NumPy's global generator, and promises pictures that it does not give."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, render_mode=None):
        super().__init__()

    def blank(self):
        return np.random.random(3).astype(np.float32)


class Echo(gymnasium.Env):
    """One step, which shows a number from −1 to 1 and pays for answering 12 + 2 × that number."""

    observation_space = Box(-1, 1, (1,))
    action_space = Box(8, 16, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.shown, -abs(float(action[0] - 12 - 2 * self.shown[0])), True, False, {}


class Spaces(gymnasium.Env):
    """Shows random members of a space for ever, and keeps the actions that it is given."""

    current = Box(0, 1, (2,)), Discrete(2)
    actions: ClassVar[list] = []

    def __init__(self):
        self.observation_space, self.action_space = Spaces.current

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        Spaces.actions.append(action)
        return self.observation_space.sample(), 1.0, False, False, {}


class Faulty(Recall):
    """Notes its process in the file ``pids``, and at its third step fails as ``fault`` says.

    With ``engine`` it starts a process that it never stops. Its first reward is a global draw.
    """

    def __init__(self, fault=None, engine=False):
        super().__init__(delay=10)
        self.fault, self.engine = fault, engine

    def step(self, action):
        if self.time == 0:
            with Path("pids").open("a") as file:
                if self.engine:
                    engine = multiprocessing.get_context("fork").Process(
                        target=time.sleep, args=[60]
                    )
                    engine.start()
                    print(engine.pid, file=file)
                print(os.getpid(), file=file)
            return super().step(action)[0], np.random.random(), False, False, {}
        if self.time == 2 and self.fault:
            return FAULTS[self.fault]()
        return super().step(action)


class Perilous(gymnasium.Wrapper):
    """Ends three steps in ten, so that a few steps hold episodes of every length."""

    def step(self, action):
        observation, reward, terminated, *rest = super().step(action)
        return observation, reward, terminated or self.np_random.random() < 0.3, *rest


FAULTS = {
    "nan": lambda: (np.zeros(3, np.float32), np.nan, False, False, {}),
    "raise": lambda: 1 / 0,
    "die": lambda: os._exit(7),
    "hang": lambda: time.sleep(600),
}

TOYS = (
    Legal,
    Aim,
    Careless,
    Scripted,
    Alternating,
    Mortal,
    Noise,
    Recall,
    Chain,
    Echo,
    Spaces,
    Faulty,
)
for toy in TOYS:
    gymnasium.register(f"{toy.__name__}-v0", toy, disable_env_checker=True)
