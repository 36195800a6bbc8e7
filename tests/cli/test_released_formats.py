"""Run folders written by earlier releases, with the actions that those releases chose."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pomdp_rl import load_policy
from tests.support.paths import ROOT

FOLDERS = sorted((ROOT / "tests" / "formats").glob("*/*"))
LAST = "run/checkpoints/last.ckpt"


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda x: f"format {x.parent.name}, {x.name}")
def test_it_acts_as_it_did_is_tested_and_resumes_in_its_folder(cli, folder):
    shutil.copytree(folder, "run")
    policy, random = load_policy(LAST, seed=0), np.random.default_rng(0)
    space = policy.make_env().observation_space

    def observation():
        is_image = len(space.shape) > 1
        values = (
            random.random(space.shape) * 255 if is_image else random.normal(size=space.shape) * 5
        )
        return values.astype(space.dtype)

    expected = json.loads(Path("run/actions.json").read_text())
    assert [policy.act(observation()) for _ in expected] == expected
    assert "return" in cli(f"test --ckpt_path {LAST}").out
    cli(f"fit --ckpt_path {LAST} --total_steps 192")
    assert json.loads(Path("run/summary.json").read_text())["env_steps"] == 192
