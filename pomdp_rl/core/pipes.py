"""Short messages between ranks on one Linux machine.

Gloo's pass through two threads, each of which waits milliseconds for a core where all are busy.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from torch.distributed import DistError

MAX_BYTES = 2048  # two must fit the smallest pipe, since a rank may be one message ahead


def path_of(descriptor: int) -> str:
    """By which another process opens it."""
    return f"/proc/{os.getpid()}/fd/{descriptor}"


class Pipes:
    """``each`` gathers a value from every rank, in some slower way."""

    def __init__(self, rank: int, count: int, each: Callable[[Any], list[Any]]) -> None:
        self._files = ExitStack()
        ends = [os.pipe() for _ in range(count)]
        paths = each([path_of(inlet) for _, inlet in ends])
        self._from = [self._open(outlet, "rb") for outlet, _ in ends]
        self._to = [self._open(theirs[rank], "wb") for theirs in paths]
        each(None)
        for _, inlet in ends:  # so that a rank's death ends its pipe
            os.close(inlet)

    def exchange(self, message: bytes) -> bytearray:
        """Every rank's message, all of one length, end to end."""
        for pipe in self._to:
            with suppress(BrokenPipeError):  # reading says so too
                pipe.write(message)
        messages = [pipe.read(len(message)) for pipe in self._from]
        if not all(messages):
            raise DistError(f"Rank {messages.index(b'')} has gone.")
        return bytearray().join(messages)

    def close(self) -> None:
        self._files.close()

    def _open(self, file: int | str, mode: str) -> Any:
        return self._files.enter_context(open(file, mode, buffering=0))  # noqa: PTH123
