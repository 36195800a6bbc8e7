"""What submitit runs for one of a sweep's runs."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from submitit.helpers import DelayedSubmission

from pomdp_rl.cli.config import load_config
from pomdp_rl.cli.run_folder import locked
from pomdp_rl.cli.saved_run import is_finished
from pomdp_rl.cli.sweep_plan import request_of
from pomdp_rl.core.errors import UserError

REQUEUE_SECONDS = 30  # for SLURM's second signal, once pre-emption has stopped the run


class Job:
    """It looks at the folder when it starts, so a requeued one resumes.

    Args:
        environment: Variables for ``fit``. None removes one.
    """

    def __init__(self, folder: Path, environment: Mapping[str, str | None]) -> None:
        self._folder, self._environment = folder, environment
        self._fit: subprocess.Popen[bytes] | None = None

    def __call__(self) -> str | None:
        """What went wrong, if anything did."""
        folder, log = self._folder, self._folder.with_suffix(".log")
        if is_finished(folder, load_config([str(request_of(folder))])):
            return None
        try:
            arguments = self._prepare()
        except UserError as error:
            return str(error)
        variables = {**os.environ, **self._environment}
        with log.open("ab") as output:
            self._fit = subprocess.Popen(
                [sys.executable, "-m", "pomdp_rl", "fit", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={name: value for name, value in variables.items() if value is not None},
                start_new_session=True,  # so that it is told to stop just once, by us
                preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN),
            )
            start = output.tell()
        for number in _stop_signals():
            signal.signal(number, self._stop)
        if not (status := self._fit.wait()):
            return None
        if status == 128 + signal.SIGTERM and signal.SIGTERM not in _stop_signals():
            time.sleep(REQUEUE_SECONDS)
        lines = log.read_bytes()[start:].decode(errors="replace").splitlines()
        cause = next((x for x in lines if x.startswith("error: ")), "".join(lines[-1:]))
        return f"{cause.removeprefix('error: ')} (status {status}; see {log})".strip()

    def checkpoint(self) -> DelayedSubmission:
        """submitit calls this shortly before SLURM's time limit, and requeues what it returns."""
        if self._fit and self._fit.returncode is None:
            self._stop()
            os.waitpid(self._fit.pid, 0)  # Popen's own wait is locked by the one interrupted
        return DelayedSubmission(Job(self._folder, self._environment))

    def _stop(self, *_: Any) -> None:
        for number in _stop_signals():
            signal.signal(number, signal.SIG_IGN)
        assert self._fit
        self._fit.terminate()

    def _prepare(self) -> list[str]:
        folder = self._folder
        arguments = ["--config", str(request_of(folder)), "--run_dir", _plain(folder)]
        arguments += ["--trainer.enable_progress_bar", "false"]
        if not folder.exists():
            return arguments
        with locked(folder):
            if (last := folder / "checkpoints" / "last.ckpt").exists():
                return [*arguments, "--ckpt_path", _plain(last)]
            # It broke before its first checkpoint, and fit overwrites nothing.
            aside = (folder.with_name(f".{folder.name}.broken_{n}") for n in count(1))
            folder.rename(next(path for path in aside if not path.exists()))
        return arguments


def _plain(path: Path) -> str:
    return str(path).replace("${", "\\${")


def _stop_signals() -> list[int]:
    """SLURM sends its SIGTERM to fit itself, and submitit must outlast it to requeue."""
    is_local = os.environ.get("SUBMITIT_EXECUTOR") == "local"
    return [signal.SIGINT, signal.SIGHUP, *[signal.SIGTERM] * is_local]
