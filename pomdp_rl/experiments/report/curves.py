"""Learning curves over seeds that may differ in length and in when they logged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pomdp_rl.experiments.report.runs import Run

MOST_POINTS = 100


class Curve(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray  # 0 where there is one seed
    seeds: np.ndarray


def curve_of(runs: Sequence[Run], column: str) -> Curve | None:
    """A seed counts from its first figure to its last, and is never carried further."""
    series = [x for run in runs if len((x := _logged(run, column))[0])]
    if not series:
        return None
    grid = np.unique(np.concatenate([steps for steps, _ in series]))
    if len(grid) > MOST_POINTS:
        width = grid[-1] / MOST_POINTS
        series = [_binned(steps, values, width) for steps, values in series]
        grid = np.unique(np.concatenate([steps for steps, _ in series]))
    table = np.array([np.interp(grid, *x, left=np.nan, right=np.nan) for x in series])
    seeds, mean = np.isfinite(table).sum(0), np.nanmean(table, axis=0)
    squares = np.nansum((table - mean) ** 2, axis=0)
    return Curve(grid, mean, np.sqrt(squares / np.maximum(seeds - 1, 1)), seeds)


def switches_of(runs: Sequence[Run]) -> dict[int, float]:
    """For each later level, the mean step at which the curriculum moved on to it."""
    found: dict[int, list[float]] = {}
    for run in runs:
        for level, step in _switches(run).items():
            found.setdefault(level, []).append(step)
    return {level: float(np.mean(steps)) for level, steps in found.items()}


def _switches(run: Run) -> dict[int, float]:
    if "curriculum.teacher" in run.settings:  # it mixes the levels
        return {}
    period = run.settings.get("curriculum.steps_per_level")
    if period and "curriculum.mastery" not in run.settings and not run.history:
        # The log shows a level only once an episode of it has ended, which may be rounds later.
        later = range(1, len(run.task["curriculum.levels"]))
        return {n + 1: n * period for n in later if n * period < run.env_steps}
    steps, levels = _logged(run, "curriculum/level")
    is_branch = run.origin.step or run.origin.first_seed is None
    first = int(levels[0]) if is_branch and len(levels) else 1
    reached = range(first + 1, int(levels.max(initial=0)) + 1)
    return {level: [0, *steps][np.argmax(levels >= level)] for level in reached}


def _logged(run: Run, column: str) -> tuple[np.ndarray, np.ndarray]:
    steps = run.metrics["env_steps"]
    values = run.metrics.get(column, np.full(len(steps), np.nan))
    return steps[np.isfinite(values)], values[np.isfinite(values)]


def _binned(steps: np.ndarray, values: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    ends, places = np.unique(np.ceil(steps / width - 1e-9), return_inverse=True)
    return ends * width, np.bincount(places, values) / np.bincount(places)
