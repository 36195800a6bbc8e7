"""From environments to minibatches: collector, replay, streams and the data module."""

from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.streams.iterative import IterativeStream
from pomdp_rl.data.transitions import n_step_transitions

__all__ = ["EnvDataModule", "IterativeStream", "n_step_transitions"]
