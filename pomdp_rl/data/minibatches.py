"""Gather many small minibatches at once: the cost lies in the calls, not in the bytes."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from pomdp_rl.spaces.spec import AgentSpec

GROUP_BYTES = 1 << 20  # of frames; a larger group would leave the cache before it is used


def in_groups(gather: Callable[[Tensor], Any], steps: Tensor, spec: AgentSpec) -> Iterator[Any]:
    """``gather`` each row of ``steps``. It must give named tuples with a row for each step."""
    size = steps.shape[1]
    count = max(1, GROUP_BYTES // (size * spec.frame_stack * spec.frame_bytes))
    for start in range(0, len(steps), count):
        group = steps[start : start + count]
        whole = gather(group.flatten())
        yield from _split(whole, size, len(group)) if len(group) > 1 else [whole]


def _split(value: Any, size: int, count: int) -> list[Any]:
    if value is None:
        return [None] * count
    if isinstance(value, Tensor):
        return list(value.split(size))
    if isinstance(value, dict):
        parts = {key: _split(field, size, count) for key, field in value.items()}
        return [{key: part[index] for key, part in parts.items()} for index in range(count)]
    fields = [_split(field, size, count) for field in value]
    return [type(value)(*part) for part in zip(*fields, strict=True)]
