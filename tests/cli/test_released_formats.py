"""Run folders written by earlier releases, with what those releases answered.

Each is ``tests/formats/FORMAT/NAME``; ``tests/formats/make.py`` writes those of a new format.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from numpy.testing import assert_allclose

from pomdp_rl.checkpoints.migrations import migrate_rows
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment
from pomdp_rl.experiments.report.pooling import compare
from pomdp_rl.experiments.report.saved_run import read_run
from pomdp_rl.experiments.run_folder import config_text
from pomdp_rl.spaces.spec import AgentSpec
from tests.formats.make import LAST, actions, values
from tests.support.paths import ROOT

FOLDERS = sorted((ROOT / "tests" / "formats").glob("[0-9]*/*/"))
each_folder = pytest.mark.parametrize(
    "folder", FOLDERS, ids=lambda x: f"format {x.parent.name}, {x.name}"
)


def stored(name):
    return json.loads(Path(f"run/{name}.json").read_text())


@each_folder
def test_a_report_takes_a_new_run_of_its_config_for_the_same_method(folder):
    shutil.copytree(folder, "run")
    today = Experiment(load_config(["run/config.yaml"])).resolved_config()
    Path("run/config.yaml").write_text(config_text(today))
    [comparison], _ = compare([read_run(folder), read_run(Path("run"))])
    assert len(comparison.methods) == 1


@each_folder
def test_it_acts_and_scores_as_it_did_and_resumes_in_its_folder(cli, folder, caplog):
    shutil.copytree(folder, "run")
    description = torch.load(LAST, weights_only=True)["pomdp_rl"]
    assert description["format_version"] == int(folder.parent.name)

    # Processors differ in the last digits.
    assert_allclose(actions(LAST), stored("actions"), atol=1e-4)
    figures = values(LAST)
    for name, expected in stored("values").items():
        assert_allclose(figures[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)

    scores = stored("test")["evaluation"]
    Path("run/test.json").unlink()
    cli(f"test --ckpt_path {LAST}")
    for task, expected in scores.items():
        score = stored("test")["evaluation"][task]
        assert score["episodes"] == expected["episodes"]
        assert score["return_mean"] == pytest.approx(expected["return_mean"], rel=1e-3)

    before = stored("summary")
    steps = before["env_steps"] + 64
    cli(f"fit --ckpt_path {LAST} --total_steps {steps} --trainer.max_steps -1")
    assert ("start afresh" in caplog.text) == (description["format_version"] < 3)
    assert stored("summary")["env_steps"] == steps
    assert stored("summary")["updates"] > before["updates"]


def test_format_3s_packed_observations_are_split_into_their_parts():
    space = Dict(picture=Box(0, 255, (1, 2, 3), np.uint8), speed=Box(-9, 9, (1,)))
    spec = AgentSpec(space, Discrete(2), image_layout="channels_last")
    packed = torch.tensor([*np.float32([1.5]).view(np.uint8), 1, 2, 3, 4, 5, 6], dtype=torch.uint8)
    old = {"start": 0, "columns": {"observation": packed[None]}, "after_truncation": {0: packed}}
    rows = migrate_rows(old, spec, has_values=False)
    expected = {"vector": [1.5], "image_0": [[[1, 2, 3], [4, 5, 6]]]}
    assert {key: x[0].tolist() for key, x in rows["columns"].items()} == expected
    assert {key: x.tolist() for key, x in rows["after_truncation"][0].items()} == expected
