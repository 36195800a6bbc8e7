"""An object that lives in a process of its own, and never outlives the one that started it."""

import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.objects import lending, lent_objects
from pomdp_rl.envs.tasks import Task

GRACE_SECONDS = 2  # for a worker to end before it is killed, with one more for each environment
# Not fork: torch's threads do not survive it, and children would hold each other's pipes open.
START_METHOD = "forkserver"


def context() -> Any:
    """The multiprocessing context that starts workers."""
    if START_METHOD not in multiprocessing.get_all_start_methods():
        raise UserError("Worker processes need Linux or macOS. Set data.num_workers to 0.")
    return multiprocessing.get_context(START_METHOD)


def outlast_sigterm() -> None:
    """Keep workers alive through a scheduler's SIGTERM, since a run needs them to save."""
    context()
    from multiprocessing import forkserver, resource_tracker

    resource_tracker.ensure_running()  # which would unblock the signal
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    forkserver.ensure_running()  # it inherits the mask, and ends when this process does
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Worker:
    """A process that builds an object, and calls its methods on request.

    Args:
        build: Makes the object, which must have a ``close``.
        tasks: Those that it will make. An id may have been registered in this process alone.
        seed: Of its global random generators, which it would otherwise share with its siblings.
        shared: Arguments for ``build`` that only a starting process can be given.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        tasks: Sequence[Task],
        num_envs: int,
        seed: int,
        *shared: Any,
    ) -> None:
        ids = {task.id for task in tasks}
        known = {key: x for key, x in gymnasium.registry.items() if {key, x.name} & ids}
        self.connection, far_end = context().Pipe()
        recipe = cloudpickle.dumps((build, known, lent_objects()))
        self._grace = GRACE_SECONDS + num_envs
        arguments = far_end, recipe, self._grace, seed, *shared
        self._process = context().Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        far_end.close()
        self._kill_group = Finalize(self, _kill_group, [self._process.pid], exitpriority=0)
        # A process that it forked would hold the pipe open after its death.
        self.signs_of_an_answer = self.connection, self._process.sentinel

    def ask(self, method: str, *arguments: Any) -> None:
        """Start a call of one of the object's methods, without waiting."""
        with suppress(ConnectionError):  # the answer says why
            self.connection.send((method, arguments))

    def answer(self) -> Any:
        """Wait for the result of the oldest call, or raise its failure."""
        if self.connection not in wait(self.signs_of_an_answer):
            self._kill_group()
        try:
            failure, result = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(GRACE_SECONDS)
            raise UserError(
                f"A worker process ended with exit code {self._process.exitcode}: its environment "
                "crashed, or it was killed or ran out of memory. Try it without data.num_workers."
            ) from None
        if failure:
            raise failure(result)
        return result


def stop(workers: Sequence[Worker]) -> None:
    """End these workers, killing any that outlast their time to close."""
    for worker in workers:
        worker.connection.close()
    asked = time.monotonic()
    for worker in workers:
        worker._process.join(max(0, asked + worker._grace - time.monotonic()))
        worker._kill_group()
        worker._process.kill()  # in case it had no group yet
        worker._process.join()


def _serve(connection: Connection, recipe: bytes, grace: float, seed: int, *shared: Any) -> None:
    # A group of its own holds whatever its environments start. It also keeps Ctrl-C to the parent.
    os.setpgrp()
    if signal.SIGTERM in signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM]):
        signal.signal(signal.SIGTERM, lambda *_: None)  # but not in what an environment starts
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    threading.Thread(target=_die_with_parent, args=[grace], daemon=True).start()
    multiprocessing.current_process().daemon = False  # or environments could start no process
    try:
        build, known, objects = cloudpickle.loads(recipe)
        gymnasium.registry.update(known)
        warnings.filterwarnings("ignore", ".*Overriding environment")  # by the id's own module
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        with lending(objects), closing(build(*shared)) as served:
            while request := _next_request(connection):
                method, arguments = request
                connection.send((None, getattr(served, method)(*arguments)))
    except UserError as error:
        _report(connection, UserError, str(error))
    except Exception:
        _report(connection, RuntimeError, f"In a worker process:\n{traceback.format_exc()}")
    _die_with_parent(grace=0, patience=0.1)  # if it lives, it is the one to clear up


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # it is empty, or all but
        os.killpg(leader, signal.SIGKILL)


def _next_request(connection: Connection) -> tuple[str, tuple[Any, ...]] | None:
    with suppress(EOFError, ConnectionError):
        return connection.recv()
    return None


def _report(connection: Connection, kind: type[Exception], message: str) -> None:
    with suppress(ConnectionError):
        connection.send((kind, message))
        while _next_request(connection):  # leaving with a request unread would lose the report
            pass


def _die_with_parent(grace: float, patience: float | None = None) -> None:
    """Runs in a thread too, since a worker stuck in an environment never sees its pipe close."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join(patience)
    if not parent.is_alive():
        time.sleep(grace)
        _kill_group(os.getpid())
