"""Environments and encoders as users bring them. Their ids begin with this module's name."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces, wrappers
from lightning import Callback
from torch import nn

from pomdp_rl.algorithms import PPO
from pomdp_rl.networks import Encoder, Memory, MemoryLayer


class Signal(gymnasium.Env):
    """After ``wait`` steps, pays for saying which of two ``values`` it shows.

    They fill the observation, or only its ``cell``.
    """

    action_space = spaces.Discrete(2)
    checkpoint_attributes = "answer", "steps"

    def __init__(
        self, values=(-1, 1), shape=(1,), dtype="f4", top=None, cell=(), pay=1.0, wait=0, key=None
    ):
        low, high = (-np.inf, np.inf) if top is None else (0, top)
        self.observation_space = spaces.Box(low, high, shape, np.dtype(dtype).type)
        self.values, self.cell, self.pay, self.wait, self.key = values, cell, pay, wait, key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer, self.steps = int(self.np_random.random() < 0.5), 0
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        if self.steps <= self.wait:
            return self.show(), 0.0, False, False, {}
        is_right = bool(action == self.answer)
        return self.show(), self.pay * is_right, True, False, self.report(is_right)

    def show(self):
        observation = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        observation[self.cell] = self.values[self.answer]
        return observation

    def report(self, is_right):
        return {"is_success": is_right}


class Talkative(Signal):
    def report(self, is_right):
        return {"is_success": is_right, "is_lost": not is_right, "lives": "nine"}


class Drawn(Signal):
    """Shows nothing on SDL's dummy driver, and renders floats."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, render_mode=None, white=1.0):
        super().__init__()
        self.render_mode, self.white = render_mode, white

    def show(self):
        return super().show() * (os.environ.get("SDL_VIDEODRIVER") != "dummy")

    def render(self):
        return np.full((12, 16, 3), [self.white, 0, 0])


class SharedScreen(Drawn):
    """Any copy's ``close`` takes the screen from all of them."""

    is_on, copies = False, 0

    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        SharedScreen.is_on, SharedScreen.copies = True, SharedScreen.copies + 1

    def show(self):
        assert SharedScreen.is_on, "the screen is off"
        return super().show()

    def close(self):
        SharedScreen.is_on, SharedScreen.copies = False, SharedScreen.copies - 1


class Robot(Drawn):
    """Only one copy can be open, in all processes."""

    def __init__(self, render_mode=None, task=0):
        super().__init__(render_mode)
        Path("robot").mkdir()

    def close(self):
        Path("robot").rmdir()


class Locked(Signal):
    def __init__(self, token: str, pin=None, size: int = 1):
        assert (token, pin, size) == (os.environ["TOKEN"], 987654321, 3)
        super().__init__(shape=(size,))


class Tupled(Signal):
    def __init__(self, plain, typed: tuple[int, ...] | None = None, default=(0,), text=""):
        given = plain, typed, default, text
        assert given == ([(1, 2)], (3, 4), (5, 6), "007"), given
        super().__init__()


class OldReset(Signal):
    def reset(self):
        return super().reset()[0]


class OldStep(Signal):
    def step(self, action):
        return self.show(), 0.0, True, {}


class OldClass:
    observation_space = action_space = spaces.Discrete(2)


class Vast(Signal):
    def __init__(self, space):
        super().__init__()
        setattr(self, space, spaces.Discrete(10**8))


def self_normalising():
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(Signal((100, 101), pay=5)))


class Clipped(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation.clip(-10, 10)


class WatchedDropout(nn.Dropout):
    def forward(self, values):
        assert torch.is_grad_enabled() or not self.training, "dropout outside an update"
        return super().forward(values)


@dataclass(frozen=True)
class Layered(Encoder):
    """A frozen layer of 0.25s, and then dropout or batch normalisation."""

    layer: str = "Identity"
    token: str = ""

    def build(self, spec):
        assert self.token in ("", os.environ.get("TOKEN"))
        frozen = nn.Linear(1, 8, bias=False).requires_grad_(False)
        frozen.weight.fill_(0.25)
        layers = {
            "Identity": nn.Identity(),
            "Dropout": WatchedDropout(0.2),
            "Norm": nn.BatchNorm1d(16),
        }
        trained = nn.Linear(8, 16), nn.ReLU(), layers[self.layer]
        return nn.Sequential(nn.Flatten(), frozen, *trained), 16


@dataclass(frozen=True)
class Preset(Memory):
    def build(self, features):
        return _PresetLayer(features)


class _PresetLayer(MemoryLayer):
    state_size, output_size = 1, 4

    def __init__(self, features):
        super().__init__()
        self.frozen = nn.Linear(features, 4).requires_grad_(False)
        self.frozen.weight.fill_(0.25)

    def forward(self, features, state):
        return self.frozen(features), state


class TwoRates(PPO):
    def configure_optimizers(self):
        slow, fast = self.network.actor.parameters(), self.network.critic.parameters()
        return torch.optim.Adam([{"params": slow, "lr": 1e-6}, {"params": fast, "lr": 1e-2}])


class Notifier(Callback):
    def __init__(self, token: str):
        assert token == os.environ["TOKEN"]


class GradientLength(Callback):
    longest = 0.0

    def on_train_batch_end(self, trainer, algorithm, *_):
        gradients = [x.grad for x in algorithm.parameters() if x.grad is not None]
        length = float(nn.utils.get_total_norm(gradients))
        GradientLength.longest = max(GradientLength.longest, length)


class FailsAtTheEnd(Callback):
    def on_train_epoch_end(self, trainer, algorithm):
        assert not trainer.datamodule.clock.finished, "the last round's hook"


ENVS = Signal, Talkative, Drawn, SharedScreen, Robot, Locked, Tupled, Vast, self_normalising
for env in (*ENVS, OldReset, OldStep, OldClass):
    gymnasium.register(f"{env.__name__}-v0", env, disable_env_checker=True)
