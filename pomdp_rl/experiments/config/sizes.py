"""``${sized:NAME,${total_steps}}`` in a config: the sizes that suit a budget of steps.

A small budget gets many small rollouts, each learned from several times. A large budget gets wide
rollouts, which cost less time for each step.
"""

from typing import Any, NamedTuple


class Sizes(NamedTuple):
    """The sizes of an on-policy run."""

    num_envs: int
    rollout_steps: int
    batch_size: int
    epochs: int
    steps_per_round: int  # schedules move, and metrics are written, once a round
    learning_rate: float = 2.5e-3  # the gradient of a small minibatch is too noisy for this rate
    value_lambda: float = 1.0  # a few whole returns are too noisy a target for the shared trunk
    initial_std: float = 0.6  # in a short run, a Gaussian has no time to narrow from this width


# By the budget below which they hold. Each budget has some tens of rollouts or more.
SIZES = {
    30_000: Sizes(4, 50, 100, 6, 600, 1.4e-3, 0.93, 0.4),
    100_000: Sizes(8, 64, 256, 4, 1024, 2e-3),
    250_000: Sizes(16, 128, 512, 3, 2048),
    500_000: Sizes(32, 128, 512, 2, 4096),
}
WIDEST = Sizes(64, 128, 512, 2, 8192)


def sized(name: str, total_steps: Any) -> int | float:
    """One of the sizes for this budget. A budget that is no number is refused elsewhere."""
    steps = total_steps if isinstance(total_steps, int | float) else 0
    return getattr(next((x for below, x in SIZES.items() if steps < below), WIDEST), name)
