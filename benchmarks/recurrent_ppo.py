"""Recurrent PPO against sb3-contrib's, on CartPole with its velocities hidden.

Usage: python -m benchmarks.recurrent_ppo [SEED ...]

The two take turns on one thread. Each is evaluated every 4,096 steps on 20 episodes, off the clock,
and the figure is the processor time of its training until it first averages 475. Ours samples its
actions; theirs is greedy, as is its default. Theirs stops there, since its whole run takes minutes.
Ours trains to its end, and its final policy plays 100 fresh episodes.
"""

import math
import sys
import time
from collections.abc import Callable
from statistics import fmean, median

import gymnasium
import torch
from lightning import Callback
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

from benchmarks.bare_trainer import bare_trainer
from benchmarks.timing import report
from pomdp_rl.envs.wrappers import Mask
from pomdp_rl.evaluation.episodes import play_episodes
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment
from pomdp_rl.experiments.process import quiet_libraries

GOAL, EVERY_STEPS, EPISODES, FINAL_EPISODES = 475, 4096, 20, 100
# RL Baselines3 Zoo 2.9.2, ppo_lstm.yml, CartPoleNoVel-v1. It normalises, with 8 environments.
ZOO_STEPS = 100_000
ZOO = {
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
    "ent_coef": 0.0,
    "learning_rate": lambda left: 0.001 * left,
    "clip_range": lambda left: 0.2 * left,
    "policy_kwargs": {
        "ortho_init": False,
        "activation_fn": torch.nn.ReLU,
        "lstm_hidden_size": 64,
        "enable_critic_lstm": True,
        "net_arch": {"pi": [64], "vf": [64]},
    },
}


class Judge:
    """``mean_return`` takes a count of episodes and a seed."""

    def __init__(self, mean_return: Callable[[int, int], float]) -> None:
        self._mean_return, self._started = mean_return, time.process_time()
        self._first: tuple[float, int] | None = None

    def look(self, steps: int) -> bool:
        """Whether the goal is still ahead."""
        if self._first is None and steps % EVERY_STEPS == 0:
            now = time.process_time()
            if self._mean_return(EPISODES, steps) >= GOAL:
                self._first = now - self._started, steps
            self._started += time.process_time() - now
        return self._first is None

    def finish(self, name: str) -> float:
        """Seconds to the goal."""
        whole = time.process_time() - self._started
        reached = "{:.1f} s, {:,} steps".format(*self._first) if self._first else "never"
        final = self._mean_return(FINAL_EPISODES, 10**9)
        print(
            f"  {name}: {GOAL} after {reached}; ends at {final:.1f} after {whole:.1f} s", flush=True
        )
        return self._first[0] if self._first else math.inf


def ours(seed: int) -> float:
    class Look(Callback):
        def on_train_epoch_end(self, *_: object) -> None:
            judge.look(data.clock.env_steps)

    def mean_return(episodes: int, seed: int) -> float:
        return fmean(x.total_reward for x in play_episodes(model, data.tasks[0], episodes, seed))

    config = load_config(["ppo_cartpole_hidden_velocities_quick"], [("seed_everything", seed)])
    experiment = Experiment(config)
    model, data, judge = experiment.model, experiment.datamodule, Judge(mean_return)
    bare_trainer(Look()).fit(model, datamodule=data)
    return judge.finish(f"seed {seed}, ours")


def theirs(seed: int) -> float:
    def make(count: int, seed: int, **settings: bool) -> VecNormalize:
        envs = make_vec_env(lambda: Mask(gymnasium.make("CartPole-v1"), [1, 3]), count, seed)
        return VecNormalize(envs, gamma=ZOO["gamma"], **settings)

    def mean_return(episodes: int, seed: int) -> float:
        fresh = make(EPISODES, seed, training=False, norm_reward=False)
        sync_envs_normalization(model.get_env(), fresh)
        return evaluate_policy(model, fresh, episodes)[0]

    judge = Judge(mean_return)
    model = RecurrentPPO("MlpLstmPolicy", make(8, seed), seed=seed, device="cpu", **ZOO)
    # The callback comes before the update that this step completes, so look one step later.
    model.learn(ZOO_STEPS, lambda *_: judge.look(model.num_timesteps - 8))
    return judge.finish(f"seed {seed}, theirs")


if __name__ == "__main__":
    quiet_libraries()
    torch.set_num_threads(1)
    times = [(ours(seed), theirs(seed)) for seed in map(int, sys.argv[1:] or (0, 1, 2))]
    our_median, their_median = map(median, zip(*times, strict=True))
    sys.exit(not report("median time to the goal, theirs / ours", their_median / our_median, 1))
