"""Average the gradients of ranks on one machine's CPU in place, through shared memory.

Gloo sends them through sockets, which at the paper's size costs half as much as the update.
"""

import os

import torch
from torch import Tensor
from torch.distributed import GradBucket
from torch.nn.parallel import DistributedDataParallel

from pomdp_rl.core.pipes import path_of
from pomdp_rl.core.ranks import Ranks

BLOCK = 1 << 15  # numbers, which stay in the cache between being summed and handed out


def share_gradients(model: DistributedDataParallel, ranks: Ranks) -> None:
    if model.device_type == "cpu" and ranks.are_neighbours:
        model.register_comm_hook(_Buckets(ranks), _Buckets.on_ready)


class _Buckets:
    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._shared: dict[int, list[Tensor]] = {}  # each of DDP's buckets, on every rank

    def on_ready(self, bucket: GradBucket) -> torch.futures.Future[Tensor]:
        index, own = bucket.index(), bucket.buffer()
        known = self._shared.get(index)
        if not known or known[self._ranks.rank].data_ptr() != own.data_ptr():  # DDP remakes them
            self._shared[index] = self._share(own)
        if bucket.is_last():  # DDP reads none before this returns
            self._ranks.wait()
            for number in range(index + 1):
                self._average_own_part(self._shared[number])
            self._ranks.wait()
        done: torch.futures.Future[Tensor] = torch.futures.Future()
        done.set_result(own)
        return done

    def _share(self, own: Tensor) -> list[Tensor]:
        """The memory has no name, so no kill leaves it behind, and no small /dev/shm limits it."""
        descriptor = os.memfd_create("gradients")
        os.ftruncate(descriptor, own.nbytes)
        paths = self._ranks.each(path_of(descriptor))
        shared = [torch.from_file(path, True, len(own), dtype=own.dtype) for path in paths]
        self._ranks.wait()
        os.close(descriptor)
        storage = shared[self._ranks.rank].copy_(own).untyped_storage()
        own.untyped_storage()._swap_data_ptr_(storage)  # type: ignore[attr-defined]
        shared[self._ranks.rank] = own
        return shared

    def _average_own_part(self, shared: list[Tensor]) -> None:
        parts = [x.tensor_split(self._ranks.count)[self._ranks.rank].split(BLOCK) for x in shared]
        for mean, *others in zip(*parts, strict=True):
            for count, other in enumerate(others, start=2):
                mean.lerp_(other, 1 / count)
            for other in others:
                other.copy_(mean)
