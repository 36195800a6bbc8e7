import json
from pathlib import Path

import pytest
import torch

from pomdp_rl.callbacks import EpisodeWindows, Evaluation, Milestones, ValueHistograms
from pomdp_rl.envs.vector.batch import Episode
from pomdp_rl.evaluation.scores import over_repeats, score, score_table
from tests.support.training import fit, small_dqn, weights

# Episodes of 1, 2, 3, ... steps, which pay 1 for each.
GROWING = {"episodes": [([0] * (k + 1), [1] * k, "terminated") for k in range(1, 20)]}


def histograms():
    return [json.loads(line) for line in Path("histograms.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("model", [small_dqn, dict], ids=["DQN", "ARM"])
def test_each_window_has_a_row_at_the_step_that_ends_it(model):
    trainer = fit("Scripted-v0", 50, model(), [EpisodeWindows(3)], env_kwargs=GROWING, num_envs=1)
    keys = "env_steps", "episodes", "window/return_mean"
    rows = [[row[key] for key in keys] for row in trainer.logger.rows if keys[-1] in row]
    assert rows == [[6, 3, 2], [21, 6, 5], [45, 9, 8]]


def test_a_window_spans_a_resume():
    def train(total_steps, **settings):
        callbacks = [EpisodeWindows(3), Evaluation(episodes=0)]
        data = {"env_kwargs": GROWING, "num_envs": 1, **settings}
        return fit("Scripted-v0", total_steps, None, callbacks, **data).logger

    assert train(15).column("window/return_mean") == [2]
    assert train(17, ckpt_path="checkpoints/last.ckpt").column("window/return_mean") == [10 / 3]


def test_milestones_stop_at_their_episode_and_so_does_the_run():
    milestones = Milestones([25, 10, 400], repeats=3, episodes=20)
    model, data = (
        small_dqn(warmup_steps=0, steps_per_update=1),
        {"num_envs": 1, "total_episodes": 40},
    )
    trainer = fit("Recall-v0", 10**6, model, [milestones], env_kwargs={"delay": 1}, **data)
    assert trainer.logger.column("episodes") == [10, 25, 40]
    assert [(x["milestone"], x["env_steps"]) for x in milestones.results] == [(10, 20), (25, 50)]
    figures = milestones.results[0]["evaluation"]["Recall-v0"]
    assert (figures["repeats"], figures["episodes"]) == (3, 20)
    assert figures["success_rate_std"] > 0  # each repeat has episodes of its own
    assert torch.load("checkpoints/episode_25.ckpt")["pomdp_rl"]["env_steps"] == 50

    again, model = Milestones([25, 10], repeats=1), small_dqn(warmup_steps=0, steps_per_update=1)
    data |= {"ckpt_path": "checkpoints/episode_10.ckpt", "steps_per_round": 16}
    rows = fit("Recall-v0", 10**6, model, [again], env_kwargs={"delay": 1}, **data).logger
    assert [x["milestone"] for x in again.results] == [10, 25]
    assert rows.column("updates") == rows.column("env_steps") == [36, 50, 66, 80]


def test_measuring_never_changes_training():
    def train(*callbacks):
        return weights(fit("CartPole-v1", 400, small_dqn(), callbacks))

    measuring = EpisodeWindows(2), ValueHistograms(100), Milestones([3, 7], episodes=2)
    assert torch.equal(train(), train(*measuring))


def test_histograms_set_q_beside_its_target():
    """Nothing is learned, so Q stays 0, while every target is the reward of 5."""
    model, episodes = small_dqn(learning_rate=0.0), [([0, 0], [5], "terminated")]
    fit("Scripted-v0", 320, model, [ValueHistograms(128)], env_kwargs={"episodes": episodes})
    assert [row["env_steps"] for row in histograms()] == [128, 256, 320]
    last = histograms()[-1]
    assert (last["edges"][0], last["edges"][-1]) == (0, 5)
    assert last["q"] == [1024] + [0] * 39 == last["q_target"][::-1]


def test_a_resume_drops_the_histograms_that_it_will_replay():
    callbacks = [ValueHistograms(64), Milestones([1], repeats=1, episodes=1)]
    fit("Recall-v0", 192, None, callbacks)
    fit("Recall-v0", 128, None, [ValueHistograms(64)], ckpt_path="checkpoints/episode_1.ckpt")
    assert [row["env_steps"] for row in histograms()] == [64, 128]


def test_repeats_give_a_mean_and_a_standard_deviation():
    won, lost = Episode(0, 1.0, 10, True), Episode(0, -1.0, 40, False)
    summary = over_repeats([score([won, won]), score([won, lost]), score([lost, lost])])
    row = score_table({"a": summary}).splitlines()[1]
    assert " ".join(row.split()) == "a 3 × 2 0.000 ± 1.000 50.0% ± 50.0% 10.00 ± 0.00"
