"""Spare Lightning's loop the work that it repeats at every update. Ours may take a millisecond."""

from contextlib import nullcontext
from functools import cache
from typing import Any

from lightning.pytorch.profilers import PassThroughProfiler


def streamline(trainer: Any) -> None:
    """These are Lightning's private names, which is why its version is pinned."""
    # Pauses agree on stopping. Lightning's way would wait for the GPU before every update.
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None
    selector = trainer._data_connector._datahook_selector  # made anew for each fit
    selector.get_instance = cache(selector.get_instance)
    if type(trainer.profiler) is PassThroughProfiler:
        trainer.profiler.profile = nullcontext  # type: ignore[assignment]
