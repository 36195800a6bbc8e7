"""Whole runs against Stable-Baselines3's, with the same network, batch, ratio and environment.

Usage: python -m benchmarks.versus_sb3 [NAME ...]

Each side gets one thread, and is timed from building its model to its last step. Neither evaluates
or saves. Ours runs through Lightning and TorchRL, and writes metrics.csv.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import torch
from lightning import Trainer
from stable_baselines3 import DQN as TheirDQN  # noqa: N811
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.timing import report, seconds_per_call
from pomdp_rl.algorithms import DQN, Algorithm
from pomdp_rl.cli.main import quiet_libraries
from pomdp_rl.cli.metrics_csv import MetricsCsv
from pomdp_rl.data import EnvDataModule
from pomdp_rl.networks import Convolutional

NATURE_CNN = Convolutional((32, 64, 64), (8, 4, 3), (4, 2, 1))  # their default for images
ZOO_CARTPOLE = {
    "hidden_sizes": (256, 256),
    "batch_size": 64,
    "steps_per_update": 2,
    "collect_steps": 256,
}
WARMUP_STEPS, REPLAY_STEPS, TARGET_STEPS, EPSILON = 256, 10_000, 1000, 0.05


@dataclass(frozen=True)
class Race:
    """The defaults are those of Stable-Baselines3."""

    env: str
    steps: int
    num_envs: int
    target: float
    pixels: bool = False
    hidden_sizes: tuple[int, ...] = (64, 64)
    batch_size: int = 32
    steps_per_update: int = 4
    collect_steps: int = 4

    @property
    def frame_stack(self) -> int:
        return 4 if self.pixels else 1

    def fit(self, algorithm: Algorithm, **data: int) -> int:
        with tempfile.TemporaryDirectory() as folder:
            trainer = Trainer(
                accelerator="cpu",
                max_epochs=-1,
                logger=MetricsCsv(Path(folder, "metrics.csv")),
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )
            module = EnvDataModule(
                self.env, self.steps, {}, self.num_envs, self.frame_stack, **data
            )
            trainer.fit(algorithm, datamodule=module)
        return module.clock.updates

    def their_env(self):
        env = make_vec_env(lambda: gymnasium.make(self.env), self.num_envs, seed=0)
        return VecFrameStack(env, self.frame_stack) if self.pixels else env


def dqn(race: Race) -> dict[str, Callable[[], int]]:
    """Plain DQN with the Huber loss, which is all that theirs offers."""
    burst = max(race.collect_steps, race.num_envs)

    def ours() -> int:
        model = DQN(
            double=False,
            loss="huber",
            encoder=NATURE_CNN if race.pixels else None,
            hidden_sizes=race.hidden_sizes,
            target_update_steps=TARGET_STEPS,
            replay_steps=REPLAY_STEPS,
            warmup_steps=WARMUP_STEPS,
            steps_per_update=race.steps_per_update,
            collect_steps=burst,
            epsilon_start=EPSILON,
            epsilon_end=EPSILON,
        )
        return race.fit(model, batch_size=race.batch_size, steps_per_round=2000)

    def theirs() -> int:
        model = TheirDQN(
            "CnnPolicy" if race.pixels else "MlpPolicy",
            race.their_env(),
            buffer_size=REPLAY_STEPS,
            learning_starts=WARMUP_STEPS,
            batch_size=race.batch_size,
            train_freq=burst // race.num_envs,
            gradient_steps=burst // race.steps_per_update,
            target_update_interval=TARGET_STEPS,
            exploration_initial_eps=EPSILON,
            exploration_final_eps=EPSILON,
            # Their image encoder ends in the dense layer.
            policy_kwargs={"net_arch": [] if race.pixels else list(race.hidden_sizes)},
            device="cpu",
        )
        return model.learn(race.steps)._n_updates

    return {"ours": ours, "theirs": theirs}


RACES = {
    "dqn_pixels": (dqn, Race("pomdp_rl/Curriculum-v0", 800, 1, 1.5, True, hidden_sizes=(512,))),
    "dqn_cartpole_tuned": (dqn, Race("CartPole-v1", 3072, 1, target=1.0, **ZOO_CARTPOLE)),
    "dqn_cartpole": (dqn, Race("CartPole-v1", 6000, 1, target=1.0)),
    "dqn_cartpole_16_envs": (dqn, Race("CartPole-v1", 8000, 16, target=1.0)),
}


def measure(name: str) -> bool:
    make, race = RACES[name]
    updates = {}
    sides = {
        side: lambda s=side, run=run: updates.update({s: run()}) for side, run in make(race).items()
    }
    seconds = seconds_per_call(sides, calls=1, repeats=5)
    for side, taken in seconds.items():
        print(f"  {side}: {race.steps / taken:,.0f} steps a second, {updates[side]} updates")
    return report(f"{name}, ours / theirs", seconds["theirs"] / seconds["ours"], race.target)


if __name__ == "__main__":
    quiet_libraries()
    torch.set_num_threads(1)
    sys.exit(not all([measure(name) for name in sys.argv[1:] or RACES]))  # noqa: C419
