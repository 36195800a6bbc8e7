"""A replay of 60 × 60 grey frames: its memory beside the raw frames', and a draw's cost by size.

Usage: python -m benchmarks.replay

The large replay holds 2,000,000 steps, which takes 7.3 GB.
"""

import gc
import sys
from collections.abc import Callable

import numpy as np
import psutil
import torch
from gymnasium.spaces import Box, Discrete

from benchmarks.timing import report, seconds_per_call
from pomdp_rl.data.memory_check import require_memory
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.transitions import n_step_transitions
from pomdp_rl.spaces.spec import AgentSpec

SPEC = AgentSpec(Box(0, 255, (60, 60), np.uint8), Discrete(4), 4, "zeros")
STEPS, NUM_ENVS, EPISODE_STEPS, BATCH_SIZE = 200_000, 50, 10, 32


def filled(steps: int) -> Replay:
    """Every episode is short and truncated: the worst case, since each keeps one more frame."""
    require_memory(SPEC, steps, 1, "STEPS", extra_bytes=0, time_limit=None)
    shape = EPISODE_STEPS, NUM_ENVS
    frames = np.random.default_rng(0).integers(256, size=shape + SPEC.frame_shape, dtype=np.uint8)
    age = np.indices(shape)[0]
    done = age == EPISODE_STEPS - 1
    episodes = {
        "observation": frames,
        "episode_step": age,
        "action": age % 4,
        "next_observation": frames,
        "reward": done.astype(np.float32),
        "done": done,
        "terminated": done & False,
    }
    replay = Replay(SPEC, NUM_ENVS, steps // NUM_ENVS)
    while replay.written < steps + 2 * age.size:  # until it has begun to overwrite
        replay.extend(episodes)
    return replay


def drawing(replay: Replay) -> Callable[[], object]:
    gather = n_step_transitions(replay, [], gamma=0.99, n_step=1)
    return lambda: gather(torch.randint(replay.oldest, replay.written, (BATCH_SIZE,)))


def resident_bytes() -> int:
    gc.collect()
    return psutil.Process().memory_info().rss


def main() -> bool:
    torch.set_num_threads(1)
    filled(1000)  # so that what the libraries load on first use is not counted
    before = resident_bytes()
    small = filled(STEPS)
    memory = (resident_bytes() - before) / (STEPS * SPEC.frame_bytes)
    is_compact = report("memory / raw frames", memory, at_most=1.2)

    seconds = seconds_per_call({"small": drawing(small), "large": drawing(filled(10 * STEPS))}, 300)
    print(f"  a batch: {seconds['small'] * 1e3:.2f} ms, and {seconds['large'] * 1e3:.2f} ms")
    cost = seconds["large"] / seconds["small"]
    return report("a batch at ten times the size", cost, at_most=1.5) and is_compact


if __name__ == "__main__":
    sys.exit(not main())
