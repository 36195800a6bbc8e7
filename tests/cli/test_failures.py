"""However a run ends, it says why, and goes on from its last good checkpoint."""

import csv
import os
import signal
import threading
from pathlib import Path

import pytest
import torch
from tqdm import tqdm

from pomdp_rl.callbacks import LastCheckpoint
from pomdp_rl.checkpoints.format import KEY, read_checkpoint
from pomdp_rl.experiments import deadline, run_folder
from tests.support.faults import fault

FIT = "fit --config tiny.yaml --evaluation.videos false --measurements.window_episodes 1"
LAST = "run/checkpoints/last.ckpt"
RESUME = f"fit --ckpt_path {LAST} --trainer.callbacks []"
DQN = "fit --config dqn.yaml --run_dir run --wandb.mode disabled --data.num_envs 1"


def saved_step():
    return read_checkpoint(LAST)[KEY]["env_steps"]


def outcome(folder):
    weights = read_checkpoint(f"{folder}/checkpoints/last.ckpt")["state_dict"].values()
    with Path(folder, "metrics.csv").open() as file:
        return torch.cat([x.flatten() for x in weights]).tolist(), [*csv.DictReader(file)]


@pytest.fixture
def unbroken(copy_of_run):
    copy_of_run(FIT, "unbroken")
    return outcome("unbroken")


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGINT", 130)])
def test_a_signal_saves_in_mid_round(cli, unbroken, name, status):
    said = cli(FIT, "--run_dir run", fault(4, name), status=status).err
    assert f"Stopped by {name}. The run is saved at step 192. Resume it with --ckpt_path" in said
    assert read_checkpoint(LAST)["EnvDataModule"]["updates"] == 5
    cli(RESUME)
    assert outcome("run") == unbroken


def test_the_bar_leaves_earlier_updates_out_of_a_resumes_rate(cli, monkeypatch):
    """The third round's two updates stand for steps 128 to 192, and the first is done."""
    cli(FIT, "--run_dir run", fault(4, "SIGINT"), status=130)
    counted = []

    class Bar(tqdm):
        def close(self):
            if not self.disable:
                counted.append((self.initial, self.n))
            super().close()

    monkeypatch.setattr("pomdp_rl.callbacks.progress.tqdm", Bar)
    cli(RESUME)
    assert counted == [(192, 256)]


def test_rows_written_after_the_last_save_are_not_repeated(cli, unbroken):
    with pytest.raises(MemoryError):
        cli(FIT, "--run_dir run", fault(7, "crash"))
    assert saved_step() == 128
    with Path("run/metrics.csv").open("a") as file:
        file.write("12")  # the start of a row, as a kill may leave it
    cli(RESUME)
    assert outcome("run") == unbroken


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk(cli, unbroken):
    said = cli(FIT, "--run_dir run", fault(5, "full disk"), status=2).err
    assert f"Cannot write {LAST}: No space left on device." in said
    assert "saved at step 128" in said
    cli(RESUME)
    assert outcome("run") == unbroken


def test_a_loss_that_is_not_finite_is_never_saved(cli, unbroken):
    said = cli(FIT, "--run_dir run --checkpoint.every_seconds 0", fault(3, "nan"), status=2).err
    assert "is not finite" in said
    assert read_checkpoint(LAST)["EnvDataModule"]["updates"] == 3
    cli(RESUME)
    assert outcome("run") == unbroken


def test_a_crashing_environment_keeps_its_traceback_and_is_named(cli):
    faulty = "--data.env Faulty-v0 --data.env_kwargs.fault raise --checkpoint.every_seconds 0"
    with pytest.raises(ZeroDivisionError) as crash:
        cli(DQN, faulty)
    named, advice = crash.value.__notes__
    assert named == "The environment Faulty-v0 crashed in step()."
    assert f"saved at step {saved_step()}." in advice
    assert saved_step() in (1, 2)  # the chunk that crashed is lost


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_truncated_checkpoint_is_refused_and_nothing_is_touched(cli, copy_of_run, share):
    copy_of_run(f"{FIT} --total_steps 64")
    os.truncate(LAST, int(Path(LAST).stat().st_size * share))
    before = Path("run/metrics.csv").read_bytes()
    assert "last.ckpt is damaged" in cli(RESUME, "--total_steps 128", status=2).err
    assert Path("run/metrics.csv").read_bytes() == before
    cli("fit --ckpt_path run/checkpoints/best.ckpt --total_steps 128")
    assert saved_step() == 128


def test_a_run_that_is_still_training_cannot_be_resumed(cli, copy_of_run):
    copy_of_run(f"{FIT} --total_steps 64")
    with run_folder.locked(Path("run")):
        assert "still training" in cli(RESUME, "--total_steps 128", status=2).err


def test_a_run_killed_before_its_first_checkpoint_starts_again(cli):
    Path("run").mkdir()
    Path("run/config.yaml").write_text(cli(FIT, "--print_config").out)
    assert "already holds" in cli(FIT, "--run_dir run --seed_everything 1", status=2).err
    cli(FIT, "--run_dir run")
    assert saved_step() == 256


def test_a_run_that_hangs_after_a_signal_is_cut_off(monkeypatch, capsys):
    statuses, cut_off = [], threading.Event()
    monkeypatch.setattr(deadline, "STOP_SECONDS", 0)
    monkeypatch.setattr(os, "_exit", lambda status: (statuses.append(status), cut_off.set()))
    earlier = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with deadline.stop_deadline(LastCheckpoint()):
            signal.raise_signal(signal.SIGTERM)
            cut_off.wait(30)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert statuses == [143]
    assert "Nothing was saved." in capsys.readouterr().err
