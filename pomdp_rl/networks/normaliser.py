"""Shift and scale by the mean and deviation of all that has been seen."""

import torch
from torch import Tensor, nn

MIN_DEVIATION = 1e-4


class Normaliser(nn.Module):
    """It changes nothing until ``update``, which only training calls."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    deviation: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation

    def undo(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.mean, values, self.deviation)

    def update(self, values: Tensor) -> None:
        variance, mean = torch.var_mean(values.to(self.mean.device), dim=0, correction=0)
        self.count += len(values)
        share, shift = len(values) / self.count, mean - self.mean
        # In place, since a CUDA graph holds the buffers' addresses.
        self.variance.lerp_(variance, share).add_(share * (1 - share) * shift**2)
        self.mean += share * shift
        # What has never varied is only shifted, or its first change would be blown up.
        self.deviation.copy_(torch.where(self.variance > MIN_DEVIATION**2, self.variance.sqrt(), 1))
