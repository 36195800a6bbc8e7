"""From the keywords that a config holds to those that an environment or a wrapper takes."""

import ast
import inspect
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pomdp_rl.core.references import expanded, is_reference


def keywords_for(
    creator: Callable[..., Any], given: Mapping[str, Any], registered: Mapping[str, Any]
) -> dict[str, Any]:
    """Fill in environment variables, and make the tuples that YAML lacks.

    Args:
        creator: Its annotations and defaults say which keywords are text, and which tuples.
        registered: Further defaults.
    """
    parameters, keywords = parameters_of(creator), {}
    for name, value in given.items():
        parameter = parameters.get(name)
        default = registered.get(name, parameter and parameter.default)
        types = _outer_types(parameter.annotation) if parameter else set()
        if isinstance(default, str) or types == {"str"}:
            keywords[name] = expanded(value)
            continue
        value = _with_tuples(_decoded(value) if is_reference(value) else expanded(value))
        takes_tuple = isinstance(default, tuple) or ("tuple" in types and "list" not in types)
        keywords[name] = _as_tuple(value) if takes_tuple else value
    return keywords


def parameters_of(creator: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters of a function or of ``__init__``, which TorchRL's metaclass would hide."""
    return inspect.signature(creator.__init__ if isinstance(creator, type) else creator).parameters  # type: ignore[misc]


def _with_tuples(value: Any) -> Any:
    """A copy in which ``{tuple: [3, 4]}`` is that tuple."""
    match value:
        case {"tuple": list(items)} if len(value) == 1:
            return tuple(map(_with_tuples, items))
        case dict():
            return {key: _with_tuples(x) for key, x in value.items()}
        case list():
            return [*map(_with_tuples, value)]
    return value


def _as_tuple(value: Any) -> Any:
    """From ``[3, 4]``, or from ``(3, 4)``, which YAML reads as text."""
    with suppress(SyntaxError, ValueError):
        if isinstance(value, str) and value.startswith("("):
            return ast.literal_eval(value)
    return tuple(value) if isinstance(value, list) else value


def _decoded(reference: str) -> Any:
    """A variable is always text, and may stand for a number, a switch or a list."""
    value = expanded(reference)
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def _outer_types(annotation: Any) -> set[str]:
    """The names in a union, but for None. An annotation may itself be text."""
    text = annotation.__name__ if type(annotation) is type else str(annotation).lower()
    text = re.sub(r"typing\.|optional\[|union\[", "", text)
    return {*re.findall(r"\w+", re.sub(r"\[.*?\]", "", text))} - {"none", "nonetype"}
