"""Make as many environments as a run needs, of an object that Python code hands over."""

import copy
import inspect
import math
import pickle
import random
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.envs.keywords import keywords_for, parameters_of
from pomdp_rl.envs.sources import Source, is_env_class
from pomdp_rl.envs.vector.torchrl_adapter import is_torchrl

_UNCOPYABLE = AttributeError, RuntimeError, TypeError, ValueError, pickle.PicklingError
_REMEDY = "Give a function that makes it."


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
        first, copies = _copied(env)  # so that nothing the caller does later reaches the run
    except _UNCOPYABLE as error:
        if not isinstance(env, gymnasium.Env):
            raise UserError(f"{name} cannot be copied ({error}). {_REMEDY}") from None
        loan = _Loan(env)
        # Gymnasium would copy a bound method, and so the environment.
        return Source(name, lambda: loan.take(), gymnasium.Env), 1
    if _refers_back(copies):
        raise UserError(
            f"{name} holds a function that refers to it, and no copy's would. {_REMEDY}"
        )
    if isinstance(first, SyncVectorEnv):
        members = [partial(_OwnChance, member) for member in first.envs]
        return Source(name, partial(_batch_of, members), VectorEnv), first.num_envs
    if isinstance(first, gymnasium.Env):
        if first.render_mode == "rgb_array":
            return Source(name, lambda render_mode=None: _OwnChance(first), gymnasium.Env), None
        return Source(name, lambda: _OwnChance(first), gymnasium.Env), None
    count = env.num_envs if isinstance(env, VectorEnv) else math.prod(env.batch_size)
    return Source(name, lambda: _copied(first)[0], type(env)), count


class _OwnChance(gymnasium.Wrapper):
    """A copy, whose random generators all follow its seed. Else every copy would draw alike."""

    checkpoint_attributes = ()

    def __init__(self, original: gymnasium.Env) -> None:
        env, copies = _copied(original)
        super().__init__(env)
        kinds = np.random.Generator, np.random.RandomState, random.Random
        self._generators = [x for x in copies.values() if isinstance(x, kinds)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        for number, generator in enumerate(self._generators if seed is not None else ()):
            own = derive_seed(seed or 0, f"generator {number}") % 2**32
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(own).state
            else:
                generator.seed(own)
        return self.env.reset(seed=seed, options=options)


def _copied(env: Any) -> tuple[Any, dict[int, Any]]:
    """A copy, and that of each object within it by the original's id."""
    members = env.envs if isinstance(env, SyncVectorEnv) else [env]
    cores = [getattr(member, "unwrapped", member) for member in members]
    # EzPickle would only call the constructor again, and lose all that was changed since.
    blanks = {id(x): (x, object.__new__(type(x))) for x in cores if isinstance(x, EzPickle)}
    copies: dict[int, Any] = {key: blank for key, (_, blank) in blanks.items()}
    for core, blank in blanks.values():
        vars(blank).update(copy.deepcopy(vars(core), copies))
    return copy.deepcopy(env, copies), copies


def _refers_back(copies: dict[int, Any]) -> bool:
    """Whether a closure, which is never copied, holds an environment that was."""
    values = (x for each in copies.values() if isinstance(each, dict) for x in each.values())
    held = (
        y
        for x in values
        if inspect.isfunction(x)
        for y in inspect.getclosurevars(x).nonlocals.values()
    )
    return any(is_env_class(type(x)) and id(x) in copies for x in held)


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
