"""Seed an environment whole, with the random generators that it keeps beside ``np_random``.

Copies of an environment whose constructor seeds a generator would otherwise all draw alike.
"""

import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pomdp_rl.core.seeds import derive_seed

MOST_OBJECTS = 10_000  # that a search looks at, nearest first
MOST_ITEMS = 256  # that it looks at in one container, since a larger one is a table of data


def generators_in(env: Any) -> list[Any]:
    """The random generators that an environment holds through its attributes and containers."""
    return generators_among(_objects_in(env))


def generators_among(objects: Iterable[Any]) -> list[Any]:
    """Leaves out the process's global generators, which are the run's to seed."""
    kinds: tuple[type, ...] = np.random.Generator, np.random.RandomState, random.Random
    shared = [getattr(draw, "__self__", None) for draw in (np.random.random, random.random)]
    if torch := sys.modules.get("torch"):
        kinds, shared = (*kinds, torch.Generator), [*shared, torch.default_generator]
    found = (x for x in objects if issubclass(type(x), kinds))
    return [x for x in found if not any(x is other for other in shared)]


def reseed(generators: Iterable[Any], seed: int) -> None:
    """Give each generator its own seed, derived from ``seed``."""
    for number, generator in enumerate(generators):
        own = derive_seed(seed, f"generator {number}")
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        elif isinstance(generator, np.random.RandomState | random.Random):
            generator.seed(own)
        else:
            generator.manual_seed(own)


def members_to_reset(
    count: int, seed: int | Sequence[int | None] | None, options: dict[str, Any] | None
) -> tuple[np.ndarray, dict[int, int]]:
    """From a vector environment's ``reset``: which members restart, and any new seeds by member."""
    mask = (options or {}).get("reset_mask", np.ones(count, bool))
    seeds = range(seed, seed + count) if isinstance(seed, int) else seed
    given = enumerate(() if seeds is None else seeds)
    return mask, {index: own for index, own in given if mask[index] and own is not None}


def _objects_in(root: Any) -> Iterator[Any]:
    queue, seen = deque([root]), {id(root)}
    while queue:
        yield (holder := queue.popleft())
        for held in _held_by(holder) if len(seen) < MOST_OBJECTS else ():
            if id(held) not in seen:
                seen.add(id(held))
                queue.append(held)


def _held_by(holder: Any) -> Iterable[Any]:
    if isinstance(holder, type | ModuleType | FunctionType):  # all copies share these
        return ()
    if isinstance(holder, MethodType | BuiltinMethodType):
        return [holder.__self__]
    if isinstance(holder, partial):
        return holder.func, *holder.args, *holder.keywords.values()
    if isinstance(holder, dict | list | tuple):
        return islice(holder.values() if isinstance(holder, dict) else holder, MOST_ITEMS)
    return vars(holder).values() if type(holder).__dictoffset__ else ()
