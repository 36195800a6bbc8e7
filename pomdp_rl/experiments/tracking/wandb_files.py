"""The ``.wandb`` files that ``wandb sync`` uploads: LevelDB logs, with no reader in Python."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from wandb.proto.wandb_internal_pb2 import Record  # type: ignore[attr-defined]

_BLOCK, _HEADER = 32768, 7
_WHOLE, _LAST = 1, 4  # the kinds of chunk that end a record


def run_files(run_dir: Path) -> list[Path]:
    """One for each time that the run started, online or offline."""
    return sorted(run_dir.glob("wandb/*run-*/*.wandb"))


def records_from_last(path: Path) -> Iterator[Record]:
    for message, _ in reversed([*_messages(path)]):
        with suppress(DecodeError):
            yield Record.FromString(message)


def last_row(path: Path) -> dict[str, Any]:
    items = next((x.history.item for x in records_from_last(path) if x.history.item), ())
    return {x.key or x.nested_key[0]: json.loads(x.value_json) for x in items}


def mend(path: Path) -> None:
    """A killed W&B leaves a torn or empty file, at which ``wandb sync`` would stop."""
    if last_row(path):
        os.truncate(path, max(end for _, end in _messages(path)))
    else:
        exclude_from_sync(path)


def exclude_from_sync(path: Path) -> None:
    path.with_suffix(".wandb.synced").touch()


def _messages(path: Path) -> Iterator[tuple[bytes, int]]:
    """Each whole record, and where it ends."""
    data, position, message = path.read_bytes(), _HEADER, b""
    while position + _HEADER <= len(data):
        length = int.from_bytes(data[position + 4 : position + 6], "little")
        kind, position = data[position + 6], position + _HEADER + length
        message += data[position - length : position]
        if kind in (_WHOLE, _LAST) and position <= len(data):
            yield message, position
            message = b""
        if -position % _BLOCK < _HEADER:
            position += -position % _BLOCK
