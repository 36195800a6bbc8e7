"""Processor time to a training return on five POPGym tasks: the default against the faster peer.

Usage: python -m benchmarks.race PYTHON [--tasks TASK ...] [--seeds 3 4 5]

PYTHON is that of an environment with ``pip install memorax==1.0.1 popgym==1.0.7``. On seed 20, each
setting of memorax and sb3-contrib runs until it finishes or falls behind the best so far, which
also fills the caches of compiled code. The fastest then takes turns with the default on one core,
each run in a new process, with no logger or evaluation. Needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from statistics import fmean, geometric_mean
from typing import NamedTuple

from benchmarks.timing import report

GOALS = {
    "RepeatPreviousEasy": 0.9,
    "RepeatPreviousMedium": 0.9,
    "RepeatFirstEasy": 0.9,
    "CountRecallEasy": 0.25,  # the peers take minutes to go much further
    "PositionOnlyCartPoleEasy": 0.9,
}
MOST_SECONDS, TUNING_SEED = 120, 20
OURS = "default"
SHORT_SIGHTED = [
    "memorax --memory GRU --gamma 0.5",
    "memorax --memory LRU --gamma 0.5",
    "memorax --memory GRU --gamma 0 --envs 16 --epochs 4",
    "memorax --memory LRU --gamma 0 --envs 16 --epochs 4",
    "sb3 --gamma 0.5",
    "sb3 --gamma 0 --envs 32",
]
FAR_SIGHTED = [
    "memorax --memory GRU --gamma 0.97 --envs 16 --epochs 4",
    "memorax --memory GRU --gamma 0.99",
    "memorax --memory LRU --gamma 0.99",
    "memorax --memory LRU --gamma 0.97 --envs 16 --epochs 4",
    "sb3 --gamma 0.97",
    "sb3 --gamma 0.99 --envs 32",
]


class Run(NamedTuple):
    seconds: float  # from the first step
    start_up: float
    steps: int
    score: float


def run(python: str, side: str, task: str, seed: int, seconds: float = MOST_SECONDS) -> Run:
    library, *options = side.split()
    program = python if library == "memorax" else sys.executable
    arguments = f"-m benchmarks.race.with_{library} {task} {seed} {GOALS[task]} {seconds}".split()
    found = Run(**json.loads(subprocess.check_output([program, *arguments, *options])))
    times = f"{found.seconds:.1f} s, after {found.start_up:.1f} s of start-up"
    print(f"{task}, seed {seed}, {side}: {found.score:.2f} in {found.steps:,} steps and {times}")
    return found


def fastest_peer(python: str, task: str) -> str:
    best, seconds = None, float(MOST_SECONDS)
    for side in FAR_SIGHTED if "CartPole" in task else SHORT_SIGHTED:
        found = run(python, side, task, TUNING_SEED, seconds)
        if found.score >= GOALS[task] and found.seconds < seconds:
            best, seconds = side, found.seconds
    return best or sys.exit(f"No peer reached {GOALS[task]} on {task}.")


def race(python: str, task: str, seeds: list[int]) -> float:
    """The peer's mean time over ours. A peer that does not finish counts as just finishing."""
    peer = fastest_peer(python, task)
    turns = [[run(python, side, task, seed) for side in (OURS, peer)] for seed in seeds]
    ours, theirs = ([turn[n] for turn in turns] for n in range(2))
    whole = [fmean(x.start_up + x.seconds for x in side) for side in (ours, theirs)]
    print(f"{task}, from the process's start: ours {whole[0]:.1f} s, theirs {whole[1]:.1f} s")
    if any(x.score < GOALS[task] for x in ours):
        sys.exit(f"The default did not reach {GOALS[task]} on {task}.")
    return fmean(x.seconds for x in theirs) / fmean(x.seconds for x in ours)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--tasks", nargs="+", choices=GOALS, default=[*GOALS], metavar="TASK")
    parser.add_argument("--seeds", nargs="+", type=int, default=[3, 4, 5])
    given = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ |= {"OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
    subprocess.run([given.python, "-m", "benchmarks.race.jax_tasks"], check=True)
    run(given.python, OURS, given.tasks[0], TUNING_SEED, seconds=1)  # fills our cache
    ratios = {task: race(given.python, task, given.seeds) for task in given.tasks}
    met = [report(f"{task}, their time over ours", x, at_least=1) for task, x in ratios.items()]
    return report("the geometric mean", geometric_mean(ratios.values()), at_least=2) and all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"JAX_COMPILATION_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
        sys.exit(not main())
