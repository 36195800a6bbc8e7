"""The error for a user's mistake, and the checks that raise it."""

import math
from collections.abc import Collection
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


def require_at_least(minimum: float, **values: float | None) -> None:
    """Refuse any of the named settings that is below ``minimum``. None means unset."""
    for name, value in values.items():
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


def require_betas(betas: tuple[float, float]) -> None:
    if not all(0 <= beta < 1 for beta in betas):
        raise UserError(f"adam_betas must be at least 0 and below 1, not {list(betas)}.")


def require_one_of(choices: Collection[object], **values: object) -> None:
    """Refuse any of the named settings that is not among ``choices``."""
    for name, value in values.items():
        if value not in choices:
            raise UserError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
