"""Set up and end a process of our own: a command's, or a rank's."""

import ctypes
import logging
import os
import platform
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pomdp_rl.core.errors import UserError

_ADVICE_THAT_DOES_NOT_APPLY = (
    ".*does not have many workers",
    ".*`IterableDataset` has `__len__` defined",
    ".*number of training batches .* is smaller than the logging interval",
    ".*checkpoint that ended before the epoch ended",
    ".*infos returned by .* share an object",  # each is read at once
    ".*isinstance\\(treespec, LeafSpec\\)",
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@contextmanager
def own_process() -> Iterator[None]:
    """Tune the process for training, and end it without a traceback at a mistake or Ctrl-C."""
    quiet_libraries()
    keep_freed_memory()
    try:
        yield
    except UserError as error:
        print(f"error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None


@contextmanager
def borrowed_process() -> Iterator[None]:
    """Tune a caller's process likewise, and give it back its own logging and warnings."""
    level = logging.root.manager.disable
    try:
        with warnings.catch_warnings():
            quiet_libraries()
            keep_freed_memory()
            yield
    finally:
        logging.disable(level)


def keep_freed_memory() -> None:
    """Stop glibc handing back each minibatch's pages, which costs up to a quarter of the time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def quiet_libraries() -> None:
    """Silence the libraries' greetings, and advice that does not apply here."""
    os.environ.setdefault("RL_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("WANDB_SILENT", "true")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")  # or pygame complains as it films
    logging.disable(logging.INFO)
    for message in _ADVICE_THAT_DOES_NOT_APPLY:
        warnings.filterwarnings("ignore", message)
