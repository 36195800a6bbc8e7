"""A vector environment whose members wait for their games at the same time."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class ThreadedVectorEnv(SyncVectorEnv):
    """Starts every member's call in a thread. ``SyncVectorEnv`` then gathers the results."""

    envs: list["_Ahead"]  # type: ignore[assignment]

    def __init__(self, members: Sequence[Callable[[], gymnasium.Env]]) -> None:
        makers = [lambda make=make: _Ahead(make()) for make in members]
        super().__init__(makers, autoreset_mode=AutoresetMode.DISABLED)
        self._threads = ThreadPoolExecutor(self.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        for index in np.flatnonzero(options["reset_mask"]):
            member = self.envs[index]
            member.result = self._threads.submit(member.env.reset, seed=seed and seed[index])
        return super().reset(seed=seed, options=options)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        for member, action in zip(self.envs, actions, strict=True):
            member.result = self._threads.submit(member.env.step, action)
        return super().step(actions)


class _Ahead(gymnasium.Wrapper):
    result: Future[Any]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.result.result()

    def step(self, action: Any) -> Any:
        return self.result.result()

    def state_dict(self) -> None:
        """A game that runs on cannot be saved."""
