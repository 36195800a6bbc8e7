"""Kill a run with SIGKILL at 20 random moments, every third during a save, and resume it each time.

It must end with the weights and the metrics of a run that was left alone. An argument gives the
number of ranks.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback

from benchmarks.timing import report
from pomdp_rl.checkpoints.format import KEY, read_checkpoint

KILLS, INTERVAL_SECONDS, ROUND = 20, 2, 512
SETTINGS = (
    "--config dqn.yaml --data.env pomdp_rl/Basic-v0 --model.replay_steps 4000"
    f" --model.steps_per_update 16 --data.steps_per_round {ROUND} --evaluation.every_steps 4096"
    " --evaluation.episodes 4 --evaluation.videos false --model.learning_rate_decay_fraction 0"
    f" --checkpoint.every_seconds {INTERVAL_SECONDS} --wandb.mode disabled"
    " --trainer.accelerator cpu --trainer.enable_progress_bar false"
    " --trainer.callbacks [benchmarks.kills.Announce]"
)


class Announce(Callback):
    has_spoken = False

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if not self.has_spoken:
            Path(trainer.default_root_dir, "training").touch()
        self.has_spoken = True


def fit(folder: Path, total_steps: int, ranks: int) -> subprocess.Popen[bytes]:
    last = folder / "checkpoints" / "last.ckpt"
    where = ["--run_dir", folder, *(["--ckpt_path", last] if last.exists() else [])]
    arguments = f"run.py fit {SETTINGS} --total_steps {total_steps} --trainer.devices {ranks}"
    return subprocess.Popen([sys.executable, *arguments.split(), *where], stdout=subprocess.DEVNULL)


def wait_for(condition: Callable[[], bool], run: subprocess.Popen[bytes]) -> None:
    while not condition():
        assert run.poll() is None, "the run ended by itself"
        time.sleep(0.001)


def kill_once(folder: Path, ranks: int, delay: float, during_a_save: bool) -> tuple[float, bool]:
    """The seconds of training that were lost, and whether a file was being written."""
    marker, checkpoints = folder / "training", folder / "checkpoints"

    def is_writing() -> bool:
        drafts = [*checkpoints.glob("**/*.draft")]
        return any(path not in stale for path in drafts)

    marker.unlink(missing_ok=True)
    run = fit(folder, 10**9, ranks)
    wait_for(marker.exists, run)
    time.sleep(delay)
    stale = [*checkpoints.glob("**/*.draft")]  # an earlier kill's, or those of a save under way
    if during_a_save:
        wait_for(lambda: not any(path.exists() for path in stale), run)
        stale.clear()
        wait_for(is_writing, run)
    run.kill()
    killed_at = time.time()
    run.wait()
    saves = [path.stat().st_mtime for path in (marker, checkpoints / "last.ckpt") if path.exists()]
    return killed_at - max(saves), is_writing()


def outcome(folder: Path) -> tuple[list[float], str]:
    weights = read_checkpoint(folder / "checkpoints" / "last.ckpt")["state_dict"].values()
    return torch.cat([x.flatten() for x in weights]).tolist(), (folder / "metrics.csv").read_text()


def main(ranks: int = 1) -> bool:
    draws = random.Random(0)
    with tempfile.TemporaryDirectory() as root:
        killed, alone = Path(root, "killed"), Path(root, "alone")
        kills = [
            kill_once(killed, ranks, draws.uniform(0, 2 * INTERVAL_SECONDS), number % 3 == 2)
            for number in range(KILLS)
        ]
        reached = read_checkpoint(killed / "checkpoints" / "last.ckpt")[KEY]["env_steps"]
        total_steps = (reached // ROUND + 2) * ROUND
        for folder in killed, alone:
            assert fit(folder, total_steps, ranks).wait() == 0
        is_same = outcome(killed) == outcome(alone)
    print(f"{KILLS} kills in {total_steps:,} steps, {sum(x for _, x in kills)} during a write")
    print(f"weights and metrics.csv are {'those' if is_same else 'NOT those'} of a run left alone")
    # A kill during a save also loses the time that the save had taken.
    lost = max(seconds for seconds, _ in kills) / INTERVAL_SECONDS
    return report("most intervals lost", lost, at_most=1.2) and is_same


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
