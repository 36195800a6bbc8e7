"""The simulator at 84 pixels against ViZDoom's MyWayHome, on one core. Needs Linux."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, closing
from pathlib import Path

import gymnasium
import numpy as np
import vizdoom

from benchmarks.timing import report, seconds_per_call

ENV = "pomdp_rl:pomdp_rl/Curriculum-v0"
WORLDS = 20  # as in arm_minecraft.yaml
DOOM_FRAME_SKIP = 4

random = np.random.default_rng(0)


def batch_steps(movement: str) -> Callable[[], object]:
    envs = gymnasium.make_vec(ENV, WORLDS, level=5, size=84, movement=movement)
    envs.reset(seed=0)
    return lambda: envs.step(random.integers(4, size=WORLDS))


def single_steps(env: gymnasium.Env) -> Callable[[], None]:
    env.reset(seed=0)

    def play() -> None:
        for action in random.integers(env.action_space.n, size=WORLDS):
            if any(env.step(action)[2:4]):
                env.reset()

    return play


def doom_steps(game: vizdoom.DoomGame) -> Callable[[], None]:
    """The bare engine at its smallest size, not charged for resizing its frames."""
    game.load_config(str(Path(vizdoom.scenarios_path, "my_way_home.cfg")))
    game.set_window_visible(False)
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.init()
    buttons = np.eye(game.get_available_buttons_size()).tolist()

    def play() -> None:
        for action in random.integers(3, size=WORLDS):
            game.make_action(buttons[action], DOOM_FRAME_SKIP)
            if game.is_episode_finished():
                game.new_episode()
            game.get_state()

    return play


def main() -> bool:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # Doom's own process inherits it
    ours = {
        "batch, grid": batch_steps("grid"),
        "batch, continuous": batch_steps("continuous"),
        "one world, grid": single_steps(gymnasium.make(ENV, level=5, size=84)),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        closing(vizdoom.DoomGame()) as game,
        gymnasium.make("pomdp_rl/MyWayHome-v0", size=84) as doom,
    ):
        theirs = {"ViZDoom": single_steps(doom), "its bare engine": doom_steps(game)}
        seconds = seconds_per_call({**ours, **theirs}, calls=100, repeats=7)
    for name, each in seconds.items():
        print(f"{name:18} {WORLDS / each:8,.0f} steps a second, {seconds['ViZDoom'] / each:.1f}×")
    return report("simulator / ViZDoom", seconds["ViZDoom"] / seconds["batch, grid"], at_least=10)


if __name__ == "__main__":
    sys.exit(not main())
