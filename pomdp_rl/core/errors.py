"""The error for a user's mistake, and the checks that raise it."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral
from typing import Any


class UserError(Exception):
    """A mistake that the user can mend. The command line prints it without a traceback."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f'This needs the {extra} extra, since {error.name} is missing: pip install ".[{extra}]"'
        ) from error


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """The known names that ``name`` may misspell or abbreviate, the likeliest first."""
    by_lower = {other.lower(): other for other in known}
    typed = name.lower().replace("-", "_")
    if typed in by_lower:
        return [by_lower[typed]]
    shortened = [
        other
        for other in by_lower
        if typed in (words := other.split("_")) or typed == "".join(x[:1] for x in words)
    ]
    found = get_close_matches(typed, by_lower, 1, 0.8) or shortened[:3]
    return [by_lower[other] for other in found or get_close_matches(typed, by_lower, 1, 0.65)]


def did_you_mean(names: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    listed = " or ".join(dict.fromkeys(names))
    return f" Did you mean {listed}?" if listed else ""


def require_at_least(minimum: float, **values: float | None) -> None:
    """Refuse any of the named settings that is below ``minimum`` or infinite. None means unset."""
    for name, value in values.items():
        if value == math.inf:
            raise UserError(f"{name} must be finite, not {value}.")
        if value is not None and not value >= minimum:
            raise UserError(f"{name} must be at least {minimum}, not {value}.")


def require_positive(**values: float | None) -> None:
    """Refuse any of the named settings that is not finite and above 0. None means unset."""
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{name} must be finite and above 0, not {value}.")


def require_fraction(**values: float | None) -> None:
    """Refuse any of the named settings that is outside [0, 1]. None means unset."""
    for name, value in values.items():
        if value is not None and not 0 <= value <= 1:
            raise UserError(f"{name} must be between 0 and 1, not {value}.")


def require_whole(**values: object) -> None:
    """Refuse any of the named settings that is not an integer. None means unset."""
    for name, value in values.items():
        if value is not None and not isinstance(value, Integral):
            raise UserError(f"{name} must be a whole number, not {value!r}.")


def require_between(low: int, high: float, kind: type = Integral, **values: Any) -> None:
    """Refuse any of the named settings that is no number of this kind within these bounds."""
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
            noun = "a whole number" if kind is Integral else "a number"
            bounds = f"from {low} to {high:,}" if high < math.inf else f"of at least {low}"
            raise UserError(f"{name} must be {noun} {bounds}, not {value!r}.")


def require_one_of(choices: Collection[object], **values: object) -> None:
    """Refuse any of the named settings that is not among ``choices``."""
    for name, value in values.items():
        if value not in choices:
            raise UserError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
