"""Values as people write them, read by the types of the keys that they are given to."""

import math
from contextlib import suppress
from copy import deepcopy
from types import NoneType
from typing import Any

from jsonargparse import ArgumentParser

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.references import expanded, is_reference
from pomdp_rl.experiments.config.errors import unknown_keyword
from pomdp_rl.experiments.config.keys import (
    ANY_OTHER,
    ENV_KEYWORDS,
    WRAPPERS,
    Entry,
    entries,
    options,
)
from pomdp_rl.experiments.config.loading import Config

_FREE_FORM = *ENV_KEYWORDS, WRAPPERS
_NOT_OURS_TO_JUDGE = *_FREE_FORM, "trainer.callbacks", "trainer.logger"
# Some runs have no use for these, and people write null to say so.
_NULL_IS_DEFAULT = {
    "curriculum.mastery_episodes",
    "curriculum.review",
    "data.batch_size",
    "data.num_workers",
    "evaluation.max_episode_steps",
    "measurements.milestone_episodes",
    "measurements.milestone_repeats",
    "measurements.milestones",
    "model.importance_clip",
    "model.initial_std",
    "model.n_step",
    "model.tau",
    "stills",
}
_NULL_IS = {"evaluation.episodes": 0, "model.entropy_weight": 0, "seed_everything": None}
_MAX_SEED = 2**32 - 1


def as_typed(config: Config, parser: ArgumentParser) -> Config:
    """Take what people write for what they mean: ``1e6`` for a count, null for no evaluation.

    It also refuses what the parser would let through to fail in training.
    """
    config = deepcopy(config)
    if config.get("evaluation", {}) is None:
        config["evaluation"] = {"episodes": 0}
    if config.get("measurements", {}) is None:
        del config["measurements"]
    for entry in list(entries(config, parser)):
        _refuse_object(entry)
        if entry.is_unknown:
            if entry.section in _FREE_FORM and ANY_OTHER not in entry.siblings:
                raise UserError(unknown_keyword(entry))
            _read_reference(entry)
        elif entry.value is None:
            _read_null(entry)
        else:
            _read_reference(entry)
            _read_number(entry)
            _refuse_impossible(entry)
    return config


def restore_text(
    typed: Config, parser: ArgumentParser, env_kwargs: Config | None, levels: list[Config] | None
) -> None:
    """In the parser's keywords. It reads "007" as 7, even for one that takes text."""
    given = (typed.get("curriculum") or {}).get("levels") or []
    pairs = [(typed["data"].get("env_kwargs"), env_kwargs), *zip(given, levels or [], strict=True)]
    for entry in entries(typed, parser):
        if isinstance(entry.value, str) and options(entry.hint) in ((str,), (str, NoneType)):
            for keywords in (parsed for own, parsed in pairs if own is entry.holder):
                keywords[entry.name] = entry.value


def _read_reference(entry: Entry) -> None:
    """A task's is filled in as its environment is made, unless it is known to be a number."""
    is_number = all(x in (bool, int, float, NoneType) for x in options(entry.hint))
    if is_reference(entry.value) and (is_number or not entry.key.startswith(_FREE_FORM)):
        entry.holder[entry.name] = expanded(entry.value)


def _refuse_object(entry: Entry) -> None:
    """The parser would make it, whatever its class, and no checkpoint could hold it."""
    is_keyword = entry.key.startswith(_FREE_FORM) and entry.section != WRAPPERS
    if is_keyword and entry.name == "class_path":
        raise UserError(f"{entry.section} must be numbers, text, lists or mappings, not a class.")


def _read_number(entry: Entry) -> None:
    value, types = entry.value, options(entry.hint)
    takes_text = str in types or entry.key.startswith(_FREE_FORM)
    if isinstance(value, str) and int in types and not (takes_text or value.isdigit()):
        with suppress(ValueError):  # quoted, or from ${oc.env:NAME}
            value = float(value)
    if not isinstance(value, float):
        return
    if math.isnan(value) and float in types and not entry.key.startswith(_NOT_OURS_TO_JUDGE):
        raise UserError(f"{entry.key} must be a number, not nan.")
    # Where a key takes both types, Lightning reads 1.0 as a share and 1 as a count.
    is_count = int in types and (float not in types or value > 1)
    is_untyped = Any in types and entry.key.rpartition(".")[0] == "model"
    if value.is_integer() and (is_count or is_untyped):
        entry.holder[entry.name] = int(value)


def _read_null(entry: Entry) -> None:
    key, types = entry.key, options(entry.hint)
    is_open = isinstance(entry.hint, dict) or NoneType in types or Any in types
    module = str(entry.holder.get("class_path")).rpartition(".")[0] if entry.siblings else ""
    is_users_class = module.partition(".")[0] not in ("", "pomdp_rl")
    if is_open or is_users_class or key.startswith(_NOT_OURS_TO_JUDGE):
        return
    if types == (bool,) or key in _NULL_IS:
        entry.holder[entry.name] = _NULL_IS.get(key, False)
    elif entry.siblings and (key in _NULL_IS_DEFAULT or key.startswith("trainer.")):
        del entry.holder[entry.name]
    else:
        raise UserError(f"{key} needs a value, and is empty or null. Set it, or leave it out.")


def _refuse_impossible(entry: Entry) -> None:
    """Lightning fails on these late, or without naming the key."""
    key, value = entry.key, entry.value
    if key == "seed_everything" and isinstance(value, int) and not 0 <= value <= _MAX_SEED:
        raise UserError(f"{key} must be from 0 to {_MAX_SEED}, not {value}.")
    if key == "trainer.accumulate_grad_batches" and value == 0:
        raise UserError(f"{key} must be at least 1, not 0.")
    if key in ("trainer.max_epochs", "trainer.max_steps") and value == 0:
        raise UserError(f"{key} must be at least 1, or -1 for no limit, not 0.")
