"""Users' own environments, modules and machines, under default settings."""

import json
from pathlib import Path

import pytest
import torch

AWKWARD = "tests.support.awkward"
LAST = "run/checkpoints/last.ckpt"
QUIET = "--wandb.mode disabled --trainer.enable_progress_bar false"


def saved(path=LAST):
    return torch.load(path, weights_only=True)


def score_in(path):
    [score] = json.loads(Path(path).read_text())["evaluation"].values()
    return score


@pytest.fixture
def fit(cli):
    """Trains a bundled config on an awkward environment, and returns its final score."""

    def run(config, steps, *more, env="Signal", folder="run", status=0, **keywords):
        run.output = cli(
            f"fit --config {config} --total_steps {steps} --run_dir {folder} {QUIET}",
            f"--data.env {AWKWARD}:{env}-v0 --evaluation.episodes 200",
            ["--data.env_kwargs", json.dumps(keywords)],
            *more,
            status=status,
        )
        return run.output.err if status else score_in(f"{folder}/summary.json")

    return run
