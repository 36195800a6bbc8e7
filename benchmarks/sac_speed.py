"""Steps a second of memoryless SAC on Pendulum, against Stable-Baselines3's.

Both have the same layers, minibatch and count of updates: theirs as it ships, and then sac.yaml's.
They take turns on one thread, and are timed in processor time, set-up included.
"""

import sys
import time
from statistics import median
from typing import NamedTuple

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.bare_trainer import bare_trainer
from benchmarks.timing import report
from pomdp_rl.algorithms import SAC
from pomdp_rl.data import EnvDataModule
from pomdp_rl.experiments.process import own_process

ENV, WARMUP_STEPS, UPDATES, TURNS = "Pendulum-v1", 96, 300, 3


class Race(NamedTuple):
    """One update follows each step of all environments."""

    width: int
    batch_size: int
    num_envs: int

    @property
    def steps(self) -> int:
        return WARMUP_STEPS + UPDATES * self.num_envs

    def ours(self) -> int:
        pace = {"warmup_steps": WARMUP_STEPS, "steps_per_update": self.num_envs}
        data = EnvDataModule(ENV, self.steps, num_envs=self.num_envs, batch_size=self.batch_size)
        bare_trainer().fit(SAC(hidden_sizes=[self.width] * 2, **pace), datamodule=data)
        return data.clock.updates

    def theirs(self) -> int:
        model = stable_baselines3.SAC(
            "MlpPolicy",
            make_vec_env(ENV, self.num_envs, seed=0),
            buffer_size=100_000,
            learning_starts=WARMUP_STEPS,
            batch_size=self.batch_size,
            policy_kwargs={"net_arch": [self.width] * 2},
            device="cpu",
        )
        return model.learn(self.steps)._n_updates

    def turn(self) -> float:
        """Our speed over theirs."""
        seconds = []
        for side in self.ours, self.theirs:
            started, updates = time.process_time(), side()
            seconds.append(time.process_time() - started)
            if updates != UPDATES:
                raise RuntimeError(f"{side.__name__} made {updates} updates, and not {UPDATES}")
        return seconds[1] / seconds[0]


RACES = {"their sizes": Race(256, 256, 1), "sac.yaml's sizes": Race(64, 512, 8)}

if __name__ == "__main__":
    torch.set_num_threads(1)
    with own_process():
        met = [
            report(f"{name}, our speed over theirs", median(race.turn() for _ in range(TURNS)), 1.5)
            for name, race in RACES.items()
        ]
    sys.exit(not all(met))
