"""Train a preset on each seed with ``fit``, then evaluate its final policy with ``test``.

Usage: python -m benchmarks.learning [NAME ...] [--seeds 0 1 2] [--out FOLDER]

Runs go one after another, so that each has the whole machine and its wall time means something.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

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
        "--config arm_minecraft_quick", 200, {"success_rate": [0.95, 0.95, 0.95, 0.95, 0.9]}
    ),
    "arm_short_corridor": Goal(
        "--config arm --data.env pomdp_rl/ShortCorridor-v0 --model.gamma 1",
        2000,
        {"return_mean": [-32]},
    ),
    **{
        name: Goal(
            f"--config {name}", 300, {"success_rate": [0.99]}, {"steps_per_success": [steps]}
        )
        for name, steps in STEPS_PER_WIN.items()
    },
}


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, RUN, *map(str, arguments)], check=True, stdout=subprocess.PIPE)


def measure(name: str, seed: int, folder: Path) -> bool:
    goal, run_dir = GOALS[name], folder / f"{name}-{seed}"
    started = time.perf_counter()
    command(
        *f"fit {goal.arguments} --seed_everything {seed} --wandb.mode offline".split(),
        *("--trainer.enable_progress_bar", "false", "--run_dir", run_dir),
    )
    seconds = time.perf_counter() - started
    checkpoint = run_dir / "checkpoints" / "last.ckpt"
    command("test", "--ckpt_path", checkpoint, "--evaluation.episodes", goal.episodes)
    scores = json.loads((run_dir / "test.json").read_text())["evaluation"]

    met = [report(f"{name}, seed {seed}, seconds", seconds, at_most=goal.seconds)]
    for side in ("at_least", "at_most"):
        for figure, bounds in getattr(goal, side).items():
            for (task, score), bound in zip(scores.items(), bounds, strict=True):
                value = float("nan") if score[figure] is None else score[figure]
                met.append(report(f"  {task}, {figure}", value, **{side: bound}))
    return all(met)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(GOALS)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the run folders here")
    settings = parser.parse_args()
    if unknown := set(settings.names) - set(GOALS):
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(GOALS)}")
    with tempfile.TemporaryDirectory() as scratch:
        met = [
            measure(name, seed, settings.out or Path(scratch))
            for name in settings.names or GOALS
            for seed in settings.seeds
        ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
