"""Tell how much of a policy gradient is signal, band of horizons by band."""

from collections.abc import Sequence

import torch
from torch import Tensor


def gradient_power(
    bands: Tensor, score: Tensor, features: Tensor, parts: Sequence[Tensor]
) -> Tensor:
    """The ``(2, bands)`` squared lengths of a last layer's policy gradients: true, and as summed.

    Noise in two independent parts has no product on average, so the first counts only those.

    Args:
        bands: ``(N, bands)`` advantages.
        score: ``(N, outputs)``, the gradient of each action's log-probability in the outputs.
        features: ``(N, features)``, the layer's inputs.
        parts: The steps of each.
    """
    total = bands.new_zeros(bands.shape[1], score.shape[1] * features.shape[1])
    own = bands.new_zeros(bands.shape[1])
    for steps in parts:
        weighed = (bands[steps, :, None] * score[steps, None]).flatten(1)
        gradient = (weighed.T @ features[steps]).view_as(total)
        total += gradient
        own += gradient.square().sum(-1)
    summed = total.square().sum(-1)
    return torch.stack([(summed - own) * len(parts) / max(1, len(parts) - 1), summed])


def band_weights(signal: Tensor, total: Tensor, least_weight: float) -> Tensor:
    """Each band's share of signal, which is the weight of least squared error.

    Band k gets at least ``least_weight`` to the power k, and as much as any longer one.
    """
    share = (signal / torch.where(total > 0, total, 1)).clamp(max=1)
    least = least_weight ** torch.arange(len(share), device=share.device)
    return share.maximum(least).flip(0).cummax(0).values.flip(0)
