import logging
import sys
from concurrent.futures import wait
from pathlib import Path

import pytest

from pomdp_rl.cli import wandb_service
from pomdp_rl.cli.main import main

TINY = """\
extends: arm_minecraft_quick.yaml
total_steps: 256
model: {hidden_sizes: [16]}
data: {num_envs: 4, steps_per_round: 64, updates_per_round: 2, batch_size: 8}
curriculum: {levels: [{level: 1}, {level: 2}], steps_per_level: 128}
evaluation: {every_steps: 128, episodes: 2, max_episode_steps: 10}
wandb: {mode: disabled}
"""


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command beside ``tiny.yaml``, and returns what it printed."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("tiny.yaml").write_text(TINY)

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            main([word for text in arguments for word in _words(text)])
            code = 0
        except SystemExit as exit:
            code = exit.code
        output = capsys.readouterr()
        assert code == status, output.err
        return output

    yield run
    logging.disable(logging.NOTSET)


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


def _words(text):
    """A string is split at spaces; a list is taken word for word."""
    return text.split() if isinstance(text, str) else text
