import csv
from pathlib import Path

import pytest
import wandb

from tests.cli import stored_runs  # noqa: F401  (registers Filmed-v0)
from tests.support.wandb_files import history, records, values

FIT = "fit --config toy.yaml --run_dir run"
TOY = """\
total_steps: 256
model: {class_path: ARM, hidden_sizes: [16]}
data: {env: Filmed-v0, num_envs: 4, steps_per_round: 64, updates_per_round: 2, batch_size: 8}
evaluation: {every_steps: 128, episodes: 2}
"""
RUN = Path("run")


@pytest.fixture(autouse=True)
def fresh_wandb(monkeypatch):
    monkeypatch.setenv("WANDB_X_SAVE_REQUIREMENTS", "false")
    Path("toy.yaml").write_text(TOY)
    wandb.teardown()


def test_without_an_account_a_run_and_its_resume_are_one_offline_run(cli):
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

    cli("fit --ckpt_path run/checkpoints/last.ckpt --total_steps 320")
    assert len({x.run.run_id for x in records(RUN) if x.HasField("run")}) == 1
    assert [x["env_steps"] for x in history(RUN) if "loss/v" in x] == [64, 128, 192, 256, 320]
