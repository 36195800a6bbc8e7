"""The 39 POPGym tasks that papers report, under one config, beside the published scores.

Usage: python -m benchmarks.scoreboard --out FOLDER [--tasks TASK ...] [--jobs 1] [--KEY VALUE ...]

The config is default.yaml unless ``--config`` names another. Stop it at any time: the same command
keeps the runs that have finished, and resumes the others.
"""

import argparse
import json
import os
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

from benchmarks.kept_runs import Result, result, train_once
from pomdp_rl.experiments.config.loading import load_config, split_arguments

LEVELS = "Easy", "Medium", "Hard"
# Morad et al., 2023 (arXiv 2303.01859), Table 3, as others quote it: the GRU and the best of 13
# models, at each level. Each is the best epoch's training return in 15 million steps.
PUBLISHED: dict[str, list[tuple[float, float] | None]] = {
    "Autoencode": [(-0.283, -0.283), (-0.425, -0.420), (-0.456, -0.448)],
    "Battleship": [None, None, None],
    "Concentration": [None, None, None],
    "CountRecall": [(0.177, 0.509), (-0.528, -0.519), (-0.475, -0.470)],
    "HigherLower": [(0.529, 0.529), (0.511, 0.513), (0.506, 0.509)],
    "MineSweeper": [(0.693, 0.693), None, None],
    "MultiarmedBandit": [(0.619, 0.631), (0.538, 0.598), (0.516, 0.574)],
    "NoisyPositionOnlyCartPole": [(0.995, 0.995), (0.642, 0.659), (0.390, 0.404)],
    "NoisyPositionOnlyPendulum": [None, None, None],
    "PositionOnlyCartPole": [(1.0, 1.0), (1.0, 1.0), (1.0, 1.0)],
    "PositionOnlyPendulum": [None, None, None],
    "RepeatFirst": [(1.0, 1.0), (1.0, 1.0), (0.940, 0.969)],
    "RepeatPrevious": [(1.0, 1.0), (-0.315, 0.789), (-0.428, 0.191)],
}
TASKS = {
    family + level: scores[n]
    for family, scores in PUBLISHED.items()
    for n, level in enumerate(LEVELS)
}


def run(out: Path, config: str, keys: list[str], task: str) -> str:
    """Train a task unless that is done, and give its row."""
    final, best, minutes = figures(
        train_once(out / task, config, ["--data.env", f"popgym-{task}-v0", *keys])
    )
    published = " | ".join(f"{x:.3f}" for x in TASKS[task] or ()) or " | "
    return f"| {task} | {final:.3f} | {best:.3f} | {published} | {minutes:.1f} |"


def figures(found: Result) -> tuple[float, float, float]:
    return found.final, max(found.evaluations.values()), found.minutes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[*TASKS], metavar="TASK")
    parser.add_argument("--out", type=Path, required=True, help="holds a run folder for each task")
    parser.add_argument("--config", default="default.yaml")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, of one thread each")
    settings, keys = parser.parse_known_args()
    command, asked = settings.out / "command.json", [settings.config, *keys]
    evaluation = load_config([settings.config], split_arguments(keys)).get("evaluation")
    if not evaluation or evaluation.get("episodes") == 0:
        parser.error("the scores need evaluation.episodes above 0.")
    if (
        any(settings.out.glob("*/config.yaml"))
        and (earlier := json.loads(command.read_text())) != asked
    ):
        parser.error(f"{settings.out} holds the runs of {' '.join(earlier)}. Give another --out.")
    settings.out.mkdir(parents=True, exist_ok=True)
    command.write_text(json.dumps(asked))

    os.environ["OMP_NUM_THREADS"] = "1"
    print(
        "| task | final | best | published GRU | best of 13 | core-minutes |",
        "|---" * 6 + "|",
        sep="\n",
    )
    with ProcessPoolExecutor(settings.jobs, get_context("spawn")) as pool:
        # A task that is queued could not be called off at Ctrl-C.
        running: set[Future[str]] = set()
        waiting = deque(settings.tasks)
        while waiting or running:
            while waiting and len(running) < settings.jobs:
                running.add(
                    pool.submit(run, settings.out, settings.config, keys, waiting.popleft())
                )
            done, running = wait(running, return_when=FIRST_COMPLETED)
            print(*(x.result() for x in done), sep="\n", flush=True)
    rows = [figures(result(settings.out / task)) for task in settings.tasks]
    finals, bests, minutes = zip(*rows, strict=True)
    means = f"{fmean(finals):.3f} | {fmean(bests):.3f}"
    print(f"| mean of {len(finals)} | {means} | | | {sum(minutes):.0f} in all |")


if __name__ == "__main__":
    main()
