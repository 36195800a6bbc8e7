"""Environments that are ordinary, but unlike the bundled ones."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pomdp_rl import load_policy
from pomdp_rl.callbacks import Evaluation
from tests.defaults.conftest import AWKWARD, LAST, QUIET, saved, score_in
from tests.support.awkward import SharedScreen
from tests.support.paths import MISSIONS
from tests.support.training import fit as fit_in_python

SHORT_ROUNDS = "--model.rollout_steps 16 --data.steps_per_round 16 --evaluation.every_steps 16"


def test_without_a_display_the_agent_gets_its_pixels(fit, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    assert fit("dqn", 4000, env="Drawn")["success_rate"] == 1
    assert os.environ.get("SDL_VIDEODRIVER") in (None, "offscreen")


def test_other_keys_of_info_mean_nothing(fit):
    assert 0.4 < fit("ppo", 64, env="Talkative")["success_rate"] < 0.6


@pytest.mark.parametrize("white", [1.0, 255.0])
def test_frames_rendered_as_floats_are_filmed(fit, white):
    fit("ppo", 64, env="Drawn", white=white)
    [video] = Path("run/videos").iterdir()
    assert np.array(Image.open(video).convert("RGB"))[100, 100].tolist() == [255, 0, 0]


def test_none_is_closed_while_others_are_in_use_and_all_are_in_the_end(fit):
    fit("ppo", 64, SHORT_ROUNDS, "--data.num_envs 1", env="SharedScreen")
    assert len([*Path("run/videos").iterdir()]) == 4
    assert SharedScreen.copies == 0


@pytest.mark.parametrize(
    ("config", "more"),
    [
        ("ppo", ""),
        ("ppo", "--curriculum.levels [{task:1},{task:2}] --curriculum.steps_per_level 24"),
        pytest.param("a3c", "--data.num_workers 1", marks=pytest.mark.xdist_group("workers")),
    ],
    ids=["alone", "with levels", "in a worker"],
)
def test_one_of_which_a_single_copy_can_be_open(cli, config, more):
    cli(
        f"fit --config {config} --total_steps 32 --data.env {AWKWARD}:Robot-v0 --data.num_envs 1",
        f"--run_dir run --evaluation.episodes 3 {QUIET} {SHORT_ROUNDS}",
        [word.replace(":", ": ") for word in more.split()],
    )
    cli(f"test --ckpt_path {LAST}")
    for name in ("summary", "test"):
        report = json.loads(Path(f"run/{name}.json").read_text())
        assert report["env_steps"] == 32
        assert {score["episodes"] for score in report["evaluation"].values()} == {3}
    assert len([*Path("run/videos").iterdir()]) >= 2
    assert not Path("robot").exists()


def test_trained_weights_are_saved_before_anything_else_can_fail(fit):
    with pytest.raises(AssertionError, match="the last round's hook"):
        fit("ppo", 64, f"--trainer.callbacks [{AWKWARD}.FailsAtTheEnd]")
    assert (saved()["pomdp_rl"]["env_steps"], saved()["global_step"]) == (64, 6)


def test_and_before_each_evaluation(fit, monkeypatch):
    monkeypatch.setattr("pomdp_rl.evaluation.episodes.play", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit("ppo", 64, SHORT_ROUNDS, "--data.num_envs 1")
    assert saved()["pomdp_rl"]["env_steps"] == 16


def test_keywords_that_must_be_tuples_or_text(fit, cli):
    keywords = {"plain": [{"tuple": [1, 2]}], "typed": [3, 4], "default": "(5, 6)", "text": "007"}
    fit("ppo", 64, env="Tupled", **keywords)
    cli(f"test --ckpt_path {LAST}")
    cli(f"fit --ckpt_path {LAST} --total_steps 128")
    assert score_in("run/test.json")["episodes"] == 200


def test_tuples_given_in_python_come_back_from_a_checkpoint(cli):
    keywords = {"plain": [(1, 2)], "typed": (3, 4), "default": (5, 6), "text": "007"}
    fit_in_python("Tupled-v0", 64, callbacks=[Evaluation(episodes=0)], env_kwargs=keywords)
    assert load_policy("checkpoints/last.ckpt").make_env().spec.kwargs == keywords
    assert "Tupled-v0" in cli("test --ckpt_path checkpoints/last.ckpt").out


@pytest.mark.parametrize("env", ["OldReset", "OldStep", "OldClass"])
def test_the_old_gym_api_is_named(fit, env):
    assert "written for the old gym" in fit("ppo", 64, env=env, status=2)


@pytest.mark.parametrize("space", ["observation_space", "action_space"])
def test_a_vast_space_is_refused(fit, space):
    assert "100,000,000" in fit("ppo", 64, env="Vast", space=space, status=2)


def test_a_checkpoint_plays_the_mission_that_it_was_trained_on(cli):
    shutil.copy(MISSIONS / "basic.xml", "mine.xml")
    cli(
        f"fit --config ppo --total_steps 64 --run_dir run --evaluation null {QUIET}",
        "--data.env pomdp_rl/Mission-v0 --data.env_kwargs.xml mine.xml --data.env_kwargs.size 8",
    )
    test = f"test --ckpt_path {LAST} --evaluation.episodes 3"
    before = cli(test).out
    Path("mine.xml").write_text(Path("mine.xml").read_text().replace('"-0.01"', '"-0.5"'))
    assert cli(test).out == before != cli(test, "--data.env_kwargs.xml mine.xml").out
    env = load_policy(LAST).make_env()
    env.reset(seed=0)
    assert env.step(2)[1] == pytest.approx(-0.01)
    shutil.rmtree("run/missions")
    assert "mine.xml has changed or gone" in cli(test, status=2).err
