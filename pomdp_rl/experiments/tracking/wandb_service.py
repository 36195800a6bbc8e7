"""Time limits on W&B's calls, which wait for its ``wandb-core`` process for as long as it takes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

import psutil
import wandb

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """Give up on ``call`` with a ``TimeoutError``. ``kill_service`` then ends its wait."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except SystemExit:  # W&B exits if its service did
            outcome.set_exception(ConnectionError("wandb-core died"))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # an executor's is waited for at exit
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} s")
    return outcome.result()


def kill_service() -> None:
    """Frees the run's id for another start, and keeps W&B from waiting for uploads at exit."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.name().startswith("wandb-core"):
                child.kill()
    with suppress(Exception):
        within(1, wandb.teardown)
    wandb.run = None
