"""A W&B logger that never stops training, and takes up a resumed run where W&B's copy ends."""

import json
import os
import shlex
import sys
import textwrap
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.files import write_whole
from pomdp_rl.experiments.report.metrics_reader import read_metrics

START_SECONDS, FINISH_SECONDS, HURRIED_FINISH_SECONDS = 15, 15, 4
ANSWER_SECONDS = 5  # only a frozen wandb-core takes any time: it queues what the server does not
TEARDOWN_SECONDS = 1

# Orders the rows: env_steps, rows of numbers at that step, and rows of media since the last one.
Position = tuple[int, int, int]
_START: Position = -1, 0, 0


class SafeWandbLogger(WandbLogger):
    """Falls back from online to offline, and from offline to logging nothing.

    If the user has a run open, as in a function that ``wandb.agent`` calls, it logs to that one,
    and never ends it.

    Args:
        run_dir: Holds ``wandb/``, and the ``metrics.csv`` from which missing rows are sent.
        options: For ``wandb.init``.
    """

    def __init__(self, run_dir: Path, **options: Any) -> None:
        super().__init__(save_dir=run_dir, mode="disabled", **options)
        self._csv, self._options = run_dir / "metrics.csv", {**options, "dir": run_dir}
        # Offline there is no one to ask, so a clean end notes here how far W&B's files go.
        self._note = run_dir / "wandb" / "position.json"
        self._sync = f"`wandb sync --include-online {shlex.quote(str(run_dir / 'wandb'))}`"
        self._run: wandb.Run | None = None
        self._users_run, self._plotted = wandb.run, set[str]()
        self._shares_core = "WANDB_SERVICE" in os.environ  # it may serve runs that we cannot see
        self._has_dropped_a_row = False
        self._position = self._sent = _START
        for row in read_metrics(self._csv).numbers():
            self._position = _after(self._position, row)

    @property
    def experiment(self) -> Any:
        """The W&B run, or a disabled one if none could be opened."""
        return self._run or super().experiment

    def start(self, mode: str | None) -> None:
        """Open the run in this mode, or with None in the one that W&B's settings give."""
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # it waits for the server at exit
        try:
            if self._users_run and mode != "offline":
                _within(ANSWER_SECONDS, self._join, self._users_run)
            else:
                self._open(mode)
        except UserError as error:
            self._go_offline(str(error), is_core_sound=True)
        except Exception as error:
            self._go_offline(f"could not start ({_brief(error)})")

    def log_hyperparams(self, params: Any) -> None:
        """Add to the run's config."""
        self._guard(lambda: _within(ANSWER_SECONDS, WandbLogger.log_hyperparams, self, params))

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Log a row of numbers, or of media such as ``wandb.Video``."""
        self._position = _after(self._position, metrics)
        self._guard(lambda: self._send(self._position, metrics, step))

    def finish(self, exit_code: int) -> None:
        """End the run. Only a completed one waits long: any other may be about to be killed."""
        is_core_sound = False
        try:
            if self._run and self._run is not self._users_run and not self._run.disabled:
                patience = self._run.settings.finish_timeout + ANSWER_SECONDS
                seconds = HURRIED_FINISH_SECONDS if exit_code else patience
                _within(seconds, self._run.finish, exit_code)
                write_whole(self._note, json.dumps(self._sent).encode())
            is_core_sound = True
        except Exception as error:
            _say(f"could not finish ({_brief(error)}); {self._sync} uploads what is missing.")
        finally:
            self._disconnect(is_core_sound)

    def _join(self, run: wandb.Run) -> None:
        run.config.update({"pomdp_rl": self._options["config"]}, allow_val_change=True)
        self._run = run
        _say(f"logging to the run that is already open, {run.name or run.id}.")

    def _open(self, mode: str | None) -> None:
        start = float(os.environ.get("WANDB_INIT_TIMEOUT", START_SECONDS))
        self._run, self._sent = _within(start + ANSWER_SECONDS, self._init, mode, start)
        position = _START
        for row in read_metrics(self._csv).numbers():
            position = _after(position, row)
            self._send(position, row, position[0])

    def _init(self, mode: Any, seconds: float) -> tuple[wandb.Run, Position]:
        given = wandb.setup().settings  # also applies WANDB_SILENT, which must come first
        if (mode or given.mode) == "online" and not wandb.login(prompt=False, verify=False):
            raise UserError("not logged in")
        settings = wandb.Settings(
            console="off",
            init_timeout=seconds,
            finish_timeout=given.finish_timeout or FINISH_SECONDS,
            finish_timeout_raises=True,
        )
        # `wandb sync` appends the file of a resumed run, but writes any other over what was sent.
        resume: Any = "allow" if self._csv.exists() else None
        beside: Any = "create_new" if self._shares_core else None
        run = wandb.init(
            mode=mode, resume=resume, reinit=beside, settings=settings, **self._options
        )
        run.define_metric("env_steps")
        run.define_metric("*", step_metric="env_steps")
        if run.offline and self._note.exists():
            return run, tuple(json.loads(self._note.read_bytes()))
        return run, tuple(run.summary.get("_position", _START))

    def _go_offline(self, reason: str, is_core_sound: bool = False) -> None:
        self._disconnect(is_core_sound)
        if self._users_run:
            _say(f"{reason}, so no more is logged. The numbers are in metrics.csv.")
            return
        try:
            self._open("offline")
            _say(f"{reason}, so this run is logged offline; {self._sync} uploads it.")
        except Exception as error:
            self._disconnect()
            _say(f"cannot log, even offline ({_brief(error)}). The numbers are in metrics.csv.")

    def _disconnect(self, is_core_sound: bool = False) -> None:
        """Even a teardown that hangs frees the run's id, and keeps W&B from waiting at exit."""
        self._run = None
        if self._users_run:
            return
        wandb.run = None  # a disabled or abandoned run stays there, and would pass for the user's
        if not (is_core_sound and self._shares_core):
            with suppress(Exception):
                _within(TEARDOWN_SECONDS, wandb.teardown)

    def _send(self, position: Position, row: Mapping[str, Any], step: int | None) -> None:
        if self._run and position > self._sent:
            _within(ANSWER_SECONDS, self._log, {**row, "_position": position}, step)
            self._sent = position

    def _log(self, row: Mapping[str, Any], step: int | None) -> None:
        if self._run is self._users_run:  # where "*" would move their own curves to our axis
            for key in row.keys() - self._plotted - {"env_steps"}:
                self.experiment.define_metric(key, step_metric="env_steps")
                self._plotted.add(key)
        super().log_metrics(row, step)

    def _guard(self, log: Callable[[], None]) -> None:
        try:
            if self._run:
                log()
        except (ConnectionError, TimeoutError) as error:
            self._go_offline(f"wandb-core failed ({_brief(error)})")
            with suppress(Exception):  # a video is tied to the run that failed
                log()
        except Exception as error:
            if not self._has_dropped_a_row:
                _say(f"rows that it cannot take are left out ({_brief(error)}).")
            self._has_dropped_a_row = True


def _after(position: Position, row: Mapping[str, Any]) -> Position:
    """Media are counted apart, because ``metrics.csv`` lacks them."""
    env_steps = int(row.get("env_steps", position[0]))  # Lightning's self.log gives none
    _, numbers, media = position if env_steps == position[0] else _START
    if all(isinstance(x, Real) for x in row.values()):
        return env_steps, numbers + 1, 0
    return env_steps, numbers, media + 1


def _within(seconds: float, call: Callable[..., Any], *arguments: Any) -> Any:
    """Give up with a ``TimeoutError``, since W&B waits for wandb-core for as long as it takes."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(call(*arguments))
        except SystemExit:  # W&B exits if wandb-core did
            outcome.set_exception(ConnectionError("wandb-core died"))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # an executor's is waited for at exit
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} s")
    return outcome.result()


def _brief(error: Exception) -> str:
    return textwrap.shorten(str(error) or type(error).__name__, 100)


def _say(message: str) -> None:
    print(f"W&B: {message}", file=sys.stderr)
