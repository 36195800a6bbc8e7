"""The keys that each part of a config takes, and their types, read from signatures."""

import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from jsonargparse import ArgumentParser

from pomdp_rl.envs import wrappers
from pomdp_rl.envs.sources import creator_of
from pomdp_rl.experiments.config.loading import Config

Keys = dict[str, Any]  # each name's type, or a section's own Keys
ANY_OTHER = "**"  # among Keys: other names may be taken too

# The parser does not look inside these.
ENV_KEYWORDS = "data.env_kwargs", "curriculum.levels"
WRAPPERS = "data.wrappers"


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
    def section(self) -> str:
        return self.key.removesuffix(str(self.name)).removesuffix(".")

    @property
    def is_unknown(self) -> bool:
        return bool(self.siblings) and self.name not in self.siblings


def entries(config: Config, parser: ArgumentParser) -> Iterator[Entry]:
    """Every value at every depth, each before those inside it."""

    def within(node: Any, key: str, hint: Any) -> Iterator[Entry]:
        found = []
        if isinstance(node, list):
            found = [Entry(key, node, i, _item_hint(hint), {}) for i in range(len(node))]
        elif isinstance(node, dict):
            is_env = key in ENV_KEYWORDS
            keys = _keys_of_env(node, config) if is_env else _keys(node, key, hint)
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


def _keys_of_env(keywords: Config, config: Config) -> Keys:
    """What ``gymnasium.make`` takes for the environment that ``keywords`` go to."""
    keys = {"id": str, "max_episode_steps": int, "disable_env_checker": bool}
    # Whatever fails here fails again where the environment is made, which knows what to say.
    with suppress(Exception):
        shared = config["data"].get("env_kwargs") or {}
        levels = (config.get("curriculum") or {}).get("levels") or [{}]
        level = levels[0] if keywords is shared else keywords
        creator, defaults = creator_of((shared | level).get("id", config["data"]["env"]))
        registered = {key: _hint_like(value) for key, value in defaults.items()}
        own = keys_of(creator)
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
    known = vars(wrappers) if key == WRAPPERS else classes_for(hint)
    if "class_path" not in node:
        cls = None if key == WRAPPERS else next(iter(known.values()), None)
        return None if inspect.isabstract(cls) else cls
    with suppress(Exception):  # the parser reports a class that does not import
        cls = known.get(node["class_path"]) or pkgutil.resolve_name(node["class_path"])
        return cls if isinstance(cls, type) else None
    return None


def _keys(node: Config, key: str, hint: Any) -> Keys:
    if isinstance(hint, dict):
        return hint
    is_free_form = key.startswith(ENV_KEYWORDS) or key.startswith(f"{WRAPPERS}.")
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
    return type(default) if type(default) in (bool, int, float, str) else Any
