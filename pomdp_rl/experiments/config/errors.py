"""Say what is wrong with a config."""

import re
from collections.abc import Sequence
from inspect import isabstract
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from jsonargparse import ArgumentParser

from pomdp_rl.core.errors import UserError, did_you_mean, nearest
from pomdp_rl.experiments.config.keys import (
    ANY_OTHER,
    Entry,
    class_of,
    classes_for,
    entries,
    keys_of_parser,
    options,
)

_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "a text",
    list: "a list in brackets",
    tuple: "a list in brackets",
    Sequence: "a list in brackets",
    dict: "a mapping of keys",
    NoneType: "null",
}
_NOT_KEYS = ANY_OTHER, "class_path", "dict_kwargs"


def explain(error: BaseException, parser: ArgumentParser, config: object) -> str:
    """The key at fault, what is wrong with it and, where there is a likely one, the remedy.

    The parser decides what is refused. This only words it, and falls back on the parser's words.
    """
    found = list(entries(config, parser)) if isinstance(config, dict) else []
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, UserError):
            return _with_whole_key(str(cause), found)
        cause = cause.__cause__

    key, reason = _first_cause(error)
    is_missing = reason.endswith("Got value: None") or "arguments are required" in reason
    for entry in found:
        is_named = re.search(rf"['.]{re.escape(str(entry.name))}['.]", reason)
        if entry.is_unknown and (is_named or (is_missing and ANY_OTHER not in entry.siblings)):
            return _unknown_key(entry, found, parser)
    for entry in found:
        if f"{entry.key}.".startswith(f"{key}.") and (message := _unknown_class(entry, reason)):
            return message
    blamed = [entry for entry in found if entry.key == key]
    if reason.endswith("Got value: None") and all(entry.value is None for entry in blamed):
        return f"{key} needs a value. Set it in the config, or add --{key} VALUE."
    if reason.startswith("Expected a") and (message := _wrong_type(blamed)):
        return message
    return f"{key}: {reason}" if key else reason


def unknown_keyword(entry: Entry) -> str:
    """For an environment or a wrapper, whose keywords the parser does not know."""
    owner = entry.holder.get("class_path", "the environment")
    known = [x for x in entry.siblings if x not in ("env", *_NOT_KEYS)]
    advice = did_you_mean(nearest(str(entry.name), known)) or f" It takes {', '.join(known)}."
    return f"{entry.section}: {owner} takes no keyword {entry.name!r}.{advice}"


def _first_cause(error: BaseException) -> tuple[str, str]:
    """The key and the first cause, out of the parser's account of every type that it tried."""
    keys = []
    for line in str(error).splitlines():
        line = line.strip().removeprefix("- ")
        if key := re.fullmatch('Parser key "(.*)":', line):
            keys.append(key[1])
        elif line and not line.startswith(
            ("Does not validate", "Subtypes:", "Errors:", "Problem with")
        ):
            return ".".join(keys), line
    return "", str(error)


def _with_whole_key(message: str, found: list[Entry]) -> str:
    """A class knows its argument as ``size``, and the user as ``model.memory.size``."""
    name, must, rest = message.partition(" must ")
    named = [entry for entry in found if entry.name == name]
    if len(named) > 1:
        named = [entry for entry in named if rest.endswith(f" {entry.value}.")]
    return f"{named[0].key}{must}{rest}" if must and len(named) == 1 else message


def _unknown_key(entry: Entry, found: list[Entry], parser: ArgumentParser) -> str:
    """Suggests the same name in another section, else a near one beside it, else anywhere."""
    name, top = str(entry.name), keys_of_parser(parser)
    sections = {"": top} | {key: x for key, x in top.items() if isinstance(x, dict)}
    sections |= {x.section: x.siblings for x in found if x.siblings}
    known = [(x, key) for x, keys in sections.items() for key in keys if key not in _NOT_KEYS]
    beside = [*entry.siblings] if entry.section else [*top, "extends"]
    near = nearest(name, [x for x in beside if x not in (name, ANY_OTHER)])
    misspelt = [(entry.section, key) for key in near]
    misplaced = [(x, key) for x, key in known if key == name]
    # At the top, "seed" is likelier to be seed_everything than data.seed.
    likely = (misplaced or misspelt) if entry.section else misspelt + misplaced
    if not likely:
        near = nearest(name, [key for _, key in known])
        likely = [(x, key) for x, key in known if key in near]
    advice = did_you_mean(f"{x}.{key}".removeprefix(".") for x, key in likely[:3])
    return f"{entry.section}: Option {name!r} is not accepted.{advice}".removeprefix(": ")


def _unknown_class(entry: Entry, reason: str) -> str | None:
    path = entry.value.get("class_path") if isinstance(entry.value, dict) else entry.value
    if not isinstance(path, str) or not (classes := classes_for(entry.hint)):
        return None
    name = path.rpartition(".")[2]
    if name not in reason or class_of({"class_path": path}, entry.key, entry.hint):
        return None
    known = [x for x, cls in classes.items() if not (isabstract(cls) or x.startswith("_"))]
    likely = ["null"] if path.lower() == "none" else nearest(name, known)
    advice = did_you_mean(likely) or f" Give a module.Class, or one of {', '.join(sorted(known))}."
    return f"{entry.key}: there is no class {path!r}.{advice}"


def _wrong_type(blamed: list[Entry]) -> str | None:
    """``blamed`` is a value, then its items if it is a list."""
    for entry in blamed:
        value, types = entry.value, options(entry.hint)
        kinds = [get_origin(x) or x for x in types]
        if isinstance(value, list) and {list, tuple, Sequence} & {*kinds}:
            continue
        is_whole = type(value) in (int, float) and value % 1 == 0
        if type(value) in kinds or (is_whole and {int, float} & {*kinds}):
            continue
        choices = [str(x) for y in types if get_origin(y) is Literal for x in get_args(y)]
        words = [_WORDS[kind] for kind in kinds if kind in _WORDS and kind is not NoneType]
        if choices:
            words.insert(0, f"a choice of {', '.join(choices)}")
        elif not all(kind in _WORDS for kind in kinds):
            return None
        expected = " or ".join(dict.fromkeys(words))
        return f"{entry.key}: Expected {expected}, not {value!r}.{_remedy(value, kinds, choices)}"
    return None


def _remedy(value: Any, kinds: list[Any], choices: list[str]) -> str:
    text = str(value)
    if text.lower() == "none" and NoneType in kinds:
        return did_you_mean(["null"])
    if {int, float} & {*kinds} and isinstance(value, str) and re.match(r"-?\d", text):
        return " Write numbers as in 0.99, 1e-4, 200_000 or 2e5."
    return did_you_mean(nearest(text, choices))
