"""The figures reported for a set of episodes."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TypedDict

from pomdp_rl.envs.batch import Episode


class Score(TypedDict):
    episodes: int
    return_mean: float
    success_rate: float | None  # None where the environment never reports success or failure
    steps_per_success: float | None


def score(episodes: Sequence[Episode]) -> Score:
    wins = [episode.steps for episode in episodes if episode.success]
    reported = any(episode.success is not None for episode in episodes)
    return Score(
        episodes=len(episodes),
        return_mean=fmean(episode.total_reward for episode in episodes),
        success_rate=len(wins) / len(episodes) if reported else None,
        steps_per_success=fmean(wins) if wins else None,
    )


def score_table(scores: Mapping[str, Score]) -> str:
    def cell(value: float | None, style: str) -> str:
        return "-" if value is None else format(value, style)

    rows = [("task", "episodes", "return", "success", "steps per success")] + [
        (
            name,
            str(figures["episodes"]),
            cell(figures["return_mean"], ".3f"),
            cell(figures["success_rate"], ".1%"),
            cell(figures["steps_per_success"], ".1f"),
        )
        for name, figures in scores.items()
    ]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
