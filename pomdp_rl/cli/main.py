"""Pick the command, and report a user's mistake without a traceback."""

import argparse
import ctypes
import logging
import os
import platform
import select
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TextIO

from pomdp_rl.core.errors import UserError

COMMANDS = {
    "fit": "train an agent, or resume a run",
    "test": "evaluate a checkpoint on fresh episodes",
    "play": "film a checkpoint's episodes, with the figures behind each action",
    "sweep": "train configs × seeds × values, here or on a SLURM cluster",
    "report": "compare runs in one page of curves, tables and intervals",
    "export": "write a policy as ONNX, for use without this package",
    "preview": "draw a Malmo mission's first-person views and map",
    "list": "show the configs, algorithms and environments on offer",
}
_ADVICE_THAT_DOES_NOT_APPLY = (
    ".*does not have many workers",
    ".*`IterableDataset` has `__len__` defined",
    ".*number of training batches .* is smaller than the logging interval",
    ".*checkpoint that ended before the epoch ended",
    ".*isinstance\\(treespec, LeafSpec\\)",
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        description="Reinforcement learning for agents that cannot see the whole state.",
        epilog="COMMAND --help lists a command's keys.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command

    quiet_libraries()
    keep_freed_memory()
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for data.env: my_module:MyEnv-v0
    try:
        # Imported late, so that `list` and --help do not wait for torch.
        import_module(f"pomdp_rl.cli.{command}_command").run(list(arguments[1:]))
        sys.stdout.flush()
    except BrokenPipeError:
        if not _is_unread(sys.stdout):  # then the pipe was an environment's
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
        raise SystemExit(128 + signal.SIGPIPE) from None
    except UserError as error:
        print(f"error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None


def _is_unread(stream: TextIO) -> bool:
    """Whether it is a pipe whose reader has gone, as in ``list | head``."""
    (poll := select.poll()).register(stream, select.POLLERR | select.POLLHUP)
    return bool(poll.poll(0))


def keep_freed_memory() -> None:
    """Or glibc hands back each minibatch's pages, and faulting them in costs up to a quarter."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def quiet_libraries() -> None:
    os.environ.setdefault("RL_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("WANDB_SILENT", "true")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")  # or pygame complains as it films
    logging.disable(logging.INFO)
    for message in _ADVICE_THAT_DOES_NOT_APPLY:
        warnings.filterwarnings("ignore", message)
