"""Bring a run's ranks together, and start them where no launcher such as torchrun has."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch import distributed

from pomdp_rl.cli.main import main
from pomdp_rl.core.errors import UserError

_STORE = "POMDP_RL_RANKS_STORE"  # a file, so that no port is opened to other machines
_GRACE_SECONDS = 5  # in which ranks end by themselves once one has gone


def require_launchable(trainer: Trainer) -> None:
    strategy = trainer.strategy
    if isinstance(strategy, SingleDeviceStrategy):
        return
    if not isinstance(strategy, DDPStrategy) or strategy._start_method != "popen":
        raise UserError("trainer.strategy is auto or ddp.")
    if _is_ours_to_start(trainer) and trainer.num_nodes > 1:
        raise UserError(
            f"trainer.num_nodes is {trainer.num_nodes}. Start the command on every node with "
            "torchrun, or with srun under SLURM."
        )
    if trainer.world_size != trainer.num_devices * trainer.num_nodes:
        raise UserError(
            f"{trainer.world_size} ranks were started, and trainer.devices × trainer.num_nodes is "
            f"{trainer.num_devices} × {trainer.num_nodes}. Make them agree."
        )


@contextmanager
def ranks_joined(trainer: Trainer, arguments: list[str]) -> Iterator[None]:
    """Within it the ranks can talk, and the loss of one is a clear error."""
    strategy = trainer.strategy
    if not isinstance(strategy, DDPStrategy):
        yield
        return
    with ExitStack() as stack:
        is_our_child, others = _STORE in os.environ, []
        if _is_ours_to_start(trainer) and not is_our_child:
            others = stack.enter_context(_started(trainer, arguments))
        if not distributed.is_initialized():
            stack.callback(_leave_group)
        try:
            if store := os.environ.get(_STORE):
                distributed.init_process_group(
                    strategy._get_process_group_backend(),
                    Path(store).as_uri(),
                    rank=trainer.global_rank,
                    world_size=trainer.world_size,
                )
            strategy.setup_environment()
            yield
        except RuntimeError as error:
            if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
                raise
            if is_our_child:
                raise SystemExit(0) from None  # the first rank reports the one that failed
            lost = UserError(_loss(others))
            for note in getattr(error, "__notes__", ()):
                lost.add_note(note)
            raise lost from error


def _is_ours_to_start(trainer: Trainer) -> bool:
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    return isinstance(cluster, LightningEnvironment) and not cluster.creates_processes_externally


@contextmanager
def _started(trainer: Trainer, arguments: list[str]) -> Iterator[list[BaseProcess]]:
    """In place of Lightning's launcher, which kills every rank unsaved at a signal or a failure."""
    threads, count = torch.get_num_threads(), trainer.world_size
    share = threads if "OMP_NUM_THREADS" in os.environ else max(1, threads // count)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    others: list[BaseProcess] = []
    environment = {**os.environ}
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({_STORE: f"{folder}/store", "OMP_NUM_THREADS": str(share)})
        os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
        torch.set_num_threads(share)
        is_over = threading.Event()
        try:
            for rank in range(1, count):
                os.environ["LOCAL_RANK"] = str(rank)
                others.append(_start(rank, arguments))
            os.environ["LOCAL_RANK"] = "0"
            threading.Thread(target=_watch, args=(others, is_over), daemon=True).start()
            yield others
        finally:
            is_over.set()
            os.environ.clear()
            os.environ.update(environment)
            torch.set_num_threads(threads)
            deadline = time.monotonic() + _GRACE_SECONDS
            for process in others:
                process.join(max(0, deadline - time.monotonic()))
                process.kill()


def _start(rank: int, arguments: list[str]) -> BaseProcess:
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=_be_rank, args=(arguments,), name=f"Rank {rank}")
    # Ctrl-C reaches every rank. It inherits this, and so imports torch without a traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        process.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    return process


def _be_rank(arguments: list[str]) -> None:
    def end_with_first() -> None:
        if first := multiprocessing.parent_process():
            first.join()
        os._exit(1)

    threading.Thread(target=end_with_first, daemon=True).start()
    main(["fit", *arguments])


def _watch(others: list[BaseProcess], is_over: threading.Event) -> None:
    """Gloo notices a lost rank only once it has joined, and NCCL only after many minutes."""
    wait([process.sentinel for process in others])
    if not is_over.wait(2 * _GRACE_SECONDS) and any(x.exitcode for x in others):
        print(f"error: {_loss(others)}", file=sys.stderr)
        os._exit(2)


def _loss(others: list[BaseProcess]) -> str:
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in others:
        process.join(max(0, deadline - time.monotonic()))
        if (code := process.exitcode or 0) < 0:
            return f"{process.name} was killed by {signal.Signals(-code).name}."
        if code:
            return f"{process.name} failed, with the message above."
    return "Another rank has died, or cannot be reached. Its own output says why."


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
