"""Share this machine's cores and GPUs among a sweep's runs."""

import os
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pomdp_rl.experiments.config.loading import Config

_MAY_USE_A_GPU = "auto", "cuda", "gpu"


class Share(NamedTuple):
    """What one run gets."""

    gpus: list[str]  # those that it keeps busy
    variables: dict[str, str]


class Machine:
    """
    Args:
        configs: Of the whole sweep. A result depends on its threads, so they must not depend on
            how many runs are left.
        jobs: Runs at once. By default each has a core, or its GPUs, to itself.
        gpus: By default, all that torch sees.
    """

    def __init__(self, configs: Sequence[Config], jobs: int | None, gpus: Sequence[str]) -> None:
        on_gpu = [*filter(_may_use_a_gpu, configs)]
        self._gpus = [*dict.fromkeys(gpus or _visible_gpus())] if on_gpu else []
        self._may_share_gpus = jobs is not None
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        if self._gpus and len(on_gpu) == len(configs):
            fewest = min(len(self._choose(config, Counter()).gpus) for config in configs)
            self._jobs = jobs or len(self._gpus) // max(1, fewest)
        else:
            self._jobs = jobs or cores
        threads = os.environ.get("OMP_NUM_THREADS", str(max(1, cores // self._jobs)))
        self._variables = {"OMP_NUM_THREADS": threads}

    def share_for(self, config: Config, taken: Collection[Share]) -> Share | None:
        """None if the run must wait for others to end."""
        if len(taken) >= self._jobs:
            return None
        if not (self._gpus and _may_use_a_gpu(config)):
            return Share([], self._variables)
        load = Counter(gpu for share in taken for gpu in share.gpus)
        gpus, variables = self._choose(config, load)
        if any(load[gpu] for gpu in gpus) and not self._may_share_gpus:
            return None
        return Share(gpus, self._variables | variables)

    def _choose(self, config: Config, load: Counter[str]) -> Share:
        devices = config.get("trainer", {}).get("devices") or 1
        if isinstance(devices, list) or "," in str(devices):
            # It names its GPUs by their places, which hiding any would shift.
            places = str(devices).strip("[]").replace(" ", "").split(",")
            busy = [gpu for place, gpu in enumerate(self._gpus) if str(place) in places]
            return Share(busy, {"CUDA_VISIBLE_DEVICES": ",".join(self._gpus)})
        is_count = str(devices).replace(".", "", 1).isdigit()  # auto and -1 take all
        count = int(float(devices)) if is_count else len(self._gpus)
        idlest = sorted(self._gpus, key=load.__getitem__)[:count]
        return Share(idlest, {"CUDA_VISIBLE_DEVICES": ",".join(idlest)})


def _may_use_a_gpu(config: Config) -> bool:
    return (config.get("trainer", {}).get("accelerator") or "auto") in _MAY_USE_A_GPU


def _visible_gpus() -> list[str]:
    """By the names that ``CUDA_VISIBLE_DEVICES`` takes."""
    import torch  # it takes seconds, which a sweep with nothing left to do is spared

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if listed := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return [name.strip() for name in listed.split(",")[:count]]
    return [str(number) for number in range(count)]
