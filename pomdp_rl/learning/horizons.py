"""Learn under several discounts at once, and look as far ahead as can be told from noise.

docs/horizons.md derives the method.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pomdp_rl.core.errors import UserError, require_fraction
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.functional import band_gradients, standardised

GRADIENT_DECAY = 0.93  # for each rollout
POWER_DECAY = 0.8  # for each rollout
PARTS = 32  # of a rollout, whose gradients are compared


def rising_discounts(shorter_gammas: Sequence[float], gamma: float) -> list[float]:
    """The discounts that are learned: the shorter ones that are below ``gamma``, and ``gamma``."""
    if not all(0 <= a < b for a, b in pairwise([*shorter_gammas, 1])):
        raise UserError(f"shorter_gammas must rise, from 0 to below 1: {list(shorter_gammas)}.")
    require_fraction(gamma=gamma)
    return [*(x for x in shorter_gammas if x < gamma), gamma]


def bands_of(advantages: Tensor) -> Tensor:
    """The advantage under the shortest discount, and then what each longer discount adds."""
    return advantages.diff(dim=-1, prepend=torch.zeros_like(advantages[..., :1]))


class SignalMeter(nn.Module):
    """Measures what share of each band's policy gradient is signal, in the policy's last layer.

    Gradients are summed over recent rollouts. Noise cancels in that sum and signal does not, so a
    weak but steady pull ends up with a large share.
    """

    gradient: Tensor
    noise: Tensor
    power: Tensor  # each band's squared norm: of the signal, and of the whole sum

    def __init__(self, bands: int, outputs: int, features: int) -> None:
        super().__init__()
        self.register_buffer("gradient", torch.zeros(bands, outputs * (features + 1)))
        self.register_buffer("noise", torch.zeros(bands))
        self.register_buffer("power", torch.zeros(2, bands))

    def update(self, bands: Tensor, score: Tensor, features: Tensor, ranks: Ranks) -> Tensor:
        """Take in a rollout's ``(N, …)`` steps, by environment. Gives each band's signal share.

        Args:
            score: The gradient of each action's log-probability in the layer's outputs.
            features: The layer's inputs.
        """
        features = F.pad(standardised(features - features.mean(0)), (0, 1), value=1.0)
        bands, score = bands.to(features.device), score.to(features.device)
        gradient, noise = band_gradients(bands - bands.mean(0), score, features, PARTS)
        summed = ranks.mean(torch.cat([gradient, noise[:, None]], dim=1)).to(self.noise.device)
        self.gradient.mul_(GRADIENT_DECAY).add_(summed[:, :-1])
        self.noise.mul_(GRADIENT_DECAY**2).add_(summed[:, -1] / ranks.count)
        total = self.gradient.square().sum(-1)
        self.power.mul_(POWER_DECAY).add_(torch.stack([total - self.noise, total]))
        signal, total = self.power.cpu()
        return (signal / torch.where(total > 0, total, 1)).clamp(0, 1)

    def forget(self) -> None:
        """Measure from scratch, for another task."""
        for buffer in self.buffers():
            buffer.zero_()
