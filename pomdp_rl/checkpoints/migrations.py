"""Bring what an earlier release stored to today's format. No other module knows of the old ones."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.checkpoints.stored_spaces import restored_spec
from pomdp_rl.core.references import escaped, is_reference, map_text
from pomdp_rl.core.storable import revived, storable
from pomdp_rl.envs.games.minigrid import MISSION
from pomdp_rl.networks.image_scale import CENTRED_WIDTH, LEVELS, MIN_SPAN, Kind
from pomdp_rl.spaces.parts import Picture
from pomdp_rl.spaces.spec import AgentSpec

FORMAT_VERSION = 6

_RENAMED_KEYS = {"state": "hidden_state", "shut": "zero_probability_share"}


def migrate(contents: dict[str, Any], description: dict[str, Any]) -> None:
    """Update a checkpoint in place. ``description`` is this package's part of it."""
    was_rounded = description["format_version"] < 5 and _move_spec(description)
    if description["format_version"] < 2:
        description["wrappers"] = []
    if description["format_version"] < 3 and "Evaluation" in contents.get("callbacks", {}):
        contents["callbacks"]["Evaluation"]["evaluated_updates"] = 0
    if description["format_version"] < 4:
        _to_format_4(contents, description)
    if description["format_version"] < 5:
        _to_format_5(contents, description)
        _move_input_scales(contents, description, was_rounded)
    description["format_version"] = FORMAT_VERSION


def _to_format_5(contents: dict[str, Any], description: dict[str, Any]) -> None:
    # Early checkpoints of format 4 leave out what their run did without.
    for key, unset in ("reset_options", {}), ("info_metrics", []), ("deterministic", False):
        description.setdefault(key, unset)
    description["spec"].setdefault("masked", None)
    for saved in (x["resume"] for x in contents.values() if isinstance(x, dict) and "resume" in x):
        saved["earlier_episodes"] = []
    _to_one_value_scale(contents["state_dict"])
    if "shorter_gammas" in description["arguments"]:
        description["arguments"].pop("settle_below", None)
        _to_signal_meter(contents["state_dict"])
    for saved in (x["resume"] for x in contents.values() if isinstance(x, dict) and "resume" in x):
        for rank in (x for x in saved["ranks"] if "stream" in x):
            # A burst that was under way is labelled again, since labels have other names now.
            rank["stream"]["replay"]["labels"] = None


def _to_one_value_scale(weights: dict[str, Any]) -> None:
    for name in "variance", "limit":
        weights.pop(f"value_scale.{name}", None)
    if "reward_unit.unit" in weights:
        for old, new in ("unit", "deviation"), ("sizes", "sizes"), ("count", "count"):
            weights[f"value_scale.{new}"] = weights.pop(f"reward_unit.{old}")
        weights["value_scale.mean"] = torch.tensor(0.0)


def _to_signal_meter(weights: dict[str, Any]) -> None:
    """Settling is gone, and the bands' signal is measured afresh."""
    for name in "peak_deviation", "settled":
        weights.pop(name, None)
    power = torch.zeros_like(weights.pop("power"))
    *_, last = (x for name, x in weights.items() if name.startswith("network.head.") and x.ndim > 1)
    bands, (outputs, features) = power.shape[1], last.shape
    weights["signal.gradient"] = torch.zeros(bands, (outputs - bands) * (features + 1))
    weights |= {"signal.noise": torch.zeros(bands), "signal.power": power}


def migrate_rows(rows: Any, spec: AgentSpec, has_values: bool) -> Any:
    """Update a span of a replay. A run that was resumed keeps its files of format 3.

    Args:
        has_values: Today's agent stores a value with each step.
    """
    if "hidden_states" in rows:
        return _unrounded(rows, spec)
    columns = {_RENAMED_KEYS.get(key, key): x for key, x in rows["columns"].items()}
    if not has_values:
        columns.pop("value", None)
    after = {k: _named(x[None], spec) for k, x in rows["after_truncation"].items()}
    rows = {
        "start": rows["start"],
        "columns": _named(columns.pop("observation"), spec) | columns,
        "after_truncation": {k: {key: x[0] for key, x in xs.items()} for k, xs in after.items()},
        "hidden_states": {},
    }
    return _unrounded(rows, spec)


def _to_format_4(contents: dict[str, Any], description: dict[str, Any]) -> None:
    description["first_seed"] = description["seed"]
    for key in ("arguments", "env_kwargs", "levels", "wrappers"):  # all their text was plain
        description[key] = map_text(description[key], _still_plain)
    _move_normalisers(contents["state_dict"])
    for saved in (x["resume"] for x in contents.values() if isinstance(x, dict) and "resume" in x):
        shapes = saved["settings"]["kind of agent"]
        shapes = {_RENAMED_KEYS.get(key, key): x for key, x in shapes.items()}
        for rank in saved["ranks"]:
            if "play" in rank:
                _move_stream(rank, restored_spec(description["spec"]), description["arguments"])
                shapes = {key: x for key, x in shapes.items() if key in rank["newest"]["columns"]}
        saved["settings"]["kind of agent"] = shapes


def _move_stream(rank: dict[str, Any], spec: AgentSpec, arguments: dict[str, Any]) -> None:
    """A burst that was under way has no labels, so they are worked out from today's weights."""
    play, began = revived(rank.pop("play")), rank["round"]
    values = rank["newest"]["columns"].get("value")
    acts_on_critic = (
        "gae_lambda" not in arguments or arguments["memory"] or arguments["shared_trunk"]
    )
    has_values = values is not None and not values.isnan().all() and acts_on_critic
    rank["newest"], replay = migrate_rows(rank["newest"], spec, has_values), play["replay"]
    mark = began["mark"] if began else {}
    newest = _named(torch.from_numpy(replay.pop("after_newest")), spec)
    if (states := rank["newest"]["columns"].get("hidden_state")) is not None:
        newest["hidden_state"] = states[-len(next(iter(newest.values()))) :]
    replay |= {"newest": newest, "labels": None, "measured": replay["used_up"]}
    if began and began["plan"]:
        steps = arguments.get("rollout_steps", math.inf)
        length = min(arguments.get("sequence_length") or steps, steps)
        began["plan"].append(length if arguments.get("memory") else None)
    if collector := play["collector"]:
        frames = _named(torch.from_numpy(collector.pop("observation")), spec)
        collector["frames"] = {key: x.numpy() for key, x in frames.items()}
        actor = collector["actor"]
        stacks = torch.from_numpy(actor["_frames"])
        history = _named(stacks.flatten(0, 1), spec)
        history = {k: x.unflatten(0, stacks.shape[:2])[:, 1:] for k, x in history.items()}
        history["previous_actions"] = torch.from_numpy(actor["_actions"])
        history = {
            k: x for k, x in (history | {"hidden_state": actor["_state"]}).items() if x.numel()
        }
        collector["actor"] = {"history": history, "generator": actor["_generator"]}
    sampler = {"generator": mark.get("generator", play.pop("minibatches"))}
    rank["stream"] = storable(play | {"sampler": sampler, "unshared": []})


def _named(frames: Tensor, spec: AgentSpec) -> dict[str, Tensor]:
    """An observation with several parts was one row of bytes."""
    layout = spec.observations.layout
    if len(layout) == 1:
        return dict.fromkeys(layout, frames)
    named, start = {}, 0
    for key, (shape, own_dtype) in layout.items():
        dtype = np.uint8 if key in spec.observations.images else own_dtype
        end = start + math.prod(shape) * np.dtype(dtype).itemsize
        content = frames[:, start:end].numpy().copy().view(dtype)
        named[key], start = torch.from_numpy(content.reshape(-1, *shape)), end
    return named


def _still_plain(text: str) -> str:
    return escaped(text) if is_reference(text) else text


def _move_normalisers(weights: dict[str, Any]) -> None:
    for name in [x for x in weights if x.startswith("observation_scale.")]:
        weights[name.replace("observation_scale", "preprocess.numbers")] = weights.pop(name)
    for scale in ("preprocess.numbers", "value_scale"):
        if f"{scale}.mean" in weights:
            weights[f"{scale}.limit"] = torch.full_like(weights[f"{scale}.mean"], 10.0)


def _move_spec(description: dict[str, Any]) -> bool:
    """Returns whether the run rounded its images to bytes, as all that began before format 4 do."""
    spec = description["spec"]
    was_rounded = not spec.pop("measures_inputs", description["format_version"] >= 4)
    spec["pads_images"], spec["seed_limit"] = False, 2**32
    _name_words(spec["observation_space"])
    if was_rounded:
        spec["normalises"] = None
    return was_rounded


def _name_words(space: dict[str, Any]) -> None:
    """Every sentence was a mission of MiniGrid's."""
    if space["type"] == "Sentence":
        space |= {"words": MISSION.words, "length": MISSION.length}
    members = space.get("members", ())
    for member in members.values() if isinstance(members, dict) else members:
        _name_words(member)


def _move_input_scales(
    contents: dict[str, Any], description: dict[str, Any], was_rounded: bool
) -> None:
    """Scales keep deviations in place of variances, and each channel of an image has a kind."""
    weights, arguments = contents["state_dict"], description["arguments"]
    for scale in "preprocess.numbers", "preprocess.rewards", "preprocess.privileged", "value_scale":
        weights.pop(f"{scale}.variance", None)
    spec = restored_spec(description["spec"])
    for number, picture in enumerate(spec.observations.pictures):
        prefix = f"preprocess.images.{number}."
        if was_rounded:
            state = _rounding_scale(picture, arguments.get("centre_pixels", False))
        else:
            (low, high), first = picture.stored_bounds, weights.pop(f"{prefix}first_range").cpu()
            span = (first[1].double() - first[0]).numpy()
            is_pixels = (span >= MIN_SPAN * (high - low)) & (not arguments.get("normalise_pixels"))
            kind = np.select([span <= 0, is_pixels], [Kind.UNKNOWN, Kind.PIXELS], Kind.FAINT)
            state = {
                "kind": torch.from_numpy(kind),
                "deviation": weights.pop(f"{prefix}variance").sqrt(),
                "table": torch.zeros(picture.channels, LEVELS),
            }
        weights |= {prefix + name: x for name, x in state.items()}
    for saved in (x["resume"] for x in contents.values() if isinstance(x, dict) and "resume" in x):
        if was_rounded and any(map(_is_stored_otherwise_in_bytes, spec.observations.pictures)):
            saved["replay_files"] = None
        elif was_rounded:
            saved["ranks"] = _unrounded(saved["ranks"], spec)


def _rounding_scale(picture: Picture, centre: bool) -> dict[str, Tensor]:
    """Bytes are pixels. Any other type is rounded to 256 levels, which a table of codes does."""
    width, lowest = (CENTRED_WIDTH, -CENTRED_WIDTH / 2) if centre else (1, 0)
    kind = Kind.PIXELS if picture.space.dtype == np.uint8 else Kind.CODES
    statistics = math.prod(picture.shape[:2]), picture.channels
    return {
        "kind": torch.full((picture.channels,), kind),
        "count": torch.tensor(0.0),
        "mean": torch.zeros(statistics),
        "deviation": torch.zeros(statistics),
        "origin": torch.full(picture.shape, (LEVELS - 1) / 2 * centre),
        "gain": torch.full(picture.shape[1:], width / (LEVELS - 1)),
        "table": torch.linspace(lowest, lowest + width, LEVELS).repeat(picture.channels, 1),
    }


def _is_stored_otherwise_in_bytes(picture: Picture) -> bool:
    """Small whole numbers were spread over the bytes. A replay's files do not say if they are."""
    return picture.dtype == np.uint8 and not (picture.bounds == [[0], [LEVELS - 1]]).all()


def _unrounded(state: Any, spec: AgentSpec, picture: Picture | None = None) -> Any:
    """Stored steps, with each float image that was rounded to bytes back in its own units."""
    images = {k: x for k, x in spec.observations.images.items() if x.dtype != np.uint8}
    match state:
        case _ if not images:
            return state
        case {"__kind__": "array"} if picture:
            return storable(_unrounded(torch.from_numpy(revived(state)), spec, picture).numpy())
        case dict():
            return {key: _unrounded(x, spec, images.get(key)) for key, x in state.items()}
        case list():
            return [_unrounded(x, spec) for x in state]
        case Tensor(dtype=torch.uint8) if picture:
            low, high = torch.tensor(picture.stored_bounds, dtype=torch.float32)
            return low + state * (high - low) / (LEVELS - 1)
    return state
