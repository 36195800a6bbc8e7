"""The figures reported for a set of episodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, TypedDict

from pomdp_rl.envs.vector.batch import Episode


def significant(value: float, decimals: int = 3) -> str:
    """With that many decimals, or with three significant digits where those would show fewer."""
    return f"{value:#.3g}" if 0 < abs(value) < 10.0 ** (2 - decimals) else f"{value:.{decimals}f}"


_FIGURES: dict[str, Callable[[float], str]] = {
    "return_mean": significant,
    "success_rate": "{:.1%}".format,
    "steps_per_success": "{:.2f}".format,
}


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


def over_repeats(scores: Sequence[Score]) -> dict[str, Any]:
    """Each figure's mean over the evaluations that define it, and its standard deviation."""
    summary: dict[str, Any] = {"episodes": scores[0]["episodes"], "repeats": len(scores)}
    for name in _FIGURES:
        values = [x for repeat in scores if (x := repeat[name]) is not None]  # type: ignore[literal-required]
        summary[name] = fmean(values) if values else None
        summary[f"{name}_std"] = stdev(values) if len(values) > 1 else None
    return summary


def metrics_of(figures: Mapping[str, Any], prefix: str) -> dict[str, float]:
    """The figures that are defined, under the names that logs give them."""
    return {
        f"{prefix}/{name}": value
        for name, value in figures.items()
        if name not in ("episodes", "repeats") and value is not None
    }


def score_table(scores: Mapping[str, Mapping[str, Any]], heading: str = "task") -> str:
    """One row for each score, or for each summary ``over_repeats``."""

    def cells(figures: Mapping[str, Any]) -> Iterator[str]:
        yield " × ".join(str(figures[key]) for key in ("repeats", "episodes") if key in figures)
        for name, style in _FIGURES.items():
            values = figures[name], figures.get(f"{name}_std")
            yield " ± ".join(style(x) for x in values if x is not None) or "-"

    rows = [(heading, "episodes", "return", "success", "steps per success")]
    rows += [(name, *cells(figures)) for name, figures in scores.items()]  # type: ignore[misc]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
