"""A bonus for reaching observations that are new in this episode, and rare in this run."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pomdp_rl.core.devices import without_autocast
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.data.trajectory import Trajectory
from pomdp_rl.functional import standardised
from pomdp_rl.learning.returns import ended
from pomdp_rl.networks.network import Inputs
from pomdp_rl.spaces.observations import VECTOR
from pomdp_rl.spaces.spec import AgentSpec

CODES = 1 << 15
PLANES = 14  # random planes, which cut the space of numbers and pixels into cells
THUMBNAIL = 6  # pixels a side
GAMMA, LAMBDA = 0.97, 0.9  # of the bonus's own returns
EXPLORING_SHARE = 0.7  # of the run, over which the bonus fades to 0


class Novelty(nn.Module):
    """Counts visits by a hash of the observation.

    Categories are hashed exactly. Numbers and thumbnails of images are hashed by the side of some
    random planes on which they lie (Tang et al., 2017, arXiv 1611.04717).
    """

    planes: Tensor
    offsets: Tensor
    multipliers: Tensor
    visits: Tensor

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        observations = spec.observations
        self._numbers, self._images = observations.number_size, [*observations.images]
        width = self._numbers + sum(THUMBNAIL**2 * x.channels for x in observations.pictures)
        flags = observations.vector_size - self._numbers + PLANES
        self.register_buffer("planes", torch.randn(width, PLANES) / math.sqrt(max(1, width)))
        self.register_buffer("offsets", torch.randn(PLANES) * (not self._images))
        self.register_buffer("multipliers", torch.randint(CODES, (flags,)))
        self.register_buffer("visits", torch.zeros(CODES))

    def code(self, inputs: Inputs) -> Tensor:
        """``(B, T)``: the hash of each step's newest observation."""
        smooth, flags = [_thumbnail(inputs[key][:, :, -1]) for key in self._images], []
        if VECTOR in inputs:
            numbers, categories = inputs[VECTOR][:, :, -1].tensor_split([self._numbers], dim=-1)
            smooth, flags = [numbers, *smooth], [categories > 0]
        if len(self.planes):
            with without_autocast(self.planes.device):
                flags.append(torch.cat(smooth, dim=-1) @ self.planes > self.offsets)
        bits = torch.cat(flags, dim=-1)
        return (bits * self.multipliers[: bits.shape[-1]]).sum(-1) % CODES

    def bonus(self, rollout: Trajectory, ranks: Ranks) -> Tensor:
        """Count a rollout's visits, and give each step's ``(B, T)`` bonus.

        A step earns 1 / √visits if it leads to its episode's first visit of a code in this rollout.
        """
        codes = rollout["novelty_code"]
        episodes = F.pad(rollout["is_first"][:, 1:], (1, 0), value=True).flatten().cumsum(0)
        is_new = torch.zeros(codes.numel(), dtype=torch.bool)
        is_new[np.unique((episodes * CODES + codes.flatten()).numpy(), return_index=True)[1]] = True
        is_new = is_new.view_as(codes)
        visits = ranks.mean(codes[is_new].bincount(minlength=CODES).float()) * ranks.count
        self.visits += visits.to(self.visits.device)
        novelty = torch.where(is_new, self.visits.cpu()[codes].rsqrt(), 0)
        return novelty.roll(-1, dims=1) * ~ended(rollout)

    def forget(self) -> None:
        """Count from scratch, for another task."""
        self.visits.zero_()


def bonus_weight(rollout: Trajectory, signal_share: Tensor, progress: float, ranks: Ranks) -> float:
    """Large early in a run, where rewards are sparse, and where the agent can steer to novelty."""
    return fading(progress) * float(ranks.mean(torch.tensor(sparsity(rollout))) * signal_share)


def fading(progress: float) -> float:
    """The share of the bonus that is left when this share of the run is done."""
    return max(0, 1 - progress / EXPLORING_SHARE)


def sparsity(rollout: Trajectory) -> float:
    """The share of steps that earn nothing, or just a fixed cost. An episode's last is left out."""
    rewards = rollout["reward"][~rollout["terminated"]]
    if not len(rewards):
        return 1.0
    usual = rewards.median()
    return ((rewards == usual) & (usual <= 0)).float().mean().item()


def with_bonus(
    advantage: Tensor, curiosity: Tensor, rewards: Tensor, weight: float, ranks: Ranks
) -> Tensor:
    """Add the bonus's advantage, ``curiosity``, in a unit that follows the task's own.

    That unit is never less than the rewards' size. Where every action earns about the same, the
    small differences between them would otherwise count as much as the bonus.
    """
    squares = [x.double().square().mean() for x in (advantage - advantage.mean(), rewards)]
    unit = float(ranks.mean(torch.stack(squares)).max().sqrt()) or 1
    return advantage + weight * unit * standardised(curiosity)


def _thumbnail(images: Tensor) -> Tensor:
    """Standardised, so that neither the pixels' range nor their brightness matters."""
    with_channels = images.reshape(-1, *images.shape[2:4], math.prod(images.shape[4:]))
    small = F.adaptive_avg_pool2d(with_channels.movedim(-1, 1).float(), THUMBNAIL)
    small = (small - small.mean((2, 3), keepdim=True)).flatten(1)
    return F.layer_norm(small, small.shape[1:]).unflatten(0, images.shape[:2])
