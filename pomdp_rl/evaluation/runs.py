"""Sort runs into tasks that are never pooled, and the runs of each task into methods."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from pomdp_rl.evaluation.scores import Score

_TIME_STAMP = r"-\d{8}-\d{6}-\w{4}$"  # of a folder that fit named
_SEED = r"([-_ .]*seed|[-_ .]s)?[-_ .=]*\d+$"
_MOST_TELLING_KEYS = 3


@dataclass(eq=False)
class Run:
    folder: Path
    algorithm: str
    seed: str  # then data.seed, where that is set
    backend: str
    task: dict[str, Any]  # the settings that make scores comparable
    settings: dict[str, Any]  # those of the method
    env_steps: int
    evaluation_steps: int  # between evaluations
    is_finished: bool
    scores: dict[str, Score]  # of the final policy, on each level
    milestones: list[dict[str, Any]]
    metrics: dict[str, np.ndarray]


class Comparison(NamedTuple):
    task: dict[str, Any]
    backend: str
    methods: dict[str, list[Run]]


def compare(runs: Iterable[Run]) -> tuple[list[Comparison], list[Run]]:
    """Also returns the runs that repeat a seed, and would count it twice."""
    comparisons, repeats = [], []
    for on_task in _grouped(runs, lambda run: [run.task, run.backend]):
        methods = []
        for of_method in _grouped(on_task, lambda run: run.settings):
            copies = _grouped(of_method, lambda run: run.seed)
            seeds = [max(x, key=lambda run: (run.is_finished, run.env_steps)) for x in copies]
            repeats += [run for run in of_method if run not in seeds]
            methods.append(sorted(seeds, key=lambda run: (len(run.seed), run.seed)))
        comparisons.append(Comparison(on_task[0].task, on_task[0].backend, _named(methods)))
    return comparisons, repeats


def _grouped(runs: Iterable[Run], key: Callable[[Run], Any]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[json.dumps(key(run), sort_keys=True, default=str)].append(run)
    return [*groups.values()]


def _named(methods: Sequence[list[Run]]) -> dict[str, list[Run]]:
    """By their folders, and where those are alike, by the settings in which they differ."""
    named: dict[str, list[Run]] = {}
    names = [*map(_folder_name, methods)]
    for name, runs in zip(names, methods, strict=True):
        namesakes = [
            x[0].settings for other, x in zip(names, methods, strict=True) if other == name
        ]
        label = ", ".join([name, *_differences(runs[0].settings, namesakes)])
        named[f"{label} ({len(named) + 1})" if label in named else label] = runs
    return named


def _folder_name(runs: Sequence[Run]) -> str:
    names = [_own_name(run.folder.absolute()) for run in runs]
    if len({*names}) > 1:
        names = [re.sub(_SEED, "", name) for name in names]
    return names[0] if len({*names}) == 1 and names[0] else runs[0].algorithm


def _own_name(folder: Path) -> str:
    is_of_a_sweep = re.fullmatch(r"seed_\d+", folder.name)
    return unquote(folder.parent.name) if is_of_a_sweep else re.sub(_TIME_STAMP, "", folder.name)


def _differences(own: Mapping[str, Any], all_: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for x in all_ for key in x if any(y.get(key) != x[key] for y in all_))
    return [f"{key}={own.get(key, 'null')}" for key in keys][:_MOST_TELLING_KEYS]
