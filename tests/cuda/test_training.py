"""Every algorithm learns on every device, and its checkpoint opens on any other."""

from functools import partial
from statistics import fmean

import numpy as np
import pytest
import torch

from pomdp_rl import load_policy
from pomdp_rl.algorithms import A2C, A3C, ARM, FQI, PPO, TRPO
from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.checkpoints.format import read_checkpoint
from pomdp_rl.evaluation.episodes import play_episodes
from pomdp_rl.networks import LSTM
from pomdp_rl.policies.policy import Actor
from tests.cuda.cases import CASES, run
from tests.support.training import fit, small_dqn, weights

LAST = "checkpoints/last.ckpt"
SMALL = {"hidden_sizes": [16], "learning_rate": 0.02}
ON_POLICY = {**SMALL, "rollout_steps": 2, "normalise_advantages": True}
LEARNERS = {
    "ARM": partial(ARM, **SMALL),
    "DQN": partial(small_dqn, steps_per_update=32, dueling=True),
    "DRQN": partial(small_dqn, steps_per_update=32, memory=LSTM(8)),
    "FQI": partial(FQI, **SMALL),
    "A2C": partial(A2C, **ON_POLICY),
    "PPO": partial(PPO, epochs=2, **ON_POLICY),
    "TRPO": partial(TRPO, max_kl=0.05, value_epochs=1, cg_iterations=3, **ON_POLICY),
    "A3C": partial(A3C, **ON_POLICY),
}
on_cuda = partial(pytest.param, marks=pytest.mark.cuda)
WITH_WORKERS = pytest.param("A3C", marks=pytest.mark.xdist_group("workers"))


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "bf16-mixed"), on_cuda("cuda", "32-true"), on_cuda("cuda", "bf16-mixed")],
)
@pytest.mark.parametrize("name", [WITH_WORKERS if x == "A3C" else x for x in LEARNERS])
def test_learns_to_name_a_cue(name, device, precision):
    model = LEARNERS[name]()
    trainer = fit(
        "Recall-v0",
        1536,
        model,
        trainer={"accelerator": device, "devices": 1, "precision": precision},
        num_envs=32,
        batch_size=64,
        steps_per_round=256,
        updates_per_round=20 if name in ("ARM", "FQI") else None,
        num_workers=int(name == "A3C"),
    )
    episodes = play_episodes(model, trainer.datamodule.tasks[0], 100, seed=1)
    assert fmean(episode.total_reward for episode in episodes) > 0.8  # chance is a third


def shown_at_first_sight(model, observation):
    actor = Actor(model, 1, seed=0)
    with torch.backends.cudnn.flags(enabled=False):  # its convolutions keep only ten bits
        actor(model.spec.observations.frame(observation), np.array([True]))
    return actor.shown


def moves_between(name, first, second):
    trained = run(name, first, [Evaluation(episodes=2)], steps=32)
    policy = load_policy(LAST)
    env = policy.make_env()
    observation, _ = env.reset(seed=0)
    assert policy.act(observation) in env.action_space

    opened = restore_algorithm(read_checkpoint(LAST)).to(second)
    torch.testing.assert_close(
        shown_at_first_sight(opened, observation),
        shown_at_first_sight(trained.lightning_module.to(first), observation),
        atol=1e-3,
        rtol=1e-3,
        check_device=False,
    )
    assert len(play_episodes(opened, trained.datamodule.tasks[0], 2, seed=0)) == 2
    resumed = run(name, second, ckpt_path=LAST)
    assert resumed.logger.column("env_steps") == [64]
    assert not torch.equal(weights(resumed), weights(trained).cpu())


@pytest.mark.cuda
@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")], ids=" to ".join)
@pytest.mark.parametrize("name", CASES)
def test_a_checkpoint_evaluates_and_trains_on_on_the_other_device(name, devices):
    moves_between(name, *devices)


@pytest.mark.parametrize("name", ["DRQN burn-in", "PPO"])
def test_a_checkpoint_marked_as_a_gpus_opens_on_the_cpu(name, monkeypatch):
    monkeypatch.setattr("torch.serialization.location_tag", lambda _: "cuda:0")
    moves_between(name, "cpu", "cpu")
    locations = set()
    torch.load(LAST, lambda storage, location: locations.add(location) or storage)
    assert locations == {"cuda:0"}
