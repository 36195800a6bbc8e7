"""The error for a user's mistake, and the checks that raise it."""

from collections.abc import Collection


class UserError(Exception):
    """A mistake that the user can mend. The command line prints it without a traceback."""


def require_at_least(minimum: float, **values: float | None) -> None:
    """Refuse any of the named settings that is below ``minimum``. None means unset."""
    for name, value in values.items():
        if value is not None and not value >= minimum:
            raise UserError(f"{name} must be at least {minimum}, not {value}.")


def require_fraction(**values: float | None) -> None:
    """Refuse any of the named settings that is outside [0, 1]. None means unset."""
    for name, value in values.items():
        if value is not None and not 0 <= value <= 1:
            raise UserError(f"{name} must be between 0 and 1, not {value}.")


def require_one_of(choices: Collection[object], **values: object) -> None:
    """Refuse any of the named settings that is not among ``choices``."""
    for name, value in values.items():
        if value not in choices:
            raise UserError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
