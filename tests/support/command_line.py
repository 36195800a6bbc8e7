"""Fixtures that run commands."""

import io
import logging
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import pytest

from pomdp_rl.cli.main import main

TINY = """\
extends: arm_minecraft_quick.yaml
total_steps: 256
model: {hidden_sizes: [16]}
data:
  {num_envs: 4, steps_per_round: 64, updates_per_round: 2, first_round_updates: null,
   batch_size: 8, reward_scale: 1}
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
def copy_of_run(cli, tmp_path_factory):
    """Puts the run of a ``fit`` command in a folder, and trains only at the first request."""

    def copy(command, folder="run"):
        kept = tmp_path_factory.getbasetemp() / sha256(command.encode()).hexdigest()
        if not kept.exists():
            cli(command, "--run_dir draft")
            shutil.move("draft", kept)
        shutil.copytree(kept, folder)

    return copy


def _words(text):
    """A string is split at spaces; a list is taken word for word."""
    return text.split() if isinstance(text, str) else text


@pytest.fixture
def fits_in_this_process(monkeypatch):
    """A sweep's job would start Python and torch anew."""
    start = subprocess.Popen

    def fit_and_exit(command, **options):
        if command[1:4] == ["-m", "pomdp_rl", "fit"]:
            with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
                try:
                    main(command[3:])
                    command = ["true"]
                except SystemExit as exit:
                    command = ["sh", "-c", f"exit {exit.code}"]
            options["stdout"].write(said.getvalue().encode())
        return start(command, **options)

    own = SimpleNamespace(**vars(subprocess) | {"Popen": fit_and_exit})
    monkeypatch.setattr("pomdp_rl.experiments.sweep.fit.subprocess", own)
    monkeypatch.setattr("pomdp_rl.experiments.sweep.local.POLL_SECONDS", 0.001)
