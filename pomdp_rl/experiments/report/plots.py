"""Draw one metric's curves, as in Figure 4 of Jin et al., 2017."""

import io
import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pomdp_rl.experiments.report.curves import Curve

_STYLE: Any = {
    "text.parse_math": False,  # a name may hold a $
    "pdf.fonttype": 42,  # venues refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_PALETTE = [*range(0, 20, 2), *range(1, 20, 2)]  # tab20's strong colours, then its pale ones


def plot(
    curves: Mapping[str, Curve | None], switches: Mapping[str, Mapping[int, float]], label: str
) -> dict[str, bytes]:
    """By format. A method without a curve keeps its colour from being used."""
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
        axes.set(xlabel="environment steps", ylabel=label, xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(axis="y", alpha=0.25)
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(0, -0.15), frameon=False)
        files = {kind: io.BytesIO() for kind in ("png", "pdf")}
        for kind, file in files.items():
            figure.savefig(file, format=kind, dpi=160, bbox_inches="tight")
    return {kind: file.getvalue() for kind, file in files.items()}


def _draw(axes: Any, curve: Curve, colour: Any) -> Any:
    steps, mean, deviation, seeds = curve
    axes.fill_between(steps, mean - deviation, mean + deviation, color=colour, alpha=0.18, lw=0)
    axes.plot(steps, mean, color=colour, linestyle="--", linewidth=1)
    whole = np.where(seeds == seeds.max(), mean, np.nan)
    return axes.plot(steps, whole, color=colour, marker="." if len(steps) < 10 else "")[0]


def _seed_count(curve: Curve) -> str:
    fewest, most = int(curve.seeds.min()), int(curve.seeds.max())
    return f"{fewest} to {most} seeds" if fewest < most else f"{most} seed{'s' * (most > 1)}"
