"""Every bundled config builds and trains, with only its counts made small."""

import json
from pathlib import Path

import pytest
import yaml

from pomdp_rl.experiments.config.loading import BUNDLED, load_config

SMALL = {
    "total_steps": 8,
    "data.num_envs": 1,
    "data.batch_size": 2,
    "data.steps_per_round": 8,
    "data.updates_per_round": 1,
    "data.first_round_updates": 1,
    "model.replay_steps": 8,
    "model.cache_steps": 8,
    "model.warmup_steps": 4,
    "model.steps_per_update": 4,
    "model.collect_steps": 4,
    "model.rollout_steps": 8,
    "model.epochs": 1,
    "model.value_epochs": 1,
    "model.cg_iterations": 1,
}
OFF = "--evaluation null --wandb.mode disabled --trainer.enable_progress_bar false"


def named(path):
    is_a3c = path.name.startswith("a3c")
    return pytest.param(path.name, marks=[pytest.mark.xdist_group("workers")] * is_a3c)


@pytest.mark.parametrize("name", [*map(named, sorted(BUNDLED.glob("*.yaml")))])
def test_it_trains_and_has_the_common_keys(cli, name):
    given = load_config([name])
    small = [
        f"--{key} {value}"
        for key, value in SMALL.items()
        for section, _, leaf in [key.rpartition(".")]
        if given.get(section, given).get(leaf)
    ]
    cli(f"fit --config {name} --run_dir run --data.num_workers {int('a3c' in name)}", OFF, *small)
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["env_steps"] == 8
    assert summary["updates"] > 0
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    assert {"seed_everything", "total_steps", "run_dir", "curriculum", "evaluation"} <= {*config}
    assert {"gamma", "memory"} <= {*config["model"]}
    assert {"env", "env_kwargs", "num_envs", "frame_stack", "action_history"} <= {*config["data"]}
    Path("run/checkpoints/last.ckpt").unlink()  # those of the papers' networks are large


@pytest.mark.parametrize(
    "name", ["arm_minecraft", "drqn_basic", "dqn_pong_flickering", "a2c_lstm_my_way_home", "trpo"]
)
def test_its_printed_form_reads_back(cli, name):
    printed = cli(f"fit --config {name} --print_config").out
    Path("printed.yaml").write_text(printed)
    assert cli("fit --config printed.yaml --print_config").out == printed


@pytest.mark.parametrize(
    "flags",
    [
        "--curriculum.mastery null --curriculum.review 0 --curriculum.teacher window",
        "--model.class_path pomdp_rl.algorithms.DQN --model.warmup_steps 4 "
        "--data.updates_per_round null",
    ],
    ids=["a teacher", "another algorithm"],
)
def test_the_quick_preset_sets_no_key_that_released_flags_leave_in_the_way(cli, flags):
    cli("fit --config arm_minecraft_quick --run_dir run --total_steps 8", OFF, flags)
    assert json.loads(Path("run/summary.json").read_text())["updates"] > 0
