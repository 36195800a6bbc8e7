from concurrent.futures import wait

import pytest

from pomdp_rl.experiments.tracking import wandb_service


@pytest.fixture
def time_out_when(monkeypatch):
    """W&B's time limits run out only by a condition given to this, however slow the machine is."""
    conditions = []

    def wait_for_condition(futures, _):
        for _ in range(6000):
            outcome = wait(futures, 0.02)
            if outcome.done:
                return outcome
            if conditions and conditions[0]():
                conditions.pop(0)
                return outcome
        return pytest.fail("W&B hangs.")

    monkeypatch.setattr(wandb_service, "wait", wait_for_condition)
    return conditions.append
