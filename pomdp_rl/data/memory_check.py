"""Refuse a replay that cannot fit, before hours of training fill it."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from pomdp_rl.core.errors import UserError
from pomdp_rl.spaces.spec import AgentSpec

BOOKKEEPING_BYTES = 22  # action, reward, the step's number in its episode, and two flags
TRUNCATION_BYTES = 200  # beside the last frame, which a truncated episode also keeps
OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves empty: the limit, the usage, and the cache within that.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def require_memory(
    spec: AgentSpec, steps: int, ranks: int, key: str, extra_bytes: int, time_limit: int | None
) -> None:
    """Refuse a replay that is larger than the memory that is left.

    Args:
        steps: In one rank's replay.
        ranks: On this machine.
        key: The setting that the user would lower.
        extra_bytes: What the actor stores with each step.
        time_limit: Steps after which the environment truncates an episode.
    """
    step_bytes = spec.frame_bytes + BOOKKEEPING_BYTES + extra_bytes
    step_bytes += (spec.frame_bytes + TRUNCATION_BYTES) // time_limit if time_limit else 0
    limits = [(psutil.virtual_memory().available, "")]
    limits += [(x, " under its cgroup's limit") for x in _left_in_cgroups()]
    limits += [(x * ranks, " under its ulimit") for x in _left_under_ulimit()]
    (available, cause), steps = min(limits), steps * ranks
    if steps * step_bytes > available:
        smaller = ", use smaller frames or data.greyscale" if spec.is_image else ""
        raise UserError(
            f"A replay of {steps:,} steps needs {steps * step_bytes / 1e9:,.1f} GB, and "
            f"{available / 1e9:.1f} GB of memory is available{cause}. "
            f"Lower {key} to well under {max(1, math.floor(available / step_bytes)):,}{smaller}, "
            "or set data.replay_storage to disk."
        )


def _left_in_cgroups() -> Iterator[int]:
    """A container's or a SLURM job's limit may be set on any group above this process's own."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.is_file() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, cache = _CGROUP_FILES[controller]
        for group in (own := Path(path.lstrip("/")), *own.parents):
            folder = CGROUP_ROOT / controller / group
            with suppress(OSError, ValueError):  # it is out of sight, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = map(str.split, (folder / "memory.stat").read_text().splitlines())
                yield left + sum(int(count) for name, count in counts if name in cache)


def _left_under_ulimit() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
