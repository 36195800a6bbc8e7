"""Train in this process, into folders that a second command keeps or resumes."""

import csv
import json
import time
from pathlib import Path
from typing import NamedTuple

from pomdp_rl.experiments.config.loading import load_config, split_arguments
from pomdp_rl.experiments.process import own_process

QUIET = "--wandb.mode disabled --trainer.enable_progress_bar false --evaluation.videos false"


class Result(NamedTuple):
    final: float
    success_rate: float | None
    evaluations: dict[int, float]  # by step
    minutes: float  # of one core


def train_once(folder: Path, config: str, keys: list[str]) -> Result:
    from pomdp_rl.experiments.train import train  # after the count of threads is set

    clock, last = folder / "processor_seconds.txt", folder / "checkpoints" / "last.ckpt"
    if not (folder / "summary.json").is_file():
        own = ["--run_dir", str(folder), *QUIET.split()]
        own += ["--ckpt_path", str(last)] if last.is_file() else []
        started = time.process_time()
        with own_process():
            try:
                train(load_config([config], split_arguments([*own, *keys])))
            finally:
                if folder.is_dir():
                    with clock.open("a") as file:
                        print(time.process_time() - started, file=file)
    return result(folder)


def result(folder: Path) -> Result:
    """Of a curriculum, the score is its last level's."""
    *_, score = json.loads((folder / "summary.json").read_text())["evaluation"].values()
    with (folder / "metrics.csv").open(newline="") as file:
        rows = [(row["env_steps"], row["evaluation/return_mean"]) for row in csv.DictReader(file)]
    seconds = sum(map(float, (folder / "processor_seconds.txt").read_text().split()))
    evaluations = {int(step): float(x) for step, x in rows if x}
    return Result(score["return_mean"], score["success_rate"], evaluations, seconds / 60)
