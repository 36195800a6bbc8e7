"""Machines unlike the developers': other accelerators, memory limits, pipes and launchers."""

import os
import resource
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from lightning.pytorch.accelerators import CUDAAccelerator, MPSAccelerator

from pomdp_rl.data import memory_check
from pomdp_rl.experiments.accelerator import automatic_accelerator
from tests.support.paths import ROOT

TWO_GB = "--model.replay_steps 20000 --data.env_kwargs.shape [25000]"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def one_gpu(monkeypatch):
    """Of compute capability 6.1."""
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))


def test_a_mac_trains_on_its_cpu(fit, monkeypatch):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert fit("ppo", 64)["episodes"] == 200


def test_an_old_driver_gives_the_cpu_and_one_line(fit, one_gpu, monkeypatch):
    def refuse():
        raise RuntimeError("The NVIDIA driver on your system\nis too old")

    monkeypatch.setattr(torch.cuda, "init", refuse)
    fit("ppo", 64)
    [line] = fit.output.err.splitlines()
    assert line.startswith("Training on the CPU")
    assert line.endswith("driver on your system is too old")


@pytest.mark.parametrize(
    ("builds", "expected"),
    [
        (["sm_75", "sm_120", "compute_120"], "cpu"),
        (["sm_50", "sm_62"], "cpu"),
        (["sm_60", "sm_90a"], "cuda"),
        (["compute_50"], "cuda"),
    ],
)
def test_a_card_is_picked_if_torch_has_kernels_for_it(
    one_gpu, monkeypatch, capsys, builds, expected
):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)
    assert automatic_accelerator() == expected
    assert ("compute capability 6.1" in capsys.readouterr().err) == (expected == "cpu")


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/job/step", "job", "memory.max memory.current inactive_file"),
        (
            "4:memory:/job/step\n3:cpu:/",
            "memory/job",
            "memory.limit_in_bytes memory.usage_in_bytes total_inactive_file",
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_replay_beyond_the_cgroups_limit_is_refused(fit, monkeypatch, membership, folder, names):
    limit, usage, cache = names.split()
    Path("groups", folder, "step").mkdir(parents=True)
    contents = {limit: 10**9, usage: 6 * 10**8, "memory.stat": f"anon 5\n{cache} {10**8}"}
    for name, content in {**contents, f"step/{limit}": "max"}.items():
        Path("groups", folder, name).write_text(f"{content}\n")
    Path("own").write_text(membership)
    monkeypatch.setattr(memory_check, "OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(memory_check, "CGROUP_ROOT", Path("groups"))
    said = fit("dqn", 64, TWO_GB, status=2)
    assert "needs 2.0 GB, and 0.5 GB of memory is available under its cgroup's limit" in said
    assert not Path("run").exists()


@linux_only
def test_a_replay_beyond_the_ulimit_is_refused(fit):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, before[1]))
    try:
        assert "under its ulimit" in fit("dqn", 64, TWO_GB, status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, ROOT / "run.py", "list"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@linux_only
def test_ranks_that_cannot_meet_give_the_first_errors_words(fit, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "nope")
    said = fit("ppo", 64, "--trainer.devices 2 --trainer.accelerator cpu", status=2)
    assert "Unable to find address for: nope" in said


@linux_only
def test_when_the_first_rank_refuses_the_others_end_with_no_launcher_to_end_them():
    Path("taken").mkdir()
    Path("taken/metrics.csv").touch()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = "fit --config ppo --run_dir taken --trainer.devices 2 --trainer.accelerator cpu"
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, ROOT / "run.py", *command.split()],
            env={**os.environ, **shared, "LOCAL_RANK": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        said = [rank.communicate()[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [2, 2]
    assert "Rank 0 does not start: taken already holds metrics.csv" in said[1]
