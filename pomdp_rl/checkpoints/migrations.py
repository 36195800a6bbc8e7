"""Bring a checkpoint of an earlier format to today's, as it is opened."""

from typing import Any

import torch

from pomdp_rl.core.references import escaped, is_reference, map_text

FORMAT_VERSION = 4


def migrate(contents: dict[str, Any], description: dict[str, Any]) -> None:
    """In place. ``description`` is this package's part of the contents."""
    if description["format_version"] < 2:
        description["wrappers"] = []
    if description["format_version"] < 4:
        _to_format_4(contents, description)
    description["format_version"] = FORMAT_VERSION


def _to_format_4(contents: dict[str, Any], description: dict[str, Any]) -> None:
    description["spec"] |= {"measures_inputs": False, "normalises": False}
    description["first_seed"] = description["seed"]
    for key in ("arguments", "env_kwargs", "levels", "wrappers"):  # all their text was plain
        description[key] = map_text(description[key], _still_plain)
    _move_normalisers(contents["state_dict"])

    clocks = (x for x in contents.values() if isinstance(x, dict) and "resume" in x)
    for rank in next(clocks, {"resume": {"ranks": []}})["resume"]["ranks"]:
        marked = rank["round"]["mark"].get("algorithm") if rank["round"] else None
        for snapshot in filter(None, [rank["algorithm"], marked]):
            _move_normalisers(snapshot.get("weights", {}))
            if "observation_scale" in (samples := snapshot["samples"]):
                samples["preprocess.numbers"] = samples.pop("observation_scale")
        if marked:  # a resumed rollout goes back to this, and is not sampled a second time
            marked["samples"] = rank["algorithm"]["samples"]
        if replay := rank.get("play", {}).get("replay"):
            replay["measured"] = replay["written" if marked else "used_up"]


def _still_plain(text: str) -> str:
    return escaped(text) if is_reference(text) else text


def _move_normalisers(weights: dict[str, Any]) -> None:
    for name in [x for x in weights if x.startswith("observation_scale.")]:
        weights[name.replace("observation_scale", "preprocess.numbers")] = weights.pop(name)
    for scale in ("preprocess.numbers", "value_scale"):
        if f"{scale}.mean" in weights:
            weights[f"{scale}.limit"] = torch.full_like(weights[f"{scale}.mean"], 10.0)
