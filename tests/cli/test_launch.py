"""Ranks that ``fit`` starts itself, and ranks that torchrun starts."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pomdp_rl.checkpoints.format import read_checkpoint
from tests.support.faults import fault
from tests.support.nodes import CONFIGS
from tests.support.paths import ROOT

FIT = "fit --config tiny.yaml --run_dir run --trainer.accelerator cpu"
LAST = Path("run/checkpoints/last.ckpt")


def test_a_signal_to_any_rank_saves_and_a_dead_rank_is_named(cli):
    environment = {**os.environ}
    said = cli(FIT, "--trainer.devices 2", fault(2, "SIGTERM", rank=1), status=143).err
    assert "saved at step 128" in said
    assert len(read_checkpoint(LAST)["EnvDataModule"]["resume"]["ranks"]) == 2

    said = cli(f"fit --ckpt_path {LAST}", fault(5, "SIGKILL", rank=1), status=2).err
    assert "error: Rank 1 was killed by SIGKILL.\nThe run is saved at step 128." in said
    assert read_checkpoint(LAST)["EnvDataModule"]["updates"] == 4
    assert os.environ.keys() & {"LOCAL_RANK", "GLOO_SOCKET_IFNAME"} <= environment.keys()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--trainer.num_nodes 2", "torchrun"),
        ("--trainer.devices 2 --trainer.strategy ddp_spawn", "trainer.strategy"),
        ("--trainer.devices 2 --trainer.strategy ddp_fork", "trainer.strategy"),
        ("--config a3c.yaml --curriculum null --trainer.devices 2", "A3C runs on one device"),
        ("--config trpo.yaml --compile default", "TRPO cannot be compiled"),
    ],
)
def test_what_cannot_be_started_is_refused_before_anything_is_written(cli, arguments, cause):
    base = FIT.replace("--config tiny.yaml", "") if "--config" in arguments else FIT
    assert cause in cli(base, arguments, status=2).err
    assert not Path("run").exists()


def test_two_nodes_under_torchrun_learn_one_policy():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = (
        "-m torch.distributed.run --nnodes 2 --nproc-per-node 1 --master-addr 127.0.0.1 "
        f"--master-port {port} --node-rank {{}} -m tests.support.nodes"
    )
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": loopback}
    nodes = [
        subprocess.Popen([sys.executable, *command.format(node).split()], env=environment)
        for node in range(2)
    ]
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()

    for name in CONFIGS:
        one, other = (torch.load(f"{name}_{rank}.pt") for rank in range(2))
        assert torch.equal(one["weights"], other["weights"])
        assert not torch.equal(one["cues"], other["cues"])
        (summary,) = Path("runs").glob(f"{name}-*/summary.json")
        assert json.loads(summary.read_text())["evaluation"]["Recall-v0"]["success_rate"] > 0.9
