"""One LightningModule a file."""

from pomdp_rl.algorithms.arm import ARM
from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.algorithms.dqn import DQN
from pomdp_rl.algorithms.fqi import FQI

__all__ = ["ARM", "DQN", "FQI", "Algorithm"]
