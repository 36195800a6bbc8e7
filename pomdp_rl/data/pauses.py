"""The moments at which a run is whole, and all its ranks can save it or stop."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from lightning import Trainer
from lightning.pytorch.utilities.seed import isolate_rng

from pomdp_rl.core.global_random import global_random_state, set_global_random_state
from pomdp_rl.core.ranks import Ranks

MEET_EVERY_SECONDS = 0.25


class Saver(Protocol):
    def wish(self) -> int:
        """0 to go on. The greatest among the ranks is granted, so it must last until then."""

    def grant(self, wish: int) -> None: ...

    def save_soon(self) -> None: ...


class Pauses:
    def __init__(self, ranks: Ranks, trainer: Trainer | None = None) -> None:
        self.saver: Saver | None = None
        self._ranks, self._trainer = ranks, trainer
        self._is_held = False

    def wish(self) -> int:
        return self.saver.wish() if self.saver else 0

    def pause(self) -> None:
        """Every rank must come to the same pauses."""
        if self._is_held or not (trainer := self._trainer):
            return
        wish, should_stop = self._ranks.greatest(self.wish(), trainer.should_stop)
        trainer.should_stop = bool(should_stop)
        if wish and self.saver:
            self.saver.grant(wish)

    def save(self) -> None:
        """Pause, and save whatever has changed."""
        if self.saver:
            self.saver.save_soon()
        self.pause()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False

    @contextmanager
    def aside(self) -> Iterator[Callable[[], None]]:
        """For work that leaves training as it is, and takes each rank its own number of steps.

        It must call what this yields between its steps.
        """
        training_random = global_random_state()
        due = time.monotonic() + MEET_EVERY_SECONDS

        def between_steps() -> None:
            nonlocal due
            if time.monotonic() >= due:
                self._ranks.greatest(True)
                with isolate_rng(include_cuda=False):
                    set_global_random_state(training_random)
                    self.pause()
                due = time.monotonic() + MEET_EVERY_SECONDS

        try:
            yield between_steps
        finally:
            set_global_random_state(training_random)
        while self._ranks.greatest(False)[0]:  # another rank is still at work
            self.pause()
