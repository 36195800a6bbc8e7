"""The final returns of a sweep's methods."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from urllib.parse import unquote

from pomdp_rl.evaluation.scores import aligned, significant, standard_error


def final_return(folder: Path) -> float | None:
    """A run's mean over its tasks, or None if it has no final evaluation."""
    path = folder / "summary.json"
    scores = json.loads(path.read_bytes())["evaluation"].values() if path.is_file() else ()
    return fmean(score["return_mean"] for score in scores) if scores else None


def final_returns(folders: Iterable[Path]) -> dict[str, list[float]]:
    """Each seed's, by the name of its method's folder."""
    returns = defaultdict(list)
    for folder in folders:
        if (value := final_return(folder)) is not None:
            returns[unquote(folder.parent.name)].append(value)
    return dict(returns)


def results_table(returns: Mapping[str, Sequence[float]]) -> str:
    """A row for each method."""
    rows: list[Sequence[str]] = [
        ("method", "seeds", "final return", "standard error", "lowest", "highest")
    ]
    for name, seeds in returns.items():
        figures = fmean(seeds), standard_error(seeds), min(seeds), max(seeds)
        cells = ("-" if x is None else significant(x) for x in figures)
        rows.append((name, str(len(seeds)), *cells))
    return aligned(rows)
