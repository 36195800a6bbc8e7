"""Read what W&B stored on disk for a run: LevelDB logs, which have no reader in Python."""

import json

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER = 32768, 7
_WHOLE, _LAST = 1, 4  # the kinds of chunk that end a record


def records(run_dir):
    paths = sorted(run_dir.glob("wandb/*run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns)
    return [record for path in paths for record in _records(path.read_bytes())]


def values(items):
    return {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in items}


def history(run_dir):
    return [values(x.history.item) for x in records(run_dir) if x.HasField("history")]


def _records(data):
    position, message = _HEADER, b""
    while position + _HEADER <= len(data):
        length = int.from_bytes(data[position + 4 : position + 6], "little")
        kind, position = data[position + 6], position + _HEADER + length
        message += data[position - length : position]
        if kind in (_WHOLE, _LAST) and position <= len(data):
            yield Record.FromString(message)
            message = b""
        if -position % _BLOCK < _HEADER:
            position += -position % _BLOCK
