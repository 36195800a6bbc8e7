"""Two gloo ranks that stay up between tests, since starting one costs an import of torch."""

import multiprocessing
import os
import traceback
from pathlib import Path

import cloudpickle
import torch
from torch import distributed

PATIENCE_SECONDS = 240


class TwoRanks:
    def __init__(self, folder):
        self._folder, self._ranks, self._starts = folder, [], 0

    def __call__(self, work):
        """What ``work(rank)`` returns on each rank, both in the test's own folder."""
        if not self._ranks:
            self._start()
        try:
            for _, pipe in self._ranks:
                pipe.send_bytes(cloudpickle.dumps((work, Path.cwd())))
            return [_answer(pipe) for _, pipe in self._ranks]
        except BaseException:
            self.close()
            raise

    def close(self):
        while self._ranks:
            process, _ = self._ranks.pop()
            process.kill()
            process.join()

    def _start(self):
        spawn = multiprocessing.get_context("spawn")
        self._starts += 1
        store = (self._folder / f"store_{self._starts}").as_uri()
        for rank in range(2):
            near, far = spawn.Pipe()
            process = spawn.Process(target=_serve, args=(rank, store, far), daemon=True)
            process.start()
            far.close()
            self._ranks.append((process, near))


def _answer(pipe):
    assert pipe.poll(PATIENCE_SECONDS), "a rank hangs"
    failure, result = cloudpickle.loads(pipe.recv_bytes())
    assert not failure, failure
    return result


def _serve(rank, store, pipe):
    from tests.support import toy_envs  # noqa: F401  (registers them)

    torch.set_num_threads(1)
    loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
    os.environ.update(LOCAL_RANK=str(rank), GLOO_SOCKET_IFNAME=loopback)
    distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    while True:
        work, folder = cloudpickle.loads(pipe.recv_bytes())
        os.chdir(folder)
        try:
            pipe.send_bytes(cloudpickle.dumps((None, work(rank))))
        except BaseException:
            traceback.print_exc()
            pipe.send_bytes(cloudpickle.dumps((traceback.format_exc(), None)))
            return
