"""Metrics averaged over a round. Lightning's ``self.log`` would cost more than a small update."""

from collections import Counter
from collections.abc import Mapping
from typing import Any


class RoundMetrics:
    def __init__(self) -> None:
        self._sums: dict[str, Any] = {}
        self._counts: Counter[str] = Counter()

    def record(self, values: Mapping[str, Any]) -> None:
        """Add numbers or detached tensors. Tensors stay on their device until ``take``."""
        for name, value in values.items():
            self._sums[name] = self._sums[name] + value if name in self._sums else value
            self._counts[name] += 1

    def take(self) -> dict[str, float]:
        """The mean of each metric since the last call."""
        means = {name: float(total) / self._counts[name] for name, total in self._sums.items()}
        self._sums.clear()
        self._counts.clear()
        return means
