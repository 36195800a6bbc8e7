"""Learning curves over seeds, drawn as in Figure 4 of Jin et al., 2017."""

import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pomdp_rl.experiments.report.saved_run import Run

MOST_POINTS = 100
_STYLE: Any = {
    "text.parse_math": False,  # a name may hold a $
    "pdf.fonttype": 42,  # venues refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_PALETTE = [*range(0, 20, 2), *range(1, 20, 2)]  # tab20's strong colours, then its pale ones


class Curve(NamedTuple):
    """One metric of one method."""

    steps: np.ndarray
    mean: np.ndarray
    std: np.ndarray  # 0 where there is one seed
    seeds: np.ndarray


def curve_of(runs: Sequence[Run], column: str) -> Curve | None:
    """Average the seeds, each from its first value to its last and no further."""
    series = [x for run in runs if (x := _logged(run, column)).size]
    if not series:
        return None
    if len(grid := np.unique(np.hstack(series)[0])) > MOST_POINTS:
        series = [_binned(x, grid[-1] / MOST_POINTS) for x in series]
        grid = np.unique(np.hstack(series)[0])
    table = np.array([np.interp(grid, x, y, left=np.nan, right=np.nan) for x, y in series])
    seeds, mean = np.isfinite(table).sum(0), np.nanmean(table, axis=0)
    squares = np.nansum((table - mean) ** 2, axis=0)
    return Curve(grid, mean, np.sqrt(squares / np.maximum(seeds - 1, 1)), seeds)


def switches_of(runs: Sequence[Run]) -> dict[int, float]:
    """For each later level, the mean step at which the curriculum moved on to it."""
    found = [_switches(run) for run in runs]
    return {n: fmean(x[n] for x in found if n in x) for levels in found for n in levels}


def plot(
    curves: Mapping[str, Curve | None],
    switches: Mapping[str, Mapping[int, float]],
    label: str,
    references: Mapping[str, float],
) -> dict[str, bytes]:
    """Draw the curves as PNG and PDF; a method keeps its colour even where it has no curve."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((6.4, 3.6))
        axes, lines, names = figure.subplots(), [], []
        for number, (name, curve) in enumerate(curves.items()):
            if curve:
                colour = matplotlib.colormaps["tab20"](_PALETTE[number % len(_PALETTE)])
                lines.append(_draw(axes, curve, colour))
                names.append(f"{textwrap.fill(name, 70)} ({_seed_count(curve)})")
                for step in switches[name].values():
                    axes.axvline(step, color=colour, linestyle=":", linewidth=1)
        for name, height in references.items():
            axes.axhline(height, color="0.35", linestyle="-.", linewidth=1)
            place: Any = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
            axes.annotate(name, (1, height), (3, 0), va="center", color="0.35", **place)
        axes.set(xlabel="environment steps", ylabel=label, xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(axis="y", alpha=0.25)
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(0, -0.15), frameon=False)
        files = {kind: io.BytesIO() for kind in ("png", "pdf")}
        for kind, file in files.items():
            figure.savefig(file, format=kind, dpi=160, bbox_inches="tight")
    return {kind: file.getvalue() for kind, file in files.items()}


def _logged(run: Run, column: str) -> np.ndarray:
    """``(2, N)``: steps, and the finite values at them."""
    points = np.reshape([(x["env_steps"], x.get(column, np.nan)) for x in run.metrics], (-1, 2))
    return points[np.isfinite(points[:, 1])].T


def _binned(series: np.ndarray, width: float) -> np.ndarray:
    ends, places = np.unique(np.ceil(series[0] / width - 1e-9), return_inverse=True)
    return np.array([ends * width, np.bincount(places, series[1]) / np.bincount(places)])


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


def _draw(axes: Any, curve: Curve, colour: Any) -> Any:
    steps, mean, std, seeds = curve
    axes.fill_between(steps, mean - std, mean + std, color=colour, alpha=0.18, lw=0)
    axes.plot(steps, mean, color=colour, linestyle="--", linewidth=1)
    whole = np.where(seeds == seeds.max(), mean, np.nan)
    return axes.plot(steps, whole, color=colour, marker="." if len(steps) < 10 else "")[0]


def _seed_count(curve: Curve) -> str:
    fewest, most = int(curve.seeds.min()), int(curve.seeds.max())
    return f"{fewest} to {most} seeds" if fewest < most else f"{most} seed{'s' * (most > 1)}"
