"""Bring each channel of an image to the range that networks take."""

import math
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_rl.networks.normaliser import merged_moments
from pomdp_rl.spaces.parts import Picture

CENTRED_WIDTH = 4.0
LEVELS = 256
MIN_SPAN = 1 / 4  # of its bounds, which a channel's values must span to count as pixels
MIN_CHANGE = 1 / 16  # of its bounds, by which one place must have changed to count as pixels
MAX_CODES, MAX_CODE_GAP = 16, 7  # so few values, two of them so close, are codes and not shades
MAX_DEVIATION = 2.0  # of any one place, where few of them vary
_STATISTICS = 5
_LARGEST = float(np.finfo(np.float32).max)


class Kind(IntEnum):
    """What a channel holds. The first steps in which the channel changes decide it for good."""

    UNKNOWN = 0  # scaled as pixels meanwhile
    PIXELS = 1
    FAINT = 2
    CODES = 3


class ImageScale(nn.Module):
    """Maps the bounds of pixels to [0, 1], or to [−2, 2] if ``centre``.

    A faint channel, such as depths with a far limit, changes by little of its bounds. Its running
    mean image is subtracted, and the rest is divided by its standard deviation. A channel of codes,
    such as 0, 1, 2 and 255, goes through a table that spaces the codes evenly over that range.

    Args:
        sees_zeros: Blank frames pad the stack, and must not lie many deviations out.
        standardises: Treat every channel as faint, which leaves only what moves.
    """

    kind: Tensor  # (channels,)
    count: Tensor
    mean: Tensor  # (places, channels)
    deviation: Tensor
    origin: Tensor
    gain: Tensor
    table: Tensor  # (channels, LEVELS): the output for each level of a channel of codes

    def __init__(
        self, picture: Picture, centre: bool, sees_zeros: bool, standardises: bool = False
    ) -> None:
        super().__init__()
        self._picture, self._centre = picture, centre
        self._sees_zeros, self._standardises = sees_zeros, standardises
        self._shape = math.prod(picture.shape[:2]), picture.channels
        self._low, high = np.broadcast_to(picture.stored_bounds, (2, picture.channels))
        self._is_bounded = (high > self._low) & (high - self._low < _LARGEST)
        self._width = high - self._low
        self.register_buffer("kind", torch.full((picture.channels,), Kind.UNKNOWN))
        self.register_buffer("count", torch.tensor(0.0))
        self.register_buffer("mean", torch.zeros(self._shape))
        self.register_buffer("deviation", torch.zeros(self._shape))
        self.register_buffer("origin", torch.empty(picture.shape))
        self.register_buffer("gain", torch.empty(picture.shape[1:]))  # a row, to be vectorised
        self.register_buffer("table", torch.zeros(picture.channels, LEVELS))
        bounds = np.where(self._is_bounded, [self._low, self._width], [[0], [1]])
        self.register_buffer("bounds", torch.tensor(bounds).float(), persistent=False)
        self.register_load_state_dict_post_hook(ImageScale._note_codes)
        self._refresh()

    @property
    def is_settled(self) -> bool:
        """Whether every channel has a fixed scale, so that nothing is left to measure."""
        return {*self.kind.tolist()} <= {Kind.PIXELS, Kind.CODES}

    def forward(self, images: Tensor) -> Tensor:
        scaled = images.to(self.gain.dtype, copy=True).sub_(self.origin).mul_(self.gain)
        if self.kind.is_cpu and not torch.compiler.is_compiling():
            self._note_codes()  # A3C writes its workers' buffers in place
        if not self._has_codes:
            return scaled
        low, width = self.get_buffer("bounds")
        levels = ((images.float() - low) * (LEVELS - 1) / width).round().clamp(0, LEVELS - 1)
        rows = LEVELS * torch.arange(len(self.table), device=levels.device)
        codes = self.table.flatten()[levels.long() + rows]
        return torch.where(self.kind == Kind.CODES, codes, scaled)

    def summary(self, images: Tensor) -> Tensor:
        """What ``update`` needs of a batch of images, as ``(1, rows, channels)``.

        The rows hold each place's count, minimum, maximum, mean and standard deviation, and then
        how often each byte occurs.
        """
        values = images.reshape(len(images), *self._shape).float()
        low, high = values.amin(0), values.amax(0)
        mean = values.mean(0).clamp(low, high)  # or rounding would make a constant vary
        unit = torch.where(high > low, high - low, 1)  # so that squares stay within float32
        deviation = (values - mean).div_(unit).square_().mean(0).sqrt() * unit
        count = torch.full_like(low, len(values))
        return torch.cat([count, low, high, mean, deviation, self._byte_counts(values)])[None]

    def update(self, summaries: Tensor) -> None:
        """Take in any number of summaries. Only training calls it."""
        statistics, byte_counts = summaries.cpu().double().tensor_split([-LEVELS], dim=1)
        counts, lows, highs, means, deviations = statistics.chunk(_STATISTICS, dim=1)
        if Kind.UNKNOWN in self.kind.tolist():
            self._decide_kinds(lows.amin(0), highs.amax(0), byte_counts.sum(0))
        total, moments = self.count.item(), (self.mean, self.deviation)
        for count, *new in zip(counts[:, 0, 0].tolist(), means, deviations, strict=True):
            total += count
            moments = merged_moments(moments, new, count / total)
        self.count.fill_(total)
        self.mean.copy_(moments[0])
        self.deviation.copy_(moments[1])
        self._refresh()

    def _byte_counts(self, values: Tensor) -> Tensor:
        """``(LEVELS, channels)``. It is all 0 for a channel that cannot hold codes."""
        counts = values.new_zeros(LEVELS, self._shape[1])
        for channel, kind in enumerate(self.kind.tolist()):
            has_byte_bounds = (self._low[channel], self._width[channel]) == (0, LEVELS - 1)
            if kind == Kind.UNKNOWN and has_byte_bounds and not self._picture.is_photograph:
                own = values[..., channel].flatten()
                is_whole = torch.equal(own.round(), own)
                counts[:, channel] = own.byte().bincount(minlength=LEVELS) if is_whole else 1
        return counts

    def _decide_kinds(self, lows: Tensor, highs: Tensor, byte_counts: Tensor) -> None:
        if self.count:  # a channel of unknown kind has so far always shown its mean image
            lows, highs = lows.minimum(self.mean.cpu()), highs.maximum(self.mean.cpu())
        spans, changes = highs.amax(0) - lows.amin(0), (highs - lows).amax(0)
        for channel, (kind, width) in enumerate(zip(self.kind.tolist(), self._width, strict=True)):
            if kind != Kind.UNKNOWN or not changes[channel]:
                continue
            is_strong = (
                spans[channel] >= MIN_SPAN * width and changes[channel] >= MIN_CHANGE * width
            )
            codes = np.flatnonzero(byte_counts[:, channel].numpy())
            if self._standardises or not is_strong:
                self.kind[channel] = Kind.FAINT
            elif 1 < len(codes) <= MAX_CODES and np.diff(codes).min() <= MAX_CODE_GAP:
                self.kind[channel], shares = Kind.CODES, torch.from_numpy(_evenly_spaced(codes))
                self.table[channel] = CENTRED_WIDTH * (shares - 0.5) if self._centre else shares
            else:
                self.kind[channel] = Kind.PIXELS

    def _refresh(self) -> None:
        is_pixels = self._is_bounded & (_array(self.kind) != Kind.FAINT)
        low, width = np.where(is_pixels, self._low, 0), np.where(is_pixels, self._width, 1)
        origin, target = (low + width / 2, CENTRED_WIDTH) if self._centre else (low, 1)

        mean, variance = _array(self.mean), _array(self.deviation) ** 2
        variance = np.maximum(variance.mean(0), variance.max(0) / MAX_DEVIATION**2)
        if self._sees_zeros:
            variance = np.maximum(variance, (mean**2).mean(0))
        deviation = np.where(variance > 0, np.sqrt(variance), np.inf)
        self.origin.view(self._shape).copy_(torch.from_numpy(np.where(is_pixels, origin, mean)))
        self.gain.copy_(torch.from_numpy(np.where(is_pixels, target / width, 1 / deviation)))
        self._note_codes()

    def _note_codes(self, *_: object) -> None:
        """Kept in Python, so that a forward pass never waits for a GPU to answer."""
        self._has_codes = Kind.CODES in self.kind.tolist()


def _evenly_spaced(codes: np.ndarray) -> np.ndarray:
    """A value from 0 to 1 for each byte, with equal steps between these codes.

    A byte that first appears later is placed by the logarithms of its distances to the codes on
    either side, so that a new 3 between 2 and 255 stands clear of the 2.
    """
    knots, levels = np.union1d(codes, [0, LEVELS - 1]), np.arange(LEVELS)
    below = (np.searchsorted(knots, levels, side="right") - 1).clip(max=len(knots) - 2)
    after, before = np.log1p(levels - knots[below]), np.log1p(knots[below + 1] - levels)
    return (below + after / (after + before)) / (len(knots) - 1)


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy().astype(float)
