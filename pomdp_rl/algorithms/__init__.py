"""One LightningModule a file."""

from pomdp_rl.algorithms.arm import ARM
from pomdp_rl.algorithms.base import Algorithm

__all__ = ["ARM", "Algorithm"]
