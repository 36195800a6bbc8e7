import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import wandb

from tests.support.toy_envs import Careless
from tests.support.wandb_files import history, records, values
from tests.support.wandb_server import WandbServer

FIT = "fit --config toy.yaml --run_dir run"
TOY = """\
total_steps: 256
model: {class_path: ARM, hidden_sizes: [16]}
data: {env: Filmed-v0, num_envs: 4, steps_per_round: 64, updates_per_round: 2, batch_size: 8}
evaluation: {every_steps: 128, episodes: 2}
"""
RUN = Path("run")


class Filmed(Careless):
    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


gymnasium.register("Filmed-v0", Filmed, disable_env_checker=True)


@pytest.fixture(autouse=True)
def fresh_wandb(time_out_when):
    Path("toy.yaml").write_text(TOY)
    wandb.teardown()
    yield
    wandb.teardown()


def test_without_an_account_the_run_is_logged_offline(cli):
    assert cli(FIT).err.count("W&B: not logged in, so this run is logged offline") == 1

    stored = records(RUN)
    (run,) = [record.run for record in stored if record.HasField("run")]
    assert values(run.config.update)["data"]["steps_per_round"] == 64
    axes = [(x.metric.glob_name, x.metric.step_metric) for x in stored if x.HasField("metric")]
    assert [axis for glob, axis in axes if glob == "*"][-1] == "env_steps"

    curves = [row for row in history(RUN) if "loss/v" in row]
    with (RUN / "metrics.csv").open() as file:
        for logged, row in zip(curves, csv.DictReader(file), strict=True):
            assert logged.items() >= {key: float(x) for key, x in row.items() if x}.items()
    assert {"policy/entropy", "evaluation/Filmed-v0/return_mean"} <= {*curves[-1]}
    filmed = [row["env_steps"] for row in history(RUN) if "videos/Filmed-v0.path" in row]
    assert filmed == [128, 256]


def test_a_resume_keeps_the_runs_identity(cli):
    cli(FIT)
    cli("fit --ckpt_path run/checkpoints/last.ckpt --total_steps 320")
    assert len({x.run.run_id for x in records(RUN) if x.HasField("run")}) == 1
    assert [x["env_steps"] for x in history(RUN) if "loss/v" in x] == [64, 128, 192, 256, 320]


def test_a_long_name_and_group_are_cut_to_what_the_service_takes(cli, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_GROUP", "é" * 129)
    cli(FIT, f"--total_steps 64 --evaluation null --wandb.name {'n' * 200}")
    (run,) = [record.run for record in records(RUN) if record.HasField("run")]
    assert (len(run.run_group), len(run.display_name)) == (128, 128)


def test_a_rejected_key_does_not_stop_the_run(cli, monkeypatch):
    with WandbServer() as server:
        server.status = 401
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        error = cli(FIT).err
    assert "could not start online" in error
    assert history(RUN)[-1]["env_steps"] == 256
