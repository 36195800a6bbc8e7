"""Steps a second of default.yaml on a POPGym task, against sb3-contrib's RecurrentPPO.

Theirs has an LSTM of 64, 32 environments, and the default's rollout, minibatch and epochs. The two
take turns on one thread, and are timed in processor time, set-up included. Neither evaluates.
"""

import sys
import time
from collections.abc import Callable
from statistics import median

import gymnasium
import torch
from lightning import Trainer
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.timing import report
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment
from pomdp_rl.experiments.process import own_process

ENV, TURNS = "popgym:popgym-RepeatPreviousMedium-v0", 3


def ours(steps: int) -> None:
    experiment = Experiment(load_config(["default"], [("data.env", ENV), ("total_steps", steps)]))
    quiet = dict.fromkeys(
        ["enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    trainer = Trainer(accelerator="cpu", max_epochs=-1, logger=False, **quiet)
    trainer.fit(experiment.model, datamodule=experiment.datamodule)


def theirs(steps: int) -> None:
    envs = make_vec_env(lambda: gymnasium.make(ENV), 32, seed=0)
    settings = {"n_steps": 128, "batch_size": 512, "n_epochs": 2, "device": "cpu"}
    RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs={"lstm_hidden_size": 64}, **settings).learn(
        steps
    )


def steps_a_second(train: Callable[[int], None], steps: int) -> float:
    started = time.process_time()
    train(steps)
    return steps / (time.process_time() - started)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with own_process():
        ours(8192)  # loads the scan's kernels
        turns = [
            (steps_a_second(ours, 65_536), steps_a_second(theirs, 12_288)) for _ in range(TURNS)
        ]
    our_rate, their_rate = map(median, zip(*turns, strict=True))
    print(f"ours {our_rate:,.0f} steps a second, theirs {their_rate:,.0f}")
    sys.exit(not report("our speed over theirs", our_rate / their_rate, at_least=6))
