"""The configs of Romac and Béraud's runs."""

import csv
import json
from pathlib import Path

import pytest
import torch

from pomdp_rl.callbacks import EpsilonAnnealing
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment
from tests.support.wandb_files import history

MODELS = {"simple_dqn": (1, False), "dqn": (4, False), "drqn": (1, True)}
NAMES = [f"{model}_{task}" for model in MODELS for task in ("basic", "cliff")]


def built(name, *overrides):
    experiment = Experiment(load_config([name], overrides))
    experiment.model.build(experiment.datamodule.spec)
    return experiment.model


@pytest.mark.parametrize("name", [*NAMES, *(f"{name}_quick" for name in NAMES)])
def test_each_keeps_the_papers_inputs_and_can_duel(name):
    model = built(name, ("model.dueling", True))
    frames, remembers = MODELS[name.split("_basic")[0].split("_cliff")[0]]
    spec = model.spec
    assert (spec.frame_shape, spec.frame_stack, spec.action_history) == ((60, 60), frames, 0)
    assert frames == 1 or spec.frame_padding == "zeros"
    assert (model.state_size > 0) == remembers
    assert hasattr(model.q_network.head, "advantage")


def test_the_papers_network():
    shapes = [tuple(x.shape) for x in built("drqn_basic").q_network.parameters() if x.dim() > 1]
    convolutions = [(32, 1, 1, 6, 6), (64, 32, 6, 6), (64, 64, 4, 4)]
    assert shapes == [*convolutions, (4 * 256, 1600), (4 * 256, 256), (512, 256), (4, 512)]


def test_the_papers_exploration():
    callbacks = built("dqn_basic").own_callbacks
    (schedule,) = [x for x in callbacks if isinstance(x, EpsilonAnnealing)]
    values = [schedule.value_at(step) for step in (10_000, 110_000, 210_000)]
    assert values == pytest.approx([1, 0.55, 0.1])


def test_a_paper_run_makes_the_papers_measurements(cli):
    out = cli(
        "fit --config drqn_cliff --run_dir run --wandb.mode offline --data.total_episodes 100",
        "--model.warmup_steps 300 --model.steps_per_update 40 --evaluation.episodes 1",
        "--measurements.milestones [50,100] --measurements.milestone_episodes 1",
    ).out
    assert [x.split()[0] for x in out.splitlines() if "3 × 1" in x] == ["50", "100"]
    summary = json.loads(Path("run/summary.json").read_text())
    assert [result["milestone"] for result in summary["milestones"]] == [50, 100]
    assert torch.load("run/checkpoints/episode_50.ckpt")["pomdp_rl"]["algorithm"] == "DQN"
    with Path("run/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["episodes"] for row in rows if row["window/success_rate"]] == ["50", "100"]
    assert float(rows[-1]["loss/q"]) > 0
    logged = {key.split(".")[0] for row in history(Path("run")) for key in row}
    assert {"histograms/q", "histograms/q_target", "videos/pomdp_rl/CliffWalking-v0"} <= logged


def test_a_replay_that_cannot_fit_is_refused_before_anything_is_written(cli):
    error = cli("fit --config dqn_basic --run_dir run --model.replay_steps 1e10", status=2).err
    assert "needs 36,220.0 GB" in error
    assert "Lower model.replay_steps" in error
    assert not Path("run").exists()
