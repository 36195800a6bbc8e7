import gc
import os
import signal
import socket

import pytest
import torch
import wandb

from tests.support import toy_envs  # noqa: F401  (registers them)
from tests.support.command_line import cli, copy_of_run, fits_in_this_process  # noqa: F401  (fixtures)

torch.set_num_threads(1)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that importing torch has made


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(autouse=True, scope="session")
def no_wandb_account(tmp_path_factory):
    """Tests never see the developer's account, and can only reach a port that they keep closed."""
    home = tmp_path_factory.mktemp("wandb_home")
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("WANDB_X_DISABLE_MACHINE_INFO", "true")
        for name in ("WANDB_BASE_URL", "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL"):
            patch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "127.0.0.1")
        for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / name))
        yield
        wandb.teardown()


@pytest.fixture(autouse=True)
def _no_wandb_run_is_left():
    """The next test's training would take it for the user's."""
    yield
    left, wandb.run = wandb.run, None
    assert left is None


@pytest.fixture(autouse=True)
def less_waiting(monkeypatch):
    monkeypatch.setattr("pomdp_rl.callbacks.evaluation.VIDEO_STEPS", 8)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no test cuts the power


@pytest.fixture(autouse=True)
def own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
