"""What the processes of one run tell each other, apart from gradients."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")


@dataclass
class Ranks:
    """Every rank must make the same calls in the same order. A rank that is alone sends nothing.

    Messages use the process group of Lightning's strategy: a second may fail where that one works.
    """

    rank: int = 0
    count: int = 1
    on_this_machine: int = 1

    @property
    def is_first(self) -> bool:
        """Whether this is the rank that writes."""
        return self.rank == 0

    def named(self, purpose: str) -> str:
        """A purpose for ``derive_seed`` that no other rank shares."""
        return purpose if self.is_first else f"{purpose} on rank {self.rank}"

    def each(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def to_first(self, value: T) -> list[T]:
        """Every rank's value on the first, and nothing on the others."""
        values = [value] * self.count if self.is_first else []
        if self.count > 1:
            distributed.gather_object(value, values or None, 0)
        return values

    def joined(self, values: Tensor) -> Tensor:
        """Every rank's tensor, of one shape, end to end."""
        if self.count == 1:
            return values
        own = values.to(_device()).contiguous()
        parts = [torch.empty_like(own) for _ in range(self.count)]
        distributed.all_gather(parts, own)
        return torch.cat(parts).to(values.device)

    def greatest(self, *numbers: float) -> list[float]:
        """The maximum of each number over the ranks."""
        if self.count == 1:
            return [*numbers]
        return self.joined(torch.tensor([numbers], dtype=torch.float64)).amax(0).tolist()

    def mean(self, values: Tensor) -> Tensor:
        """The mean over the ranks, on the tensor's own device."""
        if self.count == 1:
            return values
        total = values.to(_device(), copy=True)
        distributed.all_reduce(total)
        return (total / self.count).to(values.device)


def _device() -> torch.device:
    """NCCL sends only what is on this rank's GPU."""
    return torch.device("cuda" if distributed.get_backend() == "nccl" else "cpu")
