"""Memory and disk at the end of a run, against those a tenth of the way in, with the replay full.

The run evaluates, saves and logs to W&B (offline) throughout. An argument names one algorithm.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import psutil
from lightning import Callback

from benchmarks.timing import report
from pomdp_rl.cli.main import main as command_line

TENTH = 10_240
SHARED = (
    f"--data.env pomdp_rl/Basic-v0 --total_steps {10 * TENTH} --data.steps_per_round 1024"
    " --data.batch_size 16 --evaluation.every_steps 4096 --evaluation.episodes 4"
    " --checkpoint.every_seconds 1 --wandb.mode offline --trainer.accelerator cpu"
    " --trainer.enable_progress_bar false --trainer.callbacks [__main__.Gauge]"
)
OWN = {
    "dqn": "--model.replay_steps 5000 --model.steps_per_update 64",
    "drqn": "--model.replay_steps 5000 --model.steps_per_update 256",
    "arm": "--model.cache_steps 2048 --model.td_lambda null --data.updates_per_round 8",
    "ppo": "--model.epochs 1 --model.rollout_steps 16",
}


class Gauge(Callback):
    peaks: ClassVar[dict[str, list[int]]] = {"memory": [], "checkpoints": []}

    def on_train_epoch_end(self, trainer: Any, _: Any) -> None:
        files = Path(trainer.default_root_dir, "checkpoints").rglob("*")
        self.peaks["memory"].append(psutil.Process().memory_info().rss)
        self.peaks["checkpoints"].append(sum(path.stat().st_size for path in files))


def measure(name: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command_line([*f"fit --config {name} {SHARED} {OWN[name]}".split(), "--run_dir", folder])
    ratios = {}
    for kind, sizes in Gauge.peaks.items():
        early, whole = max(sizes[: len(sizes) // 10]), max(sizes)
        print(f"{name}: {kind} peak at {early / 1e6:,.0f} MB, and then at {whole / 1e6:,.0f} MB")
        ratios[kind] = whole / early
    return report(f"{name}: memory, whole run / first tenth", ratios["memory"], at_most=1.05)


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(not measure(sys.argv[1]))
    # A process for each, since one's freed memory would hide another's growth.
    sys.exit(max(subprocess.call([sys.executable, "-m", __spec__.name, name]) for name in OWN))
