"""Run folders written by hand or on a toy, and the tables that ``report --out r.html`` makes."""

import csv
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml

from tests.support.toy_envs import Careless


class Filmed(Careless):
    def __init__(self, level=1, **keywords):
        super().__init__(**keywords)

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


gymnasium.register("Filmed-v0", Filmed, disable_env_checker=True)


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr("pomdp_rl.experiments.report.page.plot", lambda *_: {"png": b""})


def make_run(name, seed=0, final=None, rows=(), gamma=0.9, env="pomdp_rl/Basic-v0", **keywords):
    """``rows`` are steps, return and level. Without a ``final`` return it is unfinished."""
    (folder := Path("runs", name)).mkdir(parents=True)
    config = {
        "seed_everything": seed,
        "total_steps": 30,
        "model": {"class_path": "pomdp_rl.algorithms.ARM", "gamma": gamma},
        "data": {"env": env, "env_kwargs": keywords, "steps_per_round": 10},
    }
    (folder / "config.yaml").write_text(yaml.dump(config))
    lines = ["env_steps,train/return_mean,curriculum/level", *(",".join(map(str, x)) for x in rows)]
    (folder / "metrics.csv").write_text("\n".join(lines) + "\n")
    if final is not None:
        score = {"return_mean": final, "success_rate": final / 10, "steps_per_success": None}
        milestones = [{"milestone": 5000, "evaluation": {env: score}}]
        summary = {"env_steps": 30, "episodes": 3, "evaluation": {env: score}}
        (folder / "summary.json").write_text(json.dumps(summary | {"milestones": milestones}))
    return folder


def edit_config(folder, changes, save_as="config.yaml"):
    """``changes`` are by dotted key."""
    config = yaml.safe_load((folder / "config.yaml").read_text())
    for key, value in changes.items():
        section, _, name = key.rpartition(".")
        (config.setdefault(section, {}) if section else config)[name] = value
    (folder / save_as).write_text(yaml.dump(config))


def edit_summary(folder, **changes):
    path = folder / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def table(name):
    with Path(f"r_files/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]
