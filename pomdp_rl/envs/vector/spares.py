"""The environments that evaluation plays while training's are open."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Any


class Spares:
    """Keeps evaluation's environments open, and closes them together with training's.

    One copy's ``close`` may shut what all in the process share, as ``pygame.quit`` does.

    Args:
        open_envs: Closes training's environments.
    """

    def __init__(self, open_envs: ExitStack) -> None:
        self.are_few = False  # evaluation cannot open its own beside training's
        self._open_envs = open_envs
        self._kept: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What ``make`` gave when this key was first asked for."""
        if key not in self._kept:
            self._kept[key] = self._open_envs.enter_context(closing(make()))
            self._open_envs.callback(self._kept.pop, key)
        return self._kept[key]


def opened(make: Callable[[], Any], spares: Spares | None, key: Hashable) -> AbstractContextManager:
    """One of the ``spares``, or without them a new one that is closed after its use."""
    return nullcontext(spares.get(key, make)) if spares else closing(make())
