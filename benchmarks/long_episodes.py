"""What a step of a scan memory costs in sequences of 1,000 steps, over its cost in those of 100.

Each is a forward and a backward pass over 4,000 steps. Memory is what autograd keeps for that.
"""

import sys
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import report, seconds_per_call
from pomdp_rl.experiments.process import keep_freed_memory
from pomdp_rl.networks import FFM, LRU, GatedLRU, MemoryLayer, MinGRU

STEPS, FEATURES, LENGTHS = 4000, 16, (100, 1000)


def learn(layer: MemoryLayer, length: int) -> None:
    features = torch.randn(STEPS // length, length, FEATURES)
    layer(features, torch.zeros(len(features), layer.state_size))[0].square().mean().backward()


def kept_bytes(layer: MemoryLayer, length: int) -> int:
    sizes = {}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        learn(layer, length)
    return sum(sizes.values())


if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    met = []
    for memory in GatedLRU, MinGRU, FFM, LRU:
        layer = memory().build(FEATURES)
        seconds = seconds_per_call({str(x): partial(learn, layer, x) for x in LENGTHS}, calls=2)
        sizes = [kept_bytes(layer, x) for x in LENGTHS]
        for what, (short, long) in {"time": seconds.values(), "memory": sizes}.items():
            met.append(report(f"{memory.__name__}, {what} of a step", long / short, at_most=1.15))
    sys.exit(not all(met))
