"""20,000 steps of dqn_minecraft.yaml, against Stable-Baselines3's DQN with the same settings.

Theirs has no double Q-learning, so ours runs both with it and without. Ours sets up glibc's
allocator as our command line does, so theirs runs both as it ships and with that setting. It also
has the Huber loss, and clips gradients. Each side has a process of its own and one thread, and is
timed in processor time, from building its model to its last step.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import gymnasium
import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from torch import Tensor, nn

from benchmarks.timing import report
from benchmarks.versus_sb3 import ENV, count_updates, require_fair, start_worker
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment

STEPS = 20_000


class PapersEncoder(BaseFeaturesExtractor):
    def __init__(self, space: gymnasium.Space) -> None:
        super().__init__(space, features_dim=2592)
        convolutions = nn.Conv2d(12, 32, 8, 4), nn.Conv2d(32, 32, 4, 2), nn.Conv2d(32, 32, 3, 1, 1)
        self.layers = nn.Sequential(*(x for layer in convolutions for x in (layer, nn.ReLU())))

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames).flatten(1)


def ours(double: bool) -> None:
    settings = {
        "total_steps": STEPS,
        "model.double": double,
        "evaluation.episodes": 0,
        "trainer.accelerator": "cpu",
        "trainer.enable_progress_bar": False,
    }
    experiment = Experiment(load_config(["dqn_minecraft"], settings.items()))
    with tempfile.TemporaryDirectory() as folder:
        experiment.make_trainer(folder).fit(experiment.model, datamodule=experiment.datamodule)


def theirs() -> None:
    model = stable_baselines3.DQN(
        "CnnPolicy",
        VecFrameStack(make_vec_env(lambda: gymnasium.make(ENV), 20, seed=0), 4),
        learning_rate=1e-5,
        buffer_size=STEPS,
        learning_starts=12_500,
        n_steps=5,
        train_freq=1,
        gradient_steps=5,
        target_update_interval=12_500,
        exploration_fraction=62_500 / STEPS,
        policy_kwargs={"features_extractor_class": PapersEncoder, "net_arch": [1024]},
        device="cpu",
    )
    model.learn(STEPS)


def timed(side: str) -> tuple[int, float]:
    start_worker(keeps_memory=side != "theirs")
    started = time.process_time()
    updates = count_updates(theirs if "theirs" in side else partial(ours, double=side == "double"))
    return updates, time.process_time() - started


def main() -> bool:
    sides = "theirs", "theirs, with our allocator setting", "plain", "double"
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        updates, seconds = zip(*pool.map(timed, sides), strict=True)
    require_fair(dict(zip(sides, updates, strict=True)))
    for side, each in zip(sides, seconds, strict=True):
        print(f"{side}: {updates[0]} updates in {each:.0f} s")
    return report("double, our speed over theirs", seconds[0] / seconds[-1], at_least=1.5)


if __name__ == "__main__":
    sys.exit(not main())
