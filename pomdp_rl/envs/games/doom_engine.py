"""ViZDoom engines that leave nothing behind, however the Python process that started them ends.

An engine is a process that ignores SIGTERM and waits for ever once its parent is gone. So while a
Python process has engines, it also has a watchdog: this file, run as a script, and reading a pipe
that only that process holds open. It imports nothing from the package, in order to stay small.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

# ViZDoom runs this in place of its engine. The engine litters its working directory, and is on
# record before it exists, which covers a death during the fraction of a second it takes to start.
LAUNCHER = '#!/bin/sh\ncd {} && echo "$$ $*" > launched && exec {} "$@"\n'
SHARED_MEMORY = "/dev/shm/ViZDoomSM", "/dev/shm/ViZDoomMQCtr", "/dev/shm/ViZDoomMQDoom"


class Engine:
    """Runs a configured ``vizdoom.DoomGame`` until closed or collected, or until Python exits."""

    def __init__(self, game: Any, executable: str) -> None:
        self.game = game
        folder = _watchdog.add(game)
        self.close = weakref.finalize(self, _watchdog.remove, game, folder)
        try:
            launcher = folder / "vizdoom"
            launcher.write_text(LAUNCHER.format(*map(shlex.quote, (str(folder), executable))))
            launcher.chmod(0o700)
            if not os.access(launcher, os.X_OK):
                raise PermissionError(f"{launcher} may not be run")
            game.set_vizdoom_path(str(launcher))
            # The engine inherits this, and so lives on while a run that was stopped is saved.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
            try:
                game.init()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        except BaseException:
            self.close()
            raise


class _Watchdog:
    """This process's engines, each with a folder, and while there are any, their watchdog."""

    def __init__(self) -> None:
        self._games: set[Any] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._inherited: list[object] = []
        self._lock = threading.RLock()

    def add(self, game: Any) -> Path:
        with self._lock:
            self._games.add(game)  # first, since the last engine may be collected at any moment
            if self._process is None:
                self._root = tempfile.mkdtemp(prefix="pomdp_rl_doom_")
                self._process = subprocess.Popen(
                    [sys.executable, "-P", __file__, self._root],
                    stdin=subprocess.PIPE,
                    bufsize=0,
                    start_new_session=True,  # out of reach of signals to the run's process group
                )
            return Path(tempfile.mkdtemp(dir=self._root))

    def remove(self, game: Any, folder: Path) -> None:
        with self._lock:
            if game not in self._games:
                return
            try:
                game.close()
            finally:
                _clear(folder)
                self._games.remove(game)
                if self._process and not self._games:
                    process, self._process = self._process, None
                    process.communicate()

    def disown(self) -> None:
        """In a forked child, leave the parent's engines to the parent."""
        if self._process and self._process.stdin:
            self._process.stdin.close()
            self._inherited += [self._games, self._process]  # freeing a game would close it
        self._games, self._process, self._lock = set(), None, threading.RLock()


def _clear(folder: Path) -> None:
    """Remove whatever is left of the engine that was launched in ``folder``."""
    with suppress(FileNotFoundError, ValueError):  # it was never launched
        pid, *arguments = (folder / "launched").read_text().split()
        instance = arguments[arguments.index("+viz_instance_id") + 1]
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            engine = psutil.Process(int(pid))
            if instance in engine.cmdline():  # the process id may since have gone to another
                engine.kill()
        for prefix in SHARED_MEMORY:
            Path(prefix + instance).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _watch(root: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler sends it to all of a job
    sys.stdin.read()
    for folder in root.glob("*"):
        _clear(folder)
    shutil.rmtree(root, ignore_errors=True)


_watchdog = _Watchdog()
os.register_at_fork(after_in_child=_watchdog.disown)

if __name__ == "__main__":
    _watch(Path(sys.argv[1]))
