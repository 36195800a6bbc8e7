"""References to environment variables, which a run stores in place of their values.

Among the settings that go to a user's own code, text that holds ``${oc.env:`` is in OmegaConf's
syntax, and is filled in only where it is used. All other text is plain.
"""

import re
from collections.abc import Callable
from typing import Any

from pomdp_rl.core.errors import UserError

MARK = "${oc.env:"


def is_reference(value: object) -> bool:
    return isinstance(value, str) and MARK in value


def expanded(settings: Any) -> Any:
    """A copy, with each reference filled in from this process's environment."""
    return map_text(settings, _value_of)


def escaped(text: str) -> str:
    """Plain text, as OmegaConf must be given it."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def unescaped(text: str) -> str:
    """The inverse of ``escaped``."""
    return re.sub(r"(\\*)\1\\\$\{", r"\1${", text)


def map_text(settings: Any, change: Callable[[str], Any]) -> Any:
    """A copy of nested lists and mappings, with ``change`` applied to each text value."""
    if isinstance(settings, dict):
        return {key: map_text(value, change) for key, value in settings.items()}
    if type(settings) in (list, tuple):
        return type(settings)(map_text(item, change) for item in settings)
    return change(settings) if isinstance(settings, str) else settings


def _value_of(text: str) -> Any:
    if not is_reference(text):
        return text
    # Imported late, since `import pomdp_rl` comes through here.
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        return OmegaConf.create({"value": text}).value
    except OmegaConfBaseException as error:
        raise UserError(f"Cannot fill in {text}: {str(error).splitlines()[0]}") from error
