import os
from pathlib import Path
from statistics import fmean

import psutil
import pytest
import torch
from lightning import Callback

from pomdp_rl import UserError, load_policy
from pomdp_rl.algorithms import A3C
from pomdp_rl.callbacks import Curriculum, Evaluation
from pomdp_rl.evaluation.episodes import play_episodes
from pomdp_rl.networks import LSTM
from tests.support.collecting import Player
from tests.support.training import fit

# These share one process, and so one start of the server that workers are forked from.
pytestmark = pytest.mark.xdist_group("workers")


def a3c(**arguments):
    return A3C(**{"hidden_sizes": [16], "learning_rate": 0.02, "rollout_steps": 6, **arguments})


def worker_pids():
    return {int(line) for line in Path("pids").read_text().split()}


def test_workers_learn_to_recall_a_cue_through_a_curriculum_from_stale_weights(monkeypatch):
    # With every worker taken for ready, their gradients are read in turn, and the run repeats.
    monkeypatch.setattr("pomdp_rl.data.streams.gradient.wait", lambda signs: signs)
    model = a3c(memory=LSTM(16), normalise_advantages=True, entropy_weight=0.05, learning_rate=7e-3)
    curriculum = Curriculum([{"delay": 0}, {"delay": 2}], steps_per_level=1000)
    trainer = fit(
        "Recall-v0",
        15_000,
        model,
        [curriculum, Evaluation(episodes=0)],
        num_envs=32,
        num_workers=2,
        steps_per_round=960,
    )
    rows = trainer.logger
    episodes = play_episodes(model, trainer.datamodule.tasks[1], 200, seed=1)
    assert fmean(episode.total_reward for episode in episodes) > 0.8  # two cues give 2/3
    assert (rows.column("env_steps")[-1], rows.column("updates")[-1]) == (15_008, 157)
    assert rows.column("train/episode_steps")[0] == 1
    assert rows.column("train/episode_steps")[-1] == 3
    assert max(rows.column("train/staleness")) > 0
    assert load_policy("checkpoints/last.ckpt").act([0, 1, 0]) in range(3)


def test_no_worker_waits_for_another_and_none_outlives_the_run():
    class FreezeOne(Callback):
        def on_train_batch_end(self, trainer, model, outputs, batch, index):
            if self.frozen is None and len(pids := worker_pids()) == 2:
                self.frozen, self.since = psutil.Process(min(pids)), trainer.global_step
                self.frozen.suspend()
            elif self.frozen and trainer.global_step == self.since + 10:
                raise KeyError("ten updates from the other worker alone")

        frozen = None

    with pytest.raises(KeyError, match="ten updates"):
        fit("Faulty-v0", 10**6, a3c(), [FreezeOne()], num_workers=2)
    assert os.getpid() not in worker_pids()
    assert not any(map(psutil.pid_exists, worker_pids()))


def test_a_workers_continuous_gradient_reaches_every_weight():
    class Keep(Callback):
        def on_train_start(self, trainer, model):
            first.extend(weight.clone() for weight in model.parameters())

    first, model = [], a3c()
    fit("Pendulum-v1", 24, model, [Keep()], num_workers=1)
    assert not any(map(torch.equal, first, model.parameters()))


def test_running_statistics_gather_every_workers_steps_and_reach_the_workers():
    model = a3c(normalise_observations=True, normalise_values=True, gamma=0)
    episodes = [([100, 300, 0], [50, 70], "terminated")]
    rows = fit("Scripted-v0", 960, model, env_kwargs={"episodes": episodes}, num_workers=2).logger
    for scale, mean, deviation in (model.preprocess.numbers, 200, 100), (model.value_scale, 60, 10):
        found = [float(x) for x in (scale.count, scale.mean, scale.deviation)]
        assert found == pytest.approx([960, mean, deviation], rel=1e-4)
    decision = Player(model, 1, 0)(torch.tensor([[300.0]]), torch.tensor([True]))
    assert decision["value"].item() == pytest.approx(70, abs=4)
    assert rows.column("loss/v")[-1] < 0.2


def test_a_workers_fault_stops_the_run():
    with pytest.raises(UserError, match="Faulty-v0 at step 3 of an episode: The reward is nan"):
        fit("Faulty-v0", 640, a3c(), env_kwargs={"fault": "nan"}, num_workers=1)
    assert not any(map(psutil.pid_exists, worker_pids()))
