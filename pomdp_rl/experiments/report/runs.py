"""Sort runs into tasks that are never pooled, and the runs of each task into methods."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from pomdp_rl.evaluation.scores import Score

_TIME_STAMP = r"-\d{8}-\d{6}-\w{4}$"  # of a folder that fit named
_SEED = r"([-_ .]*seed|[-_ .]s)?[-_ .=]*\d+$"
_MOST_TELLING_KEYS = 3


class Origin(NamedTuple):
    """Where a run's first steps come from."""

    first_seed: str | None  # the data seed that trained them; None if that cannot be known
    weights_seed: str | None = None  # of its first weights, where that is known
    step: int = 0  # at which it left another run


@dataclass(eq=False)
class Run:
    folder: Path
    algorithm: str
    seed: str  # then data.seed, where that is another
    origin: Origin
    history: list[str]  # how it differs from a run trained in one go under its settings
    limits: str  # of the trainer, unless it reached its own end
    backend: str
    task: dict[str, Any]  # the settings that make scores comparable
    settings: dict[str, Any]  # those of the method
    env_steps: int
    evaluation_steps: int  # between evaluations
    is_finished: bool
    scores: dict[str, Score]  # of the final policy, on each level
    milestones: list[dict[str, Any]]
    metrics: dict[str, np.ndarray]
    videos: list[Path]

    @property
    def is_cut_short(self) -> bool:
        return self.is_finished and bool(self.limits)


class Comparison(NamedTuple):
    task: dict[str, Any]
    backend: str
    methods: dict[str, list[Run]]


class _Method(NamedTuple):
    runs: list[Run]
    remarks: list[str]  # what sets them apart from other runs of their settings


def compare(runs: Iterable[Run]) -> tuple[list[Comparison], list[str]]:
    """Also returns a note on each run that is left out, or kept apart from other seeds."""
    comparisons, notes = [], []
    for on_task in _grouped(runs, lambda run: [run.task, run.backend]):
        methods = []
        for alike in _grouped(on_task, lambda run: run.settings):
            for pooled, remarks in (found := [*_poolable(alike)]):
                seeds, repeats = _independent(pooled)
                methods.append(_Method(seeds, remarks))
                notes += repeats
                if remarks and len(found) > 1:
                    why = "; ".join(remarks)
                    notes += [
                        f"{x.folder} is not pooled with the other seeds: {why}." for x in seeds
                    ]
        comparisons.append(Comparison(on_task[0].task, on_task[0].backend, _named(methods)))
    return comparisons, notes


def _poolable(runs: Sequence[Run]) -> Iterator[_Method]:
    """Among runs of the same settings, those that were trained alike and for as long."""
    cuts = {run.limits for run in runs if run.is_cut_short}

    def remarks(run: Run) -> list[str]:  # an unfinished run joins those that its limits have cut
        return [*run.history, *[f"cut short by {run.limits}"] * (run.limits in cuts)]

    # A run of unknown origin may share its first steps with any other.
    for group in _grouped(
        runs, lambda run: [remarks(run), run.origin.first_seed is None and run.folder]
    ):
        yield _Method(group, remarks(group[0]))


def _independent(runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """Of runs that share their first steps, the one that came furthest, and notes on the rest."""
    kept: list[Run] = []
    notes = []
    for run in sorted(runs, key=lambda x: (not x.is_finished, -x.env_steps, x.origin.step)):
        twin = next((x for x in kept if _share_a_start(x.origin, run.origin)), None)
        if twin is None:
            kept.append(run)
        else:
            why = f"It repeats seed {run.origin.first_seed}, with which {twin.folder} began too."
            notes.append(f"{run.folder} is left out. {why}")
    return sorted(kept, key=lambda run: (len(run.seed), run.seed)), notes


def _share_a_start(one: Origin, other: Origin) -> bool:
    weights = {one.weights_seed, other.weights_seed} - {None}
    return one.first_seed == other.first_seed and len(weights) < 2


def _grouped(runs: Iterable[Run], key: Callable[[Run], Any]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[json.dumps(key(run), sort_keys=True, default=str)].append(run)
    return [*groups.values()]


def _named(methods: Sequence[_Method]) -> dict[str, list[Run]]:
    """By their folders, and where those are alike, by the settings in which they differ."""
    named: dict[str, list[Run]] = {}
    names = [_folder_name(method.runs) for method in methods]
    for name, (runs, remarks) in zip(names, methods, strict=True):
        namesakes = [
            x.runs[0].settings for other, x in zip(names, methods, strict=True) if other == name
        ]
        label = ", ".join([name, *_differences(runs[0].settings, namesakes), *remarks])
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
