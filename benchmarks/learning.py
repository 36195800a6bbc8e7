"""Train a preset on each seed with ``fit``, then evaluate its final policy with ``test``.

Usage: python -m benchmarks.learning [NAME ...] [--seeds 0 1 2] [--out FOLDER]

Runs go one after another, so that each has the whole machine and its wall time means something.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.timing import report

RUN = Path(__file__).parents[1] / "run.py"


@dataclass(frozen=True)
class Goal:
    """``at_least`` and ``at_most`` give a figure its bound on each task."""

    arguments: str
    episodes: int
    at_least: dict[str, list[float]] = field(default_factory=dict)
    at_most: dict[str, list[float]] = field(default_factory=dict)
    seconds: float = 300
    seeds: tuple[int, ...] = (0, 1, 2)
    by_median: bool = False  # the median of the seeds must meet the bounds, and not each seed


STEPS_PER_WIN = {
    "simple_dqn_basic_quick": 9.1,
    "dqn_basic_quick": 7.6,
    "drqn_basic_quick": 7.6,
    "simple_dqn_cliff_quick": 10,
    "dqn_cliff_quick": 10,
    "drqn_cliff_quick": 10,
}
GOALS = {
    "arm_minecraft_quick": Goal(
        "--config arm_minecraft_quick", 200, {"success_rate": [0.95] * 4 + [0.9]}, seconds=120
    ),
    **{
        name: Goal(f"--config {arguments}", 200, {"success_rate": [0.9] * 5}, seconds=1800)
        for name, arguments in {
            "arm_minecraft_frugal": "arm_minecraft_frugal",
            "arm_minecraft_continuous": "arm_minecraft_continuous",
            "arm_minecraft_held": "arm_minecraft_continuous --data.env_kwargs.movement held",
        }.items()
    },
    "arm_short_corridor": Goal(
        "--config arm --data.env pomdp_rl/ShortCorridor-v0 --model.gamma 1",
        2000,
        {"return_mean": [-32]},
    ),
    "armpg_short_corridor": Goal(
        "--config armpg --data.env pomdp_rl/ShortCorridor-v0 --model.gamma 1",
        2000,
        {"return_mean": [-32]},
    ),
    "carm_pendulum": Goal("--config carm", 100, {"return_mean": [-300]}),
    **{
        name: Goal(
            f"--config {name}", 300, {"success_rate": [0.99]}, {"steps_per_success": [steps]}
        )
        for name, steps in STEPS_PER_WIN.items()
    },
    **{
        f"{name}_cartpole": Goal(f"--config {name}", 100, {"return_mean": [475]}, by_median=True)
        for name in ("arm", "dqn", "drqn", "fqi", "a2c", "a3c", "ppo", "trpo")
    },
    **{
        f"{name}_pendulum": Goal(
            f"--config {name} --data.env Pendulum-v1", 100, {"return_mean": [-250]}, by_median=True
        )
        for name in ("ppo", "trpo")
    },
    "arm_health_gathering_quick": Goal(
        "--config arm_health_gathering_quick",
        100,
        {"return_mean": [1500]},
        seconds=1800,
        seeds=(0, 1),
    ),
}


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, RUN, *map(str, arguments)], check=True, stdout=subprocess.PIPE)


def train(name: str, seed: int, folder: Path) -> tuple[float, dict]:
    """The seconds that it took, and each task's score."""
    goal, run_dir = GOALS[name], folder / f"{name}-{seed}"
    started = time.perf_counter()
    command(
        *f"fit {goal.arguments} --seed_everything {seed} --wandb.mode offline".split(),
        *("--trainer.enable_progress_bar", "false", "--run_dir", run_dir),
    )
    seconds = time.perf_counter() - started
    checkpoint = run_dir / "checkpoints" / "last.ckpt"
    command("test", "--ckpt_path", checkpoint, "--evaluation.episodes", goal.episodes)
    return seconds, json.loads((run_dir / "test.json").read_text())["evaluation"]


def measure(name: str, seeds: Sequence[int], folder: Path) -> bool:
    goal, met, runs = GOALS[name], [], []
    for seed in seeds:
        seconds, scores = train(name, seed, folder)
        met.append(report(f"{name}, seed {seed}, seconds", seconds, at_most=goal.seconds))
        runs.append(scores)
    for side in ("at_least", "at_most"):
        for figure, bounds in getattr(goal, side).items():
            for task, bound in zip(runs[0], bounds, strict=True):
                values = [math.nan if x[task][figure] is None else x[task][figure] for x in runs]
                label = f"  {task}, {figure}, of {', '.join(f'{x:.3f}' for x in values)}"
                worst = np.min if side == "at_least" else np.max
                rule, value = (
                    ("median", np.median(values)) if goal.by_median else ("worst", worst(values))
                )
                met.append(report(f"{label}, the {rule}", value, **{side: bound}))
    return all(met)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(GOALS)}")
    parser.add_argument("--seeds", type=int, nargs="+", help="by default, the goal's own")
    parser.add_argument("--out", type=Path, help="keep the run folders here")
    settings = parser.parse_args()
    if unknown := set(settings.names) - set(GOALS):
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(GOALS)}")
    with tempfile.TemporaryDirectory() as scratch:
        met = [
            measure(name, settings.seeds or GOALS[name].seeds, settings.out or Path(scratch))
            for name in settings.names or GOALS
        ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
