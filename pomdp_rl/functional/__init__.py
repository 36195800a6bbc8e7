"""The papers' equations as pure tensor functions."""

from pomdp_rl.functional.regret import clipped_advantage, regret_matching, regret_targets
from pomdp_rl.functional.returns import lambda_returns, n_step_return

__all__ = [
    "clipped_advantage",
    "lambda_returns",
    "n_step_return",
    "regret_matching",
    "regret_targets",
]
