"""Shift and scale by the mean and standard deviation of all that has been seen."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

MIN_LIMIT = 10.0  # standard deviations


class Normaliser(nn.Module):
    """Standardises values in any units. An entry that has not varied yet gives 0.

    Values are clipped, but never within the range that ``update`` has seen. A rare cue may lie
    dozens of standard deviations out.

    Args:
        has_gaps: ``update`` passes over NaN, and so keeps a count for each entry.
    """

    count: Tensor
    mean: Tensor
    deviation: Tensor
    limit: Tensor

    def __init__(self, *shape: int, has_gaps: bool = False) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(shape if has_gaps else (), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.zeros(shape))
        self.register_buffer("limit", torch.full(shape, MIN_LIMIT))

    def forward(self, values: Tensor) -> Tensor:
        return self._standardised(values).clamp(-self.limit, self.limit)

    def update(self, values: Tensor) -> None:
        """Take in ``(N, *shape)`` values. Only training calls it."""
        exact = values.double()
        count = (~exact.isnan()).sum(0) if self.count.ndim else torch.tensor(len(values))
        new = _moments_of_present(exact, count) if self.count.ndim else _moments(exact)
        self.count += count.to(self.count.device)
        share = count.cpu().double() / self.count.cpu().clamp(min=1)
        mean, deviation = merged_moments((self.mean, self.deviation), new, share)
        self.mean.copy_(mean)  # in place, since a CUDA graph holds the buffers' addresses
        self.deviation.copy_(deviation)
        distances = self._standardised(values.to(self.mean.device)).abs().nan_to_num(nan=0)
        self.limit.clamp_(min=distances.amax(0))

    def _standardised(self, values: Tensor) -> Tensor:
        return (values - self.mean) / torch.where(self.deviation > 0, self.deviation, torch.inf)


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    deviation, mean = torch.std_mean(values, dim=0, correction=0)
    return mean, deviation


def _moments_of_present(values: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Each entry's mean and standard deviation without its NaNs; 0 if it has nothing else."""
    mean = values.nansum(0) / count.clamp(min=1)
    return mean, ((values - mean).square().nansum(0) / count.clamp(min=1)).sqrt()


def merged_moments(
    old: Sequence[Tensor], new: Sequence[Tensor], share: Tensor | float
) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of two sets of values together, from those of each set.

    It works in float64 on the CPU: in float32, the square of 1e-25 is 0 and that of 1e23 infinite.

    Args:
        share: The new values' share of all values.
    """
    mean, deviation, new_mean, new_deviation = (x.cpu().double() for x in (*old, *new))
    shift = new_mean - mean
    variance = (1 - share) * (deviation**2 + share * shift**2) + share * new_deviation**2
    return mean + share * shift, variance.sqrt()
