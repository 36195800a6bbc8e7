"""Read what W&B stored for an offline run."""

import json

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7
WHOLE, LAST = 1, 4


def records(run_dir):
    found = []
    for path in sorted(run_dir.glob("wandb/offline-run-*/*.wandb")):
        data, position, message = path.read_bytes(), HEADER, b""
        while position + HEADER <= len(data):
            if -position % BLOCK < HEADER:
                position += -position % BLOCK
            length = int.from_bytes(data[position + 4 : position + 6], "little")
            kind, position = data[position + 6], position + HEADER + length
            message += data[position - length : position]
            if kind in (WHOLE, LAST):
                found.append(Record.FromString(message))
                message = b""
    return found


def values(items):
    return {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in items}


def history(run_dir):
    return [values(x.history.item) for x in records(run_dir) if x.HasField("history")]
