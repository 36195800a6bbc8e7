"""Whatever a resume is asked to do, the earlier run loses nothing."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from pomdp_rl.checkpoints import replay_files
from pomdp_rl.data import EnvDataModule
from tests.support.faults import fault

FIT = "fit --config tiny.yaml --run_dir run --evaluation.videos false"
RESUME = "fit --ckpt_path run/checkpoints/last.ckpt --total_steps 320"
RIVAL = "[{class_path: pomdp_rl.callbacks.LearningRateDecay, learning_rate: 0.1}]"


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_an_older_checkpoint_or_another_task_branches(cli):
    cli(FIT, "--total_steps 128")
    shutil.copy("run/checkpoints/last.ckpt", "run/checkpoints/older.ckpt")
    cli(RESUME, "--total_steps 192")
    before = files("run")
    cli("fit --ckpt_path run/checkpoints/older.ckpt")
    cli(RESUME, "--data.env_kwargs.movement held")
    assert files("run") == before
    assert len(list(Path("runs").glob("*/summary.json"))) == 2


def test_a_checkpoint_beside_a_users_config_leaves_it_alone(cli):
    cli(FIT)
    shutil.copy("run/checkpoints/last.ckpt", "last.ckpt")
    Path("config.yaml").write_text(mine := "extends: tiny.yaml  # mine\ntotal_steps: 320\n")
    cli("fit --ckpt_path last.ckpt")
    assert Path("config.yaml").read_text() == mine


def test_a_changed_config_keeps_the_earlier_one(cli):
    cli(FIT)
    earlier = Path("run/config.yaml").read_text()
    cli(RESUME)
    assert Path("run/config_until_step_256.yaml").read_text() == earlier
    assert "total_steps: 320" in Path("run/config.yaml").read_text()


def test_a_refused_resume_changes_nothing(cli):
    cli(FIT)
    before = files("run")
    for arguments, message in [
        (["--trainer.callbacks", RIVAL], "adds its own LearningRateDecay"),
        ("--model.advantage_head false", "advantage_head to stay True"),
        ("--model.normalise_pixels true", "normalise_pixels to stay False"),
        ("--data.frame_padding zeros", "frame_padding to stay repeat"),
        ("--trainer.max_epochs 4", "trainer.max_epochs"),
        ("--trainer.max_steps 3", "trainer.max_steps"),
        ("--ckpt_path run/checkpoints", "no checkpoint at run"),
    ]:
        assert message in cli(RESUME, arguments, status=2).err
        assert files("run") == before


@pytest.mark.parametrize("separator", [",", ";"])
def test_metrics_saved_by_a_spreadsheet(cli, separator):
    cli(FIT)
    path = Path("run/metrics.csv")
    saved = f"\ufeff{path.read_text()},,,,\n".replace(",", separator)
    path.write_text(saved)
    cli(RESUME)
    assert len(path.read_text().splitlines()) == 1 + 5


def test_a_signal_after_the_last_round_leaves_a_finished_run(cli, monkeypatch):
    """It could not be resumed, so it would never have a summary."""
    end_round = EnvDataModule.end_round

    def signalled(data):
        if data.clock.finished:
            signal.raise_signal(signal.SIGTERM)
        end_round(data)

    monkeypatch.setattr(EnvDataModule, "end_round", signalled)
    assert "Resume it" not in cli(FIT).err
    assert json.loads(Path("run/summary.json").read_text())["evaluation"]


def test_a_limit_lowered_to_within_the_open_round_is_refused(cli):
    cli(FIT, fault(3, "SIGTERM"), status=143)
    before = files("run")
    assert "already trained for 128" in cli(RESUME, "--total_steps 100", status=2).err
    assert files("run") == before


def test_a_checkpoint_with_fewer_updates_on_the_same_steps_branches(cli):
    cli(FIT, "--trainer.max_steps 7")
    shutil.copy("run/checkpoints/last.ckpt", "run/checkpoints/earlier.ckpt")
    cli("fit --ckpt_path run/checkpoints/last.ckpt --trainer.max_steps -1")
    before = files("run")
    cli("fit --ckpt_path run/checkpoints/earlier.ckpt")
    assert files("run") == before


def test_a_damaged_replay_file_is_refused_before_anything_changes(cli, monkeypatch):
    monkeypatch.setattr(replay_files, "FILE_BYTES", 1)
    cli(FIT, fault(2, "SIGTERM"), status=143)
    next(Path("run/checkpoints/replay").iterdir()).write_bytes(b"PK")
    before = files("run")
    assert "is damaged" in cli(RESUME, status=2).err
    assert files("run") == before


def test_a_run_cut_twice_on_the_same_steps_is_evaluated_again(cli):
    cli(FIT, "--data.updates_per_round 4 --trainer.max_steps 1")
    cli(RESUME, "--trainer.max_steps 2")
    assert json.loads(Path("run/summary.json").read_text())["evaluation"]


def test_max_steps_is_compared_with_the_optimisers_steps(cli):
    cli(FIT, "--trainer.accumulate_grad_batches 2 --trainer.max_steps 2")
    cli(RESUME, "--trainer.max_steps 3")
