"""Write the fixtures of a release's checkpoint format: tiny run folders, and what they answer.

Run it with that release first on the path, and commit the new folders:

    PYTHONPATH=RELEASE_CHECKOUT python tests/formats/make.py [NAME ...]

``tests/cli/test_released_formats.py`` finds the folders. Never write one again with later code:
it stands for the runs that users hold.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from pomdp_rl import load_policy
from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.checkpoints import replay_files
from pomdp_rl.checkpoints.format import FORMAT_VERSION, read_checkpoint
from pomdp_rl.cli.main import main
from pomdp_rl.policies.policy import Actor

LAST = "run/checkpoints/last.ckpt"
TINY = (
    "--run_dir run --total_steps 128 --model.hidden_sizes [4] --data.num_envs 4 "
    "--data.steps_per_round 64 --data.batch_size 16 --wandb.mode disabled "
    "--evaluation.episodes 1 --evaluation.max_episode_steps 20 --evaluation.videos false"
)
SIGNAL = "--data.env tests.support.awkward:Signal-v0"
RUNS = {
    "arm": "--config arm --data.frame_stack 2 --data.action_history 2 --data.updates_per_round 4",
    "dqn_wrapper": "--config dqn --model.warmup_steps 32 --model.replay_steps 256 "
    '--data.wrappers [{"class_path":"Mask","hidden":[1,3]}]',
    "drqn_in_mid_round": "--config drqn --data.env pomdp_rl/CliffWalking-v0 --model.memory.size 4 "
    "--data.env_kwargs.size 8 --model.warmup_steps 32 --model.steps_per_update 8 "
    "--trainer.max_steps 2",
    "ppo_pendulum": "--config ppo --data.env Pendulum-v1 --model.normalise_observations true "
    "--model.rollout_steps 16 --model.epochs 1",
    "dqn_depths": f"--config dqn {SIGNAL} --data.env_kwargs.shape [20,20] "
    "--data.env_kwargs.values [0.5,9.5] --model.warmup_steps 32 "
    "--data.env_kwargs.top 255 --model.encoder Flat --model.replay_steps 16",
    "arm_codes": f"--config arm {SIGNAL} --data.env_kwargs.shape [2,2] --data.env_kwargs.top 255 "
    "--data.env_kwargs.values [1,2] --data.env_kwargs.dtype uint8 --data.updates_per_round 4",
    "ppo_wrapper_in_mid_rollout": f"--config ppo {SIGNAL} --data.env_kwargs.values [100,101] "
    "--data.wrappers [gymnasium.wrappers.NormalizeObservation] --model.rollout_steps 8 "
    "--model.epochs 2 --trainer.max_steps 6",
    "default_in_mid_rollout": "--config default --model.memory.size 4 --model.rollout_steps 8 "
    "--trainer.max_steps 6",
    "default_sharpened": "--config default --model.memory.size 4 --model.rollout_steps 4 "
    "--model.epochs 1 --data.steps_per_round 16",
}


def fixed_observations(space: gymnasium.Space, count: int) -> list[np.ndarray]:
    """The stored answers are to these, so they must never change."""
    random, is_image = np.random.default_rng(0), len(space.shape) > 1
    shape = count, *space.shape
    drawn = random.random(shape) * 255 if is_image else random.normal(size=shape) * 5
    return list(drawn.astype(space.dtype))


def actions(checkpoint: str) -> list[Any]:
    policy = load_policy(checkpoint, seed=0)
    observations = fixed_observations(policy.make_env().observation_space, 24)
    return [
        np.asarray(policy.act(observation, reward=0.5)).tolist() for observation in observations
    ]


def values(checkpoint: str) -> dict[str, list[Any]]:
    """The figures behind the first actions. They show a drift too small to change a choice."""
    algorithm = restore_algorithm(read_checkpoint(checkpoint))
    actor, figures = Actor(algorithm, 1, 0), {}
    for step, observation in enumerate(fixed_observations(algorithm.spec.observation_space, 4)):
        decision = actor(algorithm.spec.observations.frame(observation), np.array([step == 0]))
        critic = {"value": decision["value"]} if "value" in decision else {}
        if critic and algorithm.value_scale.follows == "rewards":  # the network's own output
            critic["value"] = algorithm.value_scale(critic["value"])
        for name, figure in (actor.shown | critic).items():
            figures.setdefault(name, []).append(figure[0].tolist())
    return figures


def record() -> None:
    """Store what the run in ``run/`` answers."""
    main(["test", "--ckpt_path", LAST])
    for name, answer in (("actions", actions), ("values", values)):
        Path(f"run/{name}.json").write_text(json.dumps(answer(LAST)))


if __name__ == "__main__":
    replay_files.FILE_BYTES = 4000  # so that even these replays fill some
    folder = Path(__file__).resolve().parent / str(FORMAT_VERSION)
    for name in sys.argv[1:] or RUNS:
        # Relative paths keep this machine's out of the files.
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            main(["fit", *TINY.split(), *RUNS[name].split()])
            record()
            shutil.copytree(  # fails if this format has that fixture
                "run", folder / name, ignore=shutil.ignore_patterns("best.ckpt", ".lock")
            )
