"""The statistics of Agarwal et al., 2021 (arXiv 2108.13264).

A stratum is one level's scores, one for each seed, along the last axis.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

IQM_RESAMPLES, IMPROVEMENT_RESAMPLES = 50_000, 2_000


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # of the 95% interval; None with only one seed
    high: float | None = None


def interquartile_mean(strata: Sequence[Sequence[float]]) -> Estimate:
    """The mean of all scores, less the lowest and the highest quarter, rounded down."""

    def statistic(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    return _estimate(statistic, strata, IQM_RESAMPLES)


def probability_of_improvement(
    first: Sequence[Sequence[float]], second: Sequence[Sequence[float]]
) -> Estimate:
    """That a seed of the first beats one of the second, averaged over levels. Ties count half."""

    def statistic(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
        pairs = zip(samples[: len(first)], samples[len(first) :], strict=True)
        signs = [np.sign(x[..., :, None] - y[..., None, :]).mean((-2, -1)) for x, y in pairs]
        return (np.mean(signs, axis=0) + 1) / 2

    return _estimate(statistic, [*first, *second], IMPROVEMENT_RESAMPLES)


def _estimate(
    statistic: Callable[..., np.ndarray], strata: Sequence[Sequence[float]], resamples: int
) -> Estimate:
    """Seeds are drawn with replacement within each stratum."""
    samples = [np.asarray(stratum, float) for stratum in strata]
    if min(map(len, samples)) < 2:
        return Estimate(float(statistic(*samples)))
    result = stats.bootstrap(
        samples, statistic, n_resamples=resamples, batch=2_000, method="percentile", rng=0
    )
    return Estimate(float(statistic(*samples)), *map(float, result.confidence_interval))
