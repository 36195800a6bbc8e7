"""Run a sweep's jobs through submitit, and yield each one's number and problem as it ends."""

import os
import shutil
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, UncompletedJobError

import pomdp_rl
from pomdp_rl.cli.sweep_job import Job
from pomdp_rl.core.errors import UserError

POLL_SECONDS, STOP_SECONDS = 0.2, 25
SLURM_DEFAULTS = {"time": 240, "cpus_per_task": 2, "job_name": "pomdp-rl"}
MAX_REQUEUES = 100
_A_YEAR_IN_MINUTES = 525_600  # submitit's own limit is two minutes

Results = Iterator[tuple[int, str | None]]


def run_here(folders: Sequence[Path], out: Path, jobs: int, gpus: Sequence[str]) -> Results:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # It must not depend on how many runs are left, since a result depends on it.
    threads = os.environ.get("OMP_NUM_THREADS", str(max(1, cores // (jobs or cores))))
    # Left to itself, submitit would hide every GPU.
    visible: Sequence[str | None] = gpus or [os.environ.get("CUDA_VISIBLE_DEVICES")]
    free = deque(visible[slot % len(visible)] for slot in range(jobs or cores))
    executor = submitit.LocalExecutor(out / ".submitit")
    executor.update_parameters(timeout_min=_A_YEAR_IN_MINUTES)
    waiting = deque(enumerate(folders))
    running: dict[int, tuple[submitit.Job[Any], str | None]] = {}
    try:
        with _launching():
            while waiting or running:
                while waiting and free:
                    (number, folder), gpu = waiting.popleft(), free.popleft()
                    variables = {"OMP_NUM_THREADS": threads, "CUDA_VISIBLE_DEVICES": gpu}
                    # submitit's controller inherits this, and so prints no traceback at Ctrl-C.
                    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
                    running[number] = executor.submit(_job(folder, variables)), gpu
                    signal.signal(signal.SIGINT, handler)
                time.sleep(POLL_SECONDS)
                for number in [n for n, (job, _) in running.items() if job.done()]:
                    job, gpu = running.pop(number)
                    free.append(gpu)
                    yield number, _problem(job)
    finally:
        if running:
            print("Saving the runs. The same command resumes them.", file=sys.stderr)
            _stop([job for job, _ in running.values()])


def _stop(jobs: Sequence[submitit.Job[Any]]) -> None:
    """Again and again, since a job that is still starting lets the signal pass."""
    deadline = time.monotonic() + STOP_SECONDS
    while (jobs := [job for job in jobs if not job.done()]) and time.monotonic() < deadline:
        for job in jobs:
            os.kill(int(job.job_id), signal.SIGTERM)
        time.sleep(POLL_SECONDS)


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
            submitted = executor.submit_array([_job(folder, {}) for folder in folders])
    except (ValueError, FailedJobError, FailedSubmissionError) as error:
        raise UserError(f"Check --slurm: {error}") from error
    array = str(submitted[0].job_id).partition("_")[0]
    print(f"Submitted as {array}. It goes on if you stop waiting; `scancel {array}` ends it.")
    for job in submitit.helpers.as_completed(submitted, poll_frequency=5 * POLL_SECONDS):
        yield submitted.index(job), _problem(job)


def _job(folder: Path, variables: Mapping[str, str | None]) -> Job:
    # By this name Lightning knows that SLURM has not started its ranks.
    return Job(folder, {**variables, "SLURM_JOB_NAME": "interactive"})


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
