"""Learning curves over seeds that may differ in length and in when they logged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pomdp_rl.evaluation.runs import Run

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
    """For each later level, the mean step at which the first round to play it began."""
    found: dict[int, list[float]] = {}
    for run in runs:
        steps, levels = _logged(run, "curriculum/level")
        if "curriculum.teacher" not in run.settings:  # a teacher mixes the levels
            for level in range(2, int(levels.max(initial=0)) + 1):
                found.setdefault(level, []).append([0, *steps][np.argmax(levels >= level)])
    return {level: float(np.mean(steps)) for level, steps in found.items()}


def _logged(run: Run, column: str) -> tuple[np.ndarray, np.ndarray]:
    steps = run.metrics["env_steps"]
    values = run.metrics.get(column, np.full(len(steps), np.nan))
    return steps[np.isfinite(values)], values[np.isfinite(values)]


def _binned(steps: np.ndarray, values: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    ends, places = np.unique(np.ceil(steps / width - 1e-9), return_inverse=True)
    return ends * width, np.bincount(places, values) / np.bincount(places)
