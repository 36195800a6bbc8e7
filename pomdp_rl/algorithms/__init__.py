"""One LightningModule a file."""

from pomdp_rl.algorithms.a2c import A2C
from pomdp_rl.algorithms.a3c import A3C
from pomdp_rl.algorithms.arm import ARM
from pomdp_rl.algorithms.arm_policy_gradient import ARMPolicyGradient
from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.algorithms.bdqn import BDQN
from pomdp_rl.algorithms.continuous_arm import ContinuousARM
from pomdp_rl.algorithms.dqn import DQN
from pomdp_rl.algorithms.fqi import FQI
from pomdp_rl.algorithms.ppo import PPO
from pomdp_rl.algorithms.trpo import TRPO
from pomdp_rl.core.actor import Decision

__all__ = [
    "A2C",
    "A3C",
    "ARM",
    "BDQN",
    "DQN",
    "FQI",
    "PPO",
    "TRPO",
    "ARMPolicyGradient",
    "Algorithm",
    "ContinuousARM",
    "Decision",
]
