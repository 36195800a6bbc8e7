"""Bring a run's ranks together, and start them where no launcher such as torchrun has."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch import distributed

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.objects import lending, lent_objects
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.experiments.process import own_process

_STORE = "POMDP_RL_RANKS_STORE"  # a file, so that no port is opened to other machines
_GRACE_SECONDS = 5  # in which ranks end by themselves once one has gone


def require_launchable(trainer: Trainer) -> None:
    """Refuse a strategy, or a count of ranks, that cannot be started as configured."""
    strategy = trainer.strategy
    if isinstance(strategy, SingleDeviceStrategy):
        return
    # The launchers of ddp_spawn and ddp_fork know no cluster: they always start the ranks.
    if not isinstance(strategy, DDPStrategy) or not hasattr(
        strategy.launcher, "cluster_environment"
    ):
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
def ranks_joined(trainer: Trainer, job: Callable[[], object]) -> Iterator[None]:
    """Join the ranks, start ``job`` as each that is missing, and report the loss of one."""
    if not isinstance(trainer.strategy, DDPStrategy):
        yield
        return
    with ExitStack() as stack:
        is_our_child, others = _STORE in os.environ, []
        if _is_ours_to_start(trainer) and not is_our_child:
            others = stack.enter_context(_started(trainer, job))
        try:
            _join(trainer, stack)
        except (RuntimeError, ValueError) as error:
            raise UserError(f"The ranks cannot reach each other: {_first_line(error)}") from error
        try:
            _hear_refusals(trainer)
            yield
        except RuntimeError as error:
            if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
                raise
            cause = f"Rank {trainer.global_rank} found: {_first_line(error)}"
            if is_our_child:  # with status 0, so that the first rank blames the one that failed
                print(cause, file=sys.stderr)
                raise SystemExit(0) from None
            lost = UserError(
                _loss(others) or f"Another rank has died, or cannot be reached. {cause}"
            )
            for note in getattr(error, "__notes__", ()):
                lost.add_note(note)
            raise lost from error


@contextmanager
def refusals_shared(trainer: Trainer) -> Iterator[None]:
    """Tell the other ranks of an error before ``ranks_joined``, where they would wait for ever."""
    try:
        yield
    except Exception as error:
        refuse_to_start(trainer, _first_line(error))
        raise


def refuse_to_start(trainer: Trainer, reason: str) -> None:
    """Tell any ranks that wait in ``ranks_joined`` that this one will not come, and why."""
    if trainer.world_size > 1 and not _is_ours_to_start(trainer) and _STORE not in os.environ:
        with ExitStack() as stack, suppress(RuntimeError, ValueError):  # the reason matters more
            _join(trainer, stack)
            Ranks(trainer.global_rank, trainer.world_size).each(reason)


def _hear_refusals(trainer: Trainer) -> None:
    for rank, reason in enumerate(Ranks(trainer.global_rank, trainer.world_size).each("")):
        if reason:
            raise UserError(f"Rank {rank} does not start: {reason}")


def _join(trainer: Trainer, stack: ExitStack) -> None:
    if not distributed.is_initialized():  # or else the group is the caller's to leave
        stack.callback(_leave_group)
    strategy: Any = trainer.strategy
    if store := os.environ.get(_STORE):
        distributed.init_process_group(
            strategy.process_group_backend
            or distributed.get_default_backend_for_device(strategy.root_device),
            Path(store).as_uri(),
            rank=trainer.global_rank,
            world_size=trainer.world_size,
        )
    strategy.setup_environment()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _is_ours_to_start(trainer: Trainer) -> bool:
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    return isinstance(cluster, LightningEnvironment) and not cluster.creates_processes_externally


@contextmanager
def _started(trainer: Trainer, job: Callable[[], object]) -> Iterator[list[BaseProcess]]:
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
                others.append(_start(rank, job))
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


def _start(rank: int, job: Callable[[], object]) -> BaseProcess:
    spawn = multiprocessing.get_context("spawn")
    arguments = job, cloudpickle.dumps(lent_objects())
    process = spawn.Process(target=_be_rank, args=arguments, name=f"Rank {rank}")
    # Ctrl-C reaches every rank. It inherits this, and so imports torch without a traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        process.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    return process


def _be_rank(job: Callable[[], object], objects: bytes) -> None:
    def end_with_first() -> None:
        if first := multiprocessing.parent_process():
            first.join()
        os._exit(1)

    threading.Thread(target=end_with_first, daemon=True).start()
    with own_process(), lending(cloudpickle.loads(objects)):
        job()


def _watch(others: list[BaseProcess], is_over: threading.Event) -> None:
    """Gloo notices a lost rank only once it has joined, and NCCL only after many minutes."""
    wait([process.sentinel for process in others])
    if not is_over.wait(2 * _GRACE_SECONDS) and any(x.exitcode for x in others):
        print(f"error: {_loss(others)}", file=sys.stderr)
        os._exit(2)


def _loss(others: list[BaseProcess]) -> str | None:
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in others:
        process.join(max(0, deadline - time.monotonic()))
        if (code := process.exitcode or 0) < 0:
            return f"{process.name} was killed by {signal.Signals(-code).name}."
        if code:
            return f"{process.name} failed, with the message above."
    return None


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
