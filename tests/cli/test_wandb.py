import csv
from pathlib import Path

import pytest
import wandb

from tests.support.wandb_files import history, records, values
from tests.support.wandb_server import WandbServer

FIT = "fit --config tiny.yaml --run_dir run --wandb.mode null"
RUN = Path("run")


@pytest.fixture(autouse=True)
def fresh_wandb():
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
    assert {"curriculum/level", "policy/entropy", "evaluation/level=2/return_mean"} <= {*curves[-1]}
    filmed = [row["env_steps"] for row in history(RUN) if "videos/level=2.path" in row]
    assert filmed == [128, 256]


def test_a_resume_keeps_the_runs_identity(cli):
    cli(FIT)
    cli("fit --ckpt_path run/checkpoints/last.ckpt --total_steps 320")
    assert len({x.run.run_id for x in records(RUN) if x.HasField("run")}) == 1
    assert [x["env_steps"] for x in history(RUN) if "loss/v" in x] == [64, 128, 192, 256, 320]


def test_a_rejected_key_does_not_stop_the_run(cli, monkeypatch):
    with WandbServer() as server:
        server.status = 401
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        error = cli(FIT).err
    assert "could not start online" in error
    assert history(RUN)[-1]["env_steps"] == 256
