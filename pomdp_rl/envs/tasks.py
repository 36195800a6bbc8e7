"""A task is an environment id with its settings. A run has one, or one for each level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium

from pomdp_rl.core.errors import UserError, require_at_least, require_whole


@dataclass(frozen=True)
class Task:
    name: str
    env: str
    kwargs: Mapping[str, Any]

    def make(self, **overrides: Any) -> gymnasium.Env:
        if self.env.count(":") > 1:
            raise UserError(f"data.env must be an Id or module:Id, not {self.env!r}.")
        require_whole(max_episode_steps=(limit := self.kwargs.get("max_episode_steps")))
        require_at_least(1, max_episode_steps=None if limit == -1 else limit)  # −1 lifts the limit
        try:
            return gymnasium.make(self.env, **{**self.kwargs, **overrides})
        except (gymnasium.error.Error, ModuleNotFoundError) as error:
            raise UserError(f"Cannot make the environment {self.env!r}: {error}") from error
        except TypeError as error:
            cause, _, _ = str(error).partition(" was raised from the environment creator")
            if "unexpected keyword argument" not in cause and "required positional" not in cause:
                raise
            raise UserError(f"Check data.env_kwargs for {self.env!r}: {cause}.") from error


def make_tasks(
    env: str, env_kwargs: Mapping[str, Any], levels: Sequence[Mapping[str, Any]] = ()
) -> list[Task]:
    """One task for each level, whose settings join ``env_kwargs``. Without levels, just one."""
    if clashes := sorted({key for level in levels for key in level if key in env_kwargs}):
        raise UserError(
            f"Both data.env_kwargs and the curriculum set {', '.join(clashes)}. "
            "To train on one setting alone, add --curriculum null."
        )
    return [
        Task(
            ",".join(f"{key}={value}" for key, value in level.items()) or env,
            env,
            {**env_kwargs, **level},
        )
        for level in levels or [{}]
    ]
