"""Train a sweep's runs, here or on SLURM, and yield each one's number and problem as it ends."""

import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, UncompletedJobError

import pomdp_rl
from pomdp_rl.core.errors import UserError
from pomdp_rl.experiments.sweep.fit import Fit
from pomdp_rl.experiments.sweep.job import Job
from pomdp_rl.experiments.sweep.machine import Machine, Share
from pomdp_rl.experiments.sweep.plan import PlannedRun

POLL_SECONDS, STOP_SECONDS = 0.2, 25
SLURM_DEFAULTS = {"time": 240, "cpus_per_task": 2, "job_name": "pomdp-rl"}
MAX_REQUEUES = 100

Results = Iterator[tuple[int, str | None]]


def run_here(runs: Sequence[PlannedRun], machine: Machine) -> Results:
    """Not through submitit, whose local jobs are made to outlive the command that began them."""
    waiting = dict(enumerate(runs))
    fits: dict[int, Fit] = {}
    shares: dict[int, Share] = {}
    try:
        with _launching():
            while waiting or fits:
                for number, run in [*waiting.items()]:
                    if share := machine.share_for(run.config, shares.values()):
                        del waiting[number]
                        try:
                            fits[number], shares[number] = Fit(run.folder, share.variables), share
                        except UserError as error:
                            yield number, str(error)
                time.sleep(POLL_SECONDS)
                for number in [n for n, fit in fits.items() if fit.process.poll() is not None]:
                    del shares[number]
                    yield number, fits.pop(number).wait()
    finally:
        if fits:
            _stop([*fits.values()])


def _stop(fits: list[Fit]) -> None:
    for fit in fits:
        fit.stop()
    print("Saving the runs. The same command resumes them.", file=sys.stderr)
    deadline = time.monotonic() + STOP_SECONDS
    while fits and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        for fit in [x for x in fits if x.process.poll() is not None]:
            fit.wait()
            fits.remove(fit)


def run_on_slurm(
    folders: Sequence[Path], out: Path, jobs: int | None, settings: Mapping[str, Any]
) -> Results:
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("--slurm needs sbatch and srun, which this machine lacks.")
    if not folders:
        return
    executor = submitit.SlurmExecutor(out / ".submitit", max_num_timeout=MAX_REQUEUES)
    limit = {"array_parallelism": jobs} if jobs else {}
    if not isinstance((parameters := {**SLURM_DEFAULTS, **limit, **settings})["time"], int):
        raise UserError(f"--slurm takes its time in minutes, not {parameters['time']!r}.")
    try:
        executor.update_parameters(**parameters)
        with _launching():
            submitted = executor.submit_array([Job(folder) for folder in folders])
    except (ValueError, FailedJobError, FailedSubmissionError) as error:
        raise UserError(f"Check --slurm: {error}") from error
    array = str(submitted[0].job_id).partition("_")[0]
    print(f"Submitted as {array}. It goes on if you stop waiting; `scancel {array}` ends it.")
    for job in submitit.helpers.as_completed(submitted, poll_frequency=5 * POLL_SECONDS):
        yield submitted.index(job), _problem(job)


@contextmanager
def _launching() -> Iterator[None]:
    """Jobs find this very package, installed or not, and SIGTERM acts as Ctrl-C does."""
    before, own = {**os.environ}, str(Path(pomdp_rl.__file__).parents[1])
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [own, before.get("PYTHONPATH")]))
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        os.environ.clear()
        os.environ.update(before)


def _problem(job: submitit.Job[Any]) -> str | None:
    try:
        return job.result()
    except UncompletedJobError:
        return f"Its job was killed, or failed: see {job.paths.stderr}."
