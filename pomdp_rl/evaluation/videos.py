"""One episode as an animated GIF."""

from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from pomdp_rl.core.actor import Agent
from pomdp_rl.envs.batch import EnvBatch
from pomdp_rl.envs.tasks import Task
from pomdp_rl.evaluation.episodes import play

MAX_VIDEO_STEPS = 150


def renders(task: Task) -> bool:
    with closing(task.make()) as env:
        return "rgb_array" in env.metadata.get("render_modes", ())


def save_video(agent: Agent, task: Task, seed: int, path: Path) -> None:
    """Film one episode, or its first ``MAX_VIDEO_STEPS`` steps."""
    frames = []
    with closing(
        EnvBatch([task], 1, agent.spec, MAX_VIDEO_STEPS, render_mode="rgb_array")
    ) as batch:
        for ended in play(agent, batch, seed):
            (picture,) = np.asarray(batch.envs.render())
            frames.append(Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE))
            if ended:
                break
        milliseconds = max(20, 1000 / batch.envs.metadata.get("render_fps", 30))  # GIF's shortest
    path.parent.mkdir(parents=True, exist_ok=True)
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=milliseconds, loop=0, optimize=False
    )
