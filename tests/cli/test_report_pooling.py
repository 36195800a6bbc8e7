"""Which runs count as independent seeds of one method."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.cli.stored_runs import (  # noqa: F401  (no_plots is a fixture)
    edit_config,
    edit_summary,
    make_run,
    no_plots,
    table,
)

pytestmark = pytest.mark.usefixtures("no_plots")

WHOLE = [(10, 0, 1), (20, 0, 1), (30, 0, 1)]
SMALL = """\
total_steps: 192
model: {class_path: PPO, hidden_sizes: [4], rollout_steps: 16}
data: {env: CartPole-v1, num_envs: 4, steps_per_round: 10}
evaluation: {episodes: 1, max_episode_steps: 5, videos: false}
wandb: {mode: disabled}
"""


def seed(number, final, rows=WHOLE):
    return make_run(f"m/seed_{number}", number, final, rows)


def branch(number, final, first_seed):
    folder = seed(number, final, WHOLE[1:])
    (folder / "origin.json").write_text(json.dumps({"first_seed": first_seed, "env_steps": 10}))
    return folder


def finals():
    names = "method", "steps", "seeds", "mean return"
    return [tuple(row[x] for x in names) for row in table("task_1_final")]


def test_real_runs_that_were_cut_or_branched_are_not_pooled(cli):
    Path("small.yaml").write_text(SMALL)
    fit = "fit --config small --run_dir"
    cli(fit, "runs/m/seed_0")
    cli(fit, "runs/m/seed_1 --seed_everything 1 --trainer.max_epochs 1")
    cli(
        fit,
        "runs/m/seed_2 --seed_everything 2 --trainer.max_epochs -1 --ckpt_path",
        "runs/m/seed_1/checkpoints/last.ckpt",
    )
    Path("runs/m/seed_2/origin.json").unlink(missing_ok=True)  # as in earlier releases
    said = cli("report runs --out r.html").err
    assert [x[:3] for x in finals()] == [
        ("m", "192", "1"),
        ("m, cut short by trainer.max_epochs=1", "64", "1"),
        ("m, from an unknown checkpoint", "192", "1"),
    ]
    note = "seed_1 is not pooled with the other seeds: cut short by trainer.max_epochs=1."
    assert note in said
    assert note in Path("r.html").read_text()


@pytest.mark.parametrize(("key", "limit"), [("max_steps", 5), ("max_time", "00:01:00:00")])
def test_a_limit_sets_apart_only_the_runs_that_it_cut(cli, key, limit):
    seed(0, 1)
    limited = [seed(1, 3), seed(2, 5, WHOLE[:1]), seed(3, 7, WHOLE[:2]), seed(4, None, WHOLE[:1])]
    for folder in limited:
        edit_config(folder, {f"trainer.{key}": limit})
    edit_summary(limited[1], env_steps=10)
    edit_summary(limited[2], env_steps=20)
    cli("report runs --out r.html")
    cut = f"m, cut short by trainer.{key}={limit}"
    assert finals() == [("m", "30", "2", "2.0"), (cut, "15", "2", "6.0")]
    states = [x["state"] for x in table("task_1_runs") if x["method"] == cut]
    assert states == ["cut short", "cut short", "unfinished"]


def test_a_summary_from_before_a_limit_was_raised_is_not_final(cli):
    folder = seed(0, 1, WHOLE[:1])
    edit_summary(folder, env_steps=10)
    edit_config(folder, {"trainer.max_epochs": 1}, "config_until_step_10.yaml")
    edit_config(folder, {"trainer.max_epochs": 2})
    cli("report runs --out r.html")
    assert [x["state"] for x in table("task_1_runs")] == ["unfinished"]


def test_seeds_that_a_callback_ended_early_are_not_dropped(cli):
    """They are a method's best, if it stops at a goal."""
    early = seed(0, 9, WHOLE[:1])
    edit_summary(early, env_steps=10)
    for folder in (early, seed(1, 1)):
        edit_config(folder, {"trainer.callbacks": [{"class_path": "mine.StopWhenGood"}]})
    cli("report runs --out r.html")
    assert finals() == [("m", "20", "2", "5.0")]


def test_branches_of_one_run_count_once(cli):
    seed(0, 1)
    branch(5, 2, first_seed=0)
    branch(6, 100, first_seed=0)
    branch(7, 4, first_seed=1)
    said = cli("report runs --out r.html").err
    assert finals() == [
        ("m", "30", "1", "1.0"),
        ("m, from a checkpoint at step 10", "30", "2", "3.0"),
    ]
    assert "seed_6 is left out. It repeats seed 0" in said


def test_a_branch_that_keeps_its_first_config_stands_for_its_first_seed(cli):
    seed(0, 1)
    for folder in (branch(5, 100, first_seed=0), branch(6, 3, first_seed=1)):
        shutil.copy(folder / "config.yaml", folder / "config_until_step_10.yaml")
    assert "seed_5 is left out. It repeats seed 0" in cli("report runs --out r.html").err
    assert finals() == [("m", "30", "2", "2.0")]


def test_branches_of_an_earlier_release_are_never_pooled(cli):
    seed(1, 1, WHOLE[1:])
    seed(2, 2, WHOLE[2:])
    cli("report runs --out r.html")
    assert [x[2] for x in finals()] == ["1", "1"]


def test_a_seed_is_the_one_that_a_run_began_with(cli):
    seed(0, 1)
    edit_config(seed(1, 100), {"seed_everything": 0}, "config_until_step_10.yaml")
    edit_config(seed(2, 100), {"seed_everything": 0, "data.seed": 0})
    edit_config(seed(3, 3), {"data.seed": 0})  # its first weights are its own
    cli("report runs --out r.html")
    assert finals() == [("m", "30", "2", "2.0")]


@pytest.mark.parametrize(
    ("earlier", "decay", "methods"),
    [
        ({"model.gamma": 0.5}, 0, ["m", "m, model.gamma=0.5 until step 10"]),
        ({"wandb.mode": "offline", "total_steps": 10}, 0, ["m"]),
        pytest.param({"total_steps": 20}, 0.5, ["m"], id="raised before the decay, at 10"),
        pytest.param({"total_steps": 18}, 0.5, ["m", "m, total_steps=18 until step 10"], id="at 9"),
    ],
)
def test_settings_that_changed_at_a_resume(cli, earlier, decay, methods):
    for folder in (seed(0, 1), seed(1, 2)):
        edit_config(folder, {"model.learning_rate_decay_fraction": decay})
    edit_config(folder, earlier, "config_until_step_10.yaml")
    cli("report runs --out r.html")
    assert [x[0] for x in finals()] == methods


@pytest.mark.parametrize(
    ("written", "methods"),
    [
        pytest.param({"model.sequence_length": 16, "model.hidden_sizes": [256]}, 1, id="defaults"),
        pytest.param({"data.reward_sign": False, "data.replay_storage": "memmap"}, 1, id="data"),
        pytest.param({"model.sequence_length": 8}, 2, id="another value"),
        pytest.param({"model.tau": None}, 2, id="null is a value"),
    ],
)
def test_a_missing_key_counts_as_todays_default(cli, written, methods):
    for folder in (seed(0, 1), seed(1, 2)):  # it passes these keys on to ARM
        edit_config(folder, {"model.class_path": "pomdp_rl.algorithms.ContinuousARM"})
    edit_config(folder, written)
    cli("report runs --out r.html")
    assert len(finals()) == methods


def test_a_resume_that_writes_out_a_default_changes_nothing(cli):
    seed(0, 1)
    edit_config(resumed := seed(1, 2), {}, "config_until_step_10.yaml")
    edit_config(resumed, {"model.sequence_length": 16})
    cli("report runs --out r.html")
    assert finals() == [("m", "30", "2", "1.5")]


def test_runs_of_one_release_need_no_signature(cli, monkeypatch):
    """Reading one imports torch, which takes seconds."""
    monkeypatch.setitem(sys.modules, "pomdp_rl.algorithms", None)
    seed(0, 1)
    edit_config(seed(1, 2), {"model.class_path": "pomdp_rl.algorithms.PPO", "model.clip": 0.1})
    cli("report runs --out r.html")
    assert len(finals()) == 2
