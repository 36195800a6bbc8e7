"""Action masks. ``allowed`` is ``(..., A)`` flags, or None where every action is."""

from collections.abc import Sequence

from torch import Tensor

# Its probability is exactly 0. With −∞, entropy and KL would multiply that 0 by ∞.
MASKED_LOGIT = -1e9


def masked(values: Tensor, allowed: Tensor | None, fill: float) -> Tensor:
    """``(..., A)`` values, with ``fill`` for the actions that are not allowed."""
    return values if allowed is None else values.masked_fill(~allowed, fill)


def combinations_allowed(mask: Tensor, choices: Sequence[int]) -> Tensor:
    """From the flags of each part's choices, end to end, to those of every whole action."""
    allowed, *others = mask.split(list(choices), dim=-1)
    for part in others:
        allowed = (allowed[..., :, None] & part[..., None, :]).flatten(-2)
    return allowed
