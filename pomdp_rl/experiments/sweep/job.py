"""What submitit runs on a SLURM node for one of a sweep's runs."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from submitit.helpers import DelayedSubmission

from pomdp_rl.core.errors import UserError
from pomdp_rl.experiments.config.loading import read_stored
from pomdp_rl.experiments.report.saved_run import is_finished
from pomdp_rl.experiments.sweep.fit import Fit
from pomdp_rl.experiments.sweep.plan import request_of

REQUEUE_SECONDS = 30  # for SLURM's second signal, once pre-emption has stopped the run


class Job:
    """It looks at the folder when it starts, so a requeued one resumes."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._is_stopping = folder, False
        self._fit: Fit | None = None

    def __call__(self) -> str | None:
        """What went wrong, if anything did."""
        # SLURM signals only this process, where submitit's own handler lets SIGTERM pass.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)
        try:
            if is_finished(self._folder, read_stored(request_of(self._folder))):
                return None
            self._fit = Fit(self._folder, {})
        except UserError as error:
            return str(error)
        if self._is_stopping:  # the signal came before fit had started
            self._fit.stop()
        problem = self._fit.wait()
        if problem and self._is_stopping:
            time.sleep(REQUEUE_SECONDS)
        return problem

    def checkpoint(self) -> DelayedSubmission:
        """submitit calls this at SIGUSR2, before SLURM's time limit, and requeues the result."""
        if self._fit and self._fit.process.returncode is None:
            self._fit.stop()
            with suppress(ChildProcessError):
                os.waitpid(
                    self._fit.process.pid, 0
                )  # Popen's wait is locked by the one interrupted
        return DelayedSubmission(Job(self._folder))

    def _stop(self, *_: Any) -> None:
        self._is_stopping = True
        if self._fit:
            self._fit.stop()
