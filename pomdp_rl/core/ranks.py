"""What the processes of one run tell each other, apart from gradients."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from pomdp_rl.core.pipes import MAX_BYTES, Pipes

T = TypeVar("T")


@dataclass
class Ranks:
    """Every rank must make the same calls in the same order. A rank that is alone sends nothing.

    Messages go over gloo or pipes even between GPUs, so that agreeing never waits for a device.
    """

    rank: int = 0
    count: int = 1
    on_this_machine: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def named(self, purpose: str) -> str:
        """A purpose for ``derive_seed`` that no other rank shares."""
        return purpose if self.is_first else f"{purpose} on rank {self.rank}"

    def wait(self) -> None:
        self.greatest(0)

    def each(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, self._group)
        return values

    def to_first(self, value: T) -> list[T]:
        """Every rank's value on the first, and nothing on the others."""
        values = [value] * self.count if self.is_first else []
        if self.count > 1:
            distributed.gather_object(value, values or None, 0, self._group)
        return values

    def joined(self, values: Tensor) -> Tensor:
        """Every rank's tensor, of one shape and on the CPU, end to end."""
        if self.count == 1:
            return values
        if self._pipes and 0 < values.nbytes <= MAX_BYTES:
            messages = self._pipes.exchange(values.contiguous().numpy().tobytes())
            return torch.frombuffer(messages, dtype=values.dtype).view(-1, *values.shape[1:])
        parts = [torch.empty(values.shape, dtype=values.dtype) for _ in range(self.count)]
        distributed.all_gather(parts, values.contiguous(), self._group)
        return torch.cat(parts)

    def greatest(self, *numbers: int) -> list[int]:
        if self.count == 1:
            return [*numbers]
        return self.joined(torch.tensor([numbers], dtype=torch.int64)).amax(0).tolist()

    def mean(self, values: Tensor) -> Tensor:
        """Over the ranks, on the tensor's own device."""
        if self.count == 1:
            return values
        total = values.clone()
        distributed.all_reduce(total, group=self._group if values.is_cpu else None)
        return total / self.count

    def weight(self, samples: int) -> float:
        """What makes the ranks' mean of mean losses the mean over all of their samples."""
        return samples / self.joined(torch.tensor([samples], dtype=torch.float64)).mean().item()

    def close(self) -> None:
        if pipes := vars(self).pop("_pipes", None):
            pipes.close()

    @cached_property
    def are_neighbours(self) -> bool:
        """Whether they can open each other's files in /proc, which separate containers cannot."""
        if self.on_this_machine < self.count or sys.platform != "linux":
            return False
        return len({*self.each(os.readlink("/proc/self/ns/pid"))}) == 1  # noqa: PTH115

    @cached_property
    def _pipes(self) -> Pipes | None:
        return Pipes(self.rank, self.count, self.each) if self.are_neighbours else None

    @cached_property
    def _group(self) -> Any:
        is_gloo = distributed.get_backend() == "gloo"
        return None if is_gloo else distributed.new_group(backend="gloo")
