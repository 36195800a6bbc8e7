"""Say what is wrong with a config."""

import inspect
import re
from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from jsonargparse import ArgumentParser

from pomdp_rl.cli.config_values import (
    ANY_OTHER,
    Entry,
    class_of,
    classes_for,
    entries,
    keys_of,
    keys_of_parser,
    options,
)
from pomdp_rl.core.errors import UserError, did_you_mean, nearest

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
    name = str(entry.name)
    prefix = entry.key.removesuffix(name)
    known = [key for key in dict.fromkeys(_known_keys(found, parser)) if key != entry.key]
    siblings = [x for x in entry.siblings if x not in (ANY_OTHER, "dict_kwargs")]
    if not prefix and "trainer" in siblings:
        siblings += ["config", "extends"]

    def ending_in(names: list[str]) -> list[str]:
        return [key for key in known if key.rpartition(".")[2] in names]

    misplaced, owners = ending_in([name]), _other_owners(entry, found)
    misspelt = [prefix + x for x in nearest(name, siblings) if x != name]
    if misplaced and prefix:
        misspelt = []
    likely = [*misspelt, *misplaced]
    if not (likely or owners):
        likely = ending_in(nearest(name, [key.rpartition(".")[2] for key in known]))
    where = f"{prefix[:-1]}: " if prefix else ""
    belongs = f" It belongs to {', '.join(owners)}." if owners and not misplaced else ""
    return f"{where}Option {name!r} is not accepted.{belongs}{did_you_mean(likely[:3])}"


def _known_keys(found: list[Entry], parser: ArgumentParser) -> Iterator[str]:
    sections = [("", keys_of_parser(parser))]
    sections += [(x.key.removesuffix(str(x.name)), x.siblings) for x in found if x.siblings]
    for name, hint in sections[0][1].items():  # those that the config leaves out or turns off
        if isinstance(hint, dict):
            sections.append((f"{name}.", hint))
        elif cls := class_of({}, name, hint):
            sections.append((f"{name}.", keys_of(cls)))
    return (prefix + str(x) for prefix, keys in sections for x in keys if x not in _NOT_KEYS)


def _other_owners(entry: Entry, found: list[Entry]) -> list[str]:
    """The classes that could stand in the place of this key's own, and do take it."""
    hint = next((x.hint for x in found if x.value is entry.holder), Any)
    return sorted(name for name, cls in _usable(hint).items() if entry.name in keys_of(cls))


def _usable(hint: Any) -> dict[str, type]:
    return {
        name: cls
        for name, cls in classes_for(hint).items()
        if not (inspect.isabstract(cls) or name.startswith("_"))
    }


def _unknown_class(entry: Entry, reason: str) -> str | None:
    path = entry.value.get("class_path") if isinstance(entry.value, dict) else entry.value
    if not isinstance(path, str) or not (known := _usable(entry.hint)):
        return None
    name = path.rpartition(".")[2]
    if name not in reason or class_of({"class_path": path}, entry.key, entry.hint):
        return None
    if ":" in path and "." not in path.partition(":")[0]:
        return f"{entry.key}: cannot read {path!r}. Put a space after a key's colon."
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
        if type(value) in kinds or (type(value) is int and float in kinds):
            continue
        choices = [str(x) for y in types if get_origin(y) is Literal for x in get_args(y)]
        words = [_WORDS[kind] for kind in kinds if kind in _WORDS]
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
    if {list, tuple, Sequence} & {*kinds} and re.fullmatch(r"[\d(][\d\s,.e_()-]*", text):
        return did_you_mean([f"[{text.strip('()')}]"])
    if {int, float} & {*kinds} and isinstance(value, str) and re.match(r"-?\d", text):
        return " Write numbers as in 0.99, 1e-4, 200_000 or 2e5."
    return did_you_mean(nearest(text, choices))
