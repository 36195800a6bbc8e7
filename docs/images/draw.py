"""Redraw the docs' pictures: python -m docs.images.draw CHECKPOINT_OF_ARM_MINECRAFT_QUICK

panel.png comes from a checkpoint of drqn_cliff_quick, by ``play --out panel.png --stills 1``.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image

import pomdp_rl

FOLDER = Path(__file__).parent
LEVELS = range(1, 6)


def side_by_side(pictures: list[np.ndarray]) -> Image.Image:
    framed = [np.pad(x, ((0, 0), (2, 2), (0, 0)), constant_values=255) for x in pictures]
    return Image.fromarray(np.hstack(framed))


def draw_levels() -> None:
    envs = [gymnasium.make("pomdp_rl/Curriculum-v0", level=level) for level in LEVELS]
    views = [env.reset(seed=0)[0].repeat(2, 0).repeat(2, 1) for env in envs]
    side_by_side(views).save(FOLDER / "levels.png", optimize=True)


def first_episode(policy: pomdp_rl.Policy, level: int) -> list[np.ndarray]:
    env = policy.make_env(level=level, render_mode="rgb_array")
    observation, _ = env.reset(seed=0)
    policy.reset()
    pictures, done = [env.render()], False
    while not done:
        observation, _, terminated, truncated, _ = env.step(policy.act(observation))
        pictures.append(env.render())
        done = terminated or truncated
    return pictures


def draw_agent(checkpoint: str) -> None:
    policy = pomdp_rl.load_policy(checkpoint, seed=0)
    episodes = [first_episode(policy, level) for level in (2, 4, 5)]
    first, *rest = (
        side_by_side([pictures[min(step, len(pictures) - 1)] for pictures in episodes]).quantize(
            64, Image.Quantize.FASTOCTREE
        )
        for step in range(max(map(len, episodes)) + 3)
    )
    first.save(FOLDER / "agent.gif", save_all=True, append_images=rest, duration=200, loop=0)


if __name__ == "__main__":
    draw_levels()
    draw_agent(sys.argv[1])
