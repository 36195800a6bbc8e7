"""Apply a wrapper that a config names."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

import gymnasium

from pomdp_rl.core.errors import UserError, did_you_mean, nearest
from pomdp_rl.core.objects import is_object, lent_object
from pomdp_rl.envs import wrappers
from pomdp_rl.envs.keywords import keywords_for


def wrap(env: gymnasium.Env, settings: Mapping[str, Any] | str) -> gymnasium.Env:
    """Apply a wrapper given by name, or by a ``class_path`` and its arguments."""
    if isinstance(settings, str):
        settings = {"class_path": settings}
    arguments = {**settings, **settings.get("init_args", {})}
    arguments.pop("init_args", None)
    path = str(arguments.pop("class_path", ""))
    if not path:
        raise UserError(f"Each of data.wrappers needs a class_path, and {dict(settings)} has none.")
    if is_object(path):
        return lent_object(path, "data.wrappers")(env, **arguments)
    try:
        cls = pkgutil.resolve_name(path if {".", ":"} & {*path} else f"{__package__}.{path}")
    except (ImportError, AttributeError, ValueError) as error:
        advice = did_you_mean(nearest(path, wrappers.__all__))
        raise UserError(f"Cannot import the wrapper {path}: {error}.{advice}") from error
    if not (isinstance(cls, type) and issubclass(cls, gymnasium.Wrapper)):
        raise UserError(f"data.wrappers names {path}, which is no gymnasium.Wrapper.")
    try:
        inspect.signature(cls.__init__).bind(None, env, **arguments)
    except TypeError as error:
        raise UserError(f"Check the arguments of {path} in data.wrappers: {error}.") from error
    arguments = keywords_for(cls.__init__, arguments, {})
    try:
        return cls(env, **arguments)
    except (AssertionError, TypeError, ValueError, gymnasium.error.Error) as error:
        if not cls.__module__.startswith("gymnasium."):
            raise  # the user's own, whose traceback helps
        raise UserError(
            f"{path} refuses its arguments, or an environment that shows {env.observation_space} "
            f"and takes {env.action_space}: {error!r}."
        ) from error
