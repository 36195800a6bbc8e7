"""Refuse a replay that cannot fit, before hours of training fill it."""

import psutil

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.spec import AgentSpec

BOOKKEEPING_BYTES = 22  # action, reward, the step's number in its episode, and two flags


def require_room(spec: AgentSpec, steps: int, key: str, extra_bytes: int = 0) -> None:
    step_bytes = spec.frame_bytes + BOOKKEEPING_BYTES + extra_bytes
    available = psutil.virtual_memory().available
    if steps * step_bytes > available:
        smaller = ", or use smaller frames or data.greyscale" if spec.is_image else ""
        raise UserError(
            f"A replay of {steps:,} steps needs {steps * step_bytes / 1e9:,.1f} GB, and "
            f"{available / 1e9:.1f} GB of memory is available. "
            f"Lower {key} to well under {available // step_bytes:,}{smaller}."
        )
