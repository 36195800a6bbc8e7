"""Vector environments whose members can each change task at a reset.

Either kind takes ``set_attr("next_settings", [keywords for each member])`` and resets only when
told to, so that an episode's last observation is never replaced by the next one's first.
"""

import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from pomdp_rl.envs.conforming import Conforming
from pomdp_rl.envs.tasks import Task


def vectorize(tasks: Sequence[Task], num_envs: int) -> VectorEnv:
    with tasks[0].make() as probe:
        spec = probe.spec
    if spec and not tasks[0].wrappers and _batches_natively(spec, tasks):
        return gymnasium.make_vec(
            spec.id, num_envs, autoreset_mode=AutoresetMode.DISABLED, **tasks[0].kwargs
        )
    with ExitStack() as on_failure:
        members = [lambda: on_failure.enter_context(_TaskSwitch(tasks))] * num_envs
        envs = SyncVectorEnv(members, autoreset_mode=AutoresetMode.DISABLED)
        on_failure.pop_all()
    return envs


def _batches_natively(spec: EnvSpec, tasks: Sequence[Task]) -> bool:
    """Whether the id has a batched class that can switch every setting in which tasks differ."""
    if not isinstance(spec.vector_entry_point, str):
        return False
    batched = load_env_creator(spec.vector_entry_point)
    if not hasattr(batched, "switchable_settings"):
        return False
    keys = {key for task in tasks for key in task.kwargs}
    first = tasks[0].kwargs
    varying = {key for key in keys for task in tasks if task.kwargs.get(key) != first.get(key)}
    accepted = inspect.signature(batched).parameters.keys()
    return keys <= accepted and varying <= batched.switchable_settings


class _TaskSwitch(gymnasium.Wrapper):
    """Plays the task with ``next_settings``, keeping one environment for each task it has met."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        super().__init__(Conforming(tasks[0].make(), tasks[0].id))
        self.next_settings = tasks[0].kwargs
        self._tasks = tasks
        self._envs = {0: self.env}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        number = [task.kwargs for task in self._tasks].index(self.next_settings)
        if number not in self._envs:
            task = self._tasks[number]
            self._envs[number] = Conforming(task.make(), task.id)
        if seed is None and self._envs[number] is not self.env:
            seed = int(self.np_random.integers(1 << 32))  # carries the run's seed across tasks
        self.env = self._envs[number]
        return self.env.reset(seed=seed, options=options or None)

    def close(self) -> None:
        for env in self._envs.values():
            env.close()
