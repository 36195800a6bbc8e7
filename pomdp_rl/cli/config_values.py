"""Values as people write them, read by the types of the keys that they are given to."""

import inspect
import math
import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import gymnasium
from gymnasium.envs.registration import load_env_creator
from jsonargparse import ArgumentParser

from pomdp_rl.cli.config import Config
from pomdp_rl.core.errors import UserError, did_you_mean, nearest, require_at_least
from pomdp_rl.envs import wrappers
from pomdp_rl.envs.tasks import _FAMILIES

Keys = dict[str, Any]  # each name's type, or a section's own Keys
ANY_OTHER = "**"  # among Keys: other names may be taken too

_KEYWORDS = "data.env_kwargs", "curriculum.levels"
_WRAPPERS = "data.wrappers"
# The parser does not look inside the first three, and the last two are Lightning's to judge.
_NULL_IS_PASSED_ON = *_KEYWORDS, _WRAPPERS, "trainer.callbacks", "trainer.logger"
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
_NULL_IS = {"model.entropy_weight": 0, "seed_everything": None, "max_steps": None}
_MAX_SEED = 2**32 - 1


class Entry(NamedTuple):
    """One value of a config. A list's items share its key."""

    key: str
    holder: Any
    name: Any  # or a position in a list
    hint: Any
    siblings: Keys

    @property
    def value(self) -> Any:
        return self.holder[self.name]

    @property
    def is_unknown(self) -> bool:
        return bool(self.siblings) and self.name not in self.siblings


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
        if entry.is_unknown:
            _refuse_unknown_keyword(entry)
        elif entry.value is None:
            _read_null(entry)
        else:
            _read_number(entry)
    if "trainer" in keys_of_parser(parser):
        _refuse_impossible_training(config)
    return config


def entries(config: Config, parser: ArgumentParser) -> Iterator[Entry]:
    """Every value at every depth, each before those inside it."""
    env = config.get("data", {}).get("env")

    def within(node: Any, key: str, hint: Any) -> Iterator[Entry]:
        found = []
        if isinstance(node, list):
            found = [Entry(key, node, i, _item_hint(hint), {}) for i in range(len(node))]
        elif isinstance(node, dict):
            keys = keys_of_env(node.get("id", env)) if key in _KEYWORDS else _keys(node, key, hint)
            found = [
                Entry(f"{key}.{name}".removeprefix("."), node, name, keys.get(name, Any), keys)
                for name in node
            ]
        for entry in found:
            yield entry
            yield from within(entry.value, entry.key, entry.hint)

    return within(config, "", keys_of_parser(parser))


def keys_of_parser(parser: ArgumentParser) -> Keys:
    keys: Keys = {}
    for action in parser._actions:
        if (hint := getattr(action, "_typehint", None)) is None:
            continue  # help, a link, or a section as a whole
        *sections, name = action.dest.split(".")
        section = keys
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = Union[hint, None] if action.default is None else hint  # noqa: UP007
    return keys


@cache
def keys_of(creator: Any) -> Keys:
    """The arguments of a function or class, with those that it hands on to its bases."""
    functions = [creator]
    if isinstance(creator, type):
        functions = [vars(cls)["__init__"] for cls in creator.__mro__ if "__init__" in vars(cls)]
    keys: Keys = {}
    for function in functions:
        hints, parameters = {}, inspect.signature(function).parameters.values()
        with suppress(NameError, TypeError):  # names that only a type checker imports
            hints = get_type_hints(function)
        for x in parameters:
            if x.name != "self" and x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY):
                hint = hints.get(x.name, x.annotation)
                if hint is x.empty or isinstance(hint, str):
                    hint = _hint_like(x.default)
                keys.setdefault(x.name, Union[hint, None] if x.default is None else hint)  # noqa: UP007
        if not any(x.kind is x.VAR_KEYWORD for x in parameters):
            break
        keys[ANY_OTHER] = Any
    return keys


def keys_of_env(env: Any) -> Keys:
    """The keywords that ``gymnasium.make`` takes for an id."""
    keys = {"id": str, "max_episode_steps": int, "disable_env_checker": bool}
    # Whatever fails here fails again where the environment is made, which knows what to say.
    with suppress(Exception):
        module, _, name = env.rpartition(":")
        family = next((x for start, x, _ in _FAMILIES if name.startswith(start)), None)
        if needed := module or family:
            import_module(needed)
        spec = gymnasium.registry[name]
        point: Any = spec.entry_point
        registered = {key: _hint_like(value) for key, value in spec.kwargs.items()}
        own = keys_of(point if callable(point) else load_env_creator(point))
        own = own | {key: x for key, x in registered.items() if own.get(key, Any) is Any}
        return {"render_mode": Any} | own | keys
    return keys | {ANY_OTHER: Any}


def options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def classes_for(hint: Any) -> dict[str, type]:
    """The classes that a key of this type may name without their module."""
    found: dict[str, type] = {}
    waiting = [x for x in options(hint) if isinstance(x, type) and x is not Any]
    while waiting:
        cls = waiting.pop(0)
        if cls.__module__ != "builtins" and not get_origin(cls):
            found.setdefault(cls.__name__, cls)
            waiting += type.__subclasses__(cls)
    return found


def class_of(node: Config, key: str, hint: Any) -> type | None:
    """The class that a mapping gives the arguments of, if it can be found."""
    known = vars(wrappers) if key == _WRAPPERS else classes_for(hint)
    if "class_path" not in node:
        cls = None if key == _WRAPPERS else next(iter(known.values()), None)
        return None if inspect.isabstract(cls) else cls
    with suppress(Exception):  # the parser reports a class that does not import
        cls = known.get(node["class_path"]) or pkgutil.resolve_name(node["class_path"])
        return cls if isinstance(cls, type) else None
    return None


def _keys(node: Config, key: str, hint: Any) -> Keys:
    if isinstance(hint, dict):
        return hint
    is_free_form = key.startswith(_KEYWORDS) or key.startswith(f"{_WRAPPERS}.")
    if not is_free_form and (cls := class_of(node, key, hint)):
        return keys_of(cls) | {"class_path": Any, "dict_kwargs": Any}
    for option in options(hint):
        if get_origin(option) is dict and "class_path" not in node:
            return dict.fromkeys(node, get_args(option)[1])
    return {}


def _item_hint(hint: Any) -> Any:
    items = [x for option in options(hint) for x in get_args(option) if x is not Ellipsis]
    return Union[tuple(items)] if items else Any  # noqa: UP007


def _hint_like(default: Any) -> Any:
    if isinstance(default, list | tuple) and default and all(type(x) is int for x in default):
        return list[int]
    return int if type(default) is int else float if type(default) is float else Any


def _read_number(entry: Entry) -> None:
    value, types = entry.value, options(entry.hint)
    if isinstance(value, str) and int in types and str not in types and not value.isdigit():
        with suppress(ValueError):  # quoted, or from ${oc.env:NAME}
            value = float(value)
    if not isinstance(value, float):
        return
    if math.isnan(value) and float in types and not entry.key.startswith(_NULL_IS_PASSED_ON):
        raise UserError(f"{entry.key} must be a number, not nan.")
    # Where a key takes both types, Lightning reads 1.0 as a share and 1 as a count.
    is_count = int in types and (float not in types or value > 1)
    is_untyped = Any in types and entry.key.count(".") == 1 and entry.key.startswith("model.")
    if value.is_integer() and (is_count or is_untyped):
        entry.holder[entry.name] = int(value)


def _read_null(entry: Entry) -> None:
    key, types = entry.key, options(entry.hint)
    is_open = isinstance(entry.hint, dict) or NoneType in types or Any in types
    if is_open or key.startswith(_NULL_IS_PASSED_ON):
        return
    if types == (bool,) or key in _NULL_IS:
        entry.holder[entry.name] = _NULL_IS.get(key, False)
    elif entry.siblings and (key in _NULL_IS_DEFAULT or key.startswith("trainer.")):
        del entry.holder[entry.name]
    else:
        raise UserError(f"{key} needs a value, and is empty or null. Set it, or leave it out.")


def _refuse_unknown_keyword(entry: Entry) -> None:
    """The parser knows no keyword of an environment or a wrapper."""
    section = entry.key.removesuffix(f".{entry.name}")
    if section in (*_KEYWORDS, _WRAPPERS) and ANY_OTHER not in entry.siblings:
        owner = entry.holder["class_path"] if section == _WRAPPERS else "the environment"
        known = [x for x in entry.siblings if x not in ("env", "class_path", "dict_kwargs")]
        advice = did_you_mean(nearest(str(entry.name), known)) or f" It takes {', '.join(known)}."
        raise UserError(f"{section}: {owner} takes no keyword {entry.name!r}.{advice}")


def _refuse_impossible_training(config: Config) -> None:
    seed = config.get("seed_everything")
    if isinstance(seed, int) and not 0 <= seed <= _MAX_SEED:
        raise UserError(f"seed_everything must be from 0 to {_MAX_SEED}, not {seed}.")
    steps = config.get("total_steps")
    if steps is not None and config.get("data", {}).get("total_steps", steps) != steps:
        raise UserError("data.total_steps would be ignored. Did you mean total_steps?")
    trainer = config.get("trainer", {})
    if isinstance(count := trainer.get("accumulate_grad_batches"), int):
        require_at_least(1, **{"trainer.accumulate_grad_batches": count})
    for name in ("max_epochs", "max_steps"):
        if trainer.get(name) == 0:
            raise UserError(f"trainer.{name} must be at least 1, or -1 for no limit, not 0.")
