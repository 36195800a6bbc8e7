"""Configs as people type and save them."""

from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from pomdp_rl.algorithms import DQN
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment


class OwnDQN(DQN):
    def __init__(self, patience: int = 3, widths=None, **kwargs):
        super().__init__(**kwargs)
        self.patience, self.widths = patience, widths


def experiment(text):
    Path("mine.yaml").write_text(f"extends: dqn.yaml\n{text}\n")
    return Experiment(load_config(["mine.yaml"]))


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        ("total_steps", "'2e5'", 200_000),
        ("model.hidden_sizes", "[1e2, 1_000]", [100, 1000]),
        ("data.env_kwargs.max_episode_steps", "1e3", 1000),
        ("data.env_kwargs.max_episode_steps", "'1e3'", 1000),
        ("data.env_kwargs.sutton_barto_reward", "'true'", True),
        ("trainer.max_steps", "2e5", 200_000),
        pytest.param("trainer.val_check_interval", "1.0", 1.0, id="a share stays a share"),
        ("model.double", "", False),
        ("model.n_step", "null", 1),
        ("evaluation.episodes", "null", 0),
    ],
)
def test_a_value_takes_its_keys_type(key, written, expected):
    config = experiment(f"{key}: {written}").resolved_config()
    assert repr(reduce(getitem, key.split("."), config)) == repr(expected)


def test_a_count_in_a_nested_class():
    config = experiment("model: {memory: {class_path: LSTM, size: 1e2}}").resolved_config()
    assert repr(config["model"]["memory"]["size"]) == "100"


def test_a_users_class_gets_its_nulls_and_whole_numbers():
    model = experiment(
        f"model: {{class_path: {__name__}.OwnDQN, patience: null, widths: [1e2]}}"
    ).model
    assert repr((model.patience, model.widths)) == "(None, [100])"


def test_shared_keywords_are_those_of_the_levels_environment():
    levels = "curriculum: {levels: [{id: MountainCar-v0}], steps_per_level: 64}"
    (task,) = experiment(f"{levels}\ndata.env_kwargs.goal_velocity: 0.5").datamodule.tasks
    assert task.make().unwrapped.goal_velocity == 0.5


def test_text_that_yaml_would_misread():
    Path("a.yaml").write_text("run_dir: 010\nwandb: {name: no}\ntrainer: {max_time: 1:00:00:00}")
    assert load_config(["a.yaml"]) == {
        "run_dir": "010",
        "wandb": {"name": "no"},
        "trainer": {"max_time": "1:00:00:00"},
    }


def test_a_windows_file_trains_in_folders_with_spaces_and_accents(cli):
    Path("mes essais").mkdir()
    text = "extends: arm.yaml\r\ntotal_steps: 6.4e1\r\nrun_dir: l'été 1\r\nevaluation:\r\n"
    Path("mes essais/déjà vu.yaml").write_bytes(text.encode("utf-8-sig"))
    cli(["fit", "--config", "mes essais/déjà vu.yaml"], "--wandb.mode disabled")
    assert load_config(["l'été 1/config.yaml"])["total_steps"] == 64
    assert Path("l'été 1/checkpoints/last.ckpt").is_file()
