"""The tables that compare the methods on one task."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import numpy as np

from pomdp_rl.evaluation.statistics import interquartile_mean, probability_of_improvement
from pomdp_rl.experiments.report.runs import Comparison, Run
from pomdp_rl.experiments.report.tables import Cell, Table

MOST_CHECKPOINTS = 3
_FIGURES = "success_rate", "steps_per_success", "return_mean"
_INTERVAL = "95% low", "95% high"


def tables_of(comparison: Comparison) -> list[Table]:
    methods = comparison.methods
    levels = [*dict.fromkeys(x for runs in methods.values() for run in runs for x in run.scores)]
    scopes = {level: [level] for level in levels}
    if len(levels) > 1:
        scopes = {"the whole curriculum": levels, **scopes}
    tables = _final(methods, scopes), _improvement(methods, scopes), _checkpoints(methods)
    return [table for table in (*tables, _runs(methods)) if table.rows]


def _by_level(runs: Sequence[Run], levels: Sequence[str], figure: str) -> list[list[float]]:
    """Empty unless some run has the figure on every level."""
    scores: list[Any] = [[run.scores.get(x, {}).get(figure) for x in levels] for run in runs]  # type: ignore[call-overload]
    return [[*x] for x in zip(*(x for x in scores if None not in x), strict=True)]


def _final(methods: Mapping[str, list[Run]], scopes: Mapping[str, list[str]]) -> Table:
    rows: list[list[Cell]] = []
    for scope, levels in scopes.items():
        for name, runs in methods.items():
            if returns := _by_level(runs, levels, "return_mean"):
                wins = _by_level(runs, levels, "success_rate")
                means = (float(np.mean(x)) if x else None for x in (returns, wins))
                steps = round(fmean(run.env_steps for run in runs if run.scores))
                iqm = interquartile_mean(returns)
                rows.append([scope, name, steps, len(returns[0]), *iqm, *means])
    return Table(
        "final",
        "Final policies",
        "The interquartile mean (IQM) of the finished seeds' mean returns, with a bootstrap "
        "interval over whole seeds. With under ten seeds, it covers less than 95%.",
        [
            "task",
            "method",
            "steps",
            "seeds",
            "IQM return",
            *_INTERVAL,
            "mean return",
            "success rate",
        ],
        rows,
    )


def _improvement(methods: Mapping[str, list[Run]], scopes: Mapping[str, list[str]]) -> Table:
    rows: list[list[Cell]] = []
    for scope, levels in scopes.items():
        returns = {
            name: x for name in methods if (x := _by_level(methods[name], levels, "return_mean"))
        }
        for (name, own), (rival, theirs) in combinations(returns.items(), 2):
            chance = probability_of_improvement(own, theirs)
            rows.append([scope, name, rival, len(own[0]), len(theirs[0]), *chance])
    return Table(
        "improvement",
        "Probability of improvement",
        "That a seed of A ends with a higher return than a seed of B. Ties count half.",
        ["task", "A", "B", "seeds of A", "seeds of B", "P(A > B)", *_INTERVAL],
        rows,
    )


def _checkpoints(methods: Mapping[str, list[Run]]) -> Table:
    rows: list[list[Cell]] = []
    for name, runs in methods.items():
        has_milestones = any(run.milestones for run in runs)
        found, counts = defaultdict(list), defaultdict(list)
        for run in runs:
            for count, level, score in _milestones(run) if has_milestones else _evaluations(run):
                # An evaluation waits for its round, whose length may differ between seeds.
                due = count if has_milestones else count - count % run.evaluation_steps
                due = (
                    sys.maxsize
                    if run.is_finished and not has_milestones and count == run.env_steps
                    else due
                )
                found[due, level].append(score)
                counts[due].append(count)
        kept = sorted(counts)
        if not has_milestones and len(kept) > MOST_CHECKPOINTS:
            kept = [x[-1] for x in np.array_split(kept, MOST_CHECKPOINTS)]
        for (due, level), scores in sorted(found.items(), key=lambda item: item[0][0]):
            if due in kept:
                span = " to ".join(f"{x:,}" for x in sorted({min(counts[due]), max(counts[due])}))
                spreads = (x for figure in _FIGURES for x in _spread(scores, figure))
                unit = "episodes" if has_milestones else "steps"
                rows.append([name, level, f"{span} {unit}", len(scores), *spreads])
    names = "success rate", "steps per success", "return"
    return Table(
        "checkpoints",
        "Checkpoints",
        "Means over seeds and their standard deviations (SD), at each milestone, or at up to "
        f"{MOST_CHECKPOINTS} evaluations. Steps per success are of the seeds that had a success.",
        ["method", "task", "after", "seeds", *(y for x in names for y in (x, f"SD of {x}"))],
        rows,
    )


def _milestones(run: Run) -> Iterator[tuple[int, str, Mapping[str, Any]]]:
    for result in run.milestones:
        for level, score in result["evaluation"].items():
            yield result["milestone"], level, score


def _evaluations(run: Run) -> Iterator[tuple[int, str, Mapping[str, Any]]]:
    scores: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
    for column, values in run.metrics.items():
        level, _, figure = column.removeprefix("evaluation/").rpartition("/")
        if column.startswith("evaluation/") and level:
            for row in np.flatnonzero(np.isfinite(values)):
                scores[int(run.metrics["env_steps"][row]), level][figure] = float(values[row])
    return ((*key, score) for key, score in scores.items())


def _spread(scores: Sequence[Mapping[str, Any]], figure: str) -> tuple[Cell, Cell]:
    values = [x[figure] for x in scores if x.get(figure) is not None]
    return fmean(values) if values else None, stdev(values) if len(values) > 1 else None


def _runs(methods: Mapping[str, list[Run]]) -> Table:
    rows: list[list[Cell]] = []
    for name, runs in methods.items():
        for run in runs:
            state = "finished" if run.is_finished else "unfinished"
            state = "cut short" if run.is_cut_short else state
            final = _spread([*run.scores.values()], "return_mean")[0]
            rows.append(
                [name, run.algorithm, run.seed, state, run.env_steps, final, str(run.folder)]
            )
    return Table(
        "runs",
        "Runs",
        "An unfinished run counts in the curves and checkpoints as far as it has come.",
        ["method", "algorithm", "seed", "state", "steps", "final return", "folder"],
        rows,
    )
