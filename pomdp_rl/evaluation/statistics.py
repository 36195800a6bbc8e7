"""The statistics of Agarwal et al., 2021 (arXiv 2108.13264).

Scores are ``(levels, seeds)``. The paper resamples each task apart, since each has its own runs.
One policy plays all of a curriculum's levels, so here a seed is drawn whole, with all its scores.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

IQM_RESAMPLES, IMPROVEMENT_RESAMPLES = 50_000, 2_000

Scores = Sequence[Sequence[float]]


class Estimate(NamedTuple):
    """A statistic and its bootstrap interval."""

    value: float
    low: float | None = None  # of the 95% interval; None with only one seed
    high: float | None = None


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of all scores, less the lowest and the highest quarter, rounded down."""

    def statistic(drawn: np.ndarray) -> np.ndarray:
        return stats.trim_mean(drawn.reshape(*drawn.shape[:-2], -1), 0.25, axis=-1)

    return _estimate(statistic, [scores], IQM_RESAMPLES)


def probability_of_improvement(first: Scores, second: Scores) -> Estimate:
    """The chance that a seed of the first beats one of the second on a level; ties count half."""

    def statistic(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        signs = np.sign(own[..., :, None, :] - theirs[..., None, :, :])
        return (signs.mean((-3, -2, -1)) + 1) / 2

    return _estimate(statistic, [first, second], IMPROVEMENT_RESAMPLES)


def _estimate(
    statistic: Callable[..., np.ndarray], methods: Sequence[Scores], resamples: int
) -> Estimate:
    """``statistic`` takes ``(..., seeds, levels)`` of each method, whose seeds are drawn apart."""
    tables = [np.asarray(scores, float).T for scores in methods]
    if min(map(len, tables)) < 2:
        return Estimate(float(statistic(*tables)))

    def of_seeds(*drawn: np.ndarray, axis: int = -1) -> np.ndarray:
        return statistic(
            *(table[seeds.astype(int)] for table, seeds in zip(tables, drawn, strict=True))
        )

    seeds = [np.arange(len(table)) for table in tables]
    result = stats.bootstrap(
        seeds, of_seeds, n_resamples=resamples, batch=2_000, method="percentile", rng=0
    )
    return Estimate(float(statistic(*tables)), *map(float, result.confidence_interval))
