"""From environments to minibatches: collector, replay, streams and the data module."""

from pomdp_rl.data.datamodule import EnvDataModule

__all__ = ["EnvDataModule"]
