"""Make as many environments as a run needs, of an object that Python code hands over."""

import copy
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import gymnasium
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.keywords import keywords_for, parameters_of
from pomdp_rl.envs.sources import Source, is_env_class
from pomdp_rl.envs.vector.torchrl_adapter import is_torchrl

_UNCOPYABLE = AttributeError, RuntimeError, TypeError, ValueError, pickle.PicklingError


def source_for(env: Any, name: str, keywords: Mapping[str, Any]) -> tuple[Source, int | None]:
    """The source of an environment, class or function, and any ``num_envs`` that it implies.

    Args:
        keywords: A function is called once with these, to see what it makes.
    """
    if isinstance(env, AsyncVectorEnv):
        return Source(name, partial(_batch_of, env.env_fns), VectorEnv), env.num_envs
    if not is_env_class(type(env)):
        return Source(name, env, _class_made_by(env, keywords)), None
    try:
        first = copy_of(env)  # so that nothing the caller does later reaches the run
    except _UNCOPYABLE as error:
        if isinstance(env, gymnasium.Env):
            return Source(name, _Loan(env).take, gymnasium.Env), 1
        raise UserError(
            f"{name} cannot be copied ({error}). Give a function that makes it."
        ) from None
    if isinstance(first, SyncVectorEnv):
        members = [partial(copy_of, member) for member in first.envs]
        return Source(name, partial(_batch_of, members), VectorEnv), first.num_envs
    source = Source(name, lambda: copy_of(first), type(env))
    if isinstance(env, gymnasium.Env):
        return source, None
    return source, env.num_envs if isinstance(env, VectorEnv) else math.prod(env.batch_size)


def copy_of(env: Any) -> Any:
    """``EzPickle`` would only call the constructor again, and lose all that was changed since."""
    members = env.envs if isinstance(env, SyncVectorEnv) else [env]
    cores = [getattr(member, "unwrapped", member) for member in members]
    blanks = {id(x): (x, object.__new__(type(x))) for x in cores if isinstance(x, EzPickle)}
    copies: dict[int, Any] = {key: blank for key, (_, blank) in blanks.items()}
    for core, blank in blanks.values():
        vars(blank).update(copy.deepcopy(vars(core), copies))
    return copy.deepcopy(env, copies)


def _batch_of(members: Sequence[Callable[[], gymnasium.Env]], num_envs: int) -> VectorEnv:
    return SyncVectorEnv([*islice(cycle(members), num_envs)], autoreset_mode=AutoresetMode.DISABLED)


def _class_made_by(creator: Any, keywords: Mapping[str, Any]) -> type:
    cls: Any = creator.func if isinstance(creator, partial) else creator
    if is_env_class(cls):
        return cls
    made = creator
    if callable(creator) and not isinstance(creator, type):
        own = {key: x for key, x in keywords.items() if key in parameters_of(creator)}
        batch = {"num_envs": 1} if "num_envs" in parameters_of(creator) else {}
        made = creator(**keywords_for(creator, batch | own, {}))
    if not is_env_class(type(made)):
        raise UserError(
            f"{made!r:.80} is no environment. Give an id, a Gymnasium or TorchRL environment, "
            "its class, or a function that makes one."
        )
    made.close(**{"raise_if_closed": False} if is_torchrl(type(made)) else {})
    return type(made)


class _Loan:
    """Hands out an environment that cannot be copied, such as a robot, to one user at a time."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env, self.is_taken = env, False

    def take(self) -> gymnasium.Env:
        if self.is_taken:
            raise UserError(
                f"{self.env} cannot be copied, so data.num_envs must be 1. For more, give a "
                "function that makes it."
            )
        self.is_taken = True
        return _Borrowed(self)


class _Borrowed(gymnasium.Wrapper):
    def __init__(self, loan: _Loan) -> None:
        super().__init__(loan.env)
        self._loan, self._own_spec = loan, loan.env.unwrapped.spec

    def close(self) -> None:
        """It stays open, since it is the caller's."""
        self._loan.is_taken, self.env.unwrapped.spec = False, self._own_spec
