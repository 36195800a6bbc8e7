"""What a run went through that its last config does not show: a branch, or changed settings."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pomdp_rl.experiments.report.runs import Origin

_LENGTHS = "total_steps", "data.total_episodes"


class Stage(NamedTuple):
    """A stretch of training under one config."""

    until: float  # environment steps; infinite for the last
    settings: Mapping[str, Any]  # by dotted key


def origin_of(folder: Path, own: Origin, first: Stage, logged_steps: np.ndarray) -> Origin:
    """It is ``own``, as the folder's first config gives it, unless the run is a branch."""
    if (path := folder / "origin.json").is_file():
        origin = json.loads(path.read_bytes())
        return Origin(str(origin["first_seed"]), step=int(origin["env_steps"]))
    # Earlier releases wrote no such file.
    return Origin(None) if _starts_late(logged_steps, first.settings) else own


def history_of(origin: Origin, stages: Sequence[Stage]) -> list[str]:
    """In words. It is empty for a run that is as good as one trained in one go."""
    history = []
    if origin.first_seed is None:
        history.append("from an unknown checkpoint")
    elif 0 < origin.step < stages[0].until:
        # No config of its first steps is kept, and they may have been on another task.
        history.append(f"from a checkpoint at step {origin.step:,}")
    for stage, later in pairwise(stages):
        if stage.until and (changes := ", ".join(_changes(stage, later.settings))):
            history.append(f"{changes} until step {stage.until:,}")
    return history


def _changes(stage: Stage, later: Mapping[str, Any]) -> Iterator[str]:
    for key in sorted({*stage.settings, *later}):
        was = stage.settings.get(key)
        if was != later.get(key) and (key not in _LENGTHS or _has_decayed(stage, later)):
            yield f"{key}={'null' if was is None else was}"


def _has_decayed(stage: Stage, later: Mapping[str, Any]) -> bool:
    """A run's length reaches its learning only through the decay of the learning rate."""
    fraction = stage.settings.get("model.learning_rate_decay_fraction", 0)
    if "data.total_episodes" in {*stage.settings, *later}:
        return fraction > 0
    shortest = min(stage.settings["total_steps"], later["total_steps"])
    return fraction > 0 and stage.until > (1 - fraction) * shortest


def _starts_late(logged_steps: np.ndarray, settings: Mapping[str, Any]) -> bool:
    """Whether the first row comes later than a first round can end."""
    if not len(logged_steps):
        return False
    # A round is rounded up to whole rollouts, or to whole bursts of collecting.
    envs = settings.get("data.num_envs", 1)
    burst = max(settings.get(f"model.{key}", 1) for key in ("collect_steps", "steps_per_update"))
    unit = envs * max(settings.get("model.rollout_steps", 1), math.ceil(burst / envs))
    # Several ranks, or a user's algorithm, may make longer rounds, which the rows then show.
    longest_round = max(
        [settings.get("data.steps_per_round", math.inf) + unit - 1, *np.diff(logged_steps)]
    )
    return logged_steps[0] > longest_round
