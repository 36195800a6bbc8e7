"""Time contenders side by side, and hold a figure against its target."""

import time
from collections.abc import Callable, Mapping
from statistics import median


def seconds_per_call(
    contenders: Mapping[str, Callable[[], object]], calls: int, repeats: int = 9
) -> dict[str, float]:
    """The median of each over turns taken in rotation, so that drift falls on all alike."""
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + repeats):
        for name, call in contenders.items():
            started = time.perf_counter()
            for _ in range(calls):
                call()
            turns[name].append((time.perf_counter() - started) / calls)
    return {name: median(seconds[1:]) for name, seconds in turns.items()}  # the first warms up


def report(
    name: str, value: float, at_least: float | None = None, at_most: float | None = None
) -> bool:
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{name}: {value:.3f} (target {target}: {'met' if met else 'MISSED'})", flush=True)
    return met
