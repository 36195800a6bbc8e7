"""The wrappers that ``data.wrappers`` can name without their module."""

from pomdp_rl.envs.wrappers.observations import OWN_REWARD as OWN_REWARD
from pomdp_rl.envs.wrappers.observations import Flicker, Mask, Occlude, PreviousActionAndReward
from pomdp_rl.envs.wrappers.reveal import Reveal

__all__ = ["Flicker", "Mask", "Occlude", "PreviousActionAndReward", "Reveal"]
