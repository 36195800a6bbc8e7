"""The state of an environment in mid-episode, where it and all its wrappers name theirs."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
from gymnasium import wrappers

from pomdp_rl.core.attributes import has_state, restore, state_of

EnvState = list[dict[str, Any]]  # from the outermost wrapper in

_GYMNASIUM: dict[type, Sequence[str]] = {
    wrappers.TimeLimit: ["_elapsed_steps"],  # it has no public way to read or set its count
    wrappers.OrderEnforcing: [],
    wrappers.PassiveEnvChecker: [],
    wrappers.FlattenObservation: [],
    wrappers.GrayscaleObservation: [],
    wrappers.ResizeObservation: [],
    wrappers.NormalizeObservation: [],  # once it is frozen
}


def env_state(env: gymnasium.Env) -> EnvState | None:
    """The state of an environment and its wrappers, or None if any part is unknown."""
    *outer, inner = layers = [*layers_of(env)]
    if not all(map(_is_known, layers)):
        return None
    own = state_of(inner) | state_of(inner, ["np_random"])
    return [*(state_of(layer, _GYMNASIUM.get(type(layer))) for layer in outer), own]


def restore_env(env: gymnasium.Env, state: EnvState) -> None:
    """Put an environment and its wrappers back in a state from ``env_state``."""
    env.reset()  # for whatever it sets up at its first
    for layer, saved in zip(layers_of(env), state, strict=True):
        restore(layer, saved)


def _is_known(layer: gymnasium.Env) -> bool:
    if type(layer) in _GYMNASIUM:
        return not getattr(layer, "update_running_mean", False)
    return _names_its_state(layer)


def _names_its_state(layer: gymnasium.Env) -> bool:
    """A user's subclass of one of ours may have more than the list that it inherits."""
    own = type(layer)
    is_ours = own.__module__.startswith("pomdp_rl.")
    return has_state(layer) if is_ours else "checkpoint_attributes" in vars(own)


def layers_of(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Yield an environment's wrappers from the outermost in, and then the environment."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers_of(env.env)
