"""An object that lives in a process of its own, and never outlives the one that started it."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.tasks import Task

GRACE_SECONDS = 3  # for a worker to close its environments before it is killed
# Not fork: torch's threads do not survive it, and children would hold each other's pipes open.
CONTEXT: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")


class Worker:
    """
    Args:
        build: Makes the object, which must have a ``close``.
        tasks: Those that it will make. An id may have been registered in this process alone.
        shared: Arguments for ``build`` that only a starting process can be given.
    """

    def __init__(self, build: Callable[..., Any], tasks: Sequence[Task], *shared: Any) -> None:
        ids = {task.id for task in tasks}
        known = {key: x for key, x in gymnasium.registry.items() if {key, x.name} & ids}
        self.connection, far_end = CONTEXT.Pipe()
        recipe = cloudpickle.dumps((build, known))
        self._process = CONTEXT.Process(target=_serve, args=(far_end, recipe, *shared), daemon=True)
        self._process.start()
        far_end.close()

    def ask(self, method: str, *arguments: Any) -> None:
        with suppress(ConnectionError):  # the answer says why
            self.connection.send((method, arguments))

    def answer(self) -> Any:
        try:
            failure, result = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(GRACE_SECONDS)
            raise UserError(
                f"A worker process ended with exit code {self._process.exitcode}: its environment "
                "crashed or ran out of memory. Try it without data.num_workers."
            ) from None
        if failure:
            raise failure(result)
        return result


def stop(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.connection.close()
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in workers:
        worker._process.join(max(0, deadline - time.monotonic()))
        worker._process.kill()
        worker._process.join()


def _serve(connection: Connection, recipe: bytes, *shared: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which closes the pipe
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        build, known = cloudpickle.loads(recipe)
        gymnasium.registry.update(known)
        with closing(build(*shared)) as served:
            while request := _next_request(connection):
                method, arguments = request
                connection.send((None, getattr(served, method)(*arguments)))
    except UserError as error:
        _report(connection, UserError, str(error))
    except Exception:
        _report(connection, RuntimeError, f"In a worker process:\n{traceback.format_exc()}")


def _next_request(connection: Connection) -> tuple[str, tuple[Any, ...]] | None:
    with suppress(EOFError, ConnectionError):
        return connection.recv()
    return None


def _report(connection: Connection, kind: type[Exception], message: str) -> None:
    with suppress(ConnectionError):
        connection.send((kind, message))
        while _next_request(connection):  # leaving with a request unread would lose the report
            pass


def _die_with_parent() -> None:
    """A worker that is stuck in an environment would never see its pipe close."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    time.sleep(GRACE_SECONDS)
    os._exit(1)
