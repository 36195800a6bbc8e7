"""Bring each channel of an image to the range that networks take."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_rl.networks.normaliser import merge_moments
from pomdp_rl.spaces.parts import Picture

CENTRED_WIDTH = 4.0
MIN_SHARE = 0.25  # of its bounds, which a channel's values must span to count as pixels
MAX_DEVIATION = 2.0  # of any one place, where few of them vary
_LARGEST = float(np.finfo(np.float32).max)


class ImageScale(nn.Module):
    """Maps the bounds of pixels to [0, 1], or to [−2, 2] if ``centre``.

    Codes in a byte grid, or depths with a far limit, fill little of their bounds. Such a channel
    has its running mean image taken off, and is divided by its standard deviation about that.
    The first values that differ decide, for good, which kind a channel is.

    Args:
        measures: Without it, all are pixels, and checkpoints hold nothing of this module.
        sees_zeros: Blank frames pad the stack, and must not lie far out.
        standardises: Pixels too lose their mean image, which leaves only what moves.
    """

    first_range: Tensor  # (2, channels): the lowest and the highest
    count: Tensor
    mean: Tensor
    variance: Tensor
    origin: Tensor
    gain: Tensor

    def __init__(
        self,
        picture: Picture,
        centre: bool,
        measures: bool,
        sees_zeros: bool,
        standardises: bool = False,
    ) -> None:
        super().__init__()
        self._bounds, self._centre = picture.stored_bounds, centre
        self._measures, self._sees_zeros = measures, sees_zeros
        self._standardises = standardises
        self._shape = math.prod(picture.shape[:2]), picture.channels
        buffers = {
            "first_range": torch.tensor([[_LARGEST], [-_LARGEST]]).repeat(1, picture.channels),
            "count": torch.tensor(0.0),
            "mean": torch.zeros(self._shape),
            "variance": torch.zeros(self._shape),
            "origin": torch.empty(picture.shape),
            "gain": torch.empty(picture.shape[1:]),  # a whole row, so that it is vectorised
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=measures)
        self._refresh()

    @property
    def is_settled(self) -> bool:
        """Whether every channel is known to be pixels, so that nothing is left to measure."""
        return not self._measures or bool(self._fills_bounds().all())

    def forward(self, images: Tensor) -> Tensor:
        return images.to(self.gain.dtype, copy=True).sub_(self.origin).mul_(self.gain)

    def summary(self, images: Tensor) -> Tensor:
        """``(1, 5, places, channels)``: the count, minimum, maximum, mean and variance."""
        values = images.reshape(len(images), *self._shape).float()
        low, high = values.amin(0), values.amax(0)
        mean = values.mean(0).clamp(low, high)  # or rounding would make a constant vary
        variance = (values - mean).square_().mean(0)
        return torch.stack([torch.full_like(low, len(values)), low, high, mean, variance])[None]

    def update(self, summaries: Tensor) -> None:
        """Take in any number of them. Only training calls it."""
        counts, lows, highs, means, variances = summaries.to(self.mean.device).unbind(1)
        first = self.first_range
        wider = first[0].minimum(lows.amin((0, 1))), first[1].maximum(highs.amax((0, 1)))
        first.copy_(torch.where(first[1] > first[0], first, torch.stack(wider)))
        for count, mean, variance in zip(counts[:, 0, 0], means, variances, strict=True):
            self.count += count
            merge_moments(self.mean, self.variance, mean, variance, count / self.count)
        self._refresh()

    def _fills_bounds(self) -> np.ndarray:
        (low, high), (lowest, highest) = self._bounds, _array(self.first_range)
        return (highest - lowest >= MIN_SHARE * (high - low)) & (not self._standardises)

    def _refresh(self) -> None:
        (low, high), (lowest, highest) = self._bounds, _array(self.first_range)
        is_bounded = (high > low) & (high - low < _LARGEST)
        is_pixels = is_bounded & (self._fills_bounds() | (highest <= lowest))
        low, width = np.where(is_pixels, low, 0), np.where(is_pixels, high - low, 1)
        origin, target = (low + width / 2, CENTRED_WIDTH) if self._centre else (low, 1)

        mean, variance = _array(self.mean), _array(self.variance)
        variance = np.maximum(variance.mean(0), variance.max(0) / MAX_DEVIATION**2)
        if self._sees_zeros:
            variance = np.maximum(variance, (mean**2).mean(0))
        deviation = np.where(variance > 0, np.sqrt(variance), np.inf)
        self.origin.view(self._shape).copy_(torch.from_numpy(np.where(is_pixels, origin, mean)))
        self.gain.copy_(torch.from_numpy(np.where(is_pixels, target / width, 1 / deviation)))


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy().astype(float)
